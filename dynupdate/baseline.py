"""Version 1: the model that every update starts from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow, admit
from dynupdate.data.extract import OUTCOME, Extract
from dynupdate.errors import InputError
from dynupdate.model.equation import Equation
from dynupdate.model.freeze import freeze, learn_columns
from dynupdate.updating.window import Window


@dataclass(frozen=True)
class Baseline:
    equation: Equation
    reason: str  # where it came from, in words
    flow: RowFlow  # of the rows up to `baseline_until`
    events: int


def build_baseline(config: Config, extract: Extract, *, as_published: bool = False) -> Baseline:
    label = config.calendar.label(config.baseline_until)
    parts = [rows for period, rows in sorted(extract.rows.items()) if period <= config.baseline_until]
    if not parts:
        raise InputError(
            f"The extract has no rows up to {label}, the end of the baseline; move `baseline_until` later."
        )
    rows, formula = pd.concat(parts), config.model.parsed
    known = rows[rows[OUTCOME].notna()] if rows[OUTCOME].hasnans else rows
    encoding = freeze(formula, learn_columns(formula, known, config.rules), known)
    admitted = admit(rows, encoding)
    if breach := admitted.flow.breach(f"The baseline (to {label})", config.data.max_left_out):
        raise InputError(breach)
    window = Window([admitted.cohort], encoding.names, as_published)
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
    equation = Equation(encoding, ()).with_coefficients(fitted.coefficients, fitted.standard_errors)
    return Baseline(equation, reason, admitted.flow, window.events)
