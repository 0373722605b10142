"""Early warnings: are the patients whose outcomes are still awaited like the last ones whose outcomes are known?

No outcome is read. Figures are rounded and come without their counts, so that two runs a day apart do not give away
the patient who arrived between them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import asin, sqrt
from typing import Self

import numpy as np
import pandas as pd

from dynupdate.documents import Part
from dynupdate.scoring.columns import Column, key_of
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, expit
from dynupdate.stats.metrics import z_for
from dynupdate.update.batches import FEWEST

ENOUGH_FOR_REFERENCE = 200  # patients
ENOUGH = 30  # patients, to compare at all
_FALSE_WARNINGS = 0.01  # a run, over all comparisons
_SMALLEST_SHIFT = 0.25  # standard deviations; at a large volume, smaller ones are significant and do not matter
_NAMED = 5


class Reference(Part):
    label: str
    patients: int
    risk: tuple[float, float]  # mean and sd under the frozen baseline
    terms: tuple[tuple[float, float], ...]  # mean and sd of each, after the intercept
    missing: dict[str, float]  # the share of each column that is empty or unusable


@dataclass(frozen=True, repr=False, eq=False)
class Mix:
    """Sums over some patients. They are exact, and so are never stored."""

    rows: int
    scored: int
    sums: Floats  # of the risk and of each term after the intercept; then of their squares
    missing: Counter[str]
    unseen: Counter[tuple[str, str]]  # by column and label

    @classmethod
    def of(cls, rows: pd.DataFrame, baseline: Model, x: Floats | None = None) -> Self:
        """`x` are the rows that can be scored, if they have been encoded already."""
        if x is None:
            x, problems = baseline.encoding.encode(rows)
            x = x[problems.codes == 0] if problems.codes.any() else x
        risks = expit(x @ baseline.vector)
        sums = np.array([x.sum(axis=0), np.einsum("ij,ij->j", x, x)])
        sums[:, 0] = risks.sum(), risks @ risks
        missing, unseen = Counter[str](), Counter[tuple[str, str]]()
        for column in baseline.encoding.columns:
            missing[column.name], labels = _faults(rows, column)
            unseen.update({(column.name, label): count for label, count in labels.items()})
        return cls(len(rows), len(x), sums, missing, unseen)

    def __add__(self, other: "Mix") -> "Mix":
        counts = self.missing + other.missing, self.unseen + other.unseen
        return Mix(self.rows + other.rows, self.scored + other.scored, self.sums + other.sums, *counts)

    def moments(self) -> tuple[Floats, Floats]:
        means, squares = self.sums / self.scored
        return means, np.sqrt(np.maximum(squares - means**2, 0))

    def as_reference(self, label: str, encoding: Encoding) -> Reference:
        """A share is rounded to 10 patients, and any other figure to a twentieth of its sd."""

        def share(value: float) -> float:
            return min(round(round(value * self.scored / 10) * 10 / self.scored, 5), 1)

        def rounded(mean: float, sd: float) -> tuple[float, float]:
            if abs(mean - mean**2 - sd**2) < 1e-9:  # a flag, whose sd would give its count
                return share(mean), round(sqrt(share(mean) * (1 - share(mean))), 4)
            step = float(f"{sd / 20:.1g}")
            return (float(f"{round(mean / step) * step if step else mean:.6g}"), float(f"{sd:.2g}"))

        risk, *terms = (rounded(*pair) for pair in np.column_stack(self.moments()).tolist())
        missing = {column.name: share(self.missing[column.name] / self.rows) for column in encoding.columns}
        return Reference(label=label, patients=self.scored, risk=risk, terms=tuple(terms), missing=missing)


def early_warnings(mixes: Mapping[str, Mix], reference: Reference | None, terms: Sequence[str]) -> list[str]:
    """`mixes` are the immature periods, oldest first. Of each kind of warning, the newest is given."""
    labels, parts = list(mixes), list(mixes.values())
    if not parts:
        return []
    whole, span = sum(parts[1:], parts[0]), labels[0] if len(labels) == 1 else f"{labels[0]} to {labels[-1]}"
    found: dict[str, str] = {}
    if reference:
        looks = {span: whole} | dict(mixes)
        z = z_for(1 - _FALSE_WARNINGS / (len(looks) * (len(terms) + len(reference.missing))))
        for label, mix in looks.items():
            for kind, text in _compared(mix, reference, terms, z).items():
                found[kind] = f"{label}, against {reference.label}: {text}."
    if whole.unseen:
        found["levels"] = f"{span}: {_new_levels(whole.unseen)}. Such patients get no risk until the config maps it."
    return list(found.values())


def _compared(mix: Mix, reference: Reference, terms: Sequence[str], z: float) -> dict[str, str]:
    found = {}
    if mix.scored >= ENOUGH:
        (means, sds), (then, then_sds) = mix.moments(), np.array([reference.risk, *reference.terms]).T
        flags = np.abs(means - means**2 - sds**2) < 1e-9
        # The wider sd serves both samples, and the reference's rounding is allowed for.
        scale = np.maximum(np.maximum(sds, then_sds), 1e-9 + 1e-5 * np.abs(then))
        gap = np.abs(means - then) - np.where(flags, 5 / reference.patients, scale / 30)
        moved = gap / scale > max(_SMALLEST_SHIFT, z * sqrt(1 / mix.scored + 1 / reference.patients))
        if moved[0]:
            found["risk"] = f"mean risk under the frozen baseline is about {means[0]:.0%}, and was {then[0]:.0%}"
        shifts = [
            f"`{terms[j]}` is {'higher' if means[j] > then[j] else 'lower'}"
            for j in np.argsort(-gap / scale).tolist()
            if j and moved[j]
        ]
        if shifts:
            found["mix"] = f"the case mix has shifted; on average {_listed(shifts)}"
    if mix.rows >= ENOUGH:
        least = max(0.15, z * sqrt(1 / mix.rows + 1 / reference.patients))
        gaps = [
            f"`{name}` is missing or unusable for about {max(round(20 * count / mix.rows) / 20, 0.01):.0%} "
            f"of patients, and was for {share:.0%}"
            for name, share in reference.missing.items()
            if (count := mix.missing[name]) >= FEWEST
            and _angle(count / mix.rows) - _angle(share + 5 / reference.patients) > least
        ]
        if gaps:
            found["missing"] = _listed(gaps)
    return found


def _angle(share: float) -> float:
    """The scale on which a share's variance is one over its sample's size."""
    return 2 * asin(sqrt(min(share, 1)))


def _new_levels(unseen: Counter[tuple[str, str]]) -> str:
    parts = []
    for column in sorted({column for column, _ in unseen}):
        common = sorted(f'"{label[:40]}"' for (name, label), n in unseen.items() if name == column and n >= FEWEST)
        named = _listed(common) if common else f"too rare to name (fewer than {FEWEST} patients)"
        parts.append(f"`{column}` has a level that the model has not seen: {named}")
    return _listed(parts)


def _faults(rows: pd.DataFrame, column: Column) -> tuple[int, Counter[str]]:
    """How many cells are empty or unusable, even if the config fills them, and the labels that are new."""
    if column.levels is None:
        return int(np.isnan(column.numbers(rows[column.name])).sum()), Counter()
    codes, labels = column.rules.labels(rows[column.name], column.gap_markers)
    known, missing, unseen = set(map(key_of, column.levels)), 0, Counter[str]()
    for label, count in zip(labels, np.bincount(codes % len(labels), minlength=len(labels)).tolist(), strict=True):
        if not label:
            missing += count
        elif count and key_of(label) not in known and not (label.endswith(".0") and column.code_of(label) >= 0):
            unseen[label] += count
    return missing, unseen


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_NAMED]) + (f" and {len(items) - _NAMED} more" if len(items) > _NAMED else "")
