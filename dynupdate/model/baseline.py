"""Version 1: the model that every update starts from."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.cohort import Cohort
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.model.base_contract import freeze_on_base
from dynupdate.model.examples import check_examples
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.model.learn_columns import checked
from dynupdate.model.published import Published
from dynupdate.model.scores import calibrated, levelled, uncorrected, unseen_terms
from dynupdate.scoring.columns import Column
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.model import Model
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from dynupdate.update.updater import with_priors_named

_ENOUGH_FOR_RANGES = 200  # rows from which a brought model takes its plausible ranges, if the baseline has fewer
_ENOUGH_FOR_SCALE = 20  # scores from which their range says what they are


@dataclass(frozen=True)
class Baseline:
    model: Model
    reason: str  # where it came from, in words


def learn_encoding(config: Config, extract: Extract) -> Encoding:
    """The terms and the contract of the model that the config describes."""
    label, formula = config.calendar.label(config.baseline_until), config.model.parsed
    cohorts: list[Cohort] = []
    for period, cohort in extract.cohorts.items():
        if period <= config.baseline_until or (not config.model.fitted and sum(map(len, cohorts)) < _ENOUGH_FOR_RANGES):
            cohorts.append(cohort)
    if not cohorts:
        raise InputError(
            f"The extract has no rows up to {label}, the end of the baseline; move `baseline_until` later."
        )
    rows = pd.concat([cohort.columns for cohort in cohorts], ignore_index=True)
    known = ~np.isnan(np.concatenate([cohort.follow_up.outcomes(config.calendar.horizon) for cohort in cohorts]))
    if config.model.fitted and not known.any():
        raise InputError(f"No patient up to {label} has an outcome; move `baseline_until` later, or check the outcome.")
    if known.any() and not known.all():
        rows = rows[known]
    if published := Published.of(config):
        return published.encoding(rows, config.rules)
    others = replace(formula, columns=[name for name in formula.columns if name != config.model.score])
    columns = learn_columns(others, rows, config.rules)
    if config.model.score:
        columns = (_score_column(config, config.model.score, rows), *columns)
    if config.model.pinned:
        return freeze_on_base(config, config.model.pinned, columns, rows)
    return freeze(formula, columns, rows)


def _score_column(config: Config, name: str, rows: pd.DataFrame) -> Column:
    rules = config.rules[name]
    if config.model.scale == "log-odds":
        scores = rules.numbers(rows[name])[0]
        if len(scores := scores[np.isfinite(scores)]) >= _ENOUGH_FOR_SCALE and ((scores >= 0) & (scores <= 1)).all():
            raise InputError(
                f'`{name}` is always between 0 and 1, which log odds are not; set `scale = "probability"` in [model].'
            )
    return checked(Column(name, plausible=config.model.score_range, rules=rules))


def fit_baseline(config: Config, encoding: Encoding, timeline: Timeline) -> Baseline:
    window = timeline.window_type(timeline.without(timeline.holds).baseline(), timeline.terms)
    label, counts = (
        config.calendar.label(config.baseline_until),
        f"{window.patients:,} patients, {window.events:,} events",
    )
    if min(window.events, window.patients - window.events) < config.update.min_events:
        raise InputError(
            f"The baseline (to {label}) has {counts}; a fit needs at least {config.update.min_events} events and as "
            f"many non-events.{_training_note(encoding)} Move `baseline_until` later, or check the outcome."
        )
    fitted = window.refit(np.zeros(len(encoding.terms)))
    if not fitted.converged:
        raise InputError(f"The baseline could not be fitted on {counts}; simplify `formula` or rescale its columns.")
    model = Model(encoding, ()).with_coefficients(fitted.coefficients, fitted.standard_errors, fitted.covariance)
    return Baseline(
        model, with_priors_named(f"Fitted on {counts}, up to {label}.{_training_note(encoding)}", fitted.inestimable)
    )


def adopt_baseline(config: Config, encoding: Encoding) -> Baseline:
    """The model that the user brought."""
    settings = config.model
    if (published := Published.of(config)) is None:
        return Baseline(uncorrected(encoding), f"The score `{settings.score}`, as {settings.scale}.")
    model, reason = published.on(encoding), "Published coefficients."
    if settings.baseline_survival:
        reason = f"Published Cox coefficients, with a baseline survival of {settings.baseline_survival:g}."
    if settings.examples is not None:
        count = check_examples(model, settings.examples, config.folder, config.data, settings.examples_tolerance)
        reason += f" They give the stated risks of {count:,} example {'patient' if count == 1 else 'patients'}."
    return Baseline(model, reason)


def calibrate_base(config: Config, encoding: Encoding, timeline: Timeline, extract: Extract) -> Baseline:
    """Patients whom a base was trained on say how common the event is, and nothing about the base."""
    assert encoding.base
    start, every = f"The base {encoding.base.uri}", Rows.joined(timeline.baseline())
    unseen = Rows.joined(timeline.without(timeline.holds).baseline())
    if _enough(config, unseen):
        reason = f"{start}, calibrated on {len(unseen):,} patients, {unseen.events:,} events."
        return Baseline(calibrated(encoding, unseen), reason + _training_note(encoding))
    if _enough(config, every) and len(later := unseen_terms(config, encoding, extract)) >= _ENOUGH_FOR_SCALE:
        reason = f"{start}, moved so that later patients' mean risk is the baseline's rate of events."
        return Baseline(levelled(encoding, later, every), reason + _training_note(encoding))
    raise InputError(
        f"{start} cannot be calibrated: that takes {config.update.min_events} events and as many non-events in the "
        f"baseline, and patients whom it was not trained on.{_training_note(encoding)} Move `baseline_until` later."
    )


def _enough(config: Config, rows: Rows) -> bool:
    return min(rows.events, len(rows) - rows.events) >= config.update.min_events


def _training_note(encoding: Encoding) -> str:
    last = encoding.base and encoding.base.trained_until
    return f" The base counts as trained on the patients up to {last} (`trained_until`)." if last else ""
