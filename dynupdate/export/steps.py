"""Cuts a model's nodes into steps, so that nothing is worked out twice and no formula is too long to read or run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dynupdate.export.nodes import Node, call

_DEEPEST = 6  # SQL Server nests CASE ten deep
_LARGEST = 150  # operations and arguments


@dataclass(frozen=True, eq=False)
class Step:
    number: int  # from 1
    layer: int  # it uses only steps of lower layers
    formula: Any  # a constant, or a node whose arguments are nodes, constants and steps
    is_text: bool
    note: str


class Steps:
    """In an order in which they can be worked out. A condition is never a step, since not every format stores one."""

    def __init__(self, results: Iterable[Any]) -> None:
        self.steps: list[Step] = []
        self._uses = Counter[Node]()
        self._cut: dict[Node, Step] = {}
        results = list(results)
        for result in results:
            self._count(result)
        self.results = [self._as_step(self._formula(result), result) for result in results]

    def _count(self, value: Any) -> None:
        if isinstance(value, Node):
            self._uses[value] += 1
            if self._uses[value] == 1 or (value.is_condition and self._uses[value] == 2):
                for argument in value.arguments:
                    self._count(argument)

    def _formula(self, value: Any) -> Any:
        if not isinstance(value, Node):
            return value
        if value in self._cut:
            return self._cut[value]
        formula = call(value.operation, *map(self._formula, value.arguments))
        is_unwieldy = _depth(formula) >= _DEEPEST or _size(formula) > _LARGEST
        if value.is_condition or not (value.note or self._uses[value] > 1 or is_unwieldy):
            return formula
        self._cut[value] = self._as_step(formula, value)
        return self._cut[value]

    def _as_step(self, formula: Any, value: Any) -> Step:
        if isinstance(formula, Step):
            return formula
        is_text, note = (value.is_text, value.note) if isinstance(value, Node) else (isinstance(value, str), "")
        self.steps.append(Step(len(self.steps) + 1, _layer(formula) + 1, formula, is_text, note))
        return self.steps[-1]


def _depth(formula: Any) -> int:
    return 1 + max(map(_depth, formula.arguments)) if isinstance(formula, Node) else 0


def _size(formula: Any) -> int:
    return 1 + sum(map(_size, formula.arguments)) if isinstance(formula, Node) else 1


def _layer(formula: Any) -> int:
    if isinstance(formula, Node):
        return max(map(_layer, formula.arguments))
    return formula.layer if isinstance(formula, Step) else 0
