"""A published table as an equation. Rows may supply a reference level and plausible ranges, and nothing else."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.config.formula import Formula
from dynupdate.errors import InputError
from dynupdate.model.coefficient_table import SITE_OFFSET, Row
from dynupdate.model.freeze import INTERCEPT, UNMET, freeze
from dynupdate.model.learn_columns import checked, holds_numbers, learn_column
from dynupdate.model.printed_table import no_number, read_table
from dynupdate.model.spellings import CONTRAST, Key, Multiplicand, key_of_term, parts_of, stated_calls
from dynupdate.scoring.columns import NO_NUMBER, Column, Rules, key_of, whole
from dynupdate.scoring.encoding import COX_LINK, Encoding
from dynupdate.scoring.expressions import column_name
from dynupdate.scoring.model import Model

_NOT_KNOWN = (NO_NUMBER - {"none"}) | {"unknown", "not known", "missing"}  # never taken for the reference unasked


_OTHER_THAN_ZERO = re.compile(r"yes|true|present|-?[0.]*[1-9].*")
_FEW = 20  # different numbers up to which a column could hold codes

Terms = tuple[tuple[Row, tuple[Multiplicand, ...]], ...]


@dataclass(frozen=True)
class Published:
    formula: Formula
    terms: Terms
    baseline_survival: float | None = None

    @classmethod
    def of(cls, config: Config) -> Self | None:
        """The table that the config names, if it names one."""
        settings = config.model
        if settings.coefficients is None:
            return None
        rows = read_table(settings, config.folder, config.data.encoding)
        if any(row.term.startswith(SITE_OFFSET) for row in rows):
            raise InputError(
                f'`coefficients` has rows that begin "{SITE_OFFSET.strip()}", which a new model cannot take over. '
                "Delete them to start from the pooled equation; with `site` in [model], offsets are learnt again."
            )
        terms = _terms(rows, settings.parsed)
        published = cls(settings.parsed, terms, settings.baseline_survival)
        published._check_kind()
        return published

    def _check_kind(self) -> None:
        """Logistic, Cox, or the export of a model that began as Cox."""
        links = sum(row.term == COX_LINK for row, _ in self.terms)
        published = [row.cox for row, _ in self.terms if row.term != COX_LINK]
        exported = links or any(each is not None for each in published)
        if exported and self.baseline_survival:
            raise InputError("`coefficients` is an export, whose intercept holds `baseline_survival`; remove that key.")
        if exported and (links != 1 or not np.isfinite(np.array(published, dtype=float)).all()):
            raise InputError(
                f"`coefficients` needs the row `{COX_LINK}` and the whole column `cox_coefficient`; export it again."
            )
        if all(parts for _, parts in self.terms) and not self.baseline_survival:
            raise InputError(
                f"`coefficients` lacks `{INTERCEPT}`; add it. If they are a Cox model's, set `baseline_survival` in "
                "[model] to the published baseline survival at the horizon."
            )

    @property
    def _parts(self) -> list[Multiplicand]:
        return [part for _, parts in self.terms for part in parts]

    @property
    def levels(self) -> set[str]:
        """The columns of which the table names levels."""
        return {part.expression for part in self._parts if part.as_number().level is not None}

    def _with_numbers(self, names: Collection[str]) -> Self:
        """The table as it reads once these columns are known to hold numbers."""
        terms = (
            (row, tuple(part.as_number() if part.expression in names else part for part in parts))
            for row, parts in self.terms
        )
        return replace(self, terms=tuple(terms))

    def encoding(self, earliest: pd.DataFrame, rules: Mapping[str, Rules]) -> Encoding:
        suffixed = {part.expression for part in self._parts if part.level} - self.levels - set(self.formula.categories)
        table = self._with_numbers([name for name in suffixed if holds_numbers(name, earliest[name], rules[name])])
        columns = tuple(table._column(name, earliest, rules[name]) for name in self.formula.columns)
        encoding = freeze(self.formula, columns, earliest.iloc[:0], stated_calls(self._parts))
        given = {_key(parts) for _, parts in table.terms}  # only R gives a condition's opposite a term
        terms = (term for term in encoding.terms if UNMET not in term.name or key_of_term(term) in given)
        encoding = replace(encoding, terms=tuple(terms))
        rows = self._rows(encoding)
        if self.baseline_survival:
            return encoding.with_cox_link(tuple(row.coefficient for row in rows))
        cox = tuple(row.cox for row in rows if row.cox is not None)
        return encoding.with_cox_link(cox) if cox else encoding

    def on(self, encoding: Encoding) -> Model:
        coefficients = [row.coefficient for row in self._rows(encoding)]
        if encoding.cox:
            coefficients.append(next((row.coefficient for row, _ in self.terms if row.term == COX_LINK), 1.0))
        return Model(encoding, tuple(coefficients))

    def _rows(self, encoding: Encoding) -> list[Row]:
        """The row for each term but the Cox link."""
        columns, terms = encoding.columns, encoding.terms[:-1] if encoding.cox else encoding.terms
        positions = {key_of_term(term): position for position, term in enumerate(terms)}
        references = {(key_of(column.name), key_of(column.levels[0])) for column in columns if column.levels}
        found, problems = dict[int, Row](), []
        for row, parts in self._with_numbers([column.name for column in columns if not column.levels]).terms:
            position = positions.get(key := _key(parts))
            if position in found:
                problems.append(f"`coefficients` gives `{row.term}` twice; keep one.")
            elif position is not None:
                if not any(part.level for part in parts) and _OTHER_THAN_ZERO.fullmatch(key_of(row.reference)):
                    problems.append(
                        f"`coefficients` measures `{row.term}` from the reference {row.reference}, but a number counts "
                        "from 0. Name the level in the term, as in `smoker[0]`, or centre it, as in center(age, 60); "
                        "then empty that cell."
                    )
                found[position] = row
            elif row.term != COX_LINK and (row.coefficient or not key & references):
                problems.append(_not_a_term(row.term))
        if self.baseline_survival:
            centring = found[0].coefficient if 0 in found else 0.0
            found[0] = Row(INTERCEPT, float(np.log(-np.log(self.baseline_survival))) + centring)
        problems += [
            f"`coefficients` lacks `{term.name}`, which `formula` needs; add it, with 0 if it has no effect."
            for position, term in enumerate(terms)
            if position not in found
        ]
        if problems:
            raise InputError(*problems)
        return [found[position] for position in range(len(terms))]

    def _column(self, name: str, rows: pd.DataFrame, rules: Rules) -> Column:
        named = {key_of(part.level): part.level for part in self._parts if part.expression == name and part.level}
        if not (levels := list(named.values())):
            bare = any(column_name(ast.parse(x, mode="eval").body) == name for p in self.formula.products for x in p)
            if name in self.formula.categories and not bare:  # only compared with a label, as in I(sex == "male")
                return learn_column(name, rows[name], rules, self.formula)
            if name in self.formula.categories or not holds_numbers(name, rows[name], rules):
                raise InputError(
                    f"`{name}` holds labels, but `coefficients` names none of them; write its terms like "
                    f"`{name}[label]`, or turn labels into numbers with `map` in [data.columns.{name}]."
                )
            column = learn_column(name, rows[name], rules, replace(self.formula, numbers={name}))
            flag = any(part.flag and part.expression == name for part in self._parts)
            return _as_flag(column, rows) if flag else column
        self._check_suffixes(name, levels, rows, rules)
        reference = self._reference(name, levels, rows, rules)
        others = sorted((level for level in levels if key_of(level) != key_of(reference)), key=key_of)
        return checked(Column(name, levels=(reference, *others), rules=rules))

    def _check_suffixes(self, name: str, levels: list[str], rows: pd.DataFrame, rules: Rules) -> None:
        """What follows a column's name may be a unit, a power or a contrast, rather than a level."""
        labels = {key_of(whole(label)) for label in rules.labels(rows[name])[1]}
        numeric = name not in self.formula.categories and holds_numbers(name, rows[name], rules)
        measured = len(labels) > max(_FEW, 2 * len(levels))
        for row, part in ((row, part) for row, parts in self.terms for part in parts if part.expression == name):
            if not part.level or not (part.loose or numeric):
                continue
            seen = key_of(whole(part.level)) in labels
            if not seen and CONTRAST.fullmatch(part.level):
                remedy = (
                    "that is a polynomial contrast, which R gives an ordered factor. Refit it with "
                    "factor(..., ordered = FALSE), or give each level's coefficient"
                )
            elif re.fullmatch(r"\(\d+\)", part.level):
                remedy = (
                    "that is SPSS's number for an indicator. Look its level up under Categorical Variables Codings, "
                    f"and write `{name}[label]`"
                )
            elif numeric and (measured or not (seen or whole(part.level).isdigit())):
                remedy = (
                    f"`{name}` holds numbers. If the coefficient is for one unit of it, call the term `{name}`; "
                    f"write any other scale in both the term and `formula`, as in I({name} / 10); "
                    f"mark a category as C({name})"
                )
            elif seen or not part.loose:
                continue
            else:
                remedy = (
                    f'the extract\'s first rows have no level "{part.level[:40]}". If it is one, write it as '
                    f"`{name}[{part.level[:40]}]`, or use `map` in [data.columns.{name}]"
                )
            raise InputError(f"`coefficients` has `{row.term[:200]}`, but {remedy}.")

    def _reference(self, name: str, levels: list[str], rows: pd.DataFrame, rules: Rules) -> str:
        own = [(row, p[0].level) for row, p in self.terms if len(p) == 1 and p[0].expression == name and p[0].level]
        claims = [self.formula.categories.get(name), *(row.reference for row, _ in own)]
        claims += [part.versus for part in self._parts if part.expression == name]
        if len(stated := {key_of(claim): claim for claim in reversed(claims) if claim}) > 1:
            raise InputError(
                f"`formula` and `coefficients` give `{name}` more than one reference level: "
                f"{', '.join(sorted(stated))}; a model has one."
            )
        if stated:
            return stated.popitem()[1]
        known = Column(name, levels=tuple(levels))
        labels = {key_of(label): label for label in sorted(rules.labels(rows[name])[1]) if label}
        lacking = sorted(label for label in labels.values() if known.code_of(label) < 0)
        zeros = [level for row, level in own if row.coefficient == 0]
        # A misspelt level would pass for the reference, and its patients would be scored as such.
        absent = [level for level in levels if not any(known.code_of(x) == known.code_of(level) for x in labels)]
        if len(zeros) == 1 or (zeros and not lacking):
            return zeros[0]
        if not own and not lacking:  # it is in interactions only, where every level has a term
            return min(levels, key=key_of)
        if header := next((row.maybe_effect_coded for row, _ in own if row.maybe_effect_coded), None):
            raise InputError(
                f"`coefficients` gives levels of `{name}` in `{header}`, as SAS does, which measures them from their "
                "mean unless it is told PARAM=REF or GLM. If they are measured from a reference level, name it in "
                f'`formula`, as C({name}, reference="label"); otherwise refit with PARAM=REF.'
            )
        if len(lacking) == 1 and key_of(lacking[0]) not in _NOT_KNOWN and len(absent) < len(levels):
            return whole(lacking[0])
        shown = ", ".join(f'"{label[:30]}"' for label in lacking) if len(lacking) <= 8 else f"{len(lacking):,} labels"
        raise InputError(
            f"The reference level of `{name}` is unclear: `coefficients` has {', '.join(levels)}, and the extract also "
            f'has {shown or "no other"}. Name it in `formula`, as C({name}, reference="label"), and bring the '
            f"extract's labels to the table's with `map` in [data.columns.{name}]."
        )


