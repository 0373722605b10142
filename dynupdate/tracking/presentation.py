"""How a decision looks in the MLflow UI: names, tags, metrics and descriptions, all derived from its record."""

from dynupdate.records.entry import Entry
from dynupdate.records.history import History
from dynupdate.records.record import Record
from dynupdate.report import markdown
from dynupdate.tracking.ledger import Ledger

DESCRIPTION = "mlflow.note.content"
OVERVIEW = "Overview"


def run_name(entry: Entry) -> str:
    return entry.period if entry.kind == "period" else f"{entry.kind} {entry.period}"


def run_tags(record: Record, history: History) -> dict[str, str]:
    entry = record.entry
    tags = {
        "kind": entry.kind,
        "period": entry.period if entry.kind == "period" else None,
        "action": entry.action,
        "reason": entry.reason,
        "by": entry.by,
        "champion": history.version_of(entry.champion),
        "challenger": history.version_of(entry.challenger),
        "data_fingerprint": entry.tally and entry.tally.fingerprint,
        DESCRIPTION: describe(record, history),
    }
    return {key: str(value) for key, value in tags.items() if value is not None}


def run_metrics(record: Record) -> dict[str, float]:
    counts = {"patients": record.entry.patients, "events": record.entry.events}
    metrics = {name: float(count) for name, count in counts.items() if count is not None}
    for test in record.tests:
        name = f"closed_test/{test.model.replace(' ', '_')}"
        metrics |= {f"{name}/statistic": test.statistic, f"{name}/df": test.df, f"{name}/p": test.p}
    scorings = record.evaluation.scorings if record.evaluation else {}
    prefixes = {"in_force": "", "champion": "champion_", "baseline": "baseline_"}
    return metrics | {prefixes[m] + name: each.value for m in scorings for name, each in scorings[m].items()}


def landing_link(ledger: Ledger) -> str:
    return "/#/models"


def version_tags(entry: Entry, history: History) -> dict[str, str]:
    tags = {"period": entry.period, "parent": history.version_of(entry.parent), "action": entry.action}
    return {key: str(value) for key, value in tags.items() if value is not None}


def describe(record: Record, history: History) -> str:
    entry, old, new = record.entry, record.old or {}, record.new or {}
    rows = [(term, f"{old[term]:.5g}" if term in old else "", f"{value:.5g}") for term, value in new.items()]
    table = markdown.table(["Term", "Before", "After"], rows) if rows else ""
    return f"**{entry.period}: {entry.action}.** {markdown.text(entry.reason)}\n\n{table}"[:4900]
