"""The first rows of an extract, column by column, and what each column's cells could be."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dynupdate.data.dates import COUNT, EMPTY, Dates
from dynupdate.data.findings import Findings
from dynupdate.data.follow_up import flag_key
from dynupdate.data.numbers import Numbers
from dynupdate.data.sources import read_batches
from dynupdate.data.sources.table import Table
from dynupdate.draft import names
from dynupdate.errors import InputError
from dynupdate.periods import Days
from dynupdate.scoring.columns import NO_NUMBER, key_of, label_of
from dynupdate.stats.logistic import Floats

_MOST_CELLS = 20_000_000  # a draft needs no more of a large extract
_MOST_STATUSES = 8
_SHORT_DATE = r"\d\d?[-/. ]?([A-Za-z]{3}[-/. ]?|[-/.]\d\d?[-/.])\d\d"  # unreadable without a `date_format`


@dataclass(frozen=True, repr=False, eq=False)
class Sampled:
    name: str
    cells: pa.Array  # as text

    def suggests(self, pattern: str) -> bool:
        return names.suggests(self.name, pattern)

    @cached_property
    def labels(self) -> "pd.Series[str]":
        labels: pd.Series[str] = self.cells.to_pandas().str.strip()
        return labels.mask(labels.str.lower().isin(NO_NUMBER))

    @cached_property
    def statuses(self) -> "pd.Series[str] | None":
        """Each cell as an outcome would be read, if there are few enough values for that."""
        distinct = self.labels.dropna().unique()
        if len(distinct) > 3 * _MOST_STATUSES:
            return None
        keys = {label: flag_key(label) for label in distinct}
        return self.labels.map(keys) if 0 < len(set(keys.values())) <= _MOST_STATUSES else None

    @cached_property
    def numbers(self) -> Floats:
        return Numbers(None).read(self.cells.fill_null(""))

    def is_within(self, low: float, high: float) -> bool:
        """Whether it holds numbers, nearly all of them in this range."""
        inside = ((self.numbers >= low) & (self.numbers <= high)).sum()
        return bool(inside > 0.95 * self.labels.count())

    @cached_property
    def holds_dates(self) -> bool:
        if not self.labels.count():
            return False
        if self.labels.dropna().head(200).str.fullmatch(_SHORT_DATE).all():
            return True
        days = Dates(self.name, None, months=3).read(self.cells.drop_null().unique()[:200])
        return (days > EMPTY).sum() > max((days <= COUNT).sum(), len(days) / 2) and not self.is_within(0, 1e6)

    def days(self, date_format: str | None) -> tuple[Days, bool]:
        """The dates, and whether they need another `date_format`."""
        dates, findings = Dates(self.name, date_format, months=3), Findings()
        findings.saw("", np.zeros(len(dates.read(self.cells)), np.int32))
        days = dates.days(dates.orders, findings, required=False)
        return days, any("date_format" in problem for problem in findings.problems)

    @property
    def gaps(self) -> NDArray[np.bool_]:
        return self.labels.isna().to_numpy()


def ranked(columns: Sequence[Sampled], patterns: Iterable[str]) -> list[Sampled]:
    """The columns whose names fit a pattern, those of the first pattern first."""
    return list(dict.fromkeys(column for pattern in patterns for column in columns if column.suggests(pattern)))


def read_sample(tables: Iterable[Table]) -> list[Sampled]:
    first = next(tables := iter(tables))
    keys = [key_of(header) for header in first.headers]
    # With no header, the first patient would be taken for one, and written into the config.
    dated = (Dates("", None).read(pa.array(keys or [""], pa.string())) > EMPTY).any()
    if dated or any(re.fullmatch(r"[-+]?\d[-+\d.,:/ ]*|\d+[- ]?[a-z]{3}[- ]?\d\d+", key) for key in keys):
        raise InputError(f"{first.name} seems to have no header; add a first row that names each column.")
    headers = [label_of(each) for each, key in zip(first.headers, keys, strict=True) if key and keys.count(key) == 1]
    problems: list[str] = []
    batches, cells = [], 0
    for batch in read_batches(chain([first], tables), headers, problems) if headers else ():
        batches.append(batch.columns)
        if (cells := cells + len(batch.rows) * len(headers)) > _MOST_CELLS:
            break
    if problems or not batches:
        raise InputError(*problems or [f"{first.name} has no rows; export it again."])
    return [Sampled(name, pa.concat_arrays([batch[name].cast(pa.string()) for batch in batches])) for name in headers]
