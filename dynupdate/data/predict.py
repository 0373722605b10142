"""Scores a file or a DataFrame: one row out for each row in."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dynupdate.config.data import DataSettings
from dynupdate.data.cells import Gatherer, doubts_about_numbers
from dynupdate.data.ids import has_ids, joined_ids, read_ids, with_index_as_ids
from dynupdate.data.sources import Batch, open_file, read_batches
from dynupdate.data.sources.table import Table, frame_table
from dynupdate.errors import InputError
from dynupdate.scoring.model import Model


def score(model: Model, patients: pd.DataFrame | str | Path, data: DataSettings) -> pd.DataFrame:
    """The columns id, risk and problem. Without an id column, patients are numbered from 1."""
    if isinstance(patients, str | Path):
        is_category = _is_category(model)
        names = [*data.id_columns, *is_category]
        return _score_table(model, open_file(Path(patients), data, names, is_category), data, keep_blank=False)
    if not isinstance(patients, pd.DataFrame):
        raise InputError(f"`data` must be a pandas DataFrame or a file's path, not a {type(patients).__name__}.")
    table, index = frame_table(with_index_as_ids(patients, data), "The DataFrame"), patients.index
    if index.name == "id":  # pandas cannot merge on a name used twice
        index = index.rename(None)
    return _score_table(model, table, data, keep_blank=True).set_axis(index)


def _is_category(model: Model) -> dict[str, bool]:
    """By each column that the model reads."""
    predictors = {column.name: bool(column.levels) for column in model.encoding.columns}
    return predictors | ({model.sites.column: True} if model.sites else {})


def _score_table(model: Model, table: Table, data: DataSettings, *, keep_blank: bool) -> pd.DataFrame:
    names = list(_is_category(model))
    id_columns = data.id_columns if has_ids(data, table.headers) else ()
    faults: list[str] = []
    ids, risks, causes = [pa.array([], pa.int64())], [np.empty(0)], []
    batches = read_batches([table], [*id_columns, *names], faults, keep_blank=keep_blank or not id_columns)
    for batch, frame in predictor_frames(batches, model, data.decimal):
        risk, problems = model.risks(frame)
        risks.append(risk)
        causes.append(pa.array(problems.causes, pa.string()).take(problems.codes))
        numbers = pa.array(batch.rows - table.first_row + 1, pa.int64())
        ids.append(read_ids([batch.columns[name] for name in id_columns] or [numbers]))
    if faults:
        raise InputError(*faults)
    columns = {"id": joined_ids(ids), "risk": np.concatenate(risks), "problem": pa.chunked_array(causes, pa.string())}
    scored: pd.DataFrame = pa.table(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return scored


def predictor_frames(
    batches: Iterator[Batch], model: Model, decimal: str | None
) -> Iterator[tuple[Batch, pd.DataFrame]]:
    """Each batch's predictors, read as the job reads them."""
    gatherers = [
        Gatherer(name, decimal, text=is_category, number=not is_category)
        for name, is_category in _is_category(model).items()
    ]
    for batch in batches:
        columns = {each.name: each.columns([each.read(batch.columns[each.name])])[0] for each in gatherers}
        yield batch, pd.DataFrame(columns, index=range(len(batch.rows)), copy=False)
    if doubts := doubts_about_numbers(gatherers):
        raise InputError(*doubts)
