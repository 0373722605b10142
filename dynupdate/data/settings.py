"""The [data] table."""

from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dynupdate.model.columns import Rules, label_of
from dynupdate.periods import Span
from dynupdate.settings import Settings


def _span(text: str) -> str:
    Span.parse(text)
    return text


SpanText = Annotated[str, AfterValidator(_span)]
Label = Annotated[str, BeforeValidator(lambda cell: label_of(cell) if isinstance(cell, str | int | float) else cell)]
Day = date


class ColumnSettings(Settings):
    missing: tuple[Label, ...] = ()
    range: tuple[float, float] | None = None
    map: dict[str, Label] = Field(default_factory=dict)
    fill: Label | None = None

    def rules(self) -> Rules:
        return Rules(self.missing, self.range, tuple(sorted(self.map.items())), self.fill)


class DataSettings(Settings):
    source: str
    id: str = "id"
    date: str = "date"
    outcome: str = "outcome"
    horizon: SpanText
    reporting_delay: SpanText = "0 days"
    followed_until: Literal["today"] | Day | None = None
    max_unknown: float = Field(0.1, ge=0, le=1)
    max_left_out: float = Field(0.1, ge=0, le=1)
    check_history: bool = True
    columns: dict[str, ColumnSettings] = Field(default_factory=dict)

    def outcome_definition(self) -> dict[str, str]:
        """The settings that say what is predicted. They cannot change under one model name."""
        horizon = Span.parse(self.horizon)
        return {"outcome": self.outcome.strip().casefold(), "horizon": f"{horizon.months} months {horizon.days} days"}
