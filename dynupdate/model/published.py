"""A published table as an equation. Rows may supply a reference level and plausible ranges, and nothing else."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.config.formula import Formula
from dynupdate.errors import InputError
from dynupdate.model.coefficient_table import Row, read_table
from dynupdate.model.freeze import UNMET, freeze
from dynupdate.model.learn_columns import checked, holds_numbers, learn_column
from dynupdate.model.spellings import Multiplicand, key_of_term, parts_of, stated_calls
from dynupdate.scoring.columns import NO_NUMBER, Column, Rules, key_of, whole
from dynupdate.scoring.encoding import Encoding
from dynupdate.scoring.expressions import column_name
from dynupdate.scoring.model import Model

_NOT_KNOWN = (NO_NUMBER - {"none"}) | {"unknown", "not known", "missing"}  # never taken for the reference unasked


@dataclass(frozen=True)
class Published:
    formula: Formula
    terms: tuple[tuple[Row, tuple[Multiplicand, ...]], ...]

    @classmethod
    def of(cls, config: Config) -> Self | None:
        """The table that the config names, if it names one."""
        if config.model.coefficients is None:
            return None
        rows, formula = read_table(config.model.coefficients, config.folder, config.data.encoding), config.model.parsed
        terms = [(row, parts_of(row.term, formula)) for row in rows]
        if strange := [row.term for row, parts in terms if parts is None]:
            raise InputError(*map(_not_a_term, strange))
        return cls(formula, tuple((row, parts or ()) for row, parts in terms))

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels that the table names, by column."""
        named: dict[str, dict[str, str]] = {}
        for part in (part for _, parts in self.terms for part in parts if part.level is not None):
            named.setdefault(part.expression, {})[key_of(part.level)] = str(part.level)
        return {name: list(levels.values()) for name, levels in named.items()}

    def encoding(self, earliest: pd.DataFrame, rules: Mapping[str, Rules]) -> Encoding:
        columns = tuple(self._column(name, earliest, rules[name]) for name in self.formula.columns)
        stated = stated_calls([part for _, parts in self.terms for part in parts])
        encoding = freeze(self.formula, columns, earliest.iloc[:0], stated)
        # Only R gives a condition's opposite a term.
        given = {frozenset(part.key for part in parts) for _, parts in self.terms}
        return replace(
            encoding,
            terms=tuple(term for term in encoding.terms if UNMET not in term.name or key_of_term(term) in given),
        )

    def on(self, encoding: Encoding) -> Model:
        columns = encoding.columns
        positions = {key_of_term(term): position for position, term in enumerate(encoding.terms)}
        references = {(key_of(column.name), key_of(column.levels[0])) for column in columns if column.levels}
        found, problems = dict[int, float](), []
        for row, parts in self.terms:
            position = positions.get(key := frozenset(part.key for part in parts))
            if position in found:
                problems.append(f"`coefficients` gives `{row.term}` twice; keep one.")
            elif position is not None:
                found[position] = row.coefficient
            elif row.coefficient or not key & references:
                problems.append(_not_a_term(row.term))
        problems += [
            f"`coefficients` lacks `{name}`, which `formula` needs; add it, with 0 if it has no effect."
            for position, name in enumerate(encoding.names)
            if position not in found
        ]
        if problems:
            raise InputError(*problems)
        return Model(encoding, tuple(found[position] for position in range(len(found))))

    def _column(self, name: str, rows: pd.DataFrame, rules: Rules) -> Column:
        if (levels := self.levels.get(name)) is None:
            bare = any(column_name(ast.parse(x, mode="eval").body) == name for p in self.formula.products for x in p)
            if name in self.formula.categories and not bare:  # only compared with a label, as in I(sex == "male")
                return learn_column(name, rows[name], rules, self.formula)
            if name in self.formula.categories or not holds_numbers(name, rows[name], rules):
                raise InputError(
                    f"`{name}` holds labels, but `coefficients` names none of them; write its terms like "
                    f"`{name}[label]`, or turn labels into numbers with `map` in [data.columns.{name}]."
                )
            column = learn_column(name, rows[name], rules, replace(self.formula, numbers={name}))
            flag = any(part.flag and part.expression == name for _, parts in self.terms for part in parts)
            return _as_flag(column, rows) if flag else column
        reference = self._reference(name, levels, rows, rules)
        others = sorted((level for level in levels if key_of(level) != key_of(reference)), key=key_of)
        return checked(Column(name, levels=(reference, *others), rules=rules))

    def _reference(self, name: str, levels: list[str], rows: pd.DataFrame, rules: Rules) -> str:
        own = [(row, p[0].level) for row, p in self.terms if len(p) == 1 and p[0].expression == name and p[0].level]
        if stated := self.formula.categories.get(name) or next((row.reference for row, _ in own if row.reference), ""):
            return stated
        known = Column(name, levels=tuple(levels))
        labels = {key_of(label): label for label in sorted(rules.labels(rows[name])[1]) if label}
        lacking = sorted(label for label in labels.values() if known.code_of(label) < 0)
        zeros = [level for row, level in own if row.coefficient == 0]
        # A misspelt level would pass for the reference, and its patients would be scored as such.
        absent = [level for level in levels if not any(known.code_of(x) == known.code_of(level) for x in labels)]
        if len(zeros) == 1 or (zeros and not lacking):
            return zeros[0]
        if len(lacking) == 1 and key_of(lacking[0]) not in _NOT_KNOWN and len(absent) < len(levels):
            return whole(lacking[0])
        shown = ", ".join(f'"{label[:30]}"' for label in lacking) if len(lacking) <= 8 else f"{len(lacking):,} labels"
        raise InputError(
            f"The reference level of `{name}` is unclear: `coefficients` has {', '.join(levels)}, and the extract also "
            f'has {shown or "no other"}. Name it in `formula`, as C({name}, reference="label"), and bring the '
            f"extract's labels to the table's with `map` in [data.columns.{name}]."
        )


def _as_flag(column: Column, rows: pd.DataFrame) -> Column:
    """Coded 1 and 2, every patient would get the effect of TRUE, and some would get it twice."""
    values = column.rules.numbers(rows[column.name])[0]
    if not np.isin(values[np.isfinite(values)], (0, 1)).all():
        raise InputError(
            f"`coefficients` gives the effect of `{column.name}` being TRUE, but the column holds numbers other than 1 "
            f"and 0; bring them to those with `map` or `missing` in [data.columns.{column.name}]."
        )
    return replace(column, plausible=(0.0, 1.0))


def _not_a_term(name: str) -> str:
    return (
        f"`coefficients` has `{name[:200]}`, which is not a term of `formula`; correct one of them. Terms are written "
        "like `Intercept`, `age`, `log(age)`, `sex[male]` and `age:sex[male]`, with no row for a reference level."
    )
