"""From a config and its source to the history that a study replays, by the same rules as the live job."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow
from dynupdate.data.extract import ID
from dynupdate.data.readiness import first_waiting
from dynupdate.errors import InputError
from dynupdate.job.intake import take_in
from dynupdate.model.baseline import build_baseline
from dynupdate.study.backtest import History


@dataclass(frozen=True, repr=False, eq=False)
class Prepared:
    history: History
    ids: pd.Index  # of the scored patients, in the history's order
    flows: list[RowFlow]  # of each period after the baseline
    baseline: str  # where it came from, in words
    notes: list[str]


def prepare(
    config: Config, data: pd.DataFrame | None = None, through: str | None = None, *, as_published: bool = False
) -> Prepared:
    calendar, first = config.calendar, config.baseline_until + 1
    asked = None if through is None else calendar.parse_end(str(through))
    if asked is not None and asked < first:
        raise InputError(f"`through` is within the baseline; name {calendar.label(first)} or a later period.")
    extract = config.read(data)
    waiting = first_waiting(extract, config.data, calendar, config.baseline_until, date.today(), baseline=True)
    if waiting.period <= first:
        raise InputError(f"No period after the baseline is ready, so there is nothing to compare. {waiting.reason}")
    last = waiting.period - 1 if asked is None else min(asked, waiting.period - 1)
    cut_short = max(extract.tallies) > last if asked is None else asked > last
    notes = list(extract.notes)
    if cut_short:
        notes.append(f"The study ends with {calendar.label(last)}. {waiting.reason}")

    baseline = build_baseline(config, extract, as_published=as_published)
    intake = take_in(config, extract, baseline.equation.encoding, last, as_published=as_published)
    if intake.breaches:
        raise InputError(*intake.breaches.values())
    history = History(intake.cohorts, np.array(baseline.equation.coefficients), range(first, last + 1))
    if not history.patients.any():
        raise InputError(
            f"No patient can be scored from {calendar.label(first)} to {calendar.label(last)}; study more periods, "
            "or move `baseline_until` earlier."
        )
    admitted = {period: each for period, each in intake.admitted.items() if period >= first}
    ids = pd.concat([extract.rows[period][ID][each.kept] for period, each in admitted.items()])
    flows = [admitted[period].flow if period in admitted else RowFlow() for period in history.periods]
    if (total := RowFlow.total(flows)).patients < total.rows:
        causes = ({"no known outcome": total.unknown} if total.unknown else {}) | total.left_out
        notes.append(
            f"{total.rows - total.patients:,} of {total.rows:,} patients after the baseline are not scored: "
            f"{'; '.join(f'{cause} ({count:,})' for cause, count in causes.items())}."
        )
    return Prepared(history, pd.Index(ids, name=config.data.id), flows, baseline.reason, notes)
