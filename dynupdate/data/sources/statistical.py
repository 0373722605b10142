"""SAS, Stata and SPSS files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from dynupdate.config.data import FileSettings
from dynupdate.data.sources.table import Cutoff, Table, check_size, frame_table, require
from dynupdate.errors import InputError

READERS = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav", ".zsav": "sav"}


def open_statistical(path: Path, settings: FileSettings, names: Sequence[str]) -> Table:
    pyreadstat, kind = require("pyreadstat", "stats-files"), READERS[path.suffix.lower()]
    damaged = InputError(f"{path.name} is damaged or cut short, or needs `encoding` set in [data]; export it again.")

    def read(**options: Any) -> Any:
        try:
            return getattr(pyreadstat, f"read_{kind}")(str(path), encoding=settings.encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError):
            raise damaged from None

    if kind == "xport" and path.stat().st_size % 80:  # it states no row count, but is written in 80-byte records
        raise damaged
    metadata = read(metadataonly=True)[1]
    check_size(metadata.number_rows or 0, path.name)

    def batches(positions: Sequence[int], cutoff: Cutoff | None) -> Iterator[list[pa.Array]]:
        chosen = [metadata.column_names[position] for position in positions]
        frame = read(usecols=chosen)[0][chosen]
        if len(frame) < (metadata.number_rows or 0):
            raise damaged
        for name, labels in metadata.variable_value_labels.items():
            if name in chosen and settings.value_labels:
                frame[name] = frame[name].astype(object).replace(labels)
        yield from frame_table(frame, path.name).batches(range(len(chosen)), None)

    return Table(path.name, metadata.column_names, batches)
