"""The one description of a model from which every format is written."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache, reduce
from typing import Any

from dynupdate.errors import InputError
from dynupdate.export.arithmetic import INFINITE, Value, expit, indicator, multiply
from dynupdate.export.cells import Reading, read, site_offset
from dynupdate.export.fills import Filled, learnt_fills
from dynupdate.export.formulas import describe_expression
from dynupdate.export.nodes import (
    Condition,
    Number,
    Text,
    all_of,
    any_of,
    call,
    clip,
    compare,
    first_text,
    named,
    total,
    where,
)
from dynupdate.export.patients import Patient, invented_patients
from dynupdate.export.steps import Step, Steps
from dynupdate.scoring.columns import Column, Rules
from dynupdate.scoring.encoding import IS_MISSING, Encoding
from dynupdate.scoring.expressions import column_name
from dynupdate.scoring.model import Model
from dynupdate.scoring.sites import Sites

# What is described here, or has no bearing on a risk. A model that holds anything else is refused.
ACCOUNTED_FOR: dict[type, set[str]] = {
    Model: {"encoding", "coefficients", "standard_errors", "covariance", "earlier", "timing_slope", "sites"},
    Encoding: {"formula", "columns", "terms", "cox", "bend"},
    Column: {"name", "levels", "plausible", "rules", "kind", "usual", "share_missing", "imputations"},
    Rules: {"missing", "range", "map", "fill", "shifted_in"},
    Sites: {"column", "offsets", "spread"},
}
_SURE = 27.631021115927548  # the log odds of 1 - 1e-12, at which the timing of a risk stops changing


@dataclass(frozen=True)
class Description:
    title: str  # with the model's name and version
    version: int
    inputs: list[Column]
    steps: list[Step]
    risks: dict[str, Step]  # `risk`, then those by earlier horizons; they mean nothing where there is a problem
    problem: Step  # BLANK where there is none
    patients: list[Patient]

    def unused_name(self, name: str) -> str:
        """For a result that stands beside the inputs, one of which could be a score called `risk`."""
        taken = {column.name.casefold() for column in self.inputs}
        return self.unused_name(f"model_{name}") if name.casefold() in taken else name


def describe(model: Model, name: str, version: int) -> Description:
    if model.encoding.base:
        raise InputError(
            f"Version {version} calibrates a `base`, which is a program, so no export can express it. "
            "Score with `predict` or the registered model."
        )
    if left_out := list(dict.fromkeys(_not_accounted_for(model))):
        raise InputError(
            f"Version {version} has {', '.join(left_out)}, which no export can express. "
            "Score with `predict` or the registered model."
        )
    encoding = model.encoding
    readings = {column.name: read(column) for column in encoding.columns}
    terms = _terms(encoding, readings)
    problems: list[tuple[Condition, Text]] = [each for reading in readings.values() for each in reading.problems]
    problems += [(term.unusable, f"`{title}` is undefined") for title, term in zip(encoding.names, terms, strict=True)]
    numbers = [named(title, term.number) for title, term in zip(encoding.names, terms, strict=True)]
    if encoding.cox:
        numbers[-1] = _cox_link(total(x * b for x, b in zip(numbers[:-1], encoding.cox, strict=True)))
    log_odds = total(x * b for x, b in zip(numbers, model.coefficients, strict=True))
    inputs = list(encoding.columns)
    if model.sites:
        log_odds += site_offset(model.sites)
        if model.sites.column not in readings:
            inputs.append(Column(model.sites.column, tuple(model.sites.by_name)))

    risks = {"risk": named("risk", expit(named("log odds", log_odds)))}
    for horizon, intercept in model.earlier:
        share = expit(intercept + model.timing_slope * clip(log_odds, -_SURE, _SURE))
        risks[horizon] = named(horizon, risks["risk"] * share)
    problem = first_text(problems)
    cut = Steps([*risks.values(), problem])
    return Description(
        f'Version {version} of "{name}"',
        version,
        inputs,
        cut.steps,
        dict(zip(risks, cut.results, strict=False)),
        cut.results[-1],
        invented_patients(model, inputs),
    )


def _not_accounted_for(part: Any) -> Iterator[str]:
    if type(part) in ACCOUNTED_FOR:
        for field in fields(part):
            value = getattr(part, field.name)
            if field.name in ACCOUNTED_FOR[type(part)]:
                for each in value if isinstance(value, tuple) else [value]:
                    yield from _not_accounted_for(each)
            elif repr(value) != repr(field.default):  # an array has no plain equality
                yield f"`{field.name}`"


def _terms(encoding: Encoding, readings: Mapping[str, Reading]) -> list[Value]:
    fills = learnt_fills(readings)
    values = {}
    for name, reading in readings.items():
        unbounded = reading.column.levels is None and max(map(abs, reading.column.limits)) >= INFINITE
        values[name] = Value(fills[name].value if name in fills else reading.value, unbounded=unbounded)

    @cache
    def columns_of(expression: str) -> list[Value]:
        match tree := ast.parse(expression, mode="eval").body:
            case ast.Call(func=ast.Name(id=function), args=[column]) if function == IS_MISSING:
                return [indicator(readings[column_name(column) or ""].filled)]
        return _expected(tree, encoding, values, readings, fills)

    factors = ([columns_of(each.expression)[each.index or 0] for each in term.factors] for term in encoding.terms)
    return [reduce(multiply, each) if each else Value(1.0) for each in factors]


def _expected(
    tree: ast.expr,
    encoding: Encoding,
    values: dict[str, Value],
    readings: Mapping[str, Reading],
    fills: Mapping[str, Filled],
) -> list[Value]:
    """An expression's columns, averaged over the values that an imputed category or flag could have."""

    def columns(given: Mapping[str, Value]) -> list[Value]:
        described = describe_expression(tree, given, encoding.code_of)
        return described if isinstance(described, list) else [described]

    expected = list(likeliest := columns(values))
    mentioned = set(map(column_name, ast.walk(tree)))
    for name in (name for name in fills if name in mentioned and fills[name].chances):
        gap, chances = readings[name].filled, fills[name].chances
        options = [columns(values | {name: Value(option)}) for option in chances]
        for place, (usual, *others) in enumerate(zip(likeliest, *options, strict=True)):
            mean = total(other.number * share for other, share in zip(others, chances.values(), strict=True))
            unusable = all_of(gap, any_of(*(other.unusable for other in others)))
            so_far = expected[place]
            number = where(gap, mean if so_far is usual else so_far.number - usual.number + mean, so_far.number)
            expected[place] = Value(number, any_of(so_far.undefined, unusable), so_far.unbounded)
    return expected


def _cox_link(log_hazard: Number) -> Number:
    hazard = call("exp", clip(log_hazard, -40.0, 3.2))
    # No spreadsheet has expm1, so a small hazard takes the series.
    exact = call("ln", (call("exp", call("max", hazard, 1e-3)) - 1.0) / hazard)
    return where(compare(hazard, "<", 1e-3), hazard / 2.0 + hazard * hazard / 24.0, exact)
