"""What an edited config asks for: the revision's terms, the rows that it may learn from, and whether it is sound."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dynupdate.config import Config
from dynupdate.config.data import CONVERSION
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.job.columns import changed_units
from dynupdate.job.designs import differences
from dynupdate.job.forward import CARRY_OVER_YEARS, Builder
from dynupdate.job.intake import Intake
from dynupdate.job.plan import Request, read
from dynupdate.model.baseline import adopt_baseline
from dynupdate.model.carry_over import nearest_equation
from dynupdate.model.changes import changes_in_words, inputs_in_words
from dynupdate.model.contract import learn_contract
from dynupdate.model.identity import Difference, retyped
from dynupdate.model.revised_encoding import collected_since, revised_encoding
from dynupdate.monitor.revision import Revision
from dynupdate.scoring.columns import key_of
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


def draft(
    config: Config, ledger: "Ledger", old: Intake, trained_until: int | None, request: Request, aside: Collection[int]
) -> Draft:
    """From the outcomes up to `old.through`."""
    calendar, last, number = config.calendar, old.through, ledger.history.line[-1].champion
    champion, found = ledger.model(number), differences(config, ledger, number)
    conversions = [each for each in config.data.conversions if any(each.name == change.key for change in found)]
    if edited := next((each for each in found if each.key.startswith(CONVERSION) and each.then), None):
        raise InputError(f"{edited}, but the champion was built on it. Put it back, or roll back to before it.")
    if trained_until is not None and config.model.fitted:
        raise InputError("--trained-until is for a base, a score or `coefficients`; this model is fitted here.")
    afresh = not config.model.fitted and (trained_until is not None or any(each.key in _BROUGHT for each in found))

    anew = retyped(config.model.parsed, champion.encoding)
    labels = [column.name for column in champion.encoding.columns if column.levels and column.name not in anew]
    extract = read(config, request.data, ledger.history.line, labels=labels, fingerprints=False)
    start = max(last - CARRY_OVER_YEARS * calendar.per_year, -np.inf if trained_until is None else trained_until) + 1
    if not any(start <= period <= last for period in extract.cohorts):
        raise InputError(
            f"No period from {calendar.label(int(start))} on has matured, so there are no outcomes to learn from. "
            "Revise once there are."
        )
    added = [name for name in config.rules if name not in champion.encoding.rules]
    first = collected_since(config, extract, added, range(int(start), last + 1))
    used = replace(extract, cohorts={p: cohort for p, cohort in extract.cohorts.items() if first <= p <= last})

    brought = _brought(config, used) if afresh else None
    if brought:
        encoding = brought.encoding
    else:
        arrived = range(last + 1, calendar.containing(request.as_of) + 1)
        later = [cohort for period, cohort in extract.cohorts.items() if period in arrived]
        converted = {key_of(each.column) for each in conversions}
        encoding = revised_encoding(config, champion.encoding, list(used.cohorts.values()), later, converted)
    changes = changes_in_words(found, champion.encoding, encoding)
    if not (changes or afresh):
        raise InputError(
            "The config describes the champion, and the rows have no new level: there is nothing to revise."
        )

    builder = Builder(ledger, Intake(config, extract, encoding, last), old, first, aside, brought)
    _check_rows(builder)
    if not brought:
        _check_units(builder, champion, found, calendar.containing(request.as_of))
    revision = Revision(
        changes=tuple(changes),
        inputs=tuple(inputs_in_words(champion, encoding, config.model.site, conversions)),
        learnt_from=calendar.label(first),
        learnt_through=calendar.label(last),
        trained_until=None if trained_until is None else calendar.label(trained_until),
        brought=brought.coefficients if brought else None,
        margins=config.update.margins,
    )
    return Draft(builder, revision)


def _brought(config: Config, used: Extract) -> Model:
    """As a first version would be, had the baseline ended with these rows."""
    settings = config.model.model_copy(update={"baseline_until": config.calendar.label(max(used.cohorts))})
    config = config.model_copy(update={"model": settings})
    return adopt_baseline(config, learn_contract(config, used)).model


def _check_rows(builder: Builder) -> None:
    new, label = builder.new, builder.new.config.calendar.label
    newest = max(period for period in new.admitted)
    if breach := new.admitted[newest].flow.breach(f"Under the revision, {label(newest)}", new.config.data.max_left_out):
        raise InputError(breach)
    if not builder.has_enough(new.through):
        raise InputError(
            f"From {label(builder.first)} to {label(new.through)}, too few patients can be scored by both the champion "
            f"and the revision, or they have under {new.config.update.min_events} events or non-events. Revise once "
            "more outcomes are known."
        )


def _check_units(builder: Builder, champion: Model, found: list[Difference], today: int) -> None:
    """What is carried over is right only if both models read a column in the unit that they think it has."""
    new, old, last = builder.new, builder.old, builder.new.through
    kept = replace(old.encoding, columns=tuple(c for c in old.encoding.columns if c.name in new.encoding.rules))
    recorded = new.config.calendar.parse(builder.ledger.history.line[-1].period)
    converted = {
        key_of(each.column): each for each in new.config.data.conversions if any(each.name == d.key for d in found)
    }
    since = min([recorded + 1, *(new.config.calendar.containing(each.before) for each in converted.values())])
    for problem in changed_units(old.config, old.extract, kept, range(since, today + 1)).values():
        raise InputError(problem, *(["Check the day and the factor in [[data.conversions]]."] if converted else []))
    for column in (each for each in kept.columns if key_of(each.name) in converted and not each.levels):
        if column.constant_fill not in (None, "0") and column.constant_fill == new.encoding.rules[column.name].fill:
            raise InputError(f"`fill` in [data.columns.{column.name}] is in the earlier unit; write it in today's.")
    if converted and len(converted) == len(found) and not any(each.map for each in converted.values()):
        paired = builder.paired(champion, last)
        log_odds = paired.rows.x[paired.shared] @ nearest_equation(champion, new.encoding, paired)
        if np.abs(expit(log_odds) - expit(paired.old_x[paired.shared] @ champion.vector)).mean() > _SAME_RISKS:
            raise InputError(
                "With the conversion, `formula` no longer gives the champion's risks. Write its thresholds, knots and "
                "other constants in today's unit."
            )
