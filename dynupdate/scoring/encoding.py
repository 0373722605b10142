"""From a patient's columns to the terms of an equation, frozen when the model is made."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynupdate.scoring.base import BASE_RISK, Base
from dynupdate.scoring.columns import Column, Imputation, Problems, Rules, Usual, find_column
from dynupdate.scoring.expressions import column_name, evaluate
from dynupdate.scoring.imputation import Chances, impute

MAX_TERMS = 250
COX_LINK = "Cox link"
IS_MISSING = "is_missing"  # as a whole factor, `is_missing(urea)` is 1 where that column was filled
_MAX_TEXT = 20_000  # characters in one term


@dataclass(frozen=True)
class Factor:
    """One multiplicand of a term: an expression, one column of a basis, or an indicator for one level of a category."""

    expression: str
    index: int | None = None


@dataclass(frozen=True)
class Term:
    name: str
    factors: tuple[Factor, ...] = ()  # the intercept has none


@dataclass(frozen=True)
class Encoding:
    formula: str
    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    cox: tuple[float, ...] = ()  # a published Cox model's coefficients, for the term COX_LINK
    base: Base | None = None  # its inputs are among the columns, and its probability is BASE_RISK
    bend: tuple[float, ...] = ()  # where all terms but the intercept are one rising spline of a score: its knots

    def __post_init__(self) -> None:
        longest = max((sum(len(f.expression) + 1 for f in term.factors) for term in self.terms), default=0)
        if len(self.terms) > MAX_TERMS or len(self.columns) > 2 * MAX_TERMS or longest > _MAX_TEXT:
            raise ValueError(f"an equation takes up to {MAX_TERMS} terms, each of up to {_MAX_TEXT:,} characters")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms)

    @cached_property
    def _trees(self) -> dict[str, ast.expr]:
        expressions = (factor.expression for term in self.terms for factor in term.factors)
        return {expression: ast.parse(expression, mode="eval").body for expression in expressions}

    @property
    def rules(self) -> dict[str, Rules]:
        return {column.name: column.rules for column in self.columns}

    @property
    def needs_tightening(self) -> bool:
        """Whether the contract is of format 1, or has a `fill = "learn"` that is not yet learnt."""
        return any(column.kind is None or (column.learns_fill and not column.imputations) for column in self.columns)

    def code_of(self, name: str, label: str) -> int:
        code = next((column.code_of(label) for column in self.columns if column.name == name), -1)
        if code < 0:
            raise ValueError(f'`{name}` has no level "{label}"')
        return code

    def read(self, frame: pd.DataFrame) -> tuple[dict[str, NDArray[Any]], Problems]:
        """Each predictor under its contract, before any imputation."""
        present = frame.columns.tolist()
        headers = {column.name: find_column(column.name, present) for column in self.columns}
        if absent := [f"`{name}`" for name, header in headers.items() if header is None]:
            raise ValueError(f"the model needs the column {', '.join(absent)}")
        problems = Problems(len(frame))
        return {column.name: column.read(frame[headers[column.name]], problems) for column in self.columns}, problems

    def encode(self, frame: pd.DataFrame) -> tuple[NDArray[np.float64], Problems]:
        """The design matrix, one row for each row of `frame`. Rows that have a problem hold nothing usable."""
        values, chances, problems = self.predictors(frame)
        return self.design(values, chances, problems), problems

    def predictors(self, frame: pd.DataFrame) -> tuple[dict[str, NDArray[Any]], dict[str, Chances], Problems]:
        """The values that the terms are made of, with their gaps filled."""
        values, problems = self.read(frame)
        chances = impute(self.columns, values, problems)
        if self.base:
            values[BASE_RISK] = self.base.risks(self.columns, values, problems)
        return values, chances, problems

    def design(
        self, values: dict[str, NDArray[Any]], chances: dict[str, Chances], problems: Problems
    ) -> NDArray[np.float64]:
        """The terms. Rows for which one is undefined are added to `problems`."""
        x = np.empty((len(problems.codes), len(self.terms)), order="F")

        @lru_cache(maxsize=4)  # neighbouring terms share a basis; holding every result would double the memory
        def result_of(expression: str) -> Any:
            match tree := self._trees[expression]:
                case ast.Call(func=ast.Name(id=function), args=[column]) if function == IS_MISSING:
                    return problems.filled.get(column_name(column) or "", np.zeros(len(x))).astype(np.float64)
            return self._expected(tree, values, chances) if chances else evaluate(tree, values, self.code_of)

        with np.errstate(all="ignore"):
            for position, term in enumerate(self.terms):
                parts = (
                    result_of(f.expression)[..., slice(None) if f.index is None else f.index] for f in term.factors
                )
                x[:, position] = cells = reduce(np.multiply, parts) if term.factors else 1.0
                if not -1e100 < np.min(cells, initial=0) <= np.max(cells, initial=0) < 1e100:
                    problems.add(~(np.abs(x[:, position]) < 1e100), f"`{term.name}` is undefined")
            if self.cox:
                x[:, -1] = _cox_link(x[:, :-1] @ np.array(self.cox))
        return x

    def _expected(self, tree: ast.expr, values: dict[str, NDArray[Any]], chances: dict[str, Chances]) -> Any:
        """An expression's value, averaged over the values that an imputed category or flag could have."""
        likeliest = evaluate(tree, values, self.code_of)
        mentioned = set(map(column_name, ast.walk(tree)))
        used = [name for name in values if name in mentioned]
        expected = np.array(likeliest, dtype=np.float64)
        for name in (name for name in used if name in chances):
            rows, options, shares = chances[name]
            theirs = {each: values[each][rows] for each in used}
            for option, share in zip(options, shares.T, strict=True):
                result = evaluate(tree, theirs | {name: np.full(len(rows), option)}, self.code_of)
                expected[rows] += ((result - likeliest[rows]).T * share).T
        return expected

    def with_cox_link(self, coefficients: tuple[float, ...]) -> Self:
        """With a last term that turns these coefficients' log cumulative hazard into log odds, when it is added."""
        return replace(self, terms=(*self.terms, Term(COX_LINK)), cox=coefficients)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        columns = (_column_from(_frozen(each)) for each in stored["columns"])
        terms = (Term(each["name"], tuple(Factor(**f) for f in each["factors"])) for each in stored["terms"])
        base = Base(**_frozen(stored["base"])) if stored.get("base") else None
        cox, bend = (tuple(stored.get(key, ())) for key in ("cox", "bend"))
        return cls(stored["formula"], tuple(columns), tuple(terms), cox, base, bend)


def _column_from(stored: dict[str, Any]) -> Column:
    parts: dict[str, Any] = {
        "rules": Rules(**stored["rules"]),
        "usual": Usual(**stored["usual"]) if stored.get("usual") else None,
        "imputations": tuple(Imputation(**each) for each in stored.get("imputations", ())),
    }
    return Column(**stored | parts)


def _cox_link(log_hazard: NDArray[np.float64]) -> NDArray[np.float64]:
    """logit(1 - exp(-hazard)) - log(hazard). Past the limits, the risk is 0 or 1 to nine decimals."""
    hazard = np.exp(np.clip(log_hazard, -40, 3.2))
    return np.asarray(np.log(np.expm1(hazard) / hazard))


def _frozen(value: Any) -> Any:
    """JSON's lists as tuples again."""
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
