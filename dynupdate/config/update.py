"""The [update] table: the rule agreed in advance."""

from math import exp
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from dynupdate.config.table import Settings
from dynupdate.periods import Unit

Periods = Annotated[int, Field(ge=1, le=1200, strict=True)]
DEFAULT_WINDOW = 4


class Strategy(NamedTuple):
    windowed: bool = True  # fits a window by maximum likelihood
    needs_predictors: bool = False  # a vendor's score is not enough


# Simplest first. Each has the updater of the same name in update/strategies.py.
STRATEGIES = {
    "never": Strategy(windowed=False),
    "intercept": Strategy(),
    "intercept-slope": Strategy(),
    "refit": Strategy(needs_predictors=True),
    "closed-test": Strategy(),
    "shrunken-refit": Strategy(needs_predictors=True),
    "adaptive": Strategy(windowed=False),
}


def has_window(strategy: str) -> bool:
    return strategy in STRATEGIES and STRATEGIES[strategy].windowed


class Margins(Settings):
    """By how much a revision may do worse than the champion, and still be acceptable."""

    brier: float = Field(0.002, ge=0, le=1)
    auc: float = Field(0.02, ge=0, le=1)
    net_benefit: float = Field(0.01, ge=0, le=1)  # per patient, at each of the review's thresholds
    subgroup_brier: float = Field(0.01, ge=0, le=1)


class Policy(Settings):
    strategy: str = "adaptive"
    period: Unit = "quarter"
    interval: Periods = 1
    window: Periods | None = None
    promotion: Literal["auto", "review"] = "auto"
    early: bool = True  # where the updater can, it also learns from the follow-up so far of immature patients
    alpha: float = Field(0.05, gt=0, lt=1)
    min_events: int = Field(5, ge=1)
    max_shift: float = Field(1.5, gt=0, le=100)
    margins: Margins = Field(default_factory=Margins, exclude=True)  # recorded with each revision

    @field_validator("strategy", "period", "promotion", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower().replace("_", "-") if isinstance(value, str) else value

    @field_validator("strategy")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in STRATEGIES:
            raise ValueError(f'there is no strategy "{name}"; choose one of {", ".join(STRATEGIES)}')
        return name

    @model_validator(mode="after")
    def _window_covers_interval(self) -> Self:
        if self.window_size < self.interval:
            raise ValueError(f"`window` ({self.window}) must be at least `interval` ({self.interval}); raise it")
        return self

    @property
    def window_size(self) -> int:
        """Periods per update. A strategy without a window sees the periods since its last update."""
        if not has_window(self.strategy):
            return self.interval
        return self.window or max(DEFAULT_WINDOW, self.interval)

    def in_words(self) -> str:
        if self.strategy == "never":
            return "Never update; monitor only."
        every = f"every {self.period}" if self.interval == 1 else f"every {self.interval} {self.period}s"
        last = self.period if self.window_size == 1 else f"{self.window_size} {self.period}s"
        window = f", on the last {last}" if has_window(self.strategy) else ""
        who = "automatically" if self.promotion == "auto" else "only after a person approves"
        return (
            f"Update by the {self.strategy} strategy {every}{window}, and promote {who}. "
            f"Hold any update that would multiply or divide a typical patient's odds by over {exp(self.max_shift):.3g}."
        )
