"""The same patients under two designs. Each reads the source by itself, with its own columns, types and units."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.job.designs import config_for
from dynupdate.job.intake import Intake
from dynupdate.job.plan import read
from dynupdate.ledger.history import serving_from
from dynupdate.stats.logistic import Floats
from dynupdate.update.step import State

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger


def intake_for(config: Config, ledger: "Ledger", model: int, data: pd.DataFrame | None, through: int) -> Intake:
    """The source's rows as this model reads them."""
    config, encoding = config_for(config, ledger, model), ledger.model(model).encoding
    labels = [column.name for column in encoding.columns if column.levels]
    extract = read(config, data, ledger.history.line, labels=labels, fingerprints=False, revising=True)
    return Intake(config, extract, encoding, through)


def places_among(other: Intake, own: Intake, period: int) -> NDArray[np.intp]:
    """For each of the period's rows in `own`, its place among those in `other`, or -1."""
    rows = own.timeline.rows(period)
    if not (len(rows) and len(theirs := other.timeline.rows(period))):
        return np.full(len(rows), -1)
    ours, others = (each.extract.cohorts[period].ids.filter(each.admitted[period].kept) for each in (own, other))
    places = pc.index_in(ours, others).fill_null(-1).to_numpy()
    # Rows without an id are numbered, and a database need not give them in the same order twice.
    return np.where((theirs.arrival[places] == rows.arrival) & (theirs.y[places] == rows.y), places, -1)


def taken(values: Floats, places: NDArray[np.intp]) -> Floats:
    """NaN for the place -1."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[places]


class InForce:
    """Each patient's risk under the version that served them, which may be of another design than the champion."""

    def __init__(self, config: Config, ledger: "Ledger", intake: Intake, data: pd.DataFrame | None) -> None:
        self.config, self.ledger, self.intake, self.data = config, ledger, intake, data
        self._intakes: dict[int | None, Intake | None] = {}

    def risks(self, period: int, state: State, *, pooled: bool = False) -> Floats:
        """Where that version's columns are gone from the source, `state` has a model that stands in for it."""
        history, rows = self.ledger.history, self.intake.timeline.rows(period)
        own = risks = state.pooled_risks_in_force(rows) if pooled else state.risks_in_force(rows)
        design = history.entries[history.tip[-1].champion].revision
        for start, number in serving_from(history.tip, self.config.calendar.start(period)):
            served, found = rows.arrival >= np.datetime64(start), own
            if history.entries[number].revision != design and served.any() and (other := self._intake(number)):
                theirs, model = other.timeline.rows(period), self.ledger.model(number)
                found = theirs.pooled_risks(model) if pooled else theirs.risks(model)
                found = taken(found, places_among(other, self.intake, period))
            risks = np.where(served, np.where(np.isnan(found), own, found), risks)
        return risks

    def _intake(self, model: int) -> Intake | None:
        design = self.ledger.history.entries[model].revision
        if design not in self._intakes:
            self._intakes[design] = None
            with suppress(InputError):
                self._intakes[design] = intake_for(self.config, self.ledger, model, self.data, self.intake.through)
        return self._intakes[design]
