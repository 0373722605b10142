"""From an extract to the cohorts that the step sees. The live job, `check` and the study all come through here."""

from dataclasses import dataclass

from dynupdate.config import Config
from dynupdate.data.contract import Admitted, admit
from dynupdate.data.extract import Extract
from dynupdate.model.equation import Encoding
from dynupdate.updating.cohorts import Cohorts


@dataclass(frozen=True, repr=False, eq=False)
class Intake:
    cohorts: Cohorts
    admitted: dict[int, Admitted]  # a period that is absent had no rows
    breaches: dict[int, str]  # periods after the baseline in which too many rows are left out


def take_in(
    config: Config, extract: Extract, encoding: Encoding, through: int, *, as_published: bool = False
) -> Intake:
    """Encodes each kept period up to `through`, once."""
    calendar, baseline_until = config.calendar, config.baseline_until
    admitted = {period: admit(rows, encoding) for period, rows in sorted(extract.rows.items()) if period <= through}
    breaches = {
        period: breach
        for period, each in admitted.items()
        if period > baseline_until and (breach := each.flow.breach(calendar.label(period), config.data.max_left_out))
    }
    by_period = {period: each.cohort for period, each in admitted.items()}
    cohorts = Cohorts(by_period, encoding.names, calendar, baseline_until, config.model.fitted, as_published)
    return Intake(cohorts, admitted, breaches)
