"""What a run would make of the extract, without touching the store."""

from dataclasses import dataclass

import numpy as np

from dynupdate.config import Config
from dynupdate.data.contract import RowFlow, admit, check_memory
from dynupdate.data.extract import Extract
from dynupdate.data.readiness import first_waiting
from dynupdate.job.intake import take_in
from dynupdate.job.plan import Request
from dynupdate.job.queries import stored_encoding
from dynupdate.model.baseline import build_baseline, on_trial
from dynupdate.monitor.levels import check_levels
from dynupdate.scoring.columns import NO_NUMBER, key_of
from dynupdate.scoring.model import Encoding


@dataclass(frozen=True)
class PeriodFlow:
    label: str
    state: str  # "baseline", "ready", "stops the run" or "waits"
    flow: RowFlow
    events: int


@dataclass(frozen=True)
class Check:
    periods: list[PeriodFlow]
    encoding: Encoding | None  # None while the baseline waits
    notes: list[str]
    problems: list[str]


def check(config: Config, request: Request) -> Check:
    stored, as_of = stored_encoding(config), request.as_of
    """`stored` is the registered model's encoding. Without it, the baseline is built as in a first run."""
    calendar, baseline_until = config.calendar, config.baseline_until
    labels = [column.name for column in stored.columns if column.levels] if stored else ()
    extract = config.read(request.data, labels=labels, fingerprints=False)
    for name in config.review.group_columns:
        check_levels(name, extract.rows.values())
    waiting = first_waiting(extract, config.data, calendar, baseline_until, as_of, baseline=True)
    notes, encoding, breaches = [*extract.notes], stored, {}
    if encoding is None and waiting.period > baseline_until:
        baseline = build_baseline(config, extract, as_of=as_of)
        encoding = baseline.equation.encoding
        notes.append(f"Baseline: {baseline.reason}")
    if stored and not config.model.fitted:
        breaches = take_in(config, extract, stored, min(on_trial(config, extract)[-1], waiting.period - 1)).breaches
    if encoding:
        check_memory(sum(map(len, extract.rows.values())), encoding)
        notes += [
            f'`{column.name}` has "{level}" as a level; if that means missing, list it under `missing` in '
            f"[data.columns.{column.name}]."
            for column in encoding.columns
            for level in column.levels or ()
            if key_of(level) in NO_NUMBER - {"none"}
        ]
    if config.model.scale in ("probability", "percent") and (clipped := _certain_scores(config, extract)):
        notes.append(
            f"{clipped:,} scores are exactly 0% or 100%; they are kept, and count as one in a million from it."
        )
    later = range(max(baseline_until + 1, min(extract.tallies)), waiting.period)
    if empty := [calendar.label(period) for period in later if period not in extract.tallies]:
        notes.append(f"No rows in {', '.join(empty)}: a run records such a period as empty. Is a file missing?")
    periods = []
    for period, tally in sorted(extract.tallies.items()):
        label, flow, events = calendar.label(period), RowFlow(tally.rows, tally.unknown), tally.events
        if encoding:  # one cohort at a time: none is needed afterwards
            admitted = admit(extract.rows[period], encoding)
            flow, events = admitted.flow, int(admitted.cohort.y.sum())
        if max(period, baseline_until) >= waiting.period:
            state = "waits"
        elif period <= baseline_until:
            state = "baseline"
        else:
            if breach := flow.breach(label, config.data.max_left_out):
                breaches[period] = breach
            state = "stops the run" if period in breaches else "ready"
        periods.append(PeriodFlow(label, state, flow, events))
    return Check(periods, encoding, [*notes, waiting.reason], list(breaches.values()))


def _certain_scores(config: Config, extract: Extract) -> int:
    [(name, rules)], ends = config.rules.items(), config.model.score_range or ()
    return sum(int(np.isin(rules.numbers(rows[name])[0], ends).sum()) for rows in extract.rows.values())
