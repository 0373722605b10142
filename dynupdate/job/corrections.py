"""Finds recorded periods whose rows have changed since, from fingerprints and counts alone."""

from dynupdate.config import Config
from dynupdate.data.extract import Extract, Tally
from dynupdate.documents import digest
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.record import Alert

_LISTED = 40


def tally_of(period: int, extract: Extract, config: Config) -> Tally:
    """The last period of the baseline stands for all of it."""
    if period > config.baseline_until:
        return extract.tallies.get(period, Tally())
    parts = [tally for each, tally in sorted(extract.tallies.items()) if each <= period]
    return Tally(
        sum(part.rows for part in parts),
        sum(part.events for part in parts),
        sum(part.unknown for part in parts),
        digest("".join(part.fingerprint for part in parts)),
        sum(part.empty for part in parts),
        sum(part.lost for part in parts),
    )


def changed_entries(
    line: list[Entry], extract: Extract, config: Config, since: int | None
) -> list[tuple[Entry, Tally]]:
    """Each with today's tally. Periods before `since` are not looked at."""
    calendar, changed = config.calendar, []
    for entry in line:
        if entry.tally is None:
            continue
        period = calendar.parse(entry.period)
        unread = since is not None and (period < since or entry.kind == "baseline")
        if not unread and (now := tally_of(period, extract, config)) != entry.tally:
            changed.append((entry, now))
    return changed


def correction_alert(changed: list[tuple[Entry, Tally]]) -> Alert:
    def one(entry: Entry, now: Tally) -> str:
        then = entry.tally or Tally()
        place = f"the baseline to {entry.period}" if entry.kind == "baseline" else entry.period
        return f"{place} ({now.rows - then.rows:+,} patients, {now.events - then.events:+,} events)"

    more = f" and {len(changed) - _LISTED} more" if len(changed) > _LISTED else ""
    return Alert(
        kind="rows-changed",
        text=f"Rows changed after they were recorded: {', '.join(one(*each) for each in changed[:_LISTED])}{more}. "
        f"Past decisions stand; `dynupdate backfill --redo-from {changed[0][0].period}` recomputes them.",
    )
