"""The [model] table: a formula to fit, a formula with its published coefficients, or a vendor's score."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dynupdate.config.data import Label
from dynupdate.config.formula import Formula, parse_formula, reference_to
from dynupdate.config.table import Settings
from dynupdate.config.update import STRATEGIES

Scale = Literal["probability", "percent", "log-odds"]
_SPELLINGS = {"logit": "log-odds", "percentage": "percent", "%": "percent", "proportion": "probability"}
# How each scale becomes log odds, and the values that it can take.
_SCALES = {
    "probability": ("logit({})", (0.0, 1.0)),
    "percent": ("logit({} / 100)", (0.0, 100.0)),
    "log-odds": ("I({})", (-40.0, 40.0)),
}


def _scale(name: object) -> object:
    return _SPELLINGS.get(key := "-".join(str(name).lower().replace("_", " ").split()), key)


class ModelSettings(Settings):
    formula: str = ""
    baseline_until: Label
    coefficients: str | dict[str, float] | None = None  # a file, or the table itself
    baseline_survival: float | None = Field(None, gt=0, lt=1)  # at the horizon; the coefficients are then a Cox model's
    examples: str | tuple[dict[str, Any], ...] | None = Field(None, repr=False)
    examples_tolerance: float = Field(0.02, gt=0, le=1)
    score: str | None = None
    scale: Annotated[Scale, BeforeValidator(_scale)] | None = None
    site: str | None = Field(None, min_length=1)  # the column; each site then has an offset of its own

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if bool(self.formula.strip()) == bool(self.score) or (self.score and self.coefficients is not None):
            raise ValueError("give either `formula` (with `coefficients`, if they are published) or `score`")
        if bool(self.score) != bool(self.scale):
            raise ValueError('`score` and `scale` go together; `scale` is "probability", "percent" or "log-odds"')
        if self.examples is not None and self.coefficients is None:
            raise ValueError("`examples` check published `coefficients`; add those, or remove `examples`")
        if self.baseline_survival is not None and self.coefficients is None:
            raise ValueError("`baseline_survival` goes with a Cox model's `coefficients`; add those, or remove it")
        return self

    @property
    def fitted(self) -> bool:
        """Whether the baseline is fitted on the registry's rows, rather than brought by the user."""
        return not self.score and self.coefficients is None

    @property
    def parsed(self) -> Formula:
        if self.score and self.scale:
            return parse_formula(_SCALES[self.scale][0].format(reference_to(self.score)))
        return parse_formula(self.formula)

    @property
    def score_range(self) -> tuple[float, float] | None:
        return self.scale and _SCALES[self.scale][1]

    def supports(self, strategy: str) -> str | None:
        """Why the strategy cannot work on this model, if it cannot."""
        if self.score and strategy in STRATEGIES and STRATEGIES[strategy].needs_predictors:
            return (
                f"`{strategy}` re-estimates each predictor's effect, and a `score` hides its predictors; "
                "use `intercept-slope` or `adaptive`"
            )
        return None
