"""What each site adds to an equation's log odds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynupdate.scoring.columns import GAP_MARKERS, Rules, find_column, key_of, whole

_NO_SITE = GAP_MARKERS - {"na"}  # which may be a place
_WIDEST_CODE, _MOST_DECIMALS = 10, 6  # the spellings of a code are few enough for an export to list them all


def read_sites(cells: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's index among the sites' names. A name is in the form in which labels match, or "" for no site."""
    codes, labels = Rules().labels(cells, _NO_SITE)
    return codes, [whole(key_of(label)) for label in labels]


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

    @cached_property
    def by_any_spelling(self) -> dict[str, float]:
        """Programs drop and add zeros around a code. It is still that site, unless another has the same number."""
        numbers = {name: name.lstrip("0") or "0" for name in self.by_name if name.isdigit()}
        counts = Counter(numbers.values())
        padded = {
            number.zfill(width): self.by_name[name]
            for name, number in numbers.items()
            if counts[number] == 1
            for width in range(1, _WIDEST_CODE + 1)
        }
        known = padded | self.by_name
        decimals = {
            f"{number}.{'0' * places}": known[number]
            for number in counts
            if number in known
            for places in range(2, _MOST_DECIMALS + 1)
        }
        return decimals | known

    def offsets_for(self, names: Iterable[str]) -> NDArray[np.float64]:
        return np.array([self.by_any_spelling.get(name, 0.0) for name in names])

    def moves_from(self, before: "Sites | None") -> dict[str, float]:
        then = before.by_name if before else {}
        return {name: self.by_name.get(name, 0.0) - then.get(name, 0.0) for name in then | self.by_name}

    def offsets_in(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        if (header := find_column(self.column, frame.columns.tolist())) is None:
            raise ValueError(f"the model needs the column `{self.column}`; leave its cells empty for the pooled risk")
        codes, names = read_sites(frame[header])
        return np.asarray(self.offsets_for(names)[codes])

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "spread": self.spread, "offsets": [each._asdict() for each in self.offsets]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["column"], tuple(Offset(**each) for each in stored["offsets"]), stored["spread"])
