"""What each site adds to an equation's log odds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynupdate.scoring.columns import GAP_MARKERS, Rules, find_column, key_of, whole

_NO_SITE = GAP_MARKERS - {"na"}  # which may be a place


def read_sites(cells: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's index among the sites' names. A name is in the form in which labels match, or "" for no site."""
    codes, labels = Rules().labels(cells, _NO_SITE)
    return codes, [site_name(label) for label in labels]


def site_name(label: str) -> str:
    """A code is the same site with or without leading zeros, which a spreadsheet drops."""
    name = whole(key_of(label))[:100]
    return name.lstrip("0") or "0" if name.isdigit() else name


class Offset(NamedTuple):
    site: str
    log_odds: float
    standard_error: float | None = None


@dataclass(frozen=True)
class Sites:
    column: str
    offsets: tuple[Offset, ...] = ()  # any other site has 0, and so the pooled risk
    spread: float | None = None  # the standard deviation between sites, in log odds

    @cached_property
    def by_name(self) -> dict[str, float]:
        return {offset.site: offset.log_odds for offset in self.offsets}

    def offsets_of(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        if (header := find_column(self.column, frame.columns.tolist())) is None:
            raise ValueError(f"the model needs the column `{self.column}`; leave its cells empty for the pooled risk")
        codes, names = read_sites(frame[header])
        return np.asarray(np.array([self.by_name.get(name, 0.0) for name in names])[codes])

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "spread": self.spread, "offsets": [each._asdict() for each in self.offsets]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["column"], tuple(Offset(**each) for each in stored["offsets"]), stored["spread"])
