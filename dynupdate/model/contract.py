"""Completes an encoding's contract from the baseline: each column's kind, its usual values, its gaps and its fill."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.cohort import Cohort
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.model.base_contract import with_training_known
from dynupdate.model.baseline import learn_encoding
from dynupdate.model.learn_fills import with_imputations, with_indicators
from dynupdate.model.limits import learn_limits
from dynupdate.model.scores import bent, of_newest_versions, with_scores_marked
from dynupdate.model.usual import follows_calendar, learn_usual
from dynupdate.periods import Days
from dynupdate.scoring.columns import FEWEST, Column
from dynupdate.scoring.encoding import Encoding

ENOUGH_FOR_A_CONTRACT = 200  # rows; later periods make up for a baseline that has fewer


@dataclass(frozen=True, repr=False, eq=False)
class Earliest:
    """The patients from whom a contract is learnt."""

    cohorts: list[Cohort]

    @classmethod
    def of(cls, extract: Extract, through: int, enough: int = ENOUGH_FOR_A_CONTRACT) -> Self:
        cohorts: list[Cohort] = []
        for period, cohort in extract.cohorts.items():
            if period <= through or sum(map(len, cohorts)) < enough:
                cohorts.append(cohort)
        return cls(cohorts)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.concat([cohort.columns for cohort in self.cohorts], ignore_index=True)

    @cached_property
    def arrival(self) -> Days:
        return np.concatenate([cohort.follow_up.arrival for cohort in self.cohorts])


def learn_contract(config: Config, extract: Extract) -> Encoding:
    """The encoding of version 1. A model that the user brought gets no term that it was not published with."""
    extract = of_newest_versions(config, extract)
    encoding = with_scores_marked(config, learn_encoding(config, extract))
    if not config.model.fitted:
        encoding = completed(config, encoding, Earliest.of(extract, config.baseline_until))
        return bent(config, with_training_known(config, encoding, extract), extract)
    baseline = Earliest.of(extract, config.baseline_until, enough=0)
    y = np.concatenate([cohort.follow_up.outcomes(config.calendar.horizon) for cohort in baseline.cohorts])
    encoding = with_indicators(completed(config, encoding, baseline), baseline.rows, y)
    return with_training_known(config, encoding, extract)


def new_score(config: Config, extract: Extract, trained_until: int | None, through: int) -> Encoding:
    """The encoding for a base or a score that takes over after the period `through`. `config` has been pinned."""
    label = config.calendar.label
    settings = {"baseline_until": label(through), "trained_until": None}  # the config's may be the old base's
    if trained_until is not None and config.model.base:
        settings["trained_until"] = label(trained_until)
    elif trained_until is not None:  # a vendor's earlier scores may be those of the model that it replaced
        extract = replace(extract, cohorts={p: cohort for p, cohort in extract.cohorts.items() if p > trained_until})
    return learn_contract(config.model_copy(update={"model": config.model.model_copy(update=settings)}), extract)


def completed(config: Config, encoding: Encoding, earliest: Earliest) -> Encoding:
    """What the contract has already stays, and so do the terms."""
    columns = []
    for column in encoding.columns:
        cells = earliest.rows[column.name]
        if column.kind is None:
            column = (
                replace(column, kind="risk score") if column.name == config.model.score else _with_kind(column, cells)
            )
        if column.share_missing is None:
            column = _with_habits(column, cells, earliest.arrival)
        if column.learns_fill and not column.imputations and _values_in(column, cells) < FEWEST:
            raise InputError(
                f'`{column.name}` has under {FEWEST} values in the earliest periods, too few for `fill = "learn"`; '
                f"give it a value as its `fill` in [data.columns.{column.name}]."
            )
        columns.append(column)
    return with_imputations(replace(encoding, columns=tuple(columns)), earliest.rows)


def _with_kind(column: Column, cells: "pd.Series[Any]") -> Column:
    if column.levels:
        return replace(column, kind="category")
    values = column.numbers(cells)
    if not len(values := values[~np.isnan(values)]):
        return replace(column, kind="measurement")
    kind, limits = learn_limits(values)
    if limits and column.plausible and kind != "flag":  # what was refused stays refused
        limits = max(limits[0], column.plausible[0]), min(limits[1], column.plausible[1])
    return replace(column, kind=kind, plausible=limits or column.plausible)


def _with_habits(column: Column, cells: "pd.Series[Any]", arrival: Days) -> Column:
    gaps = len(cells) - _values_in(column, cells)
    column = replace(column, share_missing=round(gaps / len(cells), 2) if gaps >= FEWEST else 0.0)
    if column.levels or column.is_flag:
        return column
    if not follows_calendar(values := column.numbers(cells), arrival):
        return replace(column, usual=learn_usual(values, is_score=column.kind == "risk score"))
    if column.kind == "bounded score" and column.plausible:  # months since the start end only where the baseline does
        low, high = column.plausible
        return replace(column, kind="count", plausible=(low, high + 2 * (high - low)))
    return column


def _values_in(column: Column, cells: "pd.Series[Any]") -> int:
    if column.levels is None:
        return int((~np.isnan(column.numbers(cells))).sum())
    codes, labels = column.rules.labels(cells, column.gap_markers)
    return int(np.array([bool(label) for label in labels])[codes].sum())
