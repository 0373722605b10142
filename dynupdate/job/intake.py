"""An extract's cohorts under a model's contract: the rows that the step sees, and the periods that would stop it."""

from dataclasses import dataclass
from functools import cached_property

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow, check_memory
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.model.baseline import Baseline, adopt_baseline, fit_baseline
from dynupdate.model.contradiction import contradiction, on_trial
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.update.target import Admitted, Rows, Target
from dynupdate.update.timeline import Timeline


@dataclass(frozen=True, repr=False, eq=False)
class Intake:
    config: Config
    extract: Extract
    encoding: Encoding
    through: int  # the last period to learn from

    def admit(self, period: int) -> Admitted:
        return Target.of(self.config).admit(self.extract.cohorts[period], self.encoding)

    @cached_property
    def admitted(self) -> dict[int, Admitted]:
        """A period that is absent had no rows, or was not kept."""
        periods = [period for period in self.extract.cohorts if period <= self.through]
        check_memory(sum(len(self.extract.cohorts[period]) for period in periods), self.encoding)
        return {period: self.admit(period) for period in periods}

    @cached_property
    def timeline(self) -> Timeline:
        config, rows = self.config, {period: each.rows for period, each in self.admitted.items()}
        calendar, target, followed = config.calendar, Target.of(config), {}
        if target.timed:
            last = calendar.containing(calendar.cut_off(self.through))
            waiting = {period: self.admit(period) for period in self.extract.cohorts if self.through < period <= last}
            followed = {period: each.followed for period, each in (self.admitted | waiting).items()}
        return Timeline(
            rows, self.encoding.names, calendar, config.baseline_until, config.model.fitted, target, followed
        )

    def flow(self, period: int) -> RowFlow:
        """The last period of the baseline stands for all of it."""
        first = self.timeline.first if period == self.config.baseline_until else period
        return RowFlow.total(self.admitted[each].flow for each in range(first, period + 1) if each in self.admitted)

    def breaches(self, periods: range) -> dict[int, str]:
        """The periods in which too many rows are left out."""
        label, limit = self.config.calendar.label, self.config.data.max_left_out
        return {period: text for period in periods if (text := self.flow(period).breach(label(period), limit))}

    def baseline(self, ready: int) -> Baseline:
        """A model that the user brought is tried on the outcomes up to the period `ready`."""
        config = self.config
        adopted = None if config.model.fitted else adopt_baseline(config, self.encoding)
        place = f"The baseline (to {config.calendar.label(config.baseline_until)})"
        if breach := self.flow(config.baseline_until).breach(place, config.data.max_left_out):
            raise InputError(breach)
        if adopted and (problems := self.contradictions(adopted.model, ready)):
            raise InputError(*problems.values())
        return adopted or fit_baseline(config, self.encoding, self.timeline)

    def contradictions(self, brought: Model, ready: int) -> dict[int, str]:
        """By the period at which the outcomes show that the model was miscopied."""
        trial = [
            p for p in on_trial(self.extract, self.config.baseline_until) if p <= ready and p in self.extract.cohorts
        ]
        if not trial:
            return {}
        rows = Rows.joined([(self.admitted.get(period) or self.admit(period)).rows for period in trial])
        problem = contradiction(
            self.config.model, brought.vector, rows, f"Up to {self.config.calendar.label(trial[-1])}"
        )
        return {trial[-1]: problem} if problem else {}
