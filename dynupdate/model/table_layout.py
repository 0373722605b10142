"""What each column of a printed coefficient table is. One that might change a term's meaning is never passed over."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dynupdate.errors import InputError
from dynupdate.scoring.columns import key_of

TERM = ("term", "name", "variable", "predictor", "parameter", "covariate", "characteristic", "effect", "risk factor")
COEFFICIENT = ("coefficient", "coef", "estimate", "beta", "value", "b", "\N{GREEK SMALL LETTER BETA}", "x")
# Each is matched against a header's words, as `_words` gives them.
_ROLES = {
    "term": f"({'|'.join(TERM)}|parm|var|factor)s?( name)?",
    "coefficient": rf"(regression |parameter |beta |\N{{GREEK SMALL LETTER BETA}} )?({'|'.join(COEFFICIENT)}|coeff|est)"
    r"s?( b| beta| \N{GREEK SMALL LETTER BETA})?|(log|ln) ?(odds|odds ratio|or|hazard ratio|hr)",
    "odds_ratio": "(adjusted |adj |a)?(or|odds ?ratios?)( est)?",
    "hazard_ratio": "(adjusted |adj |a)?(hr|haz(ard)? ?ratios?)",
    "ratio": r"exp ?(b|beta|\N{GREEK SMALL LETTER BETA}|coef|est|estimate)",
    "level": r"(level|class ?val(ue)?|category) ?\d?",
    "reference": "(reference|ref)( level| category)?",
    "unit": "units?|per|scale|increment",
    "note": "label|description|notes?|comments?|remarks?|source",
    "cox": "cox coefficient",
    "statistic": r"(robust )?(se|s e|std ?(err|error)|standard error|stderr)( .*)?|(wald ?)?(z|t|chi ?(sq|square|2))"
    r"( ?value| statistic)?|wald|statistic|\N{GREEK SMALL LETTER CHI}2|df|sig|significance|(p|pr|prob)( .*)?"
    r"|p ?val(ue)?|prob(chisq|z|t)|(.* )?(ci|c i|cl|conf|confidence|interval|lower|upper)( .*)?|(lower|upper)\w*"
    r"|ci95|[lu]c[il]|m(in|ax)95|ll|ul|[\d ]+|n|events|obs|esttype|exp minus coef",
}
_STEP = re.compile(r"step \d+ ?\w?|")  # SPSS's first column


@dataclass(frozen=True)
class PrintedColumn:
    header: str
    cells: Sequence[str]


def _words(header: str) -> str:
    key = key_of(header).replace("(-coef", " minus coef")
    key = re.sub(r"(?<=.)[(\[,] ?(se|s\.e\.|standard error|95 ?% ?ci)[)\]]?$", "", key)  # shares the estimate's cell
    return " ".join(re.findall(r"[^\W_]+", key))


def role_of(header: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, _words(header))), None)


def columns_by_role(columns: Sequence[PrintedColumn], file: str) -> dict[str, list[PrintedColumn]]:
    found: dict[str, list[PrintedColumn]] = {role: [] for role in _ROLES}
    unknown = []
    for column in columns:
        if role := role_of(column.header):
            found[role].append(column)
        elif any(column.cells) and not _is_margin(column):
            unknown.append(column)
    found["term"].sort(key=lambda column: key_of(column.header) != "term")
    if not found["term"] and unknown:  # R leaves this header empty, and Stata puts the outcome's name there
        found["term"].append(unknown.pop(0))
    if not found["term"] or not any(found[role] for role in ("coefficient", "odds_ratio", "hazard_ratio", "ratio")):
        raise InputError(f"{file} needs the columns `term` and `coefficient`, under a header that names them.")
    terms, *other_names = found["term"]
    for column in [*other_names, *unknown]:
        if not column.header and columns.index(column) == columns.index(terms) + 1:
            found["level"].append(column)
        elif not _says_nothing_more(column, terms):
            raise InputError(
                f"{file} has a column `{column.header[:40]}` that may change what its terms mean. Keep one model's "
                "rows, write any level in the term, as in `sex[male]`, and delete the column."
            )
    for role in ("coefficient", "reference", "cox"):
        if len(found[role]) > 1:
            first, second, *_ = (column.header for column in found[role])
            raise InputError(f"{file} has both `{first}` and `{second}`; keep the column of the model that you mean.")
    return found


def _is_margin(column: PrintedColumn) -> bool:
    """Row numbers, or the step of a stepwise fit."""
    counting = [[str(start + row) for row in range(len(column.cells))] for start in (0, 1)]
    return (not column.header and list(column.cells) in counting) or all(
        map(_STEP.fullmatch, map(key_of, column.cells))
    )


def _says_nothing_more(column: PrintedColumn, terms: PrintedColumn) -> bool:
    """It repeats the start of each term, or names the one model, equation or outcome that all rows belong to."""
    one_model = re.fullmatch("model|eq|equation|outcome|response|y level|component|depvar", _words(column.header))
    if one_model and len(set(column.cells) - {""}) == 1 and column.cells[0]:
        return True
    return all(key_of(term).startswith(key_of(cell)) for cell, term in zip(column.cells, terms.cells, strict=True))
