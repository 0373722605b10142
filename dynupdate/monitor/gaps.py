"""What the contract did with a period's gaps: how much was filled, and how those who were left out fared."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from dynupdate.documents import Part
from dynupdate.stats.logistic import Floats
from dynupdate.update.batches import FEWEST, too_few
from dynupdate.update.target import Admitted


class Gaps(Part):
    """A share that would rest on fewer than five patients is None."""

    filled: dict[str, float | None] = Field(default_factory=dict)  # by column: the share of the rows
    left_out: int = 0
    left_out_event_rate: float | None = None  # among those whose outcome at the horizon is known
    scored_event_rate: float | None = None  # likewise; given only beside the other

    @classmethod
    def of(cls, periods: Sequence[Admitted], outcomes: Sequence[Floats]) -> Self:
        """`outcomes` are those of all of each period's rows, with NaN where one is not known."""
        if not periods:
            return cls()
        kept, y = np.concatenate([each.kept for each in periods]), np.concatenate(outcomes)
        counts = sum((Counter(each.filled) for each in periods), Counter[str]())
        filled = {name: None if too_few(n, len(y) - n) else round(n / len(y), 3) for name, n in counts.items()}
        left_out = sum(sum(each.flow.left_out.values()) for each in periods)
        theirs, others = (_rate(y[rows & ~np.isnan(y)]) for rows in (~kept, kept))
        return cls(
            filled=filled,
            left_out=left_out,
            left_out_event_rate=theirs,
            scored_event_rate=None if theirs is None else others,
        )

    @property
    def sentences(self) -> list[str]:
        sentences = []
        if shares := [f"`{name}` for {share:.1%}" for name, share in self.filled.items() if share is not None]:
            sentences.append(f"Filled: {', '.join(shares)} of patients.")
        if self.left_out_event_rate is not None and self.scored_event_rate is not None:
            sentences.append(
                f"Of the {self.left_out:,} who are left out, {self.left_out_event_rate:.0%} had the event, against "
                f"{self.scored_event_rate:.0%} of those who are scored."
            )
        return sentences


def _rate(y: Floats) -> float | None:
    return round(float(y.mean()), 3) if len(y) >= FEWEST else None
