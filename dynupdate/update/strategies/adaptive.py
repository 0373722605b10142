"""Learn how much of each kind of drift the registry has, and forecast the equation for the time that it will serve."""

from dynupdate.update import adaptive
from dynupdate.update.cohorts import Cohorts
from dynupdate.update.state import Memory, State
from dynupdate.update.strategy import Occasion, Proposal, Strategy


def learn(state: State, cohorts: Cohorts, period: int) -> Memory:
    memory = state.memory or adaptive.start(
        cohorts.baseline(),
        cohorts.between(cohorts.baseline_until + 1, period - 1),
        years_per_period=1 / cohorts.calendar.per_year,
        published=None if cohorts.baseline_fitted else state.baseline,
    )
    if state.overruled:
        memory = adaptive.recentre(memory, state.champion)
    return adaptive.absorb(memory, cohorts.cohort(period))


def propose(occasion: Occasion) -> Proposal:
    assert occasion.memory is not None
    forecast = adaptive.forecast(occasion.memory, occasion.lead, occasion.interval)
    reason = adaptive.describe(occasion.memory, occasion.current, forecast.coefficients, occasion.window.terms)
    return Proposal("adaptive", forecast.coefficients, reason, forecast.standard_errors)


STRATEGY = Strategy(propose, windowed=False, learn=learn)
