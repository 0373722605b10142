"""Learns each predictor's contract from the baseline: number or category, its levels, its plausible range."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from dynupdate.config.formula import Formula
from dynupdate.errors import InputError
from dynupdate.scoring.columns import MAX_LEVELS, NO_NUMBER, Column, Rules, key_of, number_of, whole
from dynupdate.scoring.encoding import Encoding
from dynupdate.stats.logistic import Floats

_MARGIN = 1.5  # widths of the baseline's range beyond which a value is implausible
_ABOVE_CODES = -90.0  # in a column that is never negative, -99 is a code however wide the range
_FEW = 20  # distinct values up to which a column of digits could be codes
# The usual codes for "not known", of either sign.
_CODES = np.outer([1, -1], [99, 99.9, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9998, 9999, 99999, 999999]).ravel()


def learn_column(name: str, cells: "pd.Series[Any]", rules: Rules, formula: Formula) -> Column:
    if name not in formula.categories and (name in formula.numbers or rules.range or holds_numbers(name, cells, rules)):
        values = rules.numbers(cells)[0]
        if not len(values := values[np.isfinite(values)]):
            raise InputError(
                f"`{name}` is empty or holds no numbers in the baseline; check the column, or how `formula` uses it."
            )
        return checked(Column(name, plausible=_plausible(values), rules=rules))
    labels = [normalize("NFC", label) for label in [*rules.labels(cells)[1], rules.fill] if label]
    present = set(Rules().labels(cells)[1])
    labels = [label if whole(label) in present else whole(label) for label in labels]
    spellings = sorted(labels, key=lambda label: (label.isascii(), -len(label), label))  # the plainest one wins
    levels = sorted({key_of(label): label for label in spellings}.values(), key=key_of)
    if not 0 < len(levels) <= MAX_LEVELS:
        raise InputError(
            f"`{name}` has {len(levels):,} different labels in the baseline, and a category takes 1 to {MAX_LEVELS}. "
            "Take it out of `formula` if it is an id or free text, or group its labels with `map`."
        )
    if len(levels) > max(10, 0.8 * cells.count()):  # in a small extract, names stay under the limit
        raise InputError(
            f"`{name}` has a different label for nearly every patient in the baseline. Take it out of `formula` if it "
            "is an id or free text, or group its labels with `map`."
        )
    if (reference := formula.categories.get(name)) is not None:
        if (code := Column(name, tuple(levels)).code_of(reference)) < 0:
            raise InputError(f'`{name}` has no level "{reference}" in the baseline; choose another reference.')
        levels.insert(0, levels.pop(code))
    return checked(Column(name, levels=tuple(levels), rules=rules))


def checked(column: Column) -> Column:
    """The column, if the config's rules make sense for it."""
    rules, place = column.rules, f"[data.columns.{column.name}]"
    if column.levels is None:
        low, high = rules.range or (-np.inf, np.inf)
        if rules.fill is not None and not low <= number_of([rules.fill])[0] <= high:
            raise InputError(f"{place}: `fill` must be a number within the column's range.")
    elif rules.range:
        raise InputError(f"{place}: a category has no `range`; remove it.")
    elif rules.fill is not None and column.code_of(rules.fill) < 0:
        raise InputError(f"{place}: `fill` must be one of the model's levels: {', '.join(column.levels)}.")
    return column


def holds_numbers(name: str, cells: "pd.Series[Any]", rules: Rules) -> bool:
    if cells.dtype.kind in "biuf" and not rules.map:
        return True
    values, unreadable = rules.numbers(cells.iloc[:100_000])
    if unreadable.mean() < 0.5 and len(pd.unique(values)) > MAX_LEVELS:
        return True
    keys = sorted({key_of(label) for label in rules.labels(cells)[1]} - NO_NUMBER)
    numbers = int(np.isfinite(number_of(keys)).sum())
    if numbers == len(keys) or numbers > max(_FEW, len(keys) / 2):
        return True
    # Measurements read as labels would give a wrong model, and would be stored in it.
    if numbers > len(keys) / 2 or sum(bool(re.match(r"\W{0,3}\d", key)) for key in keys) > max(_FEW, len(keys) / 2):
        raise InputError(
            f"`{name}` mixes numbers and text in the baseline. If it is a category, write C({name}) in `formula`; if "
            f"it is a number, correct the text or list it under `missing` in [data.columns.{name}]."
        )
    return False


def _plausible(values: Floats) -> tuple[float, float] | None:
    values = _without_codes(values)
    spare = len(values) // 20
    ends = np.partition(values, [spare, -spare - 1])
    lowest, highest = np.sort(ends[: spare + 1])[::-1], np.sort(ends[-spare - 1 :])
    low, high = _last_before_gap(lowest, highest[0]), _last_before_gap(highest, lowest[0])
    if low == high:  # a flag that the baseline never raised is still a flag
        return (-_MARGIN, 1 + _MARGIN) if low in (0, 1) else None
    floor, ceiling = rounded_outwards(low - _MARGIN * (high - low), high + _MARGIN * (high - low), (high - low) / 10)
    return max(floor, _ABOVE_CODES) if low >= 0 else floor, ceiling


def _without_codes(values: Floats) -> Floats:
    """The values without the missing codes that the others make implausible, however many rows hold them."""
    coded = np.isin(values, _CODES[(values.min() <= _CODES) & (values.max() >= _CODES)])
    if not coded.any() or not len(rest := values[~coded]) or (low := rest.min()) == (high := rest.max()):
        return values
    margin = _MARGIN * (high - low)
    return np.asarray(values[(values >= (0 if low >= 0 else low - margin)) & (values <= high + margin)])


def _last_before_gap(tail: Floats, other_end: float) -> float:
    """The last value that is not a stray: a 999 among the baseline's ages must not make 999 plausible.

    Strays are at most 5% of the values, and lie ten widths beyond the rest, or 1.5 if they look like a missing code.
    """
    widths, gaps = np.abs(tail[:-1] - other_end), np.abs(np.diff(tail))
    coded = np.isin(tail[1:], _CODES)
    strays = (widths > 0) & (gaps > np.where(coded, _MARGIN, 10) * widths)
    return float(tail[strays.argmax()] if strays.any() else tail[-1])


def rounded_outwards(low: float, high: float, most: float) -> tuple[float, float]:
    """The range widened at each end by under `most`, to round numbers that give away no patient's measurement."""
    digits = -int(np.floor(np.log10(most)))
    unit = max(step * 10.0**-digits for step in (1, 2, 5) if step == 1 or step * 10.0**-digits <= most)
    ends = np.floor(low / unit + 1e-9) * unit, np.ceil(high / unit - 1e-9) * unit
    return round(float(ends[0]), digits) + 0.0, round(float(ends[1]), digits) + 0.0


def under_rules(encoding: Encoding, rules: Mapping[str, Rules]) -> Encoding:
    """The encoding with other rules for its columns."""
    return replace(encoding, columns=tuple(checked(replace(c, rules=rules[c.name])) for c in encoding.columns))
