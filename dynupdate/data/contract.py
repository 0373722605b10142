"""Counts the rows that a model's contract leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from dynupdate.errors import InputError
from dynupdate.scoring.encoding import Encoding

MAX_CELLS = 1_000_000_000


@dataclass(frozen=True)
class RowFlow:
    rows: int = 0
    unknown: int = 0  # no outcome or follow-up is recorded
    left_out: dict[str, int] = field(default_factory=dict)  # of the rest, by cause
    lost: int = 0  # of the patients: last seen event-free before the horizon

    @property
    def patients(self) -> int:
        return self.rows - self.unknown - sum(self.left_out.values())

    @classmethod
    def total(cls, flows: Iterable["RowFlow"]) -> Self:
        rows, unknown, lost, left_out = 0, 0, 0, dict[str, int]()
        for flow in flows:
            rows, unknown, lost = rows + flow.rows, unknown + flow.unknown, lost + flow.lost
            left_out |= {cause: left_out.get(cause, 0) + count for cause, count in flow.left_out.items()}
        return cls(rows, unknown, left_out, lost)

    def breach(self, place: str, limit: float) -> str | None:
        """The problem, if more than the share `limit` of the rows is left out."""
        if not over_limit(count := sum(self.left_out.values()), self.rows, limit):
            return None
        causes = "; ".join(f"{cause} ({rows:,})" for cause, rows in self.left_out.items())
        return (
            f"{place}: {count:,} of {self.rows:,} patients cannot be scored, over the limit of {limit:.0%}: {causes}. "
            "Correct the rows, or give the column a `map`, `fill`, `missing` or `range` under [data.columns]. "
            "A registered model learns a new level with `dynupdate revise`."
        )


def over_limit(count: int, rows: int, limit: float) -> bool:
    """In a small period, one or two rows pass any share by chance. A limit of 0 allows none."""
    by_chance = min(2, rows / 3) if limit else 0
    return count > max(limit * rows, by_chance)


def check_memory(rows: int, encoding: Encoding) -> None:
    if rows * len(encoding.terms) > MAX_CELLS:
        raise InputError(
            f"{rows:,} patients by {len(encoding.terms)} terms is past the limit of {MAX_CELLS:,} cells (8 GB); use "
            "fewer terms, or leave out the oldest years."
        )
