"""Fills a patient's gaps from their other predictors, by the linear equations that are frozen into the contract.

Where a patient lacks several columns, their equations are solved together. No other patient plays any part.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynupdate.scoring.columns import Column, Problems

_CELLS_AT_ONCE = 2_000_000


class Chances(NamedTuple):
    """What an imputed category or flag could be."""

    rows: NDArray[np.intp]
    options: Sequence[float]  # codes, or the flag's two values
    shares: NDArray[np.float64]  # rows by options


def impute(columns: Sequence[Column], values: dict[str, NDArray[Any]], problems: Problems) -> dict[str, Chances]:
    """Fills the gaps in `values`. A category or a flag gets its likeliest value there, and its chances are returned."""
    imputed = [column for column in columns if column.name in problems.filled and column.learns_fill]
    if not imputed:
        return {}
    rows = np.flatnonzero(np.any([problems.filled[column.name] for column in imputed], axis=0) & (problems.codes == 0))
    solved, chances, start = _solved(columns, imputed, {name: cells[rows] for name, cells in values.items()}), {}, 0
    for column in imputed:
        lacking = problems.filled[column.name][rows]
        own = solved[lacking, start : start + len(column.imputations)]
        own = np.clip(own, *np.array([each.limits for each in column.imputations]).T)
        start += len(column.imputations)
        if column.levels or column.is_flag:
            chances[column.name] = _, options, shares = _chances(column, rows[lacking], own)
            own = np.array(options)[shares.argmax(axis=1), None]
        values[column.name] = values[column.name].copy()
        values[column.name][rows[lacking]] = own[:, 0]
    return chances


def feature_of(column: Column, level: str | None, cells: NDArray[Any]) -> NDArray[np.float64]:
    """A number itself, or 1 for a level and 0 for the others; NaN for a gap."""
    return cells if level is None else np.where(cells < 0, np.nan, cells == column.code_of(level))


def gaps_by_count(gaps: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Batches of rows that have equally many gaps, as one column, with the places of each row's gaps."""
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, len(alike) * count**2 // _CELLS_AT_ONCE + 1):
            yield rows[:, None], np.nonzero(gaps[rows])[1].reshape(-1, count)


def _solved(columns: Sequence[Column], imputed: Sequence[Column], values: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """Rows by the equations of the imputed columns."""
    by_name = {column.name: column for column in columns}
    equations = {(column.name, each.level): each for column in imputed for each in column.imputations}
    slopes = [{(name, level): slope for name, level, slope in each.slopes} for each in equations.values()]
    result = np.column_stack([feature_of(by_name[name], level, values[name]) for name, level in equations])
    known = np.tile([each.intercept for each in equations.values()], (len(result), 1)).T.copy()
    for name, level in dict.fromkeys(feature for each in slopes for feature in each):
        cells = np.nan_to_num(feature_of(by_name[name], level, values[name]))
        known += np.outer([each.get((name, level), 0) for each in slopes], cells)
    system = np.eye(len(equations)) - [[each.get(feature, 0) for feature in equations] for each in slopes]
    for rows, places in gaps_by_count(np.isnan(result)):
        theirs = system[places[:, :, None], places[:, None, :]]
        result[rows, places] = np.linalg.solve(theirs, known[places, rows][..., None])[..., 0]
    return result


def _chances(column: Column, rows: NDArray[np.intp], imputed: NDArray[np.float64]) -> Chances:
    """The first option, which has no equation, gets the share that the others leave."""
    if column.levels:
        options: Sequence[float] = [0, *(column.code_of(each.level or "") for each in column.imputations)]
    else:
        options = low, high = column.limits
        imputed = (imputed - low) / (high - low)
    shares = np.column_stack([np.maximum(1 - imputed.sum(axis=1), 0), imputed])
    return Chances(rows, options, shares / shares.sum(axis=1, keepdims=True))
