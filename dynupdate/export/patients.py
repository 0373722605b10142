"""Invents test patients from the contract alone, and asks the scorer for their risks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dynupdate.scoring.columns import Column
from dynupdate.scoring.model import Model

Cell = float | str | None
TOLERANCE = 1e-9
_ORDINARY = 10
_MOST_EDGES = 150
_LISTED = 8  # levels, codes or mapped labels tried for each column


@dataclass(frozen=True)
class Patient:
    cells: list[Cell]  # one for each input
    risks: list[float | None]  # at the horizon, then by each earlier one
    problem: str


def _scored(model: Model, inputs: Sequence[Column], rows: Sequence[list[Cell]]) -> list[Patient]:
    risk, problems = model.risks(pd.DataFrame(rows, columns=[column.name for column in inputs], dtype=object))
    risks = np.column_stack([risk, *model.earlier_risks(risk).values()]).tolist()
    causes = [re.sub(r"one of \d+ unseen levels$", "an unseen level", cause) for cause in problems.unquoted_causes()]
    return [
        Patient(cells, [None if code else each for each in theirs], causes[code])
        for cells, theirs, code in zip(rows, risks, problems.codes, strict=True)
    ]


def invented_patients(model: Model, inputs: Sequence[Column]) -> list[Patient]:
    """Some ordinary ones; then each with one cell at an edge of the contract; then some with several gaps."""
    random = np.random.default_rng(0)
    drawn = _scored(model, inputs, [[_ordinary(column, random) for column in inputs] for _ in range(20 * _ORDINARY)])
    ordinary = [each.cells for each in sorted(drawn, key=lambda each: bool(each.problem))[:_ORDINARY]]
    edges = [(place, cell) for place, column in enumerate(inputs) for cell in edge_cells(column)]
    rows = list(ordinary)
    for count, index in enumerate(sorted(random.permutation(len(edges))[:_MOST_EDGES])):
        place, cell = edges[index]
        rows.append(ordinary[count % _ORDINARY].copy())
        rows[-1][place] = cell
    if any(column.rules.fill is not None for column in inputs):
        for share, cells in zip((1, 0.7, 0.5, 0.5), ordinary, strict=False):
            lacks = [column.rules.fill is not None and random.random() < share for column in inputs]
            rows.append([None if gap else cell for gap, cell in zip(lacks, cells, strict=True)])
    return _scored(model, inputs, [*rows, [None] * len(inputs)])


def edge_cells(column: Column) -> list[Cell]:
    codes: list[Any] = [*column.rules.missing[:_LISTED], *(old for old, _ in column.rules.map[:_LISTED])]
    if column.levels is not None:
        spelt = [f" {level.upper()} " for level in column.levels[:1]]
        return [None, "NA", "never seen", *column.levels[:_LISTED], *spelt, *codes]
    low, high = column.limits
    limits = [float(limit) for limit in (low, high, low - 1, high + 1) if np.isfinite(limit)]
    return [None, "a word", *limits, *(float(code) if re.fullmatch(r"-?\d+\.?\d*", code) else code for code in codes)]


def _ordinary(column: Column, random: np.random.Generator) -> Cell:
    if column.levels is not None:
        return column.levels[random.integers(len(column.levels))] if column.levels else None
    if column.is_flag:
        return float(random.choice(column.limits))
    low, high = column.usual.nearly_all if column.usual else np.nan_to_num(column.limits, neginf=-3, posinf=3)
    value = float(np.clip(float(f"{low + random.random() * (high - low):.3g}"), *column.limits))
    return float(round(value)) if column.kind in ("count", "bounded score") else value
