"""A base: an MLflow model whose probability an equation calibrates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynupdate.scoring.columns import Column, Problems

BASE_RISK = "base_risk"  # what terms call the base's probability
_DTYPES = {"float": "float32", "integer": "int32", "long": "int64", "boolean": "bool"}  # by MLflow's name

Probabilities = Callable[[pd.DataFrame], NDArray[np.float64]]
# Reading an equation loads nothing. A base runs only once whoever may load it has put it here.
RUNNABLE_BASES: dict[tuple[str, str | None], Probabilities] = {}


@dataclass(frozen=True)
class Base:
    uri: str  # of one version, never of an alias
    digest: str  # of its files
    inputs: tuple[tuple[str, str | None], ...]  # each with its type in the signature, if there is one
    output: str | None = None  # the class or column that is the event's probability, if there are several
    requirements: tuple[str, ...] = ()
    trained_until: str | None = None  # the last period that it may have been trained on

    @property
    def key(self) -> tuple[str, str | None]:
        """The same for two bases that give the same risks."""
        return self.digest, self.output

    def risks(
        self, columns: Sequence[Column], values: Mapping[str, NDArray[Any]], problems: Problems
    ) -> NDArray[np.float64]:
        """From the values that the contract has read. The base is not shown a row that has a problem."""
        if self.key not in RUNNABLE_BASES:
            raise ValueError(f"the base {self.uri} is not loaded")
        levels = {column.name: column.levels for column in columns}
        for name, kind in self.inputs:
            if kind in ("integer", "long") and not levels[name]:
                problems.add(values[name] % 1 > 0, f"`{name}` is not a whole number, as the base needs")
        risks = np.full(len(problems.codes), np.nan)
        if (sound := problems.codes == 0).any():
            cells = {name: _typed(values[name][sound], levels[name], kind) for name, kind in self.inputs}
            risks[sound] = RUNNABLE_BASES[self.key](pd.DataFrame(cells))
        problems.add(~((risks >= 0) & (risks <= 1)), "the base gives no probability between 0 and 1")
        return risks


def _typed(values: NDArray[Any], levels: tuple[str, ...] | None, kind: str | None) -> "pd.Series[Any]":
    """As pandas reads them from a file, which is how a base met them in training: a gap is NaN."""
    if levels:
        return pd.Series(np.array([*levels, np.nan], dtype=object)[values], dtype=object)
    has_no_room_for_gaps = kind != "float" and np.isnan(values).any()
    return pd.Series(values, dtype=None if has_no_room_for_gaps else _DTYPES.get(kind or ""))
