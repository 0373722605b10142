"""Reads dates as written: no time zone moves a patient to another day, and day and month are never guessed."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime
from math import floor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dynupdate.config.data import counted_from
from dynupdate.data.findings import Findings
from dynupdate.periods import Days
from dynupdate.scoring.columns import NO_NUMBER, key_of, number_of

# A day is its distance from 1970-01-01. These stand for cells that hold none.
EMPTY, UNREADABLE, COUNT = -(10**7), -(10**7) - 1, -(10**7) - 2
_EPOCH = date(1970, 1, 1).toordinal()
_REAL = np.array(["1905-01-01", "2098-12-31"], "datetime64[D]").astype(int)  # beyond these lie placeholders
_ZEROS = np.array(["1960-01-01", "1970-01-01"], "datetime64[D]").astype(int)  # what a 0 becomes in SAS and in Unix
_TIME = r"(?i)(\d)[ T:,_]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?([a-z]{1,4})? ?([+-]\d\d(:?\d\d)?)?\s*$"
_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905


class Dates:
    """One column. Where 01/04/2020 could be either, it is held day first until the whole extract has been seen."""

    def __init__(self, name: str, date_format: str | None, missing: Collection[str] = ()) -> None:
        self.name, self.format, self.missing = name, date_format, NO_NUMBER | {"nat", *map(key_of, missing)}
        self.orders: set[str] = set()  # those that some date proves
        self._known: dict[str, tuple[int, int]] = {}
        self._parts: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []

    def read(self, cells: pa.Array) -> NDArray[np.int32]:
        """Keeps a batch, and gives the latest day that each cell could mean."""
        if pa.types.is_timestamp(cells.type):
            cells = pc.local_timestamp(cells)
        if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.date32(), safe=False)
            coded = pc.is_in(cells.cast(pa.int32()), pa.array(self._missing_days(), pa.int32()))
            days = np.asarray(pc.if_else(coded, EMPTY, cells.cast(pa.int32()).fill_null(EMPTY)), np.int32)
            self._parts.append((days, days))
            return days
        encoded = cells.dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary
        if texts.type == pa.string():
            texts = pc.replace_substring_regex(texts, _TIME, r"\1")
        distinct = texts.dictionary_encode(null_encoding="encode")
        readings = np.array([self._readings(cell) for cell in distinct.dictionary.to_pylist()], np.int32)
        first, second = readings[np.asarray(distinct.indices)].T
        days = first[codes := np.asarray(encoded.indices)]
        self._parts.append((days, swapped := days if (first == second).all() else second[codes]))
        return np.asarray(np.maximum(days, swapped))

    def _missing_days(self) -> list[int]:
        days = []
        for code in self.missing:
            with suppress(ValueError):
                days.append(date.fromisoformat(code).toordinal() - _EPOCH)
        return days

    def _readings(self, cell: object) -> tuple[int, int]:
        """The day if days come first, and if months do."""
        text = "" if cell is None else cell if isinstance(cell, str) else key_of(cell)
        if text not in self._known:
            try:
                readings = [
                    day.toordinal() - _EPOCH
                    for day in self._parse(text.strip().lower() if text.isascii() else key_of(text))
                ] or [EMPTY]
            except (ValueError, OverflowError):
                readings = [UNREADABLE if self.format or np.isnan(number_of([key_of(text)])[0]) else COUNT]
            self._known[text] = readings[0], readings[-1]
        return self._known[text]

    def _parse(self, text: str) -> list[date]:
        if text in self.missing:
            return []
        if self.format:
            with suppress(ValueError):
                if counted := counted_from(self.format):
                    return [date.fromordinal(counted[0].toordinal() + floor(float(text) / counted[1]))]
                return [datetime.strptime(text, re.sub(r"(?<=.)[ T:,_]+%[HI]:%M.*", "", self.format)).date()]
        if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
            return [date(*map(int, match.groups()))]
        if self.format:
            raise ValueError
        if match := re.fullmatch(r"(19\d\d|20\d\d|9999)(\d\d)(\d\d)(?:\.0|t\d{4,6}z?)?", text):
            return [date(*map(int, match.groups()))]
        if match := re.fullmatch(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})", text):
            first, second, year = map(int, match.groups())
            if max(first, second) <= 12:
                return [date(year, second, first), date(year, first, second)]
            day = date(year, min(first, second), max(first, second))
            self.orders.add("day" if first > 12 else "month")
            return [day]
        names, numbers = re.findall(r"[a-z]{3,}", text), sorted(re.findall(r"\d+", text), key=len)
        if len(names) == 1 and len(numbers) == 2 and len(numbers[1]) == 4:
            return [date(int(numbers[1]), _month(names[0]), int(numbers[0]))]
        raise ValueError

    def _half_converted(self) -> bool:
        """Set to the other order, a spreadsheet turns 01/04/2020 into the wrong date and leaves 13/04/2020 as text."""
        converted = [int(found[1]) for text in self._known if (found := re.fullmatch(r"\d{4}-\d\d-(\d\d)", text))]
        if len(converted) < 10 or len(set(converted)) < 3 or max(converted) > 12:
            return False
        typed = [found for text in self._known if (found := re.match(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d", text))]
        return bool(typed) and all(max(map(int, found.groups())) > 12 for found in typed)

    def days(self, orders: Collection[str], findings: Findings, *, required: bool) -> Days:
        """Every day read, with NaT where there is none."""
        days, swapped = (np.concatenate(parts) for parts in zip(*self._parts, strict=True))
        self._parts.clear()
        name, either = f"`{self.name}`", 'set `date_format = "%d/%m/%Y"` or `"%m/%d/%Y"` in [data].'
        if len(orders) > 1 and self.orders:
            findings.problems.append(
                f"{name}: some dates put the day first and some the month; correct them, or {either}"
            )
        elif not orders:
            findings.add(days != swapped, f"{name} could have the day or the month first; {either}")
        if self._half_converted():
            findings.problems.append(
                f"{name}: a spreadsheet has converted only the dates whose day and month it could swap, and has "
                "probably swapped them; export the extract again, and do not save it from the spreadsheet."
            )
        days = swapped if "month" in orders else days
        findings.add(
            days == COUNT,
            f'{name} is a bare number. If it counts days, say from when: `date_format = "days since 1960-01-01"` in '
            '[data] for SAS and Stata, or `"days since 1899-12-30"` for Excel.',
        )
        remedy = "correct it or `date_format`" if self.format else 'correct it, or set a `date_format` like "%d/%m/%y"'
        findings.add(days == UNREADABLE, f"{name} is not a readable date; {remedy}, and remove any row of notes.")
        if required:
            findings.add(days == EMPTY, f"{name} is empty; fill in the date, or remove the row if it is no patient.")
        placeholder = (days > EMPTY) & ((days < _REAL[0]) | (days > _REAL[1]))
        for zero in _ZEROS:
            if (at_zero := days == zero).any() and not ((np.abs(days - zero) < 366) & ~at_zero).any():
                placeholder |= at_zero
        remedy = "correct it" if required else f"correct it, or list it under `missing` in [data.columns.{self.name}]"
        findings.add(placeholder, f"{name} is a placeholder or an impossible date; {remedy}.")
        return np.where((days > EMPTY) & ~placeholder, days.astype("datetime64[D]"), np.datetime64("NaT", "D"))


def _month(name: str) -> int:
    return [month.startswith(name) for month in _MONTHS].index(True) + 1


def orders_of(columns: Iterable[Dates]) -> set[str]:
    return {order for column in columns for order in column.orders}
