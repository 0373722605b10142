"""Scored rows, held aside until the last has been read, so that a late fault delivers none of them."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd
import pyarrow as pa

_PANDAS_TYPES = {pa.int64(): pd.Int64Dtype()}


class Risks:
    def __init__(self, spool: IO[bytes], schema: pa.Schema, version: int | None) -> None:
        """The schema's first column is `id`, as text. It is given back as numbers if every batch had those."""
        self.version, self.patients, self.scored = version, 0, 0
        self._spool, self._stored = spool, schema
        self._writer = pa.ipc.new_stream(spool, schema)
        self._id_types: set[Any] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        self._id_types.add(batch["id"].type)
        self._writer.write_batch(batch.cast(self._stored))
        self.patients += len(batch)
        self.scored += len(batch) - batch["risk"].null_count

    @property
    def schema(self) -> pa.Schema:
        return self._stored.set(0, pa.field("id", pa.int64())) if self._id_types == {pa.int64()} else self._stored

    def read(self, *, with_version: bool = False) -> pa.RecordBatchReader:
        """One reading at a time. Rows with details have their version anyway."""
        self._writer.close()
        self._spool.seek(0)
        stored: pa.RecordBatchReader = pa.ipc.open_stream(self._spool).cast(self.schema)
        if not with_version or "version" in self.schema.names:
            return stored

        def versioned() -> Iterator[pa.RecordBatch]:
            for batch in stored:
                yield batch.append_column("version", pa.repeat(pa.scalar(self.version, pa.int64()), len(batch)))

        return pa.RecordBatchReader.from_batches(self.schema.append(pa.field("version", pa.int64())), versioned())

    def frame(self, index: "pd.Index[Any] | None" = None) -> pd.DataFrame:
        frame: pd.DataFrame = self.read().read_all().to_pandas(types_mapper=_PANDAS_TYPES.get)
        if index is not None:  # pandas cannot merge on a name used twice
            frame.index = index.set_names([None if name == "id" else name for name in index.names])
        return frame
