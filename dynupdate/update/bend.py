"""A score's calibration curve: a restricted cubic spline of its log odds, which is kept rising."""

from dataclasses import replace

import numpy as np

from dynupdate.scoring.encoding import Encoding, Factor, Term
from dynupdate.scoring.expressions import restricted_spline
from dynupdate.stats.logistic import Floats, expit

_KNOTS = (0.05, 0.35, 0.65, 0.85, 0.97)  # quantiles; the upper ones are close, since most events are there
_ENOUGH = 200  # scores, to place knots
_CLOSEST = 0.2  # log odds between two knots
ROUGHNESS = 0.5  # the standard deviation, before any data, of the slope's change from the first knot to the last
_LEAST_SLOPE = 0.02  # anywhere on the curve, as a share of the straight line's
_STEPS = 50  # between two knots


def with_bend(encoding: Encoding, log_odds: Floats) -> Encoding:
    """`encoding` has an intercept and a score. Too few scores, or too few different ones, leave it straight."""
    if len(log_odds) < _ENOUGH:
        return encoding
    knots: list[float] = []
    for knot in np.quantile(log_odds, _KNOTS).round(1).tolist():
        if not knots or knot - knots[-1] > _CLOSEST - 1e-9:
            knots.append(knot)
    if len(knots) < 3:
        return encoding
    spline = f"rcs({encoding.terms[1].name}, knots={knots})"
    terms = (Term(f"{spline}[{index + 1}]", (Factor(spline, index),)) for index in range(1, len(knots) - 1))
    return replace(encoding, terms=(*encoding.terms, *terms), bend=tuple(knots))


def bend_covariance(knots: tuple[float, ...]) -> Floats:
    """The prior of a bend, over the terms after the intercept: the slope walks at random, and the line stays."""
    grid, basis = _curve(knots)
    second = np.gradient(_slopes(grid, basis), grid[:-1], axis=0)[:, 2:]
    roughness = (second.T * np.diff(grid)) @ second * (knots[-1] - knots[0])
    to_terms = np.vstack([-_straightened(basis)[1, 2:], np.eye(len(roughness))])
    return np.asarray(ROUGHNESS**2 * to_terms @ np.linalg.inv(roughness) @ to_terms.T)


def reverses(encoding: Encoding, coefficients: Floats) -> bool:
    """Whether the model is a score alone, and somewhere a higher score would not give a higher risk."""
    if encoding.bend:  # beyond the outer knots the curve is straight
        return bool((_slopes(*_curve(encoding.bend)) @ coefficients).min() <= 0)
    is_score = encoding.base or any(column.kind == "risk score" for column in encoding.columns)
    return bool(is_score and len(coefficients) == 2 and coefficients[1] <= 0)


def kept_rising(encoding: Encoding, coefficients: Floats) -> Floats:
    """A curve is moved towards its own straight line, no further than it takes. If that falls, it is the result."""
    if not (knots := encoding.bend):
        return coefficients
    grid, basis = _curve(knots)
    line = np.append(_straightened(basis) @ coefficients, np.zeros(len(knots) - 2))
    least = float((_slopes(grid, basis) @ coefficients).min())
    if line[1] <= 0:
        return line
    if least >= _LEAST_SLOPE * line[1]:
        return coefficients
    return np.asarray(line + (coefficients - line) * (1 - _LEAST_SLOPE) * line[1] / (line[1] - least))


def describe_curve(knots: tuple[float, ...], old: Floats, new: Floats) -> str:
    scores = np.array([knots[0], knots[len(knots) // 2], knots[-1]])
    basis = _basis(knots, scores)
    points = zip(expit(scores), expit(basis @ old), expit(basis @ new), strict=True)
    moves = (f"at a score of {score:.1%} from {before:.1%} to {after:.1%}" for score, before, after in points)
    return f"The risk moved {'; '.join(moves)}."


def _basis(knots: tuple[float, ...], log_odds: Floats) -> Floats:
    return np.column_stack([np.ones(len(log_odds)), restricted_spline(log_odds, knots=knots)])


def _curve(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Log odds that are spread about as the patients' are, and the terms at each."""
    grid = np.interp(np.linspace(0, len(knots) - 1, _STEPS * (len(knots) - 1) + 1), range(len(knots)), knots)
    return grid, _basis(knots, grid)


def _slopes(grid: Floats, basis: Floats) -> Floats:
    return np.asarray(np.diff(basis, axis=0) / np.diff(grid)[:, None])


def _straightened(basis: Floats) -> Floats:
    """The intercept and slope of the line that is nearest to each term."""
    return np.asarray(np.linalg.lstsq(basis[:, :2], basis)[0])
