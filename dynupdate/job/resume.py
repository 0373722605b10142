"""The state in which the record, and any decisions since, left things."""

from dataclasses import replace
from datetime import date
from itertools import pairwise

from dynupdate.job.intake import Intake
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.ledger import Ledger
from dynupdate.update.step import State, learn
from dynupdate.update.updater import Updater


def resume(ledger: Ledger, intake: Intake, updater: Updater, period: int, relearn_from: int | None) -> State:
    """For the step of `period`. Recorded periods from `relearn_from` on are observed again, as their rows now stand."""
    config, line = intake.config, ledger.history.tip
    places = {config.calendar.parse(e.period): i for i, e in enumerate(line) if e.kind in ("baseline", "period")}
    first = period if relearn_from is None else max(relearn_from, config.baseline_until + 1)
    if (
        first == config.baseline_until + 1 < period
        and intake.timeline.first > config.baseline_until
        and config.model.fitted
    ):
        first += 1  # the extract has lost the baseline, from which the first period's memory was made
    start, in_force = line[places[first - 1]], ledger.state_at(config.calendar.start(period))
    state = replace(in_force, memory=ledger.memory(start, updater), screen=ledger.record(start).screen)

    def after_people(state: State, period: int) -> State:
        # Putting back a model reaches the updater only once it observes a period again.
        unobserved = min([period, *(state.screen.doubted if state.screen else ())])
        end = places.get(period, len(line))
        overruled = any(_overrules(*pair) for pair in pairwise(line[places[unobserved - 1] : end]))
        last, *decisions = line[places[period - 1] : end]
        confirmed = last.challenger == last.number and any(_takes(last, entry) for entry in decisions)
        return replace(state, overruled=overruled, confirmed=confirmed)

    for again in range(first, period):
        serving = ((date.min, ledger.model(line[places[again] - 1].champion)),)
        state = learn(
            after_people(replace(state, serving=serving), again), intake.timeline, again, updater, config.update
        )
    last = start if first == period else line[places[period - 1]]
    return after_people(replace(state, serving=in_force.serving, trail=ledger.record(last).trail), period)


def _overrules(before: Entry, entry: Entry) -> bool:
    """Making the challenger champion agrees with the strategy; any other move overrules it."""
    return (
        entry.kind in ("rollback", "alias", "redo")
        and bool(entry.in_force_from)
        and entry.champion != before.challenger
    )


def _takes(candidate: Entry, decision: Entry) -> bool:
    return decision.kind == "approve" or decision.champion == candidate.number
