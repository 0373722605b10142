"""Learns each predictor's contract from the baseline: number or category, its levels, its plausible range."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from dynupdate.config.formula import Formula
from dynupdate.errors import InputError
from dynupdate.model.limits import learn_limits
from dynupdate.scoring.columns import (
    FEWEST,
    GAP_MARKERS,
    LEARN,
    MAX_LEVELS,
    NO_NUMBER,
    Column,
    Rules,
    key_of,
    number_of,
    whole,
)
from dynupdate.scoring.encoding import Encoding

_FEW = 20  # distinct values up to which a column of digits could be codes
_MOSTLY = 0.9  # of the cells; the text among so many numbers marks gaps, and does not make a category


def learn_column(name: str, cells: "pd.Series[Any]", rules: Rules, formula: Formula) -> Column:
    if name not in formula.categories and (name in formula.numbers or rules.range or holds_numbers(name, cells, rules)):
        values = rules.numbers(cells)[0]
        if not len(values := values[np.isfinite(values)]):
            raise InputError(
                f"`{name}` is empty or holds no numbers in the baseline; check the column, or how `formula` uses it."
            )
        kind, plausible = learn_limits(values)
        return checked(Column(name, plausible=plausible, rules=rules, kind=kind))
    levels = _levels(name, cells, rules, formula)
    if (reference := formula.categories.get(name)) is not None:
        if (code := Column(name, tuple(levels)).code_of(reference)) < 0:
            raise InputError(f'`{name}` has no level "{reference}" in the baseline; choose another reference.')
        levels.insert(0, levels.pop(code))
    return checked(Column(name, levels=tuple(levels), rules=rules, kind="category"))


def _levels(name: str, cells: "pd.Series[Any]", rules: Rules, formula: Formula) -> list[str]:
    """A rare label may be free text with a name in it, and a marker is a gap: only the config makes either a level."""
    fill = "" if key_of(rules.fill) == LEARN else rules.fill or ""
    quoted = re.findall(r"""["']([^"']*)["']""", formula.text)
    stated = [fill, formula.categories.get(name) or "", *quoted, *(new for _, new in rules.map)]
    named = {key_of(whole(label)) for label in stated}
    codes, labels = rules.labels(cells, GAP_MARKERS - named)
    present = set(Rules().labels(cells)[1])
    labels = [normalize("NFC", label) for label in [*labels, fill]]
    labels = [label if whole(label) in present else whole(label) for label in labels]
    patients = Counter[str]()
    for label, count in zip(labels, np.bincount(codes[codes >= 0], minlength=len(labels)).tolist(), strict=True):
        patients[key_of(whole(label))] += count
    spellings = sorted(filter(None, labels), key=lambda label: (label.isascii(), -len(label), label))
    levels = sorted({key_of(label): label for label in spellings}.values(), key=key_of)  # the plainest spelling wins
    if not 0 < len(levels) <= MAX_LEVELS:
        raise InputError(
            f"`{name}` has {len(levels):,} different labels in the baseline, and a category takes 1 to {MAX_LEVELS}. "
            "Take it out of `formula` if it is an id or free text, or group its labels with `map`."
        )
    kept = [level for level in levels if (key := key_of(whole(level))) in named or patients[key] >= FEWEST]
    if not kept or len(levels) > max(10, 0.8 * cells.count()):  # in a small extract, names stay under the limit
        raise InputError(
            f"`{name}` has a different label for nearly every patient in the baseline. Take it out of `formula` if it "
            "is an id or free text, or group its labels with `map`."
        )
    return kept


def checked(column: Column) -> Column:
    """The column, if the config's rules make sense for it."""
    rules, place = column.rules, f"[data.columns.{column.name}]"
    fill = column.constant_fill
    if column.levels is None:
        low, high = rules.range or (-np.inf, np.inf)
        if fill is not None and not low <= number_of([key_of(fill)])[0] <= high:
            raise InputError(f'{place}: `fill` must be a number within the column\'s range, or "learn".')
    elif rules.range:
        raise InputError(f"{place}: a category has no `range`; remove it.")
    elif fill is not None and column.code_of(fill) < 0:
        raise InputError(f"{place}: `fill` must be one of the model's levels: {', '.join(column.levels)}.")
    return column


def holds_numbers(name: str, cells: "pd.Series[Any]", rules: Rules) -> bool:
    if cells.dtype.kind in "biuf" and not rules.map:
        return True
    values, unreadable = rules.numbers(cells.iloc[:100_000], GAP_MARKERS)
    if unreadable.mean() < 0.5 and len(pd.unique(values)) > MAX_LEVELS:
        return True
    keys = sorted({key_of(label) for label in rules.labels(cells, GAP_MARKERS)[1]} - NO_NUMBER)
    numbers = int(np.isfinite(number_of(keys)).sum())
    if numbers == len(keys) or numbers > max(_FEW, len(keys) / 2):
        return True
    # Measurements read as labels would give a wrong model, and would be stored in it.
    numeric_cells = np.isfinite(values).sum()
    mostly_numbers = numbers > len(keys) / 2 or numeric_cells > _MOSTLY * (numeric_cells + unreadable.sum())
    if mostly_numbers or sum(bool(re.match(r"\W{0,3}\d", key)) for key in keys) > max(_FEW, len(keys) / 2):
        raise InputError(
            f"`{name}` mixes numbers and text in the baseline. If it is a category, write C({name}) in `formula`; if "
            f"it is a number, correct the text or list it under `missing` in [data.columns.{name}]. For a "
            "Stata or SPSS file, `value_labels = false` in [data] keeps the codes."
        )
    return False


def under_rules(encoding: Encoding, rules: Mapping[str, Rules]) -> Encoding:
    """The encoding with other rules for its columns."""
    return replace(encoding, columns=tuple(checked(replace(c, rules=rules[c.name])) for c in encoding.columns))
