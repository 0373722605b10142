"""Decisions as a table."""

import sys
from collections.abc import Sequence
from typing import Any

from dynupdate.cli.terminal import table


def show_history(rows: Sequence[dict[str, Any]], *, reasons: bool = True) -> None:
    """On a terminal, which is seldom wide enough for a column of them, each reason goes under its row."""
    every = [each for row in rows for each in (row, *row.get("decisions", ()))]
    whys = [f"{row['by']}, {row['at'][:10]}: {row['reason']}" if row.get("by") else row["reason"] for row in every]
    headers = ["Period", "Patients", "Events", "Brier", "Never", "Action", "Version"]
    if not reasons or sys.stdout.isatty():
        table(headers, map(_figures, every), whys if reasons else ())
    else:
        table([*headers, "Reason"], [[*_figures(row), why] for row, why in zip(every, whys, strict=True)])


def _figures(row: dict[str, Any]) -> list[object]:
    briers = [None if row.get(key) is None else f"{row[key]:.4f}" for key in ("brier", "baseline_brier")]
    return [row["period"], row.get("patients"), row.get("events"), *briers, row["action"], row["version"]]
