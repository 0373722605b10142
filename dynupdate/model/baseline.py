"""Version 1: the model that every update starts from."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow, admit, check_memory
from dynupdate.data.extract import OUTCOME, Extract
from dynupdate.data.readiness import first_waiting
from dynupdate.errors import InputError
from dynupdate.model.contradiction import ENOUGH, contradiction
from dynupdate.model.examples import check_examples
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.model.learn_columns import checked
from dynupdate.scoring.columns import Column
from dynupdate.scoring.model import Encoding, Model
from dynupdate.update.cohort import Cohort
from dynupdate.update.window import Window

_ENOUGH_FOR_RANGES = 200  # rows from which a brought model takes its plausible ranges, if the baseline has fewer
_ENOUGH_FOR_SCALE = 20  # scores from which their range says what they are


@dataclass(frozen=True)
class Baseline:
    equation: Model
    reason: str  # where it came from, in words
    flow: RowFlow  # of the rows up to `baseline_until`
    events: int


def build_baseline(
    config: Config, extract: Extract, *, as_published: bool = False, as_of: date | None = None
) -> Baseline:
    """A model that the user brought is checked against outcomes that are ready on `as_of`, by default today."""
    return (
        _fit(config, extract, as_published) if config.model.fitted else _adopt(config, extract, as_of or date.today())
    )


def _fit(config: Config, extract: Extract, as_published: bool) -> Baseline:
    label = config.calendar.label(config.baseline_until)
    parts = [rows for period, rows in sorted(extract.rows.items()) if period <= config.baseline_until]
    if not parts:
        raise InputError(
            f"The extract has no rows up to {label}, the end of the baseline; move `baseline_until` later."
        )
    known, formula = _known(parts), config.model.parsed
    if known.empty:
        raise InputError(f"No patient up to {label} has an outcome; move `baseline_until` later, or check the outcome.")
    encoding = freeze(formula, learn_columns(formula, known, config.rules), known)
    del known
    cohorts, flow = _admit_baseline(config, extract, encoding)
    window = Window(cohorts, encoding.names, as_published)
    counts = f"{window.patients:,} patients, {window.events:,} events"
    if min(window.events, window.patients - window.events) < config.update.min_events:
        raise InputError(
            f"The baseline (to {label}) has {counts}; a fit needs at least {config.update.min_events} events and as "
            "many non-events. Move `baseline_until` later, or check the outcome."
        )
    fitted = window.refit(np.zeros(len(encoding.terms)))
    if not fitted.converged:
        raise InputError(f"The baseline could not be fitted on {counts}; simplify `formula` or rescale its columns.")
    reason = f"Fitted on {counts}, up to {label}."
    if fitted.inestimable:
        terms = ", ".join(f"`{term}`" for term in fitted.inestimable)
        reason += f" Maximum likelihood does not exist for {terms}, so a weak prior guarded the fit."
    equation = Model(encoding, ()).with_coefficients(fitted.coefficients, fitted.standard_errors)
    return Baseline(equation, reason, flow, window.events)


def _adopt(config: Config, extract: Extract, as_of: date) -> Baseline:
    model, equation = config.model, brought_equation(config, extract)
    reason = f"The score `{model.score}`, as {model.scale}." if model.score else "Published coefficients."
    if model.examples is not None:
        count = check_examples(equation, model.examples, config.folder, config.data, model.examples_tolerance)
        reason += f" They give the stated risks of {count:,} example patient{'s' * (count > 1)}."
    cohorts, flow = _admit_baseline(config, extract, equation.encoding)
    waiting = first_waiting(extract, config.data, config.calendar, config.baseline_until, as_of, baseline=True)
    trial = [period for period in on_trial(config, extract) if max(period, config.baseline_until) < waiting.period]
    if trial:
        first = [admit(extract.rows[period], equation.encoding).cohort for period in trial]
        place = f"Up to {config.calendar.label(trial[-1])}"
        if problem := contradiction(model, np.array(equation.coefficients), first, place):
            raise InputError(problem)
    return Baseline(equation, reason, flow, int(sum(cohort.y.sum() for cohort in cohorts)))


def brought_equation(config: Config, extract: Extract) -> Model:
    parts: list[pd.DataFrame] = []
    for period, rows in sorted(extract.rows.items()):
        if period <= config.baseline_until or sum(map(len, parts)) < _ENOUGH_FOR_RANGES:
            parts.append(rows)
    earliest = known if len(known := _known(parts)) else pd.concat(parts)
    if config.published:
        return config.published.equation(earliest, config.rules)
    [(name, rules)] = config.rules.items()
    if config.model.scale == "log-odds":
        scores = rules.numbers(earliest[name])[0]
        if len(scores := scores[np.isfinite(scores)]) >= _ENOUGH_FOR_SCALE and ((scores >= 0) & (scores <= 1)).all():
            raise InputError(
                f'`{name}` is always between 0 and 1, which log odds are not; set `scale = "probability"` in [model].'
            )
    column = checked(Column(name, plausible=config.model.score_range, rules=rules))
    return Model(freeze(config.model.parsed, (column,), earliest.iloc[:0]), (0.0, 1.0))


def on_trial(config: Config, extract: Extract) -> list[int]:
    """The periods whose outcomes test a brought model: the baseline's, then others until there are enough."""
    periods, events, others = [], 0, 0
    for period, tally in sorted(extract.tallies.items()):
        if period <= config.baseline_until or min(events, others) < ENOUGH:
            periods.append(period)
            events, others = events + tally.events, others + tally.rows - tally.events - tally.unknown
    return periods


def _known(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(parts, ignore_index=True)
    return rows[rows[OUTCOME].notna()] if rows[OUTCOME].hasnans else rows


def _admit_baseline(config: Config, extract: Extract, encoding: Encoding) -> tuple[list[Cohort], RowFlow]:
    check_memory(sum(map(len, extract.rows.values())), encoding)
    admitted = [admit(rows, encoding) for p, rows in sorted(extract.rows.items()) if p <= config.baseline_until]
    flow, label = RowFlow.total(each.flow for each in admitted), config.calendar.label(config.baseline_until)
    if breach := flow.breach(f"The baseline (to {label})", config.data.max_left_out):
        raise InputError(breach)
    return [each.cohort for each in admitted], flow
