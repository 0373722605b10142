"""The small language in which a model is described, and which every format can speak.

A value is a finite number or a text, and a condition is true or false. Nothing is ever NULL, NaN or an error, on which
databases, R and spreadsheets all differ: whoever builds a node gives it arguments for which it is defined.
"""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

BLANK = "."  # the text of an empty cell; Oracle has no empty text
NUMERAL = "^[+-]?([0-9]{1,40}([.][0-9]{0,40})?|[.][0-9]{1,40})([eE][+-]?0*[0-9]{1,2})?$"  # none that could overflow
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_CONDITIONS = {*COMPARISONS, "and", "or", "is_number"}
_AT_ONCE = 20  # arguments; a spreadsheet limits a formula's length


@dataclass(eq=False, repr=False)
class Node:
    """An operation on nodes and constants. Besides arithmetic, comparisons, `and` and `or`, the operations are:

    text(column)              the cell as text, with its spaces tidied; BLANK if it is empty
    is_number(column)         whether the cell is a number, or a NUMERAL
    number(column)            that number, or else 0
    lookup(text, table)       the table's number for exactly this text, or else 0
    cases(if, then, ..., else)
    lower, replace, min, max, abs, floor, exp, ln, sqrt, power
    """

    operation: str
    arguments: tuple[Any, ...]
    note: str = ""  # what it is, in the user's terms

    @property
    def is_condition(self) -> bool:
        return self.operation in _CONDITIONS

    @property
    def is_text(self) -> bool:
        if self.operation == "cases":
            last = self.arguments[-1]
            return last.is_text if isinstance(last, Node) else isinstance(last, str)
        return self.operation in ("text", "lower", "replace")

    def __add__(self, other: "Number") -> "Number":
        return total([self, other])

    def __radd__(self, other: float) -> "Number":
        return total([other, self])

    def __sub__(self, other: "Number") -> "Number":
        return self if other == 0 else call("-", self, other)

    def __rsub__(self, other: float) -> "Number":
        return call("-", other, self)

    def __mul__(self, other: "Number") -> "Number":
        if other == 0:
            return 0.0
        return self if other == 1 else call("*", self, other)

    def __rmul__(self, other: float) -> "Number":
        return self * other

    def __truediv__(self, other: "Number") -> "Number":
        return self if other == 1 else call("/", self, other)

    def __rtruediv__(self, other: float) -> "Number":
        return call("/", other, self)


Number = Node | float
Text = Node | str
Condition = Node | bool


def call(operation: str, *arguments: Any) -> Node:
    return Node(operation, arguments)


def named(note: str, value: Number) -> Number:
    if isinstance(value, Node) and not value.note:
        value.note = note
    return value


def total(values: Iterable[Number]) -> Number:
    values = list(values)
    constant = sum(value for value in values if not isinstance(value, Node))
    terms: list[Number] = [value for value in values if isinstance(value, Node)]
    if constant or not terms:
        terms.insert(0, float(constant))
    return _joined("+", terms)  # type: ignore[no-any-return]


def compare(left: Number | Text, sign: str, right: Number | Text) -> Condition:
    if isinstance(left, Node) or isinstance(right, Node):
        return call(sign, left, right)
    return bool(COMPARISONS[sign](left, right))


def any_of(*conditions: Condition) -> Condition:
    undecided = [each for each in dict.fromkeys(conditions) if each is not False]
    return True in undecided or (bool(undecided) and _joined("or", undecided))


def all_of(*conditions: Condition) -> Condition:
    undecided = [each for each in dict.fromkeys(conditions) if each is not True]
    return False not in undecided and (not undecided or _joined("and", undecided))


def cases(*branches: tuple[Condition, Any], otherwise: Any) -> Any:
    """The value of the first branch whose condition holds."""
    arguments: list[Any] = []
    for place, (condition, value) in enumerate(branches):
        if condition is True:
            otherwise = value
            break
        if len(arguments) >= _AT_ONCE:
            otherwise = cases(*branches[place:], otherwise=otherwise)
            break
        if condition is not False:
            arguments += [condition, value]
    return call("cases", *arguments, otherwise) if arguments else otherwise


def where(condition: Condition, yes: Number, no: Number) -> Number:
    chosen: Number = yes if yes == no else cases((condition, yes), otherwise=no)
    return chosen


def first_text(branches: list[tuple[Condition, Text]]) -> Text:
    """As `cases`, with BLANK where none holds, and as a shallow tree however many there are."""
    size = _AT_ONCE // 2
    branches = [branch for branch in branches if branch[0] is not False]
    if len(branches) > size:
        groups = (first_text(branches[start : start + size]) for start in range(0, len(branches), size))
        return first_text([(compare(group, "<>", BLANK), group) for group in groups])
    text: Text = cases(*branches, otherwise=BLANK)
    return text


def lookup(text: Node, table: Mapping[str, float]) -> Number:
    listed = {key: float(value) for key, value in table.items() if value}
    return call("lookup", text, listed) if listed else 0.0


def smaller(left: Number, right: Number) -> Number:
    return call("min", left, right) if isinstance(left, Node) or isinstance(right, Node) else min(left, right)


def larger(left: Number, right: Number) -> Number:
    return call("max", left, right) if isinstance(left, Node) or isinstance(right, Node) else max(left, right)


def clip(value: Number, low: Number, high: Number) -> Number:
    return smaller(larger(value, low), high)


def magnitude(value: Number) -> Number:
    return call("abs", value) if isinstance(value, Node) else abs(value)


def _joined(operation: str, arguments: list[Any]) -> Any:
    if len(arguments) > _AT_ONCE:
        starts = range(0, len(arguments), _AT_ONCE)
        return _joined(operation, [_joined(operation, arguments[start : start + _AT_ONCE]) for start in starts])
    return arguments[0] if len(arguments) == 1 else call(operation, *arguments)
