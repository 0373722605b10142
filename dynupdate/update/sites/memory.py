"""What is known of the sites. Only the evidence is stored; the belief follows from it, the same in every run."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dynupdate.stats.censoring import Codes
from dynupdate.stats.logistic import Floats
from dynupdate.update.batches import Queue
from dynupdate.update.sites.belief import Belief
from dynupdate.update.sites.evidence import SiteEvidence


@dataclass(frozen=True, repr=False, eq=False)
class Released:
    """The patients whose sites' batches have filled."""

    names: list[str]  # of their sites
    site: Codes  # each patient's position among those
    y: Floats
    log_odds: Floats  # under the pooled equation
    worth: Floats


@dataclass(frozen=True, eq=False)
class SiteMemory:
    years_per_period: float
    queue: Queue
    names: tuple[str, ...] = ()  # of the sites that have had a batch
    history: tuple[SiteEvidence, ...] = ()  # one for each period, up to the last that was observed
    belief: Belief = field(default_factory=Belief.before_any_data)

    def after(self, patients: Released, queue: Queue, *, steps: bool = True) -> Self:
        """One period on. A change that all sites share is the equation's business, so it is taken out first."""
        names = tuple(dict.fromkeys([*self.names, *patients.names]))
        positions = {name: position for position, name in enumerate(names)}
        site = np.array([positions[name] for name in patients.names], np.intp)[patients.site]
        belief = self.belief.later(self.years_per_period, steps=steps).with_sites(len(names))

        def evidence_at(shift: float) -> SiteEvidence:
            return SiteEvidence.of(site, patients.y, patients.log_odds + shift, patients.worth, belief.offsets[0])

        evidence = evidence_at(_shared_shift(evidence_at(0), belief))
        return type(self)(self.years_per_period, queue, names, (*self.history, evidence), belief.after(evidence))

    def recent(self, years: float) -> SiteEvidence:
        return SiteEvidence.joined(self.history[-max(round(years / self.years_per_period), 1) :])

    def to_json(self) -> dict[str, Any]:
        return {
            "years_per_period": self.years_per_period,
            "queue": self.queue.model_dump(mode="json"),
            "names": self.names,
            "history": [evidence.to_json() for evidence in self.history],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        years, names = stored["years_per_period"], tuple(stored["names"])
        history = tuple(SiteEvidence.from_json(each) for each in stored["history"])
        belief, seen = Belief.before_any_data(), 0
        for evidence in history:
            seen = max(seen, int(evidence.sites.max(initial=-1)) + 1)
            belief = belief.later(years).with_sites(seen).after(evidence)
        return cls(years, Queue.model_validate(stored["queue"]), names, history, belief)


def _shared_shift(evidence: SiteEvidence, belief: Belief) -> float:
    """By generalised least squares: a large site counts for little while its own offset is unsure."""
    means, variances = (each[evidence.sites] for each in belief.offsets)
    shift = 0.0
    for _ in range(20):
        expected, information = evidence.expected(means + shift)
        weights = 1 / (1 + variances * information)
        step = (weights @ (evidence.events - expected) - shift / 9) / (weights @ information + 1 / 9)
        shift += float(np.clip(step, -1, 1))
        if abs(step) < 1e-4:
            break
    return shift
