"""Brings the model's overview up to date, once per run of the job: the trend of each metric, and the newest report."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time

from mlflow.entities import Metric

from dynupdate.ledger.history import baseline_of, last_of
from dynupdate.ledger.ledger import PUBLISHED_TAG, Ledger
from dynupdate.ledger.record import Record
from dynupdate.ledger.store import MISSING, REFUSED, tolerating
from dynupdate.ledger.summary import SUMMARY, Summary
from dynupdate.ledger.writer import DESCRIPTION, OVERVIEW, Writer
from dynupdate.periods import Calendar

_BATCH = 1000  # MLflow's limit
_NO_TREND = ("closed_test", "champion_")  # each period's run has them


def published_count(ledger: Ledger) -> int:
    """How many entries of the line the overview has: none if a redo has replaced the line since."""
    line, published = ledger.history.line, int(ledger.tags.get(PUBLISHED_TAG, -1))
    redo = last_of(line, "redo")
    if redo and redo.number > published:
        return 0
    return sum(entry.number <= published for entry in line)


def stored_summary(ledger: Ledger) -> Summary:
    """The newest that is of this line. Where that is gone or damaged, an empty one, to be filled from the records."""
    if count := published_count(ledger):
        entry = ledger.history.line[count - 1]
        with tolerating(MISSING), suppress(ValueError):
            text = ledger.store.download(entry.run_id, SUMMARY)
            json.loads(text)  # damage is passed over here, so that `from_text` refuses only a newer format
            if (summary := Summary.from_text(text)).through == entry.number:
                return summary
    return Summary()


def overview_runs(ledger: Ledger) -> list[str]:
    """Each redo begins a new one. The last is the current line's."""
    return [entry.overview_run_id for entry in ledger.history.line if entry.overview_run_id]


def write_overview(
    writer: Writer, calendar: Calendar, records: Iterable[Record], description: str, attachments: Mapping[str, str]
) -> None:
    """`records` are those after `published_count`. Repeating this adds no second point to any series."""
    line, (*earlier, overview) = writer.ledger.history.line, overview_runs(writer.ledger)
    points = []
    for record in records:
        if record.entry.kind == "period":
            period = calendar.parse(record.entry.period)
            ended = max(0, int(datetime.combine(calendar.end(period), time(12), UTC).timestamp() * 1000))
            metrics = record.metrics().items()
            step = period - calendar.parse(baseline_of(line).period)
            points += [Metric(key, value, ended, step) for key, value in metrics if not key.startswith(_NO_TREND)]
    writer.confirm_lock()
    with tolerating(REFUSED):  # someone deleted the overview
        for start in range(0, len(points), _BATCH):
            writer.client.log_batch(overview, points[start : start + _BATCH], synchronous=True)
        writer.client.set_tag(overview, DESCRIPTION, description)
    if earlier and not published_count(writer.ledger):
        for run_id in earlier:
            writer.mark_run_superseded(run_id, OVERVIEW)
    writer.store.upload(writer.client.get_run(line[-1].run_id), attachments)
    writer.client.update_registered_model(writer.name, description)
    writer.set_tag(PUBLISHED_TAG, str(line[-1].number))
