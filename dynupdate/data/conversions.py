"""Brings every row of an extract to one unit and coding. Fingerprints are of the rows as the source has them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dynupdate.config.data import Conversion, DataSettings, Reversal
from dynupdate.data.cohort import Cohort
from dynupdate.scoring.columns import Rules, find_column, number_of

_DIGITS = 12  # what is converted and converted back must meet a threshold or a range as it did before


def converted(cohort: Cohort, data: DataSettings) -> Cohort:
    """Conversions go from the oldest on, and reversals from the newest back."""
    columns = cohort.columns
    in_order = sorted(data.conversions, key=lambda each: each.before)
    forwards = [each for each in in_order if not isinstance(each, Reversal)]
    for conversion in [*forwards, *(each for each in reversed(in_order) if isinstance(each, Reversal))]:
        earlier = cohort.follow_up.arrival < np.datetime64(conversion.before)
        rows = ~earlier if isinstance(conversion, Reversal) else earlier
        if rows.any() and (name := find_column(conversion.column, columns.columns)) is not None:
            cells, change = columns[name], _recoded if conversion.map else _rescaled
            new = change(cells, conversion, data.missing_in(conversion.column))
            if new.dtype != cells.dtype:
                cells, new = cells.astype(object), new.astype(object)
            columns = columns.assign(**{str(name): cells.mask(rows, new)})
    return replace(cohort, columns=columns)


def _rescaled(cells: "pd.Series[Any]", conversion: Conversion, missing: tuple[str, ...]) -> "pd.Series[Any]":
    """A code for a gap, and any text, stays as it is."""
    values = Rules(missing).numbers(cells)[0]
    new = pd.Series(np.round(values * conversion.multiply + conversion.add, _DIGITS), cells.index)
    return new.where(~np.isnan(values), cells if cells.dtype.kind == "f" else cells.astype(object))


def _recoded(cells: "pd.Series[Any]", conversion: Conversion, missing: tuple[str, ...]) -> "pd.Series[Any]":
    rules = Rules(map=tuple(conversion.map.items()))
    if cells.dtype.kind in "biuf" and not np.isnan(number_of([new for new in conversion.map.values() if new])).any():
        return pd.Series(rules.numbers(cells)[0], cells.index)
    codes, labels = rules.labels(cells)
    return pd.Series(np.array([label or None for label in labels], dtype=object)[codes], cells.index, dtype=object)
