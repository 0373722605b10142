"""One TOML file, checked in full before any data are read."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from dynupdate.data.extract import Extract, Wanted, read_extract
from dynupdate.data.settings import DataSettings, Label
from dynupdate.errors import InputError
from dynupdate.model.columns import Rules, key_of
from dynupdate.model.formula import Formula, parse_formula
from dynupdate.periods import Calendar, Span
from dynupdate.review.settings import ReviewSettings
from dynupdate.settings import Settings
from dynupdate.updating.policy import Policy


class ModelSettings(Settings):
    formula: str
    baseline_until: Label

    @property
    def fitted(self) -> bool:
        """Whether the baseline is fitted on the registry's rows, rather than brought by the user."""
        return True

    @property
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    def supports(self, strategy: str) -> str | None:
        """Why the strategy cannot work on this model, if it cannot."""
        return None


class StoreSettings(Settings):
    uri: str | None = Field(None, repr=False)


class Config(Settings):
    name: str
    data: DataSettings
    model: ModelSettings
    update: Policy = Field(default_factory=Policy)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    path: Path = Field(exclude=True)  # of the file; not a key in it

    @field_validator("name")
    @classmethod
    def _fits_a_model_uri(cls, name: str) -> str:
        if not re.fullmatch(r"\w([\w .-]{0,98}\w)?", name):
            raise ValueError("use up to 100 letters, digits, spaces, dots, hyphens and underscores")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        predictors = {key_of(name) for name in self.model.parsed.columns}
        for role in ("id", "date", "outcome"):
            if key_of(column := getattr(self.data, role)) in predictors:
                raise ValueError(f"`formula` uses `{column}`, which is the {role} column; take it out")
        if unused := [name for name in self.data.columns if key_of(name) not in predictors]:
            raise ValueError(f"[data.columns.{unused[0]}] is not a column of `formula`; correct or remove it")
        if reason := self.model.supports(self.update.strategy):
            raise ValueError(reason)
        try:
            self.calendar.parse_end(self.model.baseline_until)
        except InputError as error:
            raise ValueError(f"`baseline_until`: {error}") from None
        return self

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.update.period, Span.parse(self.data.horizon), Span.parse(self.data.reporting_delay))

    @property
    def baseline_until(self) -> int:
        return self.calendar.parse_end(self.model.baseline_until)

    @property
    def rules(self) -> dict[str, Rules]:
        """Each predictor's contract, by its name in the formula."""
        given = {key_of(name): column.rules() for name, column in self.data.columns.items()}
        return {name: given.get(key_of(name), Rules()) for name in self.model.parsed.columns}

    def identity(self) -> dict[str, str]:
        """What cannot change under one model name."""
        return self.data.outcome_definition() | {
            "formula": " + ".join(":".join(factors) for factors in self.model.parsed.products),
            "period": self.update.period,
            "baseline_until": self.calendar.label(self.baseline_until),
        }

    def read(self, frame: pd.DataFrame | None = None, *, since: int | None = None, labels: Any = ()) -> Extract:
        """The extract, from the source or from `frame`. `labels` are the predictors known to be categories."""
        formula = self.model.parsed
        wanted = Wanted(formula.columns, {*formula.categories, *labels}, self.review.group_columns, since)
        return read_extract(self.data, self.folder, self.calendar, wanted, frame)


def load_config(path: str | Path = "dynupdate.toml") -> Config:
    path = Path(path).absolute()
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Pass --config, or draft a config with `dynupdate init EXTRACT`."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}. Text needs quotes around it.") from None
    if "path" in document:
        raise InputError(f"{path.name}: `path` is not a setting; remove it.")
    try:
        return Config.model_validate(document | {"path": path})
    except ValidationError as error:
        raise InputError(*(f"{path.name}: {_explain(problem)}" for problem in error.errors())) from None


def _explain(problem: Any) -> str:
    *tables, key = [str(part) for part in problem["loc"]] or [""]
    place = (f"`{key}`" if key else "") + (f" in [{'.'.join(tables)}]" if tables else "")
    if problem["type"] == "missing":
        return f"{place} is required; add it."
    if problem["type"] == "extra_forbidden":
        similar = get_close_matches(key.lower(), _keys(Config), n=1)
        hint = "it belongs in another table" if similar == [key] else f"did you mean `{similar[0]}`?" if similar else ""
        return f"{place} is not a setting; {hint or 'remove it'}" + "." * (not hint.endswith("?"))
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message}." if place else f"{message}."


def _keys(table: type[BaseModel]) -> list[str]:
    inner = [field.annotation for field in table.model_fields.values()]
    tables = [each for each in inner if isinstance(each, type) and issubclass(each, Settings)]
    return [*table.model_fields, *(key for each in tables for key in _keys(each))]
