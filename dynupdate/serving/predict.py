"""Scores a file or a DataFrame: one row out for each row in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dynupdate.config.data import DataSettings
from dynupdate.data.ids import has_ids, joined_ids, read_ids, with_index_as_ids
from dynupdate.data.predict import columns_read, predictor_frames
from dynupdate.data.sources import open_file, read_batches
from dynupdate.data.sources.table import Table, frame_table
from dynupdate.errors import InputError
from dynupdate.scoring.model import Model
from dynupdate.serving.units import UnitCheck


def score(
    model: Model, patients: pd.DataFrame | str | Path, data: DataSettings, *, special_group: bool = False
) -> pd.DataFrame:
    """The columns id, risk and problem, then any earlier risks. Without an id column, patients are numbered from 1."""
    if isinstance(patients, str | Path):
        is_category = columns_read(model)
        table = open_file(Path(patients), data, [*data.id_columns, *is_category], is_category)
        return _score_table(model, table, data, keep_blank=False, special_group=special_group)
    if not isinstance(patients, pd.DataFrame):
        raise InputError(f"`data` must be a pandas DataFrame or a file's path, not a {type(patients).__name__}.")
    table, index = frame_table(with_index_as_ids(patients, data), "The DataFrame"), patients.index
    scored = _score_table(model, table, data, keep_blank=True, special_group=special_group)
    if not has_ids(data, table.headers) and not (index.name is None and index.equals(scored.index)):
        scored["id"] = pd.Series(dtype="Int64")  # the index tells the rows apart, and numbers could pass for its labels
    # pandas cannot merge on a name used twice
    return scored.set_axis(index.set_names([None if name == "id" else name for name in index.names]))


def _score_table(
    model: Model, table: Table, data: DataSettings, *, keep_blank: bool, special_group: bool
) -> pd.DataFrame:
    names = list(columns_read(model))
    id_columns = data.id_columns if has_ids(data, table.headers) else ()
    faults: list[str] = []
    ids, risks, causes, units = [pa.array([], pa.int64())], [np.empty(0)], [], UnitCheck(model)
    batches = read_batches([table], [*id_columns, *names], faults, keep_blank=keep_blank or not id_columns)
    for batch, frame in predictor_frames(batches, model, data.decimal):
        risk, problems = model.risks(frame)
        units.observe(frame)
        risks.append(risk)
        causes.append(pa.array(problems.causes, pa.string()).take(problems.codes))
        numbers = pa.array(batch.rows - table.first_row + 1, pa.int64())
        ids.append(read_ids([batch.columns[name] for name in id_columns] or [numbers]))
    if faults:
        raise InputError(*faults)
    if not special_group:
        units.refuse_if_changed()
    risk = np.concatenate(risks)
    columns = {"id": joined_ids(ids), "risk": risk, "problem": pa.chunked_array(causes, pa.string())}
    columns |= model.earlier_risks(risk)
    scored: pd.DataFrame = pa.table(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return scored
