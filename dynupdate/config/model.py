"""The [model] table: a formula to fit, a formula with its published coefficients, a vendor's score or a base."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from dynupdate.config.data import Label, Labels
from dynupdate.config.formula import Formula, parse_formula, reference_to
from dynupdate.config.table import Settings
from dynupdate.config.update import STRATEGIES
from dynupdate.scoring.base import BASE_RISK, Base
from dynupdate.scoring.columns import key_of

Scale = Literal["probability", "percent", "log-odds"]
_SPELLINGS = {"logit": "log-odds", "percentage": "percent", "%": "percent", "proportion": "probability"}
# How each scale becomes log odds, and the values that it can take.
_SCALES = {
    "probability": ("logit({})", (0.0, 1.0)),
    "percent": ("logit({} / 100)", (0.0, 100.0)),
    "log-odds": ("I({})", (-40.0, 40.0)),
}
_REGISTERED = re.compile(r'models:/([^/@:"\\]+)(@[\w-]+|/\d+|/latest)')
_LOGGED = re.compile(r"models:/m-\w+|runs:/\w+(/\w[\w. -]*)+")


def registered_name(uri: str) -> str | None:
    """None for a model that was only logged."""
    return found[1] if (found := _REGISTERED.fullmatch(uri)) else None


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
    score_version: str | dict[str, str] | None = None  # the column that has it; a table gives one for each score
    base: str | None = None
    base_inputs: Labels = ()  # for a base that does not name them
    base_output: Label | None = None
    trained_until: Label | None = None  # the base
    earlier_bases: Labels = ()  # under other names, which stored versions may still load
    site: str | None = Field(None, min_length=1)  # the column; each site then has an offset of its own
    _pinned: Base | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if not (self.formula.strip() or self.score or self.base):
            raise ValueError("give `formula` (with `coefficients`, if they are published), `score` or `base`")
        if (self.score or self.base) and self.coefficients is not None:
            raise ValueError("`coefficients` go with `formula` alone, and not with `score` or `base`; remove one")
        if self.score and self.base:
            raise ValueError("give `base` or `score`; a further score goes in `formula`, as in logit(other_risk)")
        if bool(self.score) != bool(self.scale):
            raise ValueError('`score` and `scale` go together; `scale` is "probability", "percent" or "log-odds"')
        if self.examples is not None and self.coefficients is None:
            raise ValueError("`examples` check published `coefficients`; add those, or remove `examples`")
        if self.baseline_survival is not None and self.coefficients is None:
            raise ValueError("`baseline_survival` goes with a Cox model's `coefficients`; add those, or remove it")
        return self

    @model_validator(mode="after")
    def _sound_base(self) -> Self:
        if not self.base and (self.base_inputs or self.base_output or self.trained_until):
            raise ValueError("`base_inputs`, `base_output` and `trained_until` go with `base`; add it, or remove them")
        if not all(_REGISTERED.fullmatch(uri) or _LOGGED.fullmatch(uri) for uri in self._named_bases):
            raise ValueError(
                "a base is a model in the MLflow of [store]; write it as models:/NAME@ALIAS, models:/NAME/VERSION, "
                "models:/MODEL_ID or runs:/RUN_ID/PATH"
            )
        return self

    @model_validator(mode="after")
    def _sound_versions(self) -> Self:
        if isinstance(self.score_version, str) and not self.score:
            raise ValueError('without `score`, write `score_version` as { score_column = "version_column" }')
        for score, version in self.versions.items():
            if score not in self._terms.numbers:
                raise ValueError(f"`score_version` names `{score}`, which is not a score in the model; correct it")
            if key_of(version) in map(key_of, self._terms.columns):
                raise ValueError(f"`{version}` is a score's version, so it cannot be a predictor too; take it out")
        return self

    @property
    def fitted(self) -> bool:
        """Whether the baseline is fitted on the registry's rows, rather than brought by the user."""
        return bool(self.formula.strip()) and self.coefficients is None

    @property
    def lone_score(self) -> bool:
        """Whether a score, or a base's probability, is all that there is to the model."""
        return not self.formula.strip()

    @property
    def versions(self) -> dict[str, str]:
        """By a score's column, the column that has its version."""
        given = self.score_version or {}
        return {self.score or "": given} if isinstance(given, str) else given

    @property
    def pinned(self) -> Base | None:
        """None until the job has found the base in MLflow."""
        return self._pinned

    def with_base(self, base: Base) -> Self:
        settings = self.model_copy()
        settings._pinned = base
        return settings

    def names(self, uri: str) -> bool:
        """Whether this base may be loaded. To name a registered model is to name all its versions."""
        return (registered_name(uri) or uri) in {registered_name(each) or each for each in self._named_bases}

    @property
    def _named_bases(self) -> list[str]:
        return [uri for uri in (self.base, *self.earlier_bases) if uri is not None]

    @property
    def _terms(self) -> Formula:
        """The score comes first."""
        if self.score and self.scale:
            score = _SCALES[self.scale][0].format(reference_to(self.score))
        elif self.base:
            score = f"logit({BASE_RISK})"
        else:
            return parse_formula(self.formula)
        return parse_formula(score if self.lone_score else f"{score} + {self.formula.strip().removeprefix('~')}")

    @property
    def parsed(self) -> Formula:
        """Its columns are all that a patient must supply: also the scores' versions, and a pinned base's inputs."""
        formula, inputs = self._terms, dict(self._pinned.inputs if self._pinned else ())
        if not (self.base or self.versions):
            return formula
        own = [name for name in formula.columns if not (self.base and name == BASE_RISK)]
        labels = [*(name for name, kind in inputs.items() if kind == "string"), *self.versions.values()]
        numbers = {name for name, kind in inputs.items() if kind not in (None, "string")} - set(formula.categories)
        return replace(
            formula,
            columns=list(dict.fromkeys([*own, *inputs, *self.versions.values()])),
            categories=dict.fromkeys(labels) | formula.categories,
            numbers=formula.numbers | numbers,
        )

    @property
    def score_range(self) -> tuple[float, float] | None:
        return self.scale and _SCALES[self.scale][1]

    def supports(self, strategy: str) -> str | None:
        """Why the strategy cannot work on this model, if it cannot."""
        if self.lone_score and strategy in STRATEGIES and STRATEGIES[strategy].needs_predictors:
            return (
                f"`{strategy}` re-estimates each predictor's effect, and a `{'score' if self.score else 'base'}` hides "
                "its predictors; use `intercept-slope` or `adaptive`"
            )
        return None
