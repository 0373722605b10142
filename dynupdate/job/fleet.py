"""A folder of configs, and the table that says how each of their models fared."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynupdate.config import Config, load_config
from dynupdate.errors import SAFE_TO_SHOW, InputError
from dynupdate.job.alerts import standing_alerts
from dynupdate.job.queries import reading
from dynupdate.ledger.history import History, last_of
from dynupdate.ledger.location import locate

COLUMNS = ("Config", "Model", "Result", "New periods", "Last period", "Champion", "Attention")


@dataclass
class Member:
    path: Path
    label: str
    config: Config | None = None
    entries_before: int = 0
    failure: str | None = None

    def history(self) -> History:
        try:
            self.config = self.config or load_config(self.path)
            with reading(self.config) as ledger:
                return ledger.completed() if ledger else History()
        except SAFE_TO_SHOW as error:
            self.failure = self.failure or str(error)
            return History()

    def row(self) -> dict[str, Any]:
        history = self.history()
        new = [entry for entry in history.entries[self.entries_before :] if entry.kind == "period"]
        last = last_of(history.line, "period")
        held = [f"{entry.period} was held." for entry in new if entry.action == "held"]
        attention = [self.failure or "", *held, *(alert.text for alert in standing_alerts(history, None))]
        cells = (
            self.label,
            self.config and self.config.name,
            "failed" if self.failure else "done",
            len(new),
            last and last.period,
            history.version_of(history.line[-1].champion) if history.line else None,
            " ".join(" ".join(attention).split()),
        )
        return dict(zip(COLUMNS, cells, strict=True))


def enlist(folder: Path) -> list[Member]:
    """The folder's TOML files, and the dynupdate.toml of each folder in it."""
    folder = folder.absolute()
    paths = [*folder.glob("*.toml"), *folder.glob("*/dynupdate.toml")]
    paths = sorted(path for path in paths if path.name not in ("pyproject.toml", "prefect.toml"))
    if not paths:
        raise InputError(f"{folder} has no configs; put one TOML file in it for each model.")
    members = [Member(path, path.relative_to(folder).as_posix()) for path in paths]
    for member in members:
        member.entries_before = len(member.history().entries)
    places = {m.label: (m.config.name, locate(m.config)) for m in members if m.config and not m.failure}
    users = Counter(places.values())
    for member in members:
        if member.label in places and users[places[member.label]] > 1:  # they would update one model from two sources
            member.failure = "Another config has the same `name` and store; give each model its own `name`."
    return members
