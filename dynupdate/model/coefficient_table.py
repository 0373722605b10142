"""The coefficient table: what `export` writes and `coefficients` names."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from dynupdate.config.data import FileSettings
from dynupdate.config.formula import reference_to
from dynupdate.data.sources import open_file, read_batches
from dynupdate.data.spreadsheet import as_meant
from dynupdate.errors import InputError
from dynupdate.scoring.columns import key_of, label_of, number_of
from dynupdate.scoring.encoding import MAX_TERMS
from dynupdate.scoring.model import Model

_TERM = ("term", "name", "variable", "predictor", "parameter", "")  # R and pandas leave the first header empty
_COEFFICIENT = ("coefficient", "coef", "coef.", "estimate", "beta", "value")
_REFERENCE = ("ref", "ref.", "reference", "(reference)", "(ref)")


@dataclass(frozen=True)
class Row:
    term: str
    coefficient: float
    reference: str = ""  # the reference level of the term's category


def digest_of(rows: list[Row]) -> str:
    lines = sorted(f"{key_of(row.term)} {row.coefficient:.10g}" for row in rows)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def coefficient_table(equation: Model) -> dict[str, pa.Array]:
    encoding = equation.encoding
    references = {
        f"{reference_to(column.name)} == {level!r}": column.levels[0]
        for column in encoding.columns
        if column.levels
        for level in column.levels
    }
    return {
        "term": pa.array(encoding.names),
        "coefficient": pa.array(equation.coefficients, pa.float64()),
        "standard_error": pa.array(
            equation.standard_errors or [None] * len(encoding.terms), pa.float64(), from_pandas=True
        ),
        "reference": pa.array(
            [references.get(term.factors[0].expression) if len(term.factors) == 1 else None for term in encoding.terms],
            pa.string(),
        ),
    }


def read_table(source: str | dict[str, float], folder: Path, encoding: str | None) -> tuple[Row, ...]:
    if isinstance(source, dict):
        rows = [Row(term, value) for term, value in source.items()]
    else:
        rows = _read_file(folder / source, encoding)
    if unreadable := [
        f"`{row.term}`" if row.term else "a row with no term" for row in rows if not np.isfinite(row.coefficient)
    ]:
        raise InputError(f"`coefficients` has no plain number for {', '.join(unreadable[:5])}; write one like -0.25.")
    return tuple(rows)


def _read_file(path: Path, encoding: str | None) -> list[Row]:
    table = open_file(path, FileSettings(encoding=encoding), [*_TERM[:-1], *_COEFFICIENT])
    keys = [key_of(header) for header in table.headers]
    names = [next((name for name in choices if name in keys), None) for choices in (_TERM, _COEFFICIENT, ["reference"])]
    if None in names[:2]:
        raise InputError(
            f"{path.name} needs the columns `term` and `coefficient`. Coefficients are log odds ratios, so take the "
            "logarithm of any odds ratio."
        )
    problems: list[str] = []
    rows: list[Row] = []
    for batch in read_batches([table], [name for name in names if name is not None], problems):
        if len(rows) + len(batch.rows) > 2 * MAX_TERMS:
            raise InputError(f"{path.name} has more than the limit of {MAX_TERMS} terms; is it the right file?")
        for cells in zip(*(column.to_pylist() for column in batch.columns.values()), strict=True):
            term, value, *reference = (as_meant(label_of("" if cell is None else cell)) for cell in cells)
            # No coefficient is in the thousands, so a comma is a decimal mark; journals print minus as a dash.
            number = re.sub("^[-\N{EN DASH}\N{MINUS SIGN}] ?", "-", re.sub("[,\N{MIDDLE DOT}]", ".", key_of(value)))
            rows.append(Row(term, 0.0 if number in _REFERENCE else float(number_of([number])[0]), *reference))
    if problems:
        raise InputError(*problems)
    return rows
