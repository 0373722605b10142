"""Reads a coefficient table as R, Stata, SAS, SPSS or a journal prints it."""

import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from dynupdate.config.data import FileSettings
from dynupdate.config.model import ModelSettings
from dynupdate.data.sources import open_file, read_batches
from dynupdate.data.spreadsheet import as_meant
from dynupdate.errors import InputError
from dynupdate.model.coefficient_table import Row
from dynupdate.model.spellings import INTERCEPTS, is_one_unit
from dynupdate.model.table_layout import COEFFICIENT, TERM, PrintedColumn, columns_by_role
from dynupdate.scoring.columns import key_of, label_of, number_of
from dynupdate.scoring.encoding import MAX_TERMS

_NO_EFFECT = re.compile(r"(0(\.0*)? ?)?\(?(ref|reference|referent|base|omitted)\.?\)?|[-\N{EM DASH}]")
# Stars, a standard error, an interval, or the word for the ratio 1.
_BESIDE_A_NUMBER = re.compile(r"\*+|[(\[]([-\d.; to\N{EN DASH}\N{MINUS SIGN}]+|ref\w*\.?|base)[)\]]\**$")
_RESCALED = re.compile(
    r"\bper \S+( \S+)?|/ ?10+\b|\b(log|ln|squared?|cent(er|r)ed|standardi[sz]ed|scaled|sd|decades?)\b"
)
_LEVEL = re.compile(r"(?:^|[=:(] ?)(\d+$|no|not|non|false|absent|without)\b")


def read_table(settings: ModelSettings, folder: Path, encoding: str | None) -> list[Row]:
    if isinstance(source := settings.coefficients or {}, dict):
        return [Row(term, value) for term, value in source.items()]
    path = folder / source
    columns = _read_columns(path, encoding)
    across = [Row(column.header, _number(column.cells[0])[0]) for column in columns if column.header]
    if len(columns[0].cells) == 1 and len(across) > 1 and all(np.isfinite(row.coefficient) for row in across):
        return across
    found = columns_by_role(columns, path.name)
    estimates = _estimates(found, path.name, cox=settings.baseline_survival is not None)
    # PROC LOGISTIC codes a CLASS variable by its effects unless told otherwise; PROC PHREG does not.
    from_sas = not settings.baseline_survival and any(
        re.match("df$|classval", key_of(column.header)) for column in columns
    )
    rows, variable = [], ""
    for position, estimate in enumerate(estimates.cells):
        cells = {role: [column.cells[position] for column in found[role]] for role in found}
        levels = [level for level in cells["level"] if level]
        if not cells["term"][0] and not levels and (not estimate or estimate[0] in "(["):
            continue  # a standard error on a line of its own
        variable = cells["term"][0] or (variable if levels else "")
        row = Row(_with_levels(variable, levels, settings), _number(estimate)[0], "".join(cells["reference"]))
        if estimate and not np.isfinite(row.coefficient):
            raise InputError(no_number(row))
        _check_scale(row, cells, found, path.name)
        _check_notes_for_levels(row, cells["note"], found["note"], path.name)
        if estimates not in found["coefficient"]:
            row = replace(row, coefficient=_logarithm(row, estimate))
        elif row.coefficient and re.search("ref|base", key_of(estimate)):
            raise InputError(f"{path.name} gives the reference `{row.term}` {estimate}, not 0; are these ratios?")
        elif estimate:
            _check_ratios(row, position, found, path.name)
        if any(cells["cox"]):
            row = replace(row, cox=_number(cells["cox"][0])[0])
        if levels and from_sas:
            row = replace(row, maybe_effect_coded=found["level"][0].header or "the column of levels")
        rows.append(row)
    return rows


def no_number(row: Row) -> str:
    name = f"`{row.term}`" if row.term else "a row with no term"
    return f"`coefficients` has no plain number for {name}; write one like -0.25, or delete a row that is no term."


def _read_columns(path: Path, encoding: str | None) -> list[PrintedColumn]:
    table = open_file(path, FileSettings(encoding=encoding), [*TERM, *COEFFICIENT])
    too_big = InputError(f"{path.name} has more than the limit of {MAX_TERMS} terms; is it the right file?")
    if len(table.headers) > 2 * MAX_TERMS:
        raise too_big
    positions = [str(position) for position in range(len(table.headers))]  # headers may be empty, or repeat
    problems: list[str] = []
    cells: dict[str, list[str]] = {position: [] for position in positions}
    for batch in read_batches([replace(table, headers=positions)], positions, problems):
        if len(cells["0"]) + len(batch.rows) > 4 * MAX_TERMS:
            raise too_big
        for position, column in batch.columns.items():
            cells[position] += [as_meant(label_of("" if cell is None else cell)) for cell in column.to_pylist()]
    if problems or not any(cells.values()):
        raise InputError(*problems or [f"{path.name} has no coefficients below its header; add them."])
    return [PrintedColumn(as_meant(label_of(header)), cells[str(i)]) for i, header in enumerate(table.headers)]


def _number(cell: str) -> tuple[float, float]:
    """The number, or NaN, and half of its last digit."""
    # No coefficient is in the thousands, so a comma is a decimal mark; journals print minus as a dash.
    text = re.sub("^[-\N{EN DASH}\N{MINUS SIGN}] ?", "-", re.sub("[,\N{MIDDLE DOT}]", ".", key_of(cell)))
    if _NO_EFFECT.fullmatch(text):
        return 0.0, 0.0
    digits = _BESIDE_A_NUMBER.sub("", text).strip()
    if not np.isfinite(number := float(number_of([digits])[0])) or digits.isalpha():
        return np.nan, 0.0
    return number, 0.5 * 10.0 ** min(int(Decimal(digits.replace("\N{MINUS SIGN}", "-")).as_tuple().exponent), 0)


