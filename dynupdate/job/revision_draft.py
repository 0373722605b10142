"""What an edited config asks for: the revision's terms, the rows that it may learn from, and whether it is sound."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dynupdate.config import Config
from dynupdate.config.data import CONVERSION, Conversion
from dynupdate.data.extract import Extract
from dynupdate.data.readiness import first_waiting, reach_of
from dynupdate.errors import InputError
from dynupdate.job.base import pinned
from dynupdate.job.columns import changed_units
from dynupdate.job.designs import differences
from dynupdate.job.forward import CARRY_OVER_YEARS, Builder
from dynupdate.job.intake import Intake
from dynupdate.job.pairing import intake_for
from dynupdate.job.plan import Request, read
from dynupdate.ledger.history import last_of
from dynupdate.model.baseline import adopt_baseline
from dynupdate.model.carry_over import nearest_equation
from dynupdate.model.changes import changes_in_words, inputs_in_words
from dynupdate.model.contract import new_score
from dynupdate.model.identity import Difference, retyped
from dynupdate.model.revised_encoding import collected_since, revised_encoding
from dynupdate.model.scores import changed, uncorrected
from dynupdate.monitor.revision import Revision
from dynupdate.scoring.columns import key_of
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import expit

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger

_BROUGHT = {"coefficients", "baseline_survival", "scale", "formula"}  # of a model that is not fitted here
_SAME_RISKS = 0.003  # their mean distance, where only a unit has changed


@dataclass(frozen=True, repr=False, eq=False)
class Draft:
    builder: Builder
    revision: Revision  # without its figures


def draft(config: Config, ledger: "Ledger", trained_until: int | None, request: Request) -> Draft:
    """From the recorded periods. Later ones count too where those are not enough, or where the champion is stuck."""
    line, calendar, config = ledger.history.line, config.calendar, pinned(config, None)
    recorded, champion = calendar.parse(line[-1].period), ledger.model(line[-1].champion)
    anew = retyped(config.model.parsed, champion.encoding)
    labels = [column.name for column in champion.encoding.columns if column.levels and column.name not in anew]
    extract = read(config, request.data, line, labels=labels, fingerprints=False, revising=True)
    filling = ledger.record(last_of(line, "baseline", "period") or line[0]).filling
    reach = reach_of(extract, config.data, calendar, request.as_of, filling)
    matured = (
        first_waiting(extract, config.data, calendar, recorded + 1, request.as_of, reach, baseline=False).period - 1
    )
    try:
        old, unread = intake_for(config, ledger, line[-1].champion, request.data, matured), None
    except InputError as error:
        old, unread = Intake(config, replace(extract, cohorts={}), champion.encoding, matured), str(error)
    edit = _Edit(config, ledger, extract, old, unread, trained_until, calendar.containing(request.as_of))
    if matured > recorded and not old.breaches(range(recorded + 1, recorded + 2)):
        with suppress(InputError):
            return edit.drafted(recorded)
    return edit.drafted(matured)


def set_aside(ledger: "Ledger") -> tuple[int, ...]:
    """The periods whose outcomes were too surprising to learn from."""
    done = last_of(ledger.history.line, "period")
    screen = done and ledger.record(done).screen
    return (*screen.dismissed, *screen.doubted) if screen else ()


@dataclass(frozen=True, repr=False, eq=False)
class _Edit:
    config: Config
    ledger: "Ledger"
    extract: Extract
    old: Intake  # as the champion reads the source
    unread: str | None  # why it cannot, if it cannot
    trained_until: int | None
    today: int  # the period

    @cached_property
    def champion(self) -> Model:
        return self.ledger.model(self.ledger.history.line[-1].champion)

    @cached_property
    def found(self) -> list[Difference]:
        return differences(self.config, self.ledger, self.ledger.history.line[-1].champion)

    @cached_property
    def conversions(self) -> list[Conversion]:
        """Those that the champion lacks."""
        return [each for each in self.config.data.conversions if any(each.name == d.key for d in self.found)]

    def drafted(self, last: int) -> Draft:
        """From the outcomes up to the period `last`."""
        config, label = self.config, self.config.calendar.label
        self._check_settings()
        first = self._first_period(last)
        encoding, brought = self._terms(first, last)
        changes = changes_in_words(self.found, self.champion.encoding, encoding)
        if brought and not changes:
            changes = ["The model has the same inputs, and is calibrated afresh."]
        if not changes:
            raise InputError("The config describes the champion, and no level is new: there is nothing to revise.")
        if self.unread and not brought:
            brought = self._what_remains(encoding)

        new = Intake(config, self.extract, encoding, last)
        builder = Builder(self.ledger, new, self.old, _first_sound(new, first), set_aside(self.ledger), brought)
        if not builder.has_enough(last):
            raise InputError(
                f"From {label(builder.first)} to {label(last)}, the revision has too few patients to learn from, or "
                f"under {config.update.min_events} events or non-events. Revise once more outcomes are known."
            )
        if not brought:
            self._check_units(builder)
        stated = None if self.trained_until is None else label(self.trained_until)
        revision = Revision(
            changes=tuple(changes),
            inputs=tuple(inputs_in_words(self.champion, encoding, config.model.site, self.conversions)),
            learnt_from=label(builder.first),
            learnt_through=label(last),
            trained_until=encoding.base.trained_until if encoding.base else stated,
            brought=brought.coefficients if brought else None,
            margins=config.update.margins,
            champion_unread=self.unread,
        )
        return Draft(builder, revision)

    def _check_settings(self) -> None:
        model = self.config.model
        if edited := next((each for each in self.found if each.key.startswith(CONVERSION) and each.then), None):
            raise InputError(f"{edited}, but the champion was built on it. Put it back, or roll back to before it.")
        if self.trained_until is not None and model.fitted and not (model.base or model.score or model.versions):
            raise InputError("--trained-until is for a base, a score or `coefficients`; this model is fitted here.")
        read_here = set(map(key_of, [*self.config.rules, *self.config.review.group_columns]))
        if stray := next((each.column for each in self.conversions if key_of(each.column) not in read_here), None):
            raise InputError(f"[[data.conversions]] names `{stray}`, which the model does not use; correct it.")

    def _first_period(self, last: int) -> int:
        calendar = self.config.calendar
        start = last - CARRY_OVER_YEARS * calendar.per_year + 1
        if self.trained_until is not None:
            start = max(start, self.trained_until + 1)
        if not any(start <= period <= last for period in self.extract.cohorts):
            raise InputError(
                f"No period from {calendar.label(start)} on has matured, so there are no outcomes to learn from. "
                "Revise once there are."
            )
        added = [name for name in self.config.rules if name not in self.champion.encoding.rules]
        return collected_since(self.config, self.extract, added, range(start, last + 1))

    def _terms(self, first: int, last: int) -> tuple[Encoding, Model | None]:
        """With the model that the user has brought, if it takes the place of all that the champion has learnt."""
        config, old, cohorts = self.config, self.champion.encoding, self.extract.cohorts
        settings, used = config.model, {p: cohort for p, cohort in cohorts.items() if first <= p <= last}
        replaced = self.trained_until is not None or (
            not settings.fitted and any(each.key in _BROUGHT for each in self.found)
        )
        if settings.base or settings.score or settings.versions:
            encoding = new_score(config, replace(self.extract, cohorts=used), self.trained_until, last)
            if replaced or changed(old, encoding):
                return encoding, uncorrected(encoding)
            inputs = {key_of(name) for name, _ in old.base.inputs} if old.base else set()
            if column := next((each.column for each in self.conversions if key_of(each.column) in inputs), None):
                raise InputError(f"The base takes `{column}` as it was; convert it back in the extract, or retrain it.")
            return replace(encoding, base=old.base or encoding.base), None
        if replaced:
            encoding = new_score(config, replace(self.extract, cohorts=used), None, last)
            return encoding, adopt_baseline(config, encoding).model
        later = [cohort for period, cohort in cohorts.items() if last < period <= self.today]
        converted = {key_of(each.column) for each in self.conversions}
        return revised_encoding(config, old, list(used.values()), later, converted), None

    def _what_remains(self, encoding: Encoding) -> Model:
        """Of a champion whose other columns have left the source. It serves only where nothing is new."""
        named = self.champion.named
        if self.conversions or not named.keys() >= set(encoding.names):
            raise InputError(f"{self.unread} A revision builds on the champion: keep its columns until it is approved.")
        return Model(encoding, tuple(named[name] for name in encoding.names))

    def _check_units(self, builder: Builder) -> None:
        """What is carried over is right only if both models read a column in the unit that they think it has."""
        new, old, calendar = builder.new, self.old, self.config.calendar
        kept = replace(old.encoding, columns=tuple(c for c in old.encoding.columns if c.name in new.encoding.rules))
        unrecorded = calendar.parse(self.ledger.history.line[-1].period) + 1
        since = min([unrecorded, *(calendar.containing(each.before) for each in self.conversions)])
        advice = ["Check the day and the factor in [[data.conversions]]."] if self.conversions else []
        for problem in changed_units(old.config, old.extract, kept, range(since, self.today + 1)).values():
            raise InputError(problem, *advice)
        rescaled = {key_of(each.column) for each in self.conversions if not each.map}
        for column in (each for each in kept.columns if key_of(each.name) in rescaled):
            if column.constant_fill not in (None, "0") and column.constant_fill == new.encoding.rules[column.name].fill:
                raise InputError(f"`fill` in [data.columns.{column.name}] is in the earlier unit; write it in today's.")
        if rescaled and len(self.conversions) == len(self.found):
            paired = builder.paired(self.champion, new.through)
            nearest = nearest_equation(self.champion, new.encoding, paired, same_sites=True)
            log_odds = paired.rows.x[paired.shared] @ nearest
            if np.abs(expit(log_odds) - expit(paired.old_x[paired.shared] @ self.champion.vector)).mean() > _SAME_RISKS:
                raise InputError(
                    "With the conversion, `formula` no longer gives the champion's risks. Write its thresholds, knots "
                    "and other constants in today's unit."
                )


def _first_sound(new: Intake, first: int) -> int:
    """The first period that the revision can score, as it cannot while a column or a score is still coming in."""
    calendar, limit = new.config.calendar, new.config.data.max_left_out
    breaches = {
        period: each.flow.breach(f"Under the revision, {calendar.label(period)}", limit)
        for period, each in new.admitted.items()
        if period >= first
    }
    if newest := breaches[max(breaches)]:
        raise InputError(newest)
    return min(period for period, breach in breaches.items() if not breach)
