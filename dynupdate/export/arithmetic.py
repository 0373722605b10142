"""NumPy's arithmetic, with its NaN and infinities, for engines that stop at the logarithm of 0."""

import math
from dataclasses import dataclass

from dynupdate.export.nodes import (
    Condition,
    Node,
    Number,
    all_of,
    any_of,
    call,
    cases,
    clip,
    compare,
    larger,
    magnitude,
    smaller,
    where,
)

INFINITE = 1e100  # a term of this size is undefined to the scorer too
_LARGEST_EXPONENT = 230.0  # its exponential is just below INFINITE


@dataclass(frozen=True)
class Value:
    number: Number  # arbitrary where it is undefined
    undefined: Condition = False
    unbounded: bool = False  # whether it could be plus or minus INFINITE

    @property
    def infinite(self) -> Condition:
        return self.unbounded and compare(magnitude(self.number), ">=", INFINITE)

    @property
    def unusable(self) -> Condition:
        return any_of(self.undefined, self.infinite)

    def is_(self, sign: str, other: Number) -> Condition:
        return compare(self.number, sign, other)


def constant(number: float) -> Value:
    if math.isnan(number):
        return Value(0.0, undefined=True)
    return Value(clip(float(number), -INFINITE, INFINITE), unbounded=abs(number) >= INFINITE)


def result(number: Number, *operands: Value, undefined: Condition = False, unbounded: bool = False) -> Value:
    undefined = any_of(*(each.undefined for each in operands), undefined)
    return Value(number, undefined, unbounded or any(each.unbounded for each in operands))


def negative(x: Value) -> Value:
    return result(0.0 - x.number, x)


def add(x: Value, y: Value) -> Value:
    number = x.number + y.number
    opposed = all_of(x.infinite, y.infinite, compare(number, "=", 0.0))
    return result(clip(number, -INFINITE, INFINITE) if x.unbounded and y.unbounded else number, x, y, undefined=opposed)


def subtract(x: Value, y: Value) -> Value:
    return add(x, negative(y)) if x.unbounded and y.unbounded else result(x.number - y.number, x, y)


def multiply(x: Value, y: Value) -> Value:
    number, infinite = x.number * y.number, any_of(x.infinite, y.infinite)
    if infinite is False:
        return result(number, x, y)
    signed = where(infinite, _infinity(number), clip(number, -INFINITE, INFINITE))
    return result(signed, x, y, undefined=all_of(infinite, compare(number, "=", 0.0)))


def divide(x: Value, y: Value) -> Value:
    by_zero = y.is_("=", 0.0)
    number = x.number / where(by_zero, 1.0, y.number)
    number = cases((any_of(by_zero, x.infinite), _infinity(number)), (y.infinite, 0.0), otherwise=number)
    undefined = any_of(all_of(by_zero, x.is_("=", 0.0)), all_of(x.infinite, y.infinite))
    return result(number, x, y, undefined=undefined, unbounded=by_zero is not False)


def log(x: Value, base: float = math.e) -> Value:
    number = call("ln", where(x.is_(">", 0.0), x.number, 1.0)) / math.log(base)
    number = cases((x.is_("=", 0.0), -INFINITE), (x.infinite, INFINITE), otherwise=number)
    return result(number, x, undefined=x.is_("<", 0.0), unbounded=True)


def exp(x: Value) -> Value:
    return result(_exponential(x.number), x, unbounded=True)


def sqrt(x: Value) -> Value:
    return result(where(x.infinite, INFINITE, call("sqrt", larger(x.number, 0.0))), x, undefined=x.is_("<", 0.0))


def power(x: Value, y: Value) -> Value:
    if y.number in (2, 3):
        return multiply(x, x if y.number == 2 else multiply(x, x))
    size = where(x.is_("=", 0.0), 1.0, magnitude(x.number))
    exponent = cases((x.is_("=", 0.0), -INFINITE), (x.infinite, INFINITE), otherwise=call("ln", size)) * y.number
    is_extreme = compare(magnitude(exponent), ">", _LARGEST_EXPONENT)
    # `power` itself is exact where a threshold could lie, as at 4 to the power of 0.5.
    number = where(is_extreme, _exponential(exponent), call("power", size, where(is_extreme, 0.0, y.number)))
    sign = where(all_of(x.is_("<", 0.0), _has_fraction(y.number / 2)), -1.0, 1.0)
    is_complex = all_of(x.is_("<", 0.0), _has_fraction(y.number))
    # To NumPy, even NaN to the power of 0 is 1, and so is 1 to the power of NaN.
    undefined = any_of(
        all_of(x.undefined, any_of(y.undefined, y.is_("<>", 0.0))), all_of(y.undefined, x.is_("<>", 1.0)), is_complex
    )
    return Value(number * sign, undefined, unbounded=True)


def minimum(x: Value, y: Value) -> Value:
    return result(smaller(x.number, y.number), x, y)


def maximum(x: Value, y: Value) -> Value:
    return result(larger(x.number, y.number), x, y)


def choose(test: Value, yes: Value, no: Value) -> Value:
    holds, fails = test.is_("<>", 0.0), test.is_("=", 0.0)
    undefined = any_of(test.undefined, all_of(holds, yes.undefined), all_of(fails, no.undefined))
    return Value(where(holds, yes.number, no.number), undefined, yes.unbounded or no.unbounded)


def indicator(condition: Condition, *operands: Value) -> Value:
    return Value(where(condition, 1.0, 0.0), any_of(*(each.undefined for each in operands)))


def expit(log_odds: Number) -> Number:
    return 1.0 / (1.0 + call("exp", clip(0.0 - log_odds, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)))


def _exponential(x: Number) -> Number:
    limit = _LARGEST_EXPONENT
    inside = call("exp", clip(x, -limit, limit))
    return where(compare(x, ">", limit), INFINITE, where(compare(x, "<", -limit), 0.0, inside))


def _infinity(signed: Number) -> Number:
    return where(compare(signed, "<", 0.0), -INFINITE, INFINITE)


def _has_fraction(x: Number) -> Condition:
    return compare(x, "<>", call("floor", x) if isinstance(x, Node) else float(math.floor(x)))
