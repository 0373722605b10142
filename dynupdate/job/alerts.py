"""What needs a person's attention as things stand."""

from dynupdate.data.readiness import Waiting
from dynupdate.ledger.history import History
from dynupdate.ledger.record import Alert


def standing_alerts(history: History, waiting: Waiting | None) -> list[Alert]:
    alerts = []
    if revision := history.waiting_revision(history.line):
        text = (
            f"Version {history.versions[revision.number]}, a revision, is the challenger and waits for a person: "
            "`dynupdate approve` or `dynupdate reject`, with --by and --reason. `dynupdate report` has the evidence."
        )
        if held := history.held_candidate(history.line):
            text += f" The champion's own update waits too: name it with --version {history.versions[held.number]}."
        alerts.append(Alert(kind="challenger-waiting", text=text))
    elif history.line and (model := history.line[-1].challenger) is not None:
        text = (
            f"Version {history.versions[model]}, from {history.entries[model].period}, is the challenger and waits for "
            "a person: `dynupdate approve` or `dynupdate reject`, with --by and --reason."
        )
        alerts.append(Alert(kind="challenger-waiting", text=text))
    if waiting and waiting.overdue:
        alerts.append(Alert(kind="period-overdue", text=waiting.reason))
    return alerts
