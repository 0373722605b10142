"""Describes the learnt fills, as `scoring.imputation` works them out."""

from collections.abc import Mapping
from typing import NamedTuple

from dynupdate.errors import InputError
from dynupdate.export.cells import Reading
from dynupdate.export.nodes import Condition, Number, all_of, cases, clip, compare, larger, named, total, where
from dynupdate.scoring.columns import Imputation

MAX_EQUATIONS = 30  # the steps grow with the square of this


class Filled(NamedTuple):
    value: Number  # for a category or a flag in a gap, its likeliest value
    chances: dict[float, Number]  # of each value that a category or a flag could have there


def learnt_fills(readings: Mapping[str, Reading]) -> dict[str, Filled]:
    imputed = {name: each for name, each in readings.items() if each.column.learns_fill and each.column.imputations}
    equations = {(name, each.level): each for name, reading in imputed.items() for each in reading.column.imputations}
    if len(equations) > MAX_EQUATIONS:
        raise InputError(
            f'`fill = "learn"` gives {len(equations)} equations here, and an export solves up to {MAX_EQUATIONS}. '
            "Give some columns a constant `fill`, or score with `predict` or the registered model."
        )
    solved = dict(zip(equations, _solved(equations, readings), strict=True))
    return {
        name: _filled(reading, [clip(solved[name, each.level], *each.limits) for each in reading.column.imputations])
        for name, reading in imputed.items()
    }


def _filled(reading: Reading, imputed: list[Number]) -> Filled:
    column, note = reading.column, f"{reading.column.name}, filled"
    if column.levels:
        options = [1.0, *(column.code_of(each.level or "") + 1.0 for each in column.imputations)]
    elif column.is_flag:
        options = [low, high] = list(column.limits)
        imputed = [(imputed[0] - low) / (high - low)]
    else:
        return Filled(named(note, where(reading.filled, imputed[0], reading.value)), {})
    shares = [larger(1.0 - total(imputed), 0.0), *imputed]
    unbeaten = (all_of(*(compare(share, ">=", later) for later in shares[i + 1 :])) for i, share in enumerate(shares))
    likeliest = cases(*zip(unbeaten, options, strict=True), otherwise=options[-1])
    every = total(shares)
    chances = {option: share / every for option, share in zip(options, shares, strict=True)}
    return Filled(named(note, where(reading.filled, likeliest, reading.value)), chances)


def _solved(equations: Mapping[tuple[str, str | None], Imputation], readings: Mapping[str, Reading]) -> list[Number]:
    """Each equation's result, where the patient lacks its column."""

    def known(name: str, level: str | None) -> Number:
        reading = readings[name]
        value = reading.value
        if level is not None:
            value = where(compare(value, "=", reading.column.code_of(level) + 1.0), 1.0, 0.0)
        return where(reading.column.learns_fill and reading.filled, 0.0, value)

    slopes = [{(name, level): slope for name, level, slope in each.slopes} for each in equations.values()]
    features = {feature: known(*feature) for each in slopes for feature in each}
    rows: list[list[Number]] = []
    for (own, equation), theirs in zip(equations.items(), slopes, strict=True):
        constant = total([equation.intercept, *(features[feature] * slope for feature, slope in theirs.items())])
        rows.append([*((1.0 if other == own else 0.0) - theirs.get(other, 0.0) for other in equations), constant])
    return _eliminate(rows, [readings[name].filled for name, _ in equations])


def _eliminate(rows: list[list[Number]], is_unknown: list[Condition]) -> list[Number]:
    """Gaussian elimination on an augmented matrix, passing over what the patient has by giving its pivot no weight.

    The matrix is a precision matrix with its rows rescaled, so it needs no pivoting.
    """
    size = len(rows)
    weights: list[Number] = []
    for i in range(size):
        for row, column in [*((i, j) for j in range(i, size + 1)), *((j, i) for j in range(i + 1, size))]:
            eliminated = total(rows[row][p] * weights[p] * rows[p][column] for p in range(i))
            rows[row][column] = rows[row][column] - eliminated
        weights.append(where(is_unknown[i], 1.0 / rows[i][i], 0.0))
    solved: dict[int, Number] = {}
    for i in reversed(range(size)):
        solved[i] = weights[i] * (rows[i][size] - total(rows[i][j] * solved[j] for j in range(i + 1, size)))
    return [solved[i] for i in range(size)]
