"""A period with too few patients joins the next, so that nothing on record rests on them alone."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dynupdate.data.cohort import Cohort
from dynupdate.data.extract import Extract, Tally
from dynupdate.update.batches import FEWEST, too_few

JOINED = f"This period has fewer than {FEWEST} patients, so they join the next."


def destinations(tallies: dict[int, Tally], baseline_until: int, recorded_alone: Collection[int]) -> dict[int, int]:
    """The period that each small one counts in. The baseline counts as one period, and a last few wait for others."""
    found: dict[int, int] = {}
    waiting = [period for period in tallies if period < baseline_until]
    for period in range(baseline_until, max(baseline_until, *tallies) + 1):
        waiting += [period] if period in tallies else []
        if period in recorded_alone or not too_few(sum(tallies[each].rows for each in waiting)):
            waiting = []
        found |= dict.fromkeys(waiting, period + 1)
    return found


def joined(extract: Extract, moves: dict[int, int]) -> Extract:
    """The extract must hold every period's cohort."""
    parts: dict[int, list[int]] = {}
    for period in extract.tallies:
        parts.setdefault(moves.get(period, period), []).append(period)
    cohorts = {period: Cohort.joined([extract.cohorts[each] for each in some]) for period, some in parts.items()}
    tallies = {period: _total(extract.tallies[each] for each in some) for period, some in parts.items()}
    return replace(extract, cohorts=cohorts, tallies=tallies, moved=moves)


def _total(tallies: Iterable[Tally]) -> Tally:
    """A fingerprint is a sum over rows, so those of the parts add up."""
    parts = list(tallies)
    prints = [int(part.fingerprint, 16) for part in parts if part.fingerprint]
    return Tally.total(parts, f"{sum(prints) % 2**64:016x}" if prints else "")
