"""Parquet. Row groups that end before a cutoff are skipped."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from dynupdate.config.data import FileSettings
from dynupdate.data.sources.table import BATCH_ROWS, Cutoff, Table, check_size, read_ahead


def open_parquet(path: Path, settings: FileSettings, names: Sequence[str]) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        headers, metadata = file.schema_arrow.names, file.metadata
    check_size(metadata.num_rows, path.name)

    def batches(positions: Sequence[int], cutoff: Cutoff | None) -> Iterator[list[pa.Array]]:
        chosen = [headers[position] for position in positions]
        with ParquetFile(path, pre_buffer=False) as file:
            groups = [
                group
                for group in range(metadata.num_row_groups)
                if not (cutoff and _ends_before(metadata.row_group(group), headers[cutoff.column], cutoff.day))
            ]
            for batch in read_ahead(file.iter_batches(BATCH_ROWS, groups, chosen, use_threads=False) if groups else ()):
                yield [batch[name] for name in chosen]

    return Table(path.name, headers, batches)


def _ends_before(group: Any, header: str, day: date) -> bool:
    columns = map(group.column, range(group.num_columns))
    statistics = next((column.statistics for column in columns if column.path_in_schema == header), None)
    if statistics is None or not statistics.has_min_max or statistics.null_count:
        return False
    return isinstance(statistics.max, date) and statistics.max.toordinal() < day.toordinal()
