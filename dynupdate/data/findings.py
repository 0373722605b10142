"""Collects what is wrong with an extract, by row number, so that one pass reports it all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dynupdate.errors import InputError

_SHOWN = 5


def listed(rows: Sequence[int], count: int | None = None) -> str:
    more = (count or len(rows)) - len(rows[:_SHOWN])
    numbers = ", ".join(map(str, rows[:_SHOWN])) + (f" and {more:,} more" if more else "")
    return f"row {numbers}" if len(rows) == 1 and not more else f"rows {numbers}"


class Findings:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.ignored: NDArray[np.bool_] | None = None  # rows that are set aside, whose faults do not matter
        self._batches: list[tuple[str, NDArray[np.int32]]] = []

    def saw(self, table: str, rows: NDArray[np.int32]) -> None:
        self._batches.append((table, rows))

    def place(self, faulty: NDArray[np.bool_]) -> str:
        """Where the first few of these rows are. `faulty` covers every row seen."""
        start, room, places = 0, _SHOWN, dict[str, list[int]]()
        for table, rows in self._batches:
            if shown := rows[faulty[start : start + len(rows)]][:room].tolist():
                places.setdefault(table, []).extend(shown)
            start, room = start + len(rows), room - len(shown)
        more = int(faulty.sum()) - _SHOWN + room
        shown = "; ".join(f"{table}, {listed(numbers)}" for table, numbers in places.items())
        return shown + (f" and {more:,} more" if more else "")

    def add(self, faulty: NDArray[np.bool_], problem: str) -> None:
        if (faulty := faulty if self.ignored is None else faulty & ~self.ignored).any():
            self.problems.append(f"{self.place(faulty)}: {problem}")

    def stop_if_any(self) -> None:
        if problems := list(dict.fromkeys(self.problems)):
            raise InputError(*problems[:40], *([f"{len(problems) - 40:,} more."] if problems[40:] else []))
