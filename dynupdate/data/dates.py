"""Reads dates as written. Day and month are never guessed, and only a declared time zone moves a day."""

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
from dynupdate.scoring.columns import key_of, number_of

# A day is its distance from 1970-01-01. These stand for cells that hold none.
EMPTY, UNREADABLE, COUNT, VAGUE = range(-(10**7), -(10**7) - 4, -1)
_EPOCH = date(1970, 1, 1).toordinal()
_REAL = np.array(["1905-01-01", "2098-12-31"], "datetime64[D]").astype(int)  # beyond these lie placeholders
_ZEROS = np.array(["1960-01-01", "1970-01-01"], "datetime64[D]").astype(int)  # what a 0 becomes in SAS and in Unix
# Marks such as "?", "#REF!" and ".a" are not among these: they may stand for an event whose day is not known.
_NO_DATE = {"", ".", "-", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "(null)", "[null]", "none", "\\n"}
_CLOCK = r"([ T:,_]+\d\d?:\d\d(:\d\d)?|[ T]+\d\d?\.\d\d(\.\d\d)?|-\d\d\.\d\d\.\d\d)([.,:]\d+)?"
_TIME = rf"(?i)(\d\.?){_CLOCK} ?([ap]\.?m\.?)? ?([a-z]{{1,4}}|[a-z]+/[a-z_]+)? ?([+-]\d\d(:?\d\d)?)?\s*$"
_UTC = r"^\s*(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)[\d:.]* ?(Z|UTC|\+00(:?00)?)\s*$"
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_LONGEST = 60  # characters
_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905


