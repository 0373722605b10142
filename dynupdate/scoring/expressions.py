"""Evaluates the arithmetic in a formula by walking its syntax tree, so that no other code can run."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BASIS = 40  # columns from one function, so that a stored equation cannot ask for the machine's memory
_UNLIMITED = (-np.inf, np.inf)
LIST_OPTIONS = ("knots", "bounds", "flat_beyond")


def _limited(x: NDArray[Any], limits: Sequence[float]) -> NDArray[Any]:
    low, high = limits
    return np.where(np.isfinite(x), np.clip(x, low, high), np.nan)  # the logarithm of 0 stays undefined


def _size(count: float) -> int:
    if not 1 <= count <= MAX_BASIS:
        raise ValueError(f"a spline or a polynomial takes 1 to {MAX_BASIS} degrees and knots")
    return int(count)


def b_spline(
    x: NDArray[Any],
    *,
    knots: Sequence[float],
    bounds: Sequence[float],
    degree: int = 3,
    flat_beyond: Sequence[float] = _UNLIMITED,
) -> NDArray[Any]:
    """The B-spline basis without its first column; beyond `bounds`, the outer polynomials continue."""
    from scipy.interpolate import BSpline

    x = _limited(x, flat_beyond)
    order = _size(degree) + 1
    padded = np.array([*[bounds[0]] * order, *knots, *[bounds[1]] * order])
    return np.asarray(BSpline(padded, np.eye(len(knots) + order), order - 1)(x))[:, 1:]


def restricted_spline(x: NDArray[Any], *, knots: Sequence[float]) -> NDArray[Any]:
    """Harrell's restricted cubic spline, scaled as in R's rms: linear beyond the outer knots."""
    *inner, near, far = knots

    def cube(knot: float) -> NDArray[Any]:
        return np.asarray(np.maximum(x - knot, 0) ** 3 / (far - knots[0]) ** 2)

    bends = [cube(k) - (cube(near) * (far - k) - cube(far) * (near - k)) / (far - near) for k in inner]
    return np.column_stack([x, *bends])


def powers(
    x: NDArray[Any], degree: int, *, center: float, scale: float, flat_beyond: Sequence[float] = _UNLIMITED
) -> NDArray[Any]:
    x = _limited(x, flat_beyond)
    return np.column_stack([((x - center) / scale) ** power for power in range(1, _size(degree) + 1)])


def clipped_logit(risk: NDArray[Any]) -> NDArray[Any]:
    """A risk of exactly 0 or 1 is kept, as one in a million; outside them there is no answer."""
    inside = np.where((risk >= 0) & (risk <= 1), np.where(risk == 0, 1e-6, np.where(risk == 1, 1 - 1e-6, risk)), np.nan)
    return np.asarray(np.log(inside / (1 - inside)))


# Each takes only its inputs: numpy's own signatures would let a further argument overwrite a column.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "abs": lambda x: np.abs(x),
    "exp": lambda x: np.exp(x),
    "log": lambda x: np.log(x),
    "log1p": lambda x: np.log1p(x),
    "log2": lambda x: np.log2(x),
    "log10": lambda x: np.log10(x),
    "sqrt": lambda x: np.sqrt(x),
    "square": lambda x: x * x,
    "power": lambda x, exponent: np.power(x + 0.0, exponent),
    "minimum": lambda x, y: np.minimum(x, y),
    "maximum": lambda x, y: np.maximum(x, y),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "where": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)),
    "logit": clipped_logit,
    "center": lambda x, center: x - center,
    "scale": lambda x, center, scale: (x - center) / scale,
    "poly": powers,
    "bs": b_spline,
    "rcs": restricted_spline,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: lambda x, y: np.divide(x, y + 0.0),  # adding 0 makes -0 into 0, so both give the same infinity
    ast.Pow: FUNCTIONS["power"],
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_TESTS: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}


def function_name(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("np.").removeprefix("numpy.")


def column_name(node: ast.AST) -> str | None:
    """The column that a node names: `age`, R's `heart.rate`, or any name as `Q('heart rate')`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=part) if prefix := column_name(owner):
            return f"{prefix}.{part}"
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def evaluate(node: ast.AST, values: Mapping[str, NDArray[Any]], code_of: Callable[[str, str], int]) -> Any:
    """The value of a node. A category's values are codes, and `code_of(column, label)` gives a label's."""

    def value(child: ast.AST) -> Any:
        if isinstance(result := evaluate(child, values, code_of), list) or np.ndim(result) > 1:
            raise ValueError(f"`{ast.unparse(child)[:80]}` has several columns, so it must stand alone")
        return result

    def numbers(child: ast.AST) -> list[float]:
        if not isinstance(child, ast.List | ast.Tuple):
            raise ValueError("write knots and bounds as a list, like [40, 60]")
        return list(evaluate(child, values, code_of))

    def test(operator: ast.AST, left: Any, right: Any) -> Any:
        return np.where(np.isnan(left) | np.isnan(right), np.nan, _TESTS[type(operator)](left, right))

    if name := column_name(node):
        return values[name]
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            if len(items) > MAX_BASIS or any(isinstance(each, ast.Name | ast.Call) for each in ast.walk(node)):
                raise ValueError(f"a list takes up to {MAX_BASIS} plain numbers")
            return [value(item) for item in items]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
            return _ARITHMETIC[type(sign)](value(operand))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
            return _ARITHMETIC[type(operator)](value(left), value(right))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _TESTS:
            return test(operator, value(left), value(right))
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as equal], comparators=[ast.Constant(str(label))]):
            return 1.0 * _TESTS[type(equal)](value(left), code_of(column_name(left) or "", label))
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in _TESTS:
            return test(comparison, value(left), value(right))
        case ast.Call(args=arguments, keywords=keywords) if function_name(node) in FUNCTIONS:
            name = function_name(node)
            if len(arguments) + len(keywords) > 5:
                raise ValueError(f"`{name}` has too many arguments")
            named = {str(k.arg): (numbers if k.arg in LIST_OPTIONS else value)(k.value) for k in keywords}
            return FUNCTIONS[name](*map(value, arguments), **named)
    raise ValueError(f"`{ast.unparse(node)}` is not a column, a number, arithmetic or a listed function")
