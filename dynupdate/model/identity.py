"""What a model is. Its outcome, horizon and periods cannot change under one name; its design can, by a revision."""

from typing import NamedTuple

import numpy as np

from dynupdate.config import Config
from dynupdate.config.data import CONVERSION
from dynupdate.config.formula import Formula, parse_formula
from dynupdate.documents import digest
from dynupdate.model.coefficient_table import digest_of
from dynupdate.model.published import Published
from dynupdate.scoring.columns import key_of, number_of
from dynupdate.scoring.encoding import Encoding

_BASE = ("base", "base_inputs", "base_output")
_DESIGN = ("formula", "coefficients", "baseline_survival", "scale", "site", "score_version", *_BASE)


class Difference(NamedTuple):
    key: str
    then: str
    now: str

    def __str__(self) -> str:
        if self.key.startswith(CONVERSION) and not self.then:
            return f"The {self.key} ({self.now}) is new"
        return f'`{self.key}` has changed from "{self.then}" to "{self.now}"'


def purpose_of(config: Config) -> dict[str, str]:
    """What is predicted, and by which calendar."""
    periods = {"period": config.update.period, "baseline_until": config.calendar.label(config.baseline_until)}
    return _shortened(config.data.outcome_definition() | periods)


def identity_of(config: Config) -> dict[str, str]:
    identity: dict[str, str] = {}
    if published := Published.of(config):
        identity["coefficients"] = digest_of([row for row, _ in published.terms])
    if config.model.baseline_survival:
        identity["baseline_survival"] = str(config.model.baseline_survival)
    if config.model.scale:
        identity["scale"] = config.model.scale
    if config.model.base:
        identity["base"] = config.model.base
    if config.model.base_inputs:
        identity["base_inputs"] = ", ".join(config.model.base_inputs)
    if config.model.base_output:
        identity["base_output"] = config.model.base_output
    if versions := config.model.versions:
        identity["score_version"] = ", ".join(sorted(f"{score}: {column}" for score, column in versions.items()))
    if config.model.site:
        identity["site"] = key_of(config.model.site)
    identity["formula"] = " + ".join(":".join(factors) for factors in config.model.parsed.products)
    identity |= {each.name: each.rule for each in config.data.conversions}
    return purpose_of(config) | _shortened(identity)


def _shortened(identity: dict[str, str]) -> dict[str, str]:
    """A long formula is known by its start and its digest, so that the entry fits the ledger."""
    return {key: value if len(value) <= 600 else f"{value[:500]}… {digest(value)}" for key, value in identity.items()}


def is_design(key: str) -> bool:
    """Whether a revision may change this part of an identity."""
    return key in _DESIGN or key.startswith(CONVERSION)


def design_differences(config: Config, identity: dict[str, str], encoding: Encoding) -> list[Difference]:
    """Between the config and a stored model. The order of a formula's terms makes none."""
    now, formula, before = identity_of(config), config.model.parsed, parse_formula(encoding.formula)
    keys = [key for key in identity | now if is_design(key) and key != "formula" and identity.get(key) != now.get(key)]
    found = [Difference(key, identity.get(key, ""), now.get(key, "")) for key in keys]
    if terms_of(formula) != terms_of(before) or retyped(formula, encoding):
        found.insert(0, Difference("formula", before.text[:600], formula.text[:600]))
    return found


def terms_of(formula: Formula) -> set[frozenset[str]]:
    return set(map(frozenset, formula.products))


def retyped(formula: Formula, encoding: Encoding) -> list[str]:
    """The columns that the formula turns from a number into a category, or back."""
    declared, names = parse_formula(encoding.formula).categories, []
    for column in (column for column in encoding.columns if column.name in formula.columns):
        if column.levels is None:
            changed = column.name in formula.categories
        else:
            numeric = not np.isnan(number_of([key_of(level) for level in column.levels])).any()
            undeclared = numeric and column.name in declared and column.name not in formula.categories
            changed = undeclared or column.name in formula.numbers
        names += [column.name] if changed else []
    return names
