"""Decisions as a table."""

from collections.abc import Sequence
from typing import Any

from dynupdate.cli.terminal import table


def show_history(rows: Sequence[dict[str, Any]], *, reasons: bool = True) -> None:
    def cells(row: dict[str, Any]) -> list[object]:
        briers = [None if row.get(key) is None else f"{row[key]:.4f}" for key in ("brier", "baseline_brier")]
        why = f"{row['by']}, {row['at'][:10]}: {row['reason']}" if row.get("by") else row["reason"]
        figures = [row["period"], row.get("patients"), row.get("events"), *briers, row["action"], row["version"]]
        return [*figures, why] if reasons else figures

    headers = ["Period", "Patients", "Events", "Brier", "Never", "Action", "Version", *["Reason"] * reasons]
    table(headers, [cells(each) for row in rows for each in (row, *row.get("decisions", ()))])