def _estimates(found: dict[str, list[PrintedColumn]], file: str, *, cox: bool) -> PrintedColumn:
    """The column of coefficients, or else of the ratios whose logarithms they are."""
    headed = {key_of(column.header): column for column in found["coefficient"]}
    hazards = found["hazard_ratio"] + [column for key, column in headed.items() if re.search(r"hazard|\bhr\b", key)]
    odds = found["odds_ratio"] + [column for key, column in headed.items() if re.search(r"odds|\bor\b", key)]
    if hazards and not cox:
        raise InputError(
            f"{file} has `{hazards[0].header}`, so it is a Cox model's; set `baseline_survival` in [model] to the "
            "published baseline survival at the horizon."
        )
    if odds and cox:
        raise InputError(f"{file} has `{odds[0].header}`, so it is a logistic model's; remove `baseline_survival`.")
    if found["coefficient"]:
        return found["coefficient"][0]
    first, *others = hazards + odds + found["ratio"]
    if others:
        raise InputError(f"{file} has both `{first.header}` and `{others[0].header}`; keep the one that you mean.")
    # Among ratios, a constant may be printed as odds or as log odds. Only Stata's is known.
    constants = INTERCEPTS & set(map(key_of, found["term"][0].cells))
    if constants != (set() if cox else {"_cons"}):
        raise InputError(
            f"{file} has the ratios `{first.header}`, and needs a column `coefficient` with their natural logarithms "
            "and the intercept. For a Cox model, set `baseline_survival` in [model]."
        )
    return first


def _logarithm(row: Row, cell: str) -> float:
    if not cell or _NO_EFFECT.fullmatch(key_of(cell)):
        return row.coefficient
    if row.coefficient <= 0:
        raise InputError(f"`coefficients` gives `{row.term}` a ratio that is not above 0; are they logarithms already?")
    return float(np.log(row.coefficient))


def _with_levels(variable: str, levels: list[str], settings: ModelSettings) -> str:
    """SAS prints `age*sex` in one column, and the levels of its categories in the next."""
    names = variable.split("*")
    if len(levels) in (0, len(names)):
        return ":".join(f"{name}[{level}]" for name, level in zip(names, levels, strict=True)) if levels else variable
    declared = set(map(key_of, settings.parsed.categories))
    if sum(key_of(name) in declared for name in names) != len(levels):
        raise InputError(
            f"`coefficients` gives `{variable}` the level {', '.join(levels)}, and it is unclear whose that is; mark "
            "each category in `formula`, as in C(sex)."
        )
    remaining = iter(levels)
    return ":".join(f"{name}[{next(remaining)}]" if key_of(name) in declared else name for name in names)


def _check_scale(row: Row, cells: dict[str, list[str]], found: dict[str, list[PrintedColumn]], file: str) -> None:
    """A unit or a note may say that the coefficient is for something else than one unit of the term."""
    for role in ("unit", "note"):
        for column, cell in zip(found[role], map(key_of, cells[role]), strict=True):
            hints = [cell] if role == "unit" else [hint[0].strip("().,") for hint in _RESCALED.finditer(cell)]
            if not all(hint in ("", "-", "1") or is_one_unit(hint) or _applies(row.term, hint) for hint in hints):
                raise InputError(
                    f'{file} says "{cell[:60]}" of `{row.term}` in `{column.header}`. Write any change of scale in '
                    "both the term and `formula`, as in I(age / 10); if there is none, empty that cell."
                )


def _check_notes_for_levels(row: Row, notes: list[str], columns: list[PrintedColumn], file: str) -> None:
    """A label such as "No" turns a flag's effect round."""
    for column, note in zip(columns, notes, strict=True):
        if (level := _LEVEL.search(key_of(note))) and not key_of(row.term).rstrip("])").endswith(level[1]):
            raise InputError(
                f'{file} says "{note[:60]}" of `{row.term}` in `{column.header}`. If that is a level, write it in the '
                "term, as in `smoker[0]`; then empty that cell."
            )


def _applies(term: str, hint: str) -> bool:
    """Whether the term itself does what the hint says: `I(age / 10)` for "per 10 years", `log(age)` for "log"."""
    if size := re.search(r"\d+", hint):
        return bool(re.search(rf"/ ?{size[0]}\b", term))
    return f"{hint}(" in term


def _check_ratios(row: Row, position: int, found: dict[str, list[PrintedColumn]], file: str) -> None:
    rounding = _number(found["coefficient"][0].cells[position])[1]
    for column in found["odds_ratio"] + found["hazard_ratio"] + found["ratio"]:
        ratio, slack = _number(column.cells[position])
        low, high = np.exp(np.clip(row.coefficient + np.array([-1, 1]) * (2 * rounding + 1e-6), -700, 700))
        if ratio > 0 and not low - 2 * slack <= ratio <= high + 2 * slack:
            raise InputError(
                f"{file} gives `{row.term}` the coefficient {row.coefficient:g}, but `{column.header}` is {ratio:g}, "
                f"not {(low + high) / 2:.4g}. One is miscopied, or they are for different units or codings; correct "
                "it, or delete that column."
            )
