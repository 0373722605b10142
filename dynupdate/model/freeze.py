"""Freezes a formula on the baseline: whatever depends on data becomes a written constant.

`scale(age)` becomes `scale(age, 54.1, 12.3)`, so a term's name says all there is to know about it.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from dynupdate.config.formula import Formula
from dynupdate.errors import InputError
from dynupdate.model.learn_columns import learn_column, rounded_outwards
from dynupdate.scoring.columns import Column, Rules
from dynupdate.scoring.encoding import MAX_TERMS, Encoding, Factor, Term
from dynupdate.scoring.expressions import column_name, evaluate, function_name
from dynupdate.stats.logistic import Floats

INTERCEPT = "Intercept"
_OUTER_KNOT = {3: 0.1, 7: 0.025}  # Harrell's quantiles for the first knot; otherwise 0.05


def learn_columns(formula: Formula, rows: pd.DataFrame, rules: Mapping[str, Rules]) -> tuple[Column, ...]:
    columns, problems = [], []
    for name in formula.columns:
        try:
            columns.append(learn_column(name, rows[name], rules.get(name, Rules()), formula))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(*problems)
    return tuple(columns)


def freeze(
    formula: Formula, columns: tuple[Column, ...], rows: pd.DataFrame, stated: Sequence[ast.Call] = ()
) -> Encoding:
    """Where `rows` is empty nothing is learnt: a constant is in the formula, or in one of the `stated` calls."""
    bare = Encoding(formula.text, columns, ())
    values, problems = bare.read(rows)
    if problems.codes.any():
        values = {name: cells[problems.codes == 0] for name, cells in values.items()}
    freezer = _Freezer(lambda node: evaluate(node, values, bare.code_of), stated)
    expressions = dict.fromkeys(expression for factors in formula.products for expression in factors)
    parts = {expression: _parts(expression, columns, freezer) for expression in expressions}
    categories = {column.name for column in columns if column.levels}

    present = {frozenset(factors) for factors in [(), *formula.products]}
    terms = [Term(INTERCEPT)]
    for factors in formula.products:
        # As in R: a category drops its reference level when the product without it is in the model too.
        is_category = [column_name(ast.parse(each, mode="eval").body) in categories for each in factors]
        reduced = [
            flag and frozenset(factors) - {each} in present for each, flag in zip(factors, is_category, strict=True)
        ]
        choices = [parts[each][drop:] for each, drop in zip(factors, reduced, strict=True)]
        if len(terms) + prod(map(len, choices)) > MAX_TERMS:
            raise InputError(f"`formula` gives more than the limit of {MAX_TERMS} terms; drop or group some.")
        crossed = [Term(":".join(t.name for t in ts), sum((t.factors for t in ts), ())) for ts in product(*choices)]
        terms += crossed[all(is_category) and not any(reduced) :]  # every cell together would repeat the intercept
    return Encoding(formula.text, columns, tuple({term.name: term for term in terms}.values()))


def _parts(expression: str, columns: Sequence[Column], freezer: "_Freezer") -> list[Term]:
    """The design columns of one expression: a flag for each level, each column of a basis, or itself."""
    node = ast.parse(expression, mode="eval").body
    if column := next((column for column in columns if column.name == column_name(node)), None):
        flags = [Term(f"{column.name}[{x}]", (Factor(f"{expression} == {x!r}"),)) for x in column.levels or ()]
        return flags or [Term(column.name, (Factor(expression),))]
    try:
        with np.errstate(all="ignore"):
            node = freezer.visit(node)
            shape = np.shape(result := freezer.value(node))
        if isinstance(result, list) or len(shape) not in (1, 2):
            raise ValueError("it uses no column")
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        cause = error if isinstance(error, ValueError) else "its arguments do not fit the function"
        raise InputError(f"`formula` cannot use `{expression}`: {cause}.") from None
    frozen = ast.unparse(node)
    if len(shape) == 1:
        return [Term(frozen, (Factor(frozen),))]
    return [Term(f"{frozen}[{index + 1}]", (Factor(frozen, index),)) for index in range(shape[1])]


class _Freezer(ast.NodeTransformer):
    def __init__(self, value: Callable[[ast.AST], Any], stated: Sequence[ast.Call]) -> None:
        self.value, self.stated = value, stated

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if (learn := _LEARNERS.get(function_name(node))) is None:
            return node
        x = self.value(node.args[0])
        options = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        try:
            call = learn(x[np.isfinite(x)], *map(self.value, node.args[1:]), **options)
        except _NothingToLearnFrom:
            family = "rcs" if learn is _natural else function_name(node)
            for call_stated in self.stated:
                if (function_name(call_stated), ast.dump(call_stated.args[0])) == (family, ast.dump(node.args[0])):
                    return _Freezer(self.value, ()).visit_Call(deepcopy(call_stated))
            raise
        return ast.parse(call.replace("(x", f"({ast.unparse(node.args[0])}", 1), mode="eval").body


class _NothingToLearnFrom(ValueError):
    pass


def _learnt(x: Floats, statistic: Callable[[Floats], Any]) -> Any:
    if len(x) == 0:
        raise _NothingToLearnFrom(
            "its knots, bounds, centre or scale are not given, and there are no rows of its own to learn them from; "
            "write them out, as in `scale(age, 54, 12)` or `rcs(age, knots=[40, 55, 70])`"
        )
    if x.min() == x.max():
        raise ValueError("it does not vary in the baseline; write its constants out")
    return np.vectorize(lambda value: float(f"{value:.6g}"), otypes=[float])(statistic(x))


def _count(number: float, least: int) -> int:
    if not least <= number <= 30 or number != int(number):
        raise ValueError(f"its size must be a whole number from {least} to 30")
    return int(number)


def _increasing(knots: Sequence[float], least: int) -> list[float]:
    if len(knots) < least or not (np.diff(knots) > 0).all():
        raise ValueError("its knots must all differ and increase; ask for fewer, or give `knots=[...]`")
    return [float(knot) for knot in knots]


def _center(x: Floats, center: float | None = None) -> str:
    return f"center(x, {_learnt(x, np.mean) if center is None else center})"


def _moments(x: Floats, center: float | None, scale: float | None) -> tuple[float, float]:
    return (
        _learnt(x, np.mean) if center is None else center,
        _learnt(x, lambda x: x.std(ddof=1)) if scale is None else scale,
    )


def _scale(x: Floats, center: float | None = None, scale: float | None = None) -> str:
    return "scale(x, {}, {})".format(*_moments(x, center, scale))


def _poly(x: Floats, degree: float, center: float | None = None, scale: float | None = None) -> str:
    return "poly(x, {}, center={}, scale={})".format(_count(degree, 1), *_moments(x, center, scale))


def _bounds(x: Floats, share: float) -> tuple[float, float]:
    """The range, each end widened by up to `share` of it."""
    low, high = _learnt(x, lambda x: [x.min(), x.max()])
    return rounded_outwards(low, high, share * (high - low))


def _bs(x: Floats, df: float = 0, knots: Any = None, degree: float = 3, bounds: Any = None) -> str:
    degree = _count(degree, 1)
    if knots is None:
        inner = np.linspace(0, 1, _count(df or degree, degree) - degree + 2)[1:-1]
        knots = _learnt(x, lambda x: np.quantile(x, inner))
    low, high = bounds or _bounds(x, 1)  # they change the basis but not the curves that it spans
    low, *knots, high = _increasing([low, *knots, high], 2)
    return f"bs(x, knots={knots}, bounds={[low, high]}, degree={degree})"


def _rcs(x: Floats, knots: Any = 4) -> str:
    if not isinstance(knots, list):
        count = _count(knots, 3)
        outer = _OUTER_KNOT.get(count, 0.05)
        knots = _learnt(x, lambda x: np.quantile(x, np.linspace(outer, 1 - outer, count)))
    return f"rcs(x, knots={_increasing(knots, 3)})"


def _natural(x: Floats, df: float = 3, knots: Any = None) -> str:
    """A natural spline like R's `ns`, except that its outer knots are round numbers just beyond the range."""
    if knots is None:
        knots = _learnt(x, lambda x: np.quantile(x, np.linspace(0, 1, _count(df, 2) + 1)[1:-1]))
    low, high = _bounds(x, 0.2)
    return _rcs(x, [low, *knots, high])


_LEARNERS: dict[str, Callable[..., str]] = {
    "center": _center,
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "rcs": _rcs,
    "cr": _natural,
    "ns": _natural,
}
