"""Learns `fill = "learn"`: each such column's regression on the others, and whether its gaps say anything of risk."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dynupdate.config.formula import reference_to
from dynupdate.model.usual import inner_range
from dynupdate.scoring.columns import FEWEST, Column, Imputation, Problems
from dynupdate.scoring.encoding import IS_MISSING, MAX_TERMS, Encoding, Factor, Term
from dynupdate.scoring.imputation import feature_of, gaps_by_count
from dynupdate.stats.logistic import Floats, Prior, derivatives, fit, independent_columns

_MOST_ROWS = 20_000  # more would change no equation by much
_ROUNDS = 50
_SETTLED = 1e-4  # change in any correlation
_WORTH_A_TERM = 2  # chi-squared: Akaike's criterion
_FEWEST_GAPS = 20  # for an indicator; its coefficient would be noise with fewer


def with_imputations(encoding: Encoding, rows: pd.DataFrame) -> Encoding:
    """Columns that have their equations keep them. No outcome is used, since a new patient has none."""
    wanted = [column for column in encoding.columns if column.learns_fill and not column.imputations]
    if not wanted:
        return encoding
    features, table = _features(encoding, rows)
    varying = np.array([_varies(cells) for cells in table.T])
    mean, precision = _joint_normal(table[:, varying])
    used = [feature for feature, varies in zip(features, varying, strict=True) if varies]

    def imputations(column: Column) -> tuple[Imputation, ...]:
        own = np.array([name == column.name for name, _ in used], dtype=bool)
        slopes = -np.linalg.solve(precision[np.ix_(own, own)], precision[np.ix_(own, ~own)])
        slopes = np.vectorize(_rounded, otypes=[float])(slopes)
        levels, others = (
            [level for name, level in used if name == column.name],
            [f for f in used if f[0] != column.name],
        )
        cells = table[:, [name for name, _ in features].index(column.name)]
        limits = (0.0, 1.0) if column.levels else column.limits if column.is_flag else inner_range(cells, 0.005)
        if not levels:  # all but a few patients share one value
            level = column.levels[-1] if column.levels else None
            return (Imputation(level, _rounded(np.nanmedian(cells)), (), limits),)
        intercepts = mean[own] - slopes @ mean[~own]
        return tuple(
            Imputation(level, _rounded(intercept, 6), tuple((*f, s) for f, s in zip(others, row, strict=True)), limits)
            for level, intercept, row in zip(levels, intercepts, slopes.tolist(), strict=True)
        )

    columns = (replace(each, imputations=imputations(each)) if each in wanted else each for each in encoding.columns)
    return replace(encoding, columns=tuple(columns))


def with_indicators(encoding: Encoding, rows: pd.DataFrame, y: Floats) -> Encoding:
    """With a term for each imputed column whose gaps predict the outcome `y` beyond the other terms."""
    imputed = [column.name for column in encoding.columns if column.learns_fill]
    if not imputed:
        return encoding
    x, problems = encoding.encode(rows)
    usable = (problems.codes == 0) & ~np.isnan(y)
    x, y = x[usable], y[usable]
    gaps = {name: problems.filled[name][usable] for name in imputed if name in problems.filled}
    gaps = {name: each for name, each in gaps.items() if min(each.sum(), (~each).sum()) >= _FEWEST_GAPS}
    if not gaps:
        return encoding
    x = x[:, independent_columns(x)]
    x[:, 1:] = (x[:, 1:] - x[:, 1:].mean(axis=0)) / x[:, 1:].std(axis=0)
    size = x.shape[1]
    fitted = fit(x, y, prior=Prior(np.zeros(size), 0.01 * np.eye(size)))
    start = np.append(fitted.coefficients, np.zeros(len(gaps)))
    _, score, information = derivatives(np.column_stack([x, *gaps.values()]), y, start)
    chosen = _forward_selection(score, information + 0.01 * np.eye(len(start)), size)
    names = [name for place, name in enumerate(gaps, size) if place in chosen][: MAX_TERMS - len(encoding.terms)]
    terms = (Term(f"{IS_MISSING}({name})", (Factor(f"{IS_MISSING}({reference_to(name)})"),)) for name in names)
    return replace(encoding, terms=(*encoding.terms, *terms))


def _forward_selection(score: Floats, information: Floats, fitted: int) -> list[int]:
    """By score tests, so that two tests which are always ordered together get one indicator between them."""

    def gain(places: list[int]) -> float:
        return float(score[places] @ np.linalg.solve(information[np.ix_(places, places)], score[places]))

    chosen = list(range(fitted))
    while gains := {place: gain([*chosen, place]) for place in range(len(score)) if place not in chosen}:
        best = max(gains, key=lambda place: round(gains[place], 6))
        if gains[best] - gain(chosen) < _WORTH_A_TERM:
            break
        chosen.append(best)
    return chosen


def _features(encoding: Encoding, rows: pd.DataFrame) -> tuple[list[tuple[str, str | None]], Floats]:
    """Each number, and each level after the reference, with NaN where a patient has no usable value."""
    features: dict[tuple[str, str | None], Floats] = {}
    for column in encoding.columns:
        cells = column.read(rows[column.name], problems := Problems(len(rows)))
        for level in column.levels[1:] or column.levels if column.levels else (None,):
            features[column.name, level] = np.where(problems.codes > 0, np.nan, feature_of(column, level, cells))
            if column.learns_fill and column.name in problems.filled:
                features[column.name, level][problems.filled[column.name]] = np.nan
    return list(features), np.column_stack(list(features.values()))


def _varies(cells: Floats) -> bool:
    """Whether enough patients differ from the rest for a slope to describe none of them."""
    seen = cells[~np.isnan(cells)]
    return len(seen) > 0 and int((seen != np.median(seen)).sum()) >= FEWEST


def _joint_normal(table: Floats) -> tuple[Floats, Floats]:
    """The mean and the inverse covariance, by expectation-maximisation, with a ridge that fades as rows grow."""
    centre, scale, size = np.nanmean(table, axis=0), np.nanstd(table, axis=0), table.shape[1]
    table = (table - centre) / scale
    if len(table) > _MOST_ROWS:  # evenly through an order that does not depend on the file's
        order = np.argsort(np.nan_to_num(table) @ np.cos(np.arange(size)))
        table = table[order[:: len(table) // _MOST_ROWS + 1]]
    gaps, ridge = np.isnan(table), max(size / len(table), 1e-3) * np.eye(size)
    batches, mean, covariance = list(gaps_by_count(gaps)), np.zeros(size), np.eye(size)
    for _ in range(_ROUNDS):
        precision, centred, unexplained = np.linalg.inv(covariance + ridge), np.where(gaps, 0, table - mean), 0 * ridge
        pull = centred @ precision
        for rows, places in batches:
            pairs = places[:, :, None] * size + places[:, None, :]
            spread = np.linalg.inv(precision.ravel()[pairs])
            centred[rows, places] = -np.einsum("ijk,ik->ij", spread, pull[rows, places])
            unexplained += np.bincount(pairs.ravel(), spread.ravel(), size * size).reshape(size, size)
        shift, before = centred.mean(axis=0), covariance
        mean, covariance = mean + shift, (centred.T @ centred + unexplained) / len(table) - np.outer(shift, shift)
        if np.abs(covariance - before).max(initial=0) < _SETTLED:
            break
    return centre + scale * mean, np.linalg.inv(covariance + ridge) / np.outer(scale, scale)


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
