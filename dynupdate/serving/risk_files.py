"""Risks as a file, in the format that its name promises."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dynupdate.data.spreadsheet import csv_chunks
from dynupdate.errors import InputError
from dynupdate.files import write_file
from dynupdate.serving.risks import Risks

_CSV = (".csv", ".txt", ".dat", ".out", ".tmp")
_PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class RiskFile:
    path: Path

    def __post_init__(self) -> None:
        if re.fullmatch(r"\.[a-z][a-z0-9]*", suffix := self.path.suffix.lower()) and suffix not in _CSV + _PARQUET:
            raise InputError(
                f"`predict` cannot write a {suffix} file; give --out a name that ends in .csv or .parquet."
            )

    def write(self, risks: Risks) -> None:
        if self.path.suffix.lower() in _PARQUET:
            write_file(self.path, _parquet_chunks(risks.read(with_version=True)))
        else:
            write_file(self.path, csv_chunks(risks.read()))


def _parquet_chunks(rows: pa.RecordBatchReader) -> Iterator[bytes]:
    from pyarrow.parquet import ParquetWriter

    written = io.BytesIO()
    with ParquetWriter(written, rows.schema, use_dictionary=["problem", "version"]) as writer:
        for batch in rows:
            writer.write_batch(batch)
            yield written.getvalue()
            written.seek(0)
            written.truncate()
    yield written.getvalue()
