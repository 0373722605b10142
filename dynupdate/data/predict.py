"""Scores a file: one row out for each row in."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dynupdate.config.data import DataSettings
from dynupdate.data.cells import Gatherer, doubts_about_decimals
from dynupdate.data.ids import joined_ids, read_ids
from dynupdate.data.sources import Batch, open_file, read_batches
from dynupdate.errors import InputError
from dynupdate.scoring.columns import key_of
from dynupdate.scoring.model import Encoding, Model


def score_file(equation: Model, path: Path, data: DataSettings) -> dict[str, pa.Array]:
    """The columns id, risk and problem. Without an id column, patients are numbered from 1."""
    names = [column.name for column in equation.encoding.columns]
    table = open_file(path, data, [data.id, *names])
    has_id = key_of(data.id) in map(key_of, table.headers)
    faults: list[str] = []
    ids, risks, codes, causes = [pa.array([], pa.int64())], [np.empty(0)], [np.empty(0, np.int32)], dict[str, int]()
    batches = read_batches([table], [data.id, *names] if has_id else names, faults, keep_blank=not has_id)
    for batch, frame in predictor_frames(batches, equation.encoding, data.decimal):
        risk, problems = equation.risks(frame)
        risks.append(risk)
        codes.append(np.array([causes.setdefault(c, len(causes)) for c in problems.causes], np.int32)[problems.codes])
        ids.append(
            read_ids(batch.columns[data.id]) if has_id else pa.array(batch.rows - table.first_row + 1, pa.int64())
        )
    if faults:
        raise InputError(*faults)
    return {
        "id": joined_ids(ids),
        "risk": pa.array(np.concatenate(risks), from_pandas=True),
        "problem": pa.DictionaryArray.from_arrays(np.concatenate(codes), pa.array(list(causes), pa.string())),
    }


def predictor_frames(
    batches: Iterator[Batch], encoding: Encoding, decimal: str | None
) -> Iterator[tuple[Batch, pd.DataFrame]]:
    """Each batch's predictors, read as the job reads them."""
    gatherers = [
        Gatherer(column.name, decimal, text=bool(column.levels), number=not column.levels)
        for column in encoding.columns
    ]
    for batch in batches:
        columns = {each.name: each.columns([each.read(batch.columns[each.name])])[0] for each in gatherers}
        yield batch, pd.DataFrame(columns, index=range(len(batch.rows)), copy=False)
    if doubts := doubts_about_decimals(gatherers):
        raise InputError(*doubts)
