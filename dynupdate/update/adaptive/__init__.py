"""The adaptive updater: it learns how much of each kind of drift a registry has. See docs/adaptive.md."""

from typing import Any

from dynupdate.update.adaptive.filters import absorb, forecast, recentre, start
from dynupdate.update.adaptive.memory import Memory
from dynupdate.update.adaptive.words import describe
from dynupdate.update.updater import Occasion, Proposal, Updater


class Adaptive(Updater):
    name, stateful = "adaptive", True

    def observe(self, memory: Memory | None, occasion: Occasion) -> Memory:
        past = occasion.past
        memory = memory or start(
            past.baseline(),
            past.between(past.baseline_until + 1, occasion.period - 1),
            years_per_period=1 / past.calendar.per_year,
            published=None if past.baseline_fitted else occasion.baseline.vector,
        )
        if occasion.overruled:
            memory = recentre(memory, occasion.champion.vector)
        return absorb(memory, past.rows(occasion.period))

    def propose(self, memory: Memory, occasion: Occasion) -> Proposal:
        coefficients, standard_errors = forecast(memory, occasion.lead, occasion.policy.interval)
        reason = describe(memory, occasion.champion.vector, coefficients, occasion.past.terms)
        return Proposal(self.name, coefficients, reason, standard_errors)

    def dump(self, memory: Memory) -> dict[str, Any]:
        return memory.to_json()

    def load(self, stored: dict[str, Any]) -> Memory:
        return Memory.from_json(stored)
