"""Whether the first outcomes flatly contradict a model that was brought from elsewhere.

Such a model is expected to be miscalibrated. These limits are far beyond that: they catch a mistake in copying.
"""

import numpy as np

from dynupdate.config.model import ModelSettings
from dynupdate.data.extract import Extract
from dynupdate.stats.logistic import Floats, expit, log_likelihood, logit
from dynupdate.stats.metrics import auc_with_error
from dynupdate.update.target import Rows

_ENOUGH = 30  # events, and as many non-events, after which the model has passed
_ODDS = 15  # how many times too high or too low the average risk may be, in odds
_SURE = 3.0  # standard errors


def on_trial(extract: Extract, baseline_until: int) -> list[int]:
    """The periods whose outcomes test a brought model: the baseline's, then others until there are enough."""
    periods, events, others = [], 0, 0
    for period, tally in extract.tallies.items():
        if period <= baseline_until or min(events, others) < _ENOUGH:
            periods.append(period)
            events, others = events + tally.events, others + tally.rows - tally.events - tally.unknown
    return periods


def contradiction(model: ModelSettings, coefficients: Floats, rows: Rows, place: str) -> str | None:
    if not len(rows):
        return None
    y, given = rows.y, rows.x @ coefficients
    risks, events = expit(given), float(y @ rows.weight)
    what = f"the score `{model.score or model.base}`" if model.lone_score else "`coefficients`"
    start = f"{place}: the outcomes of {len(y):,} patients contradict {what}"
    averages = f"the mean risk is {risks.mean():.1%} where {events / len(y):.1%} had the event"
    if model.coefficients and len(coefficients) > 1 and (coefficients[1:] > 0).all():
        logged = np.log(coefficients, where=coefficients > 0, out=coefficients.copy())
        if (
            log_likelihood(rows.x @ logged, y, rows.worth) > log_likelihood(given, y, rows.worth) + 10
            and risks.sum() > events
        ):
            return f"{start}: {averages}. They look like odds ratios; give their natural logarithms."
    if 0 < events < len(y):
        error = np.sqrt((len(y) + 1) / (12 * events * (len(y) - events)))
        if (area := auc_with_error(rows.sample(given))[0]) < min(0.45, 0.5 - (_SURE - 0.5) * error):
            return (
                f"{start}: the AUC is {area:.2f}, so it looks reversed, like a chance of surviving. Give the chance of "
                "the event, or check `event` and the signs."
            )
    expected, observed = logit(np.array([risks.mean(), (events + 0.5) / (len(y) + 1)]))
    surplus = abs(risks.sum() - events) - _SURE * np.sqrt((risks * (1 - risks)).sum())
    if abs(expected - observed) > np.log(_ODDS) and surplus > 3:
        remedy = (
            "`scale`, and that it is not reversed" if model.score else "for odds ratios, and the intercept and units"
        )
        return f"{start}: {averages}. Check {remedy}."
    return None
