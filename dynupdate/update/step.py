"""One period: score its cohort, update if due, apply the guards. The live job and every arm of a study use it."""

from dataclasses import dataclass, replace

from dynupdate.config.update import Policy
from dynupdate.stats.logistic import Floats, expit
from dynupdate.update import guards
from dynupdate.update.cohort import Cohort
from dynupdate.update.cohorts import Cohorts
from dynupdate.update.state import State
from dynupdate.update.strategies import STRATEGIES
from dynupdate.update.strategy import HELD, KEEP, Occasion, Proposal


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """A cohort's risks, three ways, all out of sample. Each is worked out when asked for."""

    state: State
    cohort: Cohort

    @property
    def in_force(self) -> Floats:
        return self.state.risks_in_force(self.cohort)

    @property
    def champion(self) -> Floats:
        return expit(self.cohort.x @ self.state.champion)

    @property
    def baseline(self) -> Floats:
        return expit(self.cohort.x @ self.state.baseline)


@dataclass(frozen=True)
class Decision:
    action: str  # KEEP, HELD, or the update that was applied
    reason: str
    proposal: Proposal | None = None
    challenger: bool = False  # the proposal is sound, and waits for a person
    guard: bool = False  # a guard held the update, or a prior stood in for maximum likelihood

    @property
    def promoted(self) -> bool:
        return self.action not in (KEEP, HELD)


@dataclass(frozen=True, repr=False)
class Step:
    scores: Scores
    decision: Decision
    state: State  # for the next period


def step(state: State, cohorts: Cohorts, period: int, policy: Policy) -> Step:
    scores = Scores(state, cohorts.cohort(period))
    learn = STRATEGIES[policy.strategy].learn
    state = replace(state, memory=learn(state, cohorts, period) if learn else None, overruled=False)
    decision = _decide(state, cohorts, period, policy)
    if decision.promoted and decision.proposal:
        state = state.promoting(decision.proposal.coefficients, cohorts.in_force_from(period))
    return Step(scores, decision, state.from_day(cohorts.calendar.start(period + 1)))


def _decide(state: State, cohorts: Cohorts, period: int, policy: Policy) -> Decision:
    strategy, current = STRATEGIES[policy.strategy], state.champion
    if wait := (cohorts.baseline_until - period) % policy.interval:
        return Decision(KEEP, f"No update is due until {cohorts.calendar.label(period + wait)}.")
    window = cohorts.window(period, policy.window_size)
    lead = cohorts.serves_from(period) - period + (policy.interval - 1) / 2
    occasion = Occasion(current, window, policy.alpha, lead, state.memory, policy.interval)
    if cohorts.as_published and window.patients:
        proposal = strategy.propose(occasion)
        return Decision(proposal.action, proposal.reason, proposal)

    if strategy.windowed and (cause := guards.too_few(window, policy)):
        return _held(cause)
    proposal = strategy.propose(occasion)
    if proposal.action == KEEP:
        return Decision(KEEP, _explained(proposal), proposal, guard=bool(proposal.inestimable))
    if cause := (
        guards.nothing_to_learn(cohorts.window(period, policy.interval), current, policy)
        or guards.failed(proposal)
        or (guards.reversed_ranking(proposal, window, current) if strategy.windowed else None)
    ):
        return replace(_held(cause), proposal=proposal)
    if cause := guards.too_large(proposal, window, current, policy):
        return Decision(HELD, f"Held for a person to decide: {cause}. {_explained(proposal)}", proposal, True, True)
    if policy.promotion == "review":
        return Decision(HELD, f"Held for review. {_explained(proposal)}", proposal, True, bool(proposal.inestimable))
    return Decision(proposal.action, _explained(proposal), proposal, guard=bool(proposal.inestimable))


def _held(cause: str) -> Decision:
    return Decision(HELD, f"Held: {cause}.", guard=True)


def _explained(proposal: Proposal) -> str:
    if not proposal.inestimable:
        return proposal.reason
    terms = ", ".join(f"`{term}`" for term in proposal.inestimable)
    return f"{proposal.reason} Maximum likelihood does not exist for {terms}, so a weak prior guarded the fit."
