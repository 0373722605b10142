"""Where the record stands, and so which rows a run needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dynupdate.config import Config
from dynupdate.data.extract import Extract, Tally
from dynupdate.errors import InputError
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.history import baseline_of, last_of, revision_of
from dynupdate.ledger.record import Record
from dynupdate.model.baseline import Baseline
from dynupdate.model.learn_columns import under_rules
from dynupdate.scoring.encoding import Encoding
from dynupdate.update.batches import LONGEST_WAIT
from dynupdate.update.strategies import updater_for
from dynupdate.update.timeline import TIMING_YEARS

if TYPE_CHECKING:
    from dynupdate.ledger.ledger import Ledger


@dataclass(frozen=True, repr=False, eq=False)
class Position:
    config: Config
    record: Record  # of the last period, or else of the baseline
    encoding: Encoding  # the champion's
    baseline: Baseline
    revised_from: int | None  # for a revision, the first period that it learnt from
    crossed: bool  # the champion has other terms than it had when the last period was recorded
    accepted: dict[str, Tally]  # by period: rows that a person has accepted since they were recorded

    @classmethod
    def of(cls, config: Config, ledger: "Ledger", line: list[Entry]) -> "Position | None":
        if (done := last_of(line, "baseline", "period")) is None:
            return None
        revision, acceptance = revision_of(line), last_of(line, "accept")
        accepted = ledger.record(acceptance).accepted if acceptance else None
        first = baseline_of(line) if revision is None else ledger.history.entries[revision]
        baseline, encoding = (
            Baseline(ledger.model(first.number), first.reason),
            ledger.model(line[-1].champion).encoding,
        )
        revised = None if revision is None else ledger.record(first).revision
        record, crossed = ledger.record(done), done.revision != revision
        if crossed:
            record = record.model_copy(update={"reference": None})
        revised_from = config.calendar.parse(revised.learnt_from) if revised else None
        return cls(config, record, encoding, baseline, revised_from, crossed, accepted or {})

    @property
    def next_period(self) -> int:
        return self.config.calendar.parse(self.record.entry.period) + 1

    @property
    def learnt_from(self) -> int | None:
        """The first period that the update cannot do without. None means all: an updater's memory has to be begun."""
        updater = updater_for(self.config)
        if updater.stateful and not (self.record.entry.has_memory_of(updater.name) or self.crossed):
            return self.revised_from
        return self.next_period - self.config.update.window_size + 1

    @property
    def looked_at_from(self) -> int | None:
        """The first period that the guards and the review look back to, if the extract has it."""
        config, record, first = self.config, self.record, self.next_period
        if self.learnt_from is None or self.crossed or under_rules(self.encoding, config.rules).needs_tightening:
            return None
        per_year = config.calendar.per_year
        years = TIMING_YEARS if config.data.timed or not record.screen else 1
        unlearnt = min([first, *(record.screen.doubted if record.screen else ())])
        starts = [self.learnt_from, first - years * per_year, unlearnt]
        if config.model.site:
            starts.append(unlearnt - LONGEST_WAIT * per_year)
        if record.evaluation:
            starts.append(record.evaluation.carried.earliest_needed(first, config.review, per_year))
        return min(starts)


def check_extract_reaches_back(config: Config, line: list[Entry], extract: Extract, needed: int | None) -> None:
    """An export of the latest patients alone must not pass for a registry whose earlier periods were empty."""
    calendar, starts = config.calendar, min([*extract.tallies, *extract.moved])
    had_rows = [calendar.parse(entry.period) for entry in line if entry.tally and entry.tally.rows]
    if not (had_rows and extract.whole):
        return
    unrecorded = calendar.parse(line[-1].period) + 1
    if lacking := [each for each in (*had_rows, unrecorded) if each < starts and (needed is None or each >= needed)]:
        since = "the baseline's first" if needed is None else calendar.label(lacking[0])
        raise InputError(
            f"The extract starts in {calendar.label(starts)}, but this run needs the rows from {since} on. Export "
            "those too, or point `source` at every period's file with a pattern."
        )
