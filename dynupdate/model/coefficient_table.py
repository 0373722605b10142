"""The coefficient table: what `export` writes and `coefficients` names."""

import hashlib
from dataclasses import dataclass

import pyarrow as pa

from dynupdate.config.formula import reference_to
from dynupdate.scoring.columns import key_of
from dynupdate.scoring.model import Model

SITE_OFFSET = "Site offset: "  # how the term of such a row begins


@dataclass(frozen=True)
class Row:
    term: str
    coefficient: float  # NaN where the cell is empty, as in a heading above a category's levels
    reference: str = ""  # the reference level of the term's category
    cox: float | None = None  # in the export of a Cox model, the coefficient that was published
    maybe_effect_coded: str = ""  # the column that gives its level, where SAS may have measured it from the mean


def digest_of(rows: list[Row]) -> str:
    lines = sorted(f"{key_of(row.term)} {row.coefficient:.10g}" for row in rows)
    lines += sorted(f"{key_of(row.term)} {row.cox:.10g}" for row in rows if row.cox is not None)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def coefficient_table(equation: Model) -> dict[str, pa.Array]:
    """The terms, then each site's offset."""
    columns, sites = _terms_table(equation), equation.sites
    if not (sites and sites.offsets):
        return columns
    names, log_odds, errors = zip(*sites.offsets, strict=True)
    terms = [f"{SITE_OFFSET}{sites.column}[{name}]" for name in names]
    more = {"term": terms, "coefficient": log_odds, "standard_error": errors}
    return {
        header: pa.concat_arrays([cells, pa.array(more.get(header, [None] * len(terms)), cells.type)])
        for header, cells in columns.items()
    }


def _terms_table(equation: Model) -> dict[str, pa.Array]:
    encoding = equation.encoding
    references = {
        f"{reference_to(column.name)} == {level!r}": column.levels[0]
        for column in encoding.columns
        if column.levels
        for level in column.levels
    }
    cox = {"cox_coefficient": pa.array([*encoding.cox, None], pa.float64())} if encoding.cox else {}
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
        **cox,
    }
