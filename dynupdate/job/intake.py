"""An extract's cohorts under a model's contract: the rows that the step sees, and the periods that would stop it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow, check_memory
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.job.columns import changed_units, check_baseline_units, no_longer_collected
from dynupdate.model.base_contract import training_periods
from dynupdate.model.baseline import Baseline, adopt_baseline, calibrate_base, fit_baseline
from dynupdate.model.contradiction import contradiction, on_trial
from dynupdate.monitor.gaps import Gaps
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.update.batches import FEWEST, too_few
from dynupdate.update.target import Admitted, Rows, Target
from dynupdate.update.timeline import Timeline


@dataclass(frozen=True, repr=False, eq=False)
class Intake:
    config: Config
    extract: Extract
    encoding: Encoding
    through: int  # the last period to learn from
    revised_from: int | None = None  # for a revision, the first period that has what it needs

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
        calendar, target, admitted = config.calendar, Target.of(config), self.admitted
        holds: dict[int, str] = {}
        if target.timed:  # immature periods are learnt from too, unless a predictor is at fault
            later = range(config.baseline_until + 1, calendar.containing(calendar.cut_off(self.through)) + 1)
            admitted = admitted | {p: self.admit(p) for p in self.extract.cohorts if p in later and p not in admitted}
            holds = changed_units(config, self.extract, self.encoding, later)
        holds |= self.holds(admitted) | training_periods(config, self.encoding, admitted)
        if self.revised_from is not None:
            holds |= {period: "It precedes the revision's rows." for period in rows if period < self.revised_from}
        followed = {period: each.followed for period, each in admitted.items() if target.timed}
        return Timeline(
            rows, self.encoding.names, calendar, config.baseline_until, config.model.fitted, target, followed, holds
        )

    def flow(self, period: int) -> RowFlow:
        return RowFlow.total(self.admitted[each].flow for each in self._parts_of(period))

    def gaps(self, period: int) -> Gaps:
        return self.gaps_over(self._parts_of(period))

    def gaps_over(self, periods: list[int]) -> Gaps:
        cohorts, horizon = self.extract.cohorts, self.config.calendar.horizon
        return Gaps.of([self.admitted[p] for p in periods], [cohorts[p].follow_up.outcomes(horizon) for p in periods])

    def _parts_of(self, period: int) -> list[int]:
        """The last period of the baseline stands for all of it."""
        is_baseline = period == self.config.baseline_until
        return [each for each in self.admitted if each == period or (is_baseline and each < period)]

    def breaches(self, periods: range) -> dict[int, str]:
        """The periods in which too many rows are left out, or a column's unit seems to have changed."""
        label, limit = self.config.calendar.label, self.config.data.max_left_out
        if self.revised_from is not None:  # nothing is learnt from the earlier ones
            periods = range(max(periods.start, self.revised_from), periods.stop)
        found = changed_units(self.config, self.extract, self.encoding, periods)
        for period in periods:
            if text := self.flow(period).breach(label(period), limit):
                found[period] = f"{found.get(period, '')} {text}".strip()
        return found

    def holds(self, admitted: Mapping[int, Admitted]) -> dict[int, str]:
        """Why nothing should be learnt from some of these periods, such as a column with a `fill` gone empty."""
        later = {period: each for period, each in admitted.items() if period > self.config.baseline_until}
        found = {period: no_longer_collected(self.encoding, each) for period, each in later.items()}
        few = [period for period, each in later.items() if period <= self.through and too_few(len(each.rows))]
        found |= dict.fromkeys(few, f"Fewer than {FEWEST} of its patients can be used, too few to learn from.")
        return {period: text for period, text in found.items() if text}

    def baseline(self, ready: int) -> Baseline:
        """A model that the user brought is tried on the outcomes up to the period `ready`."""
        config = self.config
        adopted = None if config.model.fitted or config.model.base else adopt_baseline(config, self.encoding)
        place = f"The baseline (to {config.calendar.label(config.baseline_until)})"
        if breach := self.flow(config.baseline_until).breach(place, config.data.max_left_out):
            raise InputError(breach)
        check_baseline_units(config, self.extract, self.encoding)
        if config.model.base and config.model.lone_score:
            adopted = calibrate_base(config, self.encoding, self.timeline, self.extract)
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