class Dates:
    """One column. Where 01/04/2020 could be either, it is held day first until the whole extract has been seen."""

    def __init__(
        self,
        name: str,
        date_format: str | None,
        missing: Collection[str] = (),
        zone: str | None = None,
        months: int = 0,
    ) -> None:
        """A year, quarter or month will do for a date if it is no longer than `months`."""
        self.name, self.format, self.missing = name, date_format, _NO_DATE | set(map(key_of, missing))
        self.zone, self.months = zone, months
        self._pattern = re.sub(r"(?<=.)[ T:,_-]+%[HI][:.]%M[^Yy]*$", "", date_format or "")  # without its time
        self._utc_minutes = np.zeros(24 * 60, np.int64)  # how many times in UTC fall on each minute of the day
        self.orders: set[str] = set()  # those that some date proves
        self._known: dict[str, tuple[int, int]] = {}
        self._parts: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []

    def read(self, cells: pa.Array) -> NDArray[np.int32]:
        """Keeps a batch, and gives the latest day that each cell could mean."""
        if pa.types.is_timestamp(cells.type):
            cells = self._local(cells)
        if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.date32(), safe=False)
            coded = pc.is_in(cells.cast(pa.int32()), pa.array(self._missing_days(), pa.int32()))
            days = np.asarray(pc.if_else(coded, EMPTY, cells.cast(pa.int32()).fill_null(EMPTY)), np.int32)
            self._parts.append((days, days))
            return days
        encoded = cells.dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary
        if texts.type == pa.string():
            texts = pc.replace_substring_regex(self._local_texts(texts), _TIME, r"\1")
        distinct = texts.dictionary_encode(null_encoding="encode")
        readings = np.array([self._readings(cell) for cell in distinct.dictionary.to_pylist()], np.int32)
        first, second = readings[np.asarray(distinct.indices)].T
        days = first[codes := np.asarray(encoded.indices)]
        self._parts.append((days, swapped := days if (first == second).all() else second[codes]))
        return np.asarray(np.maximum(days, swapped))

    def _local(self, times: pa.Array) -> pa.Array:
        if times.type.tz and self.zone:
            times = times.cast(pa.timestamp(times.type.unit, self.zone))
        elif times.type.tz in ("UTC", "Etc/UTC", "+00:00"):
            minutes = np.asarray(times.drop_null()).astype("datetime64[m]").astype(np.int64)
            self._utc_minutes += np.bincount(minutes % (24 * 60), minlength=24 * 60)
        return pc.local_timestamp(times)

    def _local_texts(self, texts: pa.Array) -> pa.Array:
        if not pc.any(utc := pc.match_substring_regex(texts, _UTC)).as_py():
            return texts
        plain = pc.replace_substring_regex(texts, _UTC, r"\1 \2")
        times = pc.strptime(pc.if_else(utc, plain, None), "%Y-%m-%d %H:%M", "s", error_is_null=True)
        local = self._local(times.cast(pa.timestamp("s", "UTC"))).cast(pa.string())
        real = pc.equal(pc.strftime(times, "%Y-%m-%d %H:%M"), plain).fill_null(False)  # Arrow rolls 30 February over
        return pc.if_else(real, local, texts)

    def _midnights_in_utc(self) -> bool:
        """East of Greenwich, a local midnight is stored as 10:00 or later on the day before."""
        used = np.flatnonzero(self._utc_minutes)
        return bool(0 < len(used) <= 3 < self._utc_minutes.sum() and not (used % 15).any() and used[-1] >= 10 * 60)

    def _missing_days(self) -> list[int]:
        days = []
        for code in self.missing:
            with suppress(ValueError):
                days.append(date.fromisoformat(code).toordinal() - _EPOCH)
        return days

    def _readings(self, cell: object) -> tuple[int, int]:
        """The day if days come first, and if months do."""
        text = "" if cell is None else cell if isinstance(cell, str) else key_of(cell)
        if len(text := text.strip()) > _LONGEST:
            return UNREADABLE, UNREADABLE
        if text not in self._known:
            key = text.lower() if text.isascii() and text[-1:].isdigit() else key_of(text)
            try:
                readings = [day.toordinal() - _EPOCH for day in self._parse(key)] or [EMPTY]
            except (ValueError, OverflowError):
                bare = not self.format and not np.isnan(number_of([key])[0])
                readings = [VAGUE if _stretch(key) else COUNT if bare else UNREADABLE]
            self._known[text] = readings[0], readings[-1]
        return self._known[text]

    def _parse(self, text: str) -> list[date]:
        if text in self.missing:
            return []
        pattern = self._pattern
        if not pattern and re.fullmatch(r"\d{4}-\d\d-\d\d", text):  # most are, and the rest is slower
            return [date.fromisoformat(text)]
        if counted := pattern and counted_from(pattern):
            with suppress(ValueError, OverflowError):
                return [date.fromordinal(counted[0].toordinal() + floor(float(text) / counted[1]))]
        elif pattern not in ("", "%Y"):
            with suppress(ValueError):
                return [_as_declared(text, pattern)]
        if (stretch := _stretch(text)) and stretch[1] <= self.months:
            return [stretch[0]]
        if not re.match(r"%Y.?%d", pattern):
            if match := re.fullmatch(r"(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?", text):
                return [date(*map(int, match.groups()))]
            match = re.fullmatch(r"(19\d\d|20\d\d|9999)(\d\d)(\d\d)(?:\.0|t\d{4,6}z?)?", text)
            if match and not re.fullmatch(r"(%\w)+", pattern):
                return [date(*map(int, match.groups()))]
        if match := re.fullmatch(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})\.?", text):
            first, second, year = map(int, match.groups())
            if declared := re.match(r"%([dm]).%[dm]", pattern):
                return [date(year, second, first) if declared[1] == "d" else date(year, first, second)]
            if max(first, second) <= 12:
                return [date(year, second, first), date(year, first, second)]
            day = date(year, min(first, second), max(first, second))
            self.orders.add("day" if first > 12 else "month")
            return [day]
        text = re.sub(r"(?<=\d)(st|nd|rd|th)( of)?\b", "", re.sub(_WEEKDAY, "", text))
        words = re.findall(r"[^\W\d]+|\d+|[^-/., \w]", text)
        names, numbers = [w for w in words if not w.isdecimal()], sorted(filter(str.isdecimal, words), key=len)
        if len(names) == 1 and len(names[0]) >= 3 and list(map(len, numbers)) in ([1, 4], [2, 4]):
            return [date(int(numbers[1]), _month(names[0]), int(numbers[0]))]
        raise ValueError

    def _half_converted(self) -> bool:
        """Set to the other order, a spreadsheet turns 01/04/2020 into the wrong date and leaves 13/04/2020 as text."""
        converted = [int(found[1]) for text in self._known if (found := re.fullmatch(r"\d{4}-\d\d-(\d\d)", text))]
        if len(converted) < 10 or len(set(converted)) < 3 or max(converted) > 12:
            return False
        typed = [found for text in self._known if (found := re.match(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d", text))]
        return bool(typed) and all(max(map(int, found.groups())) > 12 for found in typed)

    @property
    def unchecked(self) -> NDArray[np.int32]:
        """Good enough to tell whether two rows have the same date."""
        return np.concatenate([days for days, _ in self._parts])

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
        if self._midnights_in_utc():
            findings.problems.append(
                f"{name} seems to hold local midnights as times in UTC, which fall on the day before; set the "
                'hospital\'s `time_zone` in [data], such as "Europe/Berlin", or "UTC" to read them as they stand.'
            )
        days = swapped if "month" in orders else days
        findings.add(
            days == COUNT,
            f'{name} is a bare number. If it counts days, say from when: `date_format = "days since 1960-01-01"` in '
            '[data] for SAS and Stata, or `"days since 1899-12-30"` for Excel.',
        )
        remedy = "correct it or `date_format`" if self.format else 'correct it, or set a `date_format` like "%d/%m/%y"'
        none = "" if required else f" A mark that means no date goes under `missing` in [data.columns.{self.name}]."
        findings.add(days == UNREADABLE, f"{name} is not a readable date; {remedy}, and remove any row of notes.{none}")
        findings.add(
            days == VAGUE,
            f"{name} is only a year, quarter or month. That will do if `period` is at least as long, and the outcome "
            "is not worked out from dates; otherwise give the day.",
        )
        if required:
            findings.add(days == EMPTY, f"{name} is empty; fill in the date, or remove the row if it is no patient.")
        placeholder = (days > EMPTY) & ((days < _REAL[0]) | (days > _REAL[1]))
        for zero in _ZEROS:
            if (at_zero := days == zero).any() and not ((np.abs(days - zero) < 366) & ~at_zero).any():
                placeholder |= at_zero
        remedy = "correct it" if required else f"correct it, or list it under `missing` in [data.columns.{self.name}]"
        findings.add(placeholder, f"{name} is a placeholder or an impossible date; {remedy}.")
        return np.where((days > EMPTY) & ~placeholder, days.astype("datetime64[D]"), np.datetime64("NaT", "D"))


def _as_declared(text: str, pattern: str) -> date:
    if text.isdecimal() and re.fullmatch(r"(%[dmyY]){3}", pattern):
        # Stored as a number, 01042020 loses its zero, and strptime would read the 10th of April.
        text = text.zfill(8 if "%Y" in pattern else 6)
    return datetime.strptime(text, pattern).date()


def _stretch(text: str) -> tuple[date, int] | None:
    """For 2020, 2020Q2 or 2020-04: the first day, and the length in months."""
    if not (match := re.fullmatch(r"((?:19|20)\d\d)(?:\.0|[- ]?q([1-4])|[-/m](0?[1-9]|1[0-2]))?", text)):
        return None
    months, number = (3, match[2]) if match[2] else (1, match[3]) if match[3] else (12, "1")
    return date(int(match[1]), months * (int(number) - 1) + 1, 1), months


def _month(name: str) -> int:
    return [month.startswith(name) for month in _MONTHS].index(True) + 1


def orders_of(columns: Iterable[Dates]) -> set[str]:
    return {order for column in columns for order in column.orders}
