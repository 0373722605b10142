"""From an extract to the cohorts that the step sees. The live job, `check` and the study all come through here."""

from dataclasses import dataclass

import numpy as np

from dynupdate.config import Config
from dynupdate.data.contract import Admitted, admit, check_memory
from dynupdate.data.extract import Extract
from dynupdate.model.baseline import on_trial
from dynupdate.model.contradiction import contradiction
from dynupdate.scoring.model import Encoding, Model
from dynupdate.update.cohorts import Cohorts


@dataclass(frozen=True, repr=False, eq=False)
class Intake:
    cohorts: Cohorts
    admitted: dict[int, Admitted]  # a period that is absent had no rows
    breaches: dict[int, str]  # periods after the baseline in which too many rows are left out, or the like


def take_in(
    config: Config, extract: Extract, encoding: Encoding, through: int, *, as_published: bool = False
) -> Intake:
    """Encodes each kept period up to `through`, once."""
    calendar, baseline_until = config.calendar, config.baseline_until
    check_memory(sum(len(rows) for period, rows in extract.rows.items() if period <= through), encoding)
    admitted = {period: admit(rows, encoding) for period, rows in sorted(extract.rows.items()) if period <= through}
    breaches = {
        period: breach
        for period, each in admitted.items()
        if period > baseline_until and (breach := each.flow.breach(calendar.label(period), config.data.max_left_out))
    }
    by_period = {period: each.cohort for period, each in admitted.items()}
    # A brought model may have been registered before any outcome could test it.
    if not config.model.fitted and extract.whole:
        equation = config.published.on(encoding) if config.published else Model(encoding, (0.0, 1.0))
        trial = [period for period in on_trial(config, extract) if period in admitted]
        if trial and (last := trial[-1]) > baseline_until:
            first, place = [by_period[period] for period in trial], f"Up to {calendar.label(last)}"
            if problem := contradiction(config.model, np.array(equation.coefficients), first, place):
                breaches = dict(sorted((breaches | {last: problem}).items()))
    cohorts = Cohorts(by_period, encoding.names, calendar, baseline_until, config.model.fitted, as_published)
    return Intake(cohorts, admitted, breaches)