def _terms(rows: Sequence[Row], formula: Formula) -> Terms:
    """Each row with its multiplicands. Below a heading without a number, a row may name just its level."""
    terms, problems, heading = [], [], ""
    for row in rows:
        parts = (Multiplicand(COX_LINK),) if row.term == COX_LINK else parts_of(row.term, formula)
        if np.isnan(row.coefficient) and parts and all(part.as_number().level is None for part in parts):
            heading = parts[0].expression if len(parts) == 1 else ""
        elif not np.isfinite(row.coefficient):
            problems.append(no_number(row))
        elif parts is None and heading and row.term and (level := parts_of(f"{heading}: {row.term}", formula)):
            terms.append((replace(row, term=f"{heading}: {row.term}"), level))
        elif parts is None:
            problems.append(_not_a_term(row.term))
        else:
            terms.append((row, parts))
            heading = ""
    if problems:
        raise InputError(*problems)
    return tuple(terms)


def _key(parts: Sequence[Multiplicand]) -> Key:
    return frozenset(part.key for part in parts)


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
    if not name:
        return "`coefficients` has a number without a term; name it, or delete its row."
    return (
        f"`coefficients` has `{name[:200]}`, which is not a term of `formula`; correct one of them. Terms are written "
        "like `Intercept`, `age`, `log(age)`, `sex[male]` and `age:sex[male]`, with no row for a reference level."
    )
