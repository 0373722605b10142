"""Base R: `risk(data)`, and test patients that are checked whenever the file is read."""

from collections.abc import Iterable
from math import isnan
from typing import Any

from dynupdate.export.description import Description
from dynupdate.export.nodes import BLANK, NUMERAL, Node
from dynupdate.export.patients import TOLERANCE
from dynupdate.export.steps import Step
from dynupdate.scoring.columns import Column, key_of, number_of

_INFIX = {"=": "==", "<>": "!=", "and": "&", "or": "|", "power": "^"} | {
    sign: sign for sign in ("+", "-", "*", "/", "<", "<=", ">", ">=")
}
_RENAMED = {"min": "pmin", "max": "pmax", "ln": "log"}
_READ_CSV = 'read.csv(f, colClasses = "character", na.strings = "")'
_HELPERS = f"""\
  cells <- function(name) {{
    found <- which(names(data) == name)
    if (!length(found)) found <- which(tolower(trimws(names(data))) %in% tolower(c(name, make.names(name))))
    if (length(found) != 1) stop("the model needs one column called `", name, "`", call. = FALSE)
    data[[found]]
  }}
  text <- function(name) {{
    x <- cells(name)
    written <- if (is.numeric(x)) sprintf("%.15g", as.double(x)) else as.character(x)
    unmarked <- Encoding(written) == "unknown" & validUTF8(written)
    if (any(unmarked)) Encoding(written[unmarked]) <- "UTF-8"
    written <- trimws(gsub("[[:space:]\\u00a0]+", " ", enc2utf8(written)))
    ifelse(is.na(x) | written == "", "{BLANK}", written)
  }}
  is_number <- function(name) {{
    if (is.numeric(cells(name))) is.finite(cells(name)) else grepl("{NUMERAL}", text(name))
  }}
  number <- function(name) {{
    as.double(ifelse(is_number(name), if (is.numeric(cells(name))) cells(name) else text(name), 0))
  }}
  lookup <- function(x, keys, values) c(0, values)[match(x, keys, nomatch = 0) + 1]
  lower <- function(x) chartr("A-Z", "a-z", x)
  replace <- function(x, old, new) gsub(old, new, x, fixed = TRUE)
  cases <- function(test, yes, ...) if (missing(yes)) test else ifelse(rep_len(test, nrow(data)), yes, cases(...))
"""


def as_r(description: Description) -> str:
    lines = [
        _comment(f"{description.title}. Written by dynupdate."),
        "# risk(data) gives a row for each of its rows. One that cannot be scored has no risk, and `problem` says why.",
        f"# Read a file with {_READ_CSV}.",
        "# A plain read.csv takes the label NA for a gap, and the code 01 for 1.",
        "risk <- function(data) {",
        _HELPERS,
        *(_stop_if_numeric(column.name) for column in description.inputs if _has_levels_of_one_number(column)),
        "  # The steps are quoted, since R would take far longer to compile them than to run them.",
        "  eval(quote({",
    ]
    for step in description.steps:
        lines += [f"    {_comment(step.note)}"] if step.note else []
        lines.append(f"    {_code(step)} <- {_code(step.formula)}")
    problem = _code(description.problem)
    results = [(name, f"cases(sound, {_code(step)}, NA_real_)") for name, step in description.risks.items()]
    results.insert(1, ("problem", f'cases(sound, "", {problem})'))
    lines += [
        "  }))",
        f"  sound <- {problem} == {_code(BLANK)}",
        f"  structure({_frame(results)}, version = {description.version}L)",
        "}",
        "",
        "# Invented test patients. Reading this file checks that they get their right risks.",
        *_test_patients(description),
    ]
    return "\n".join([*lines, ""])


def _has_levels_of_one_number(column: Column) -> bool:
    """Such as 01 and 1, or 1.1 and 1.10."""
    numbers = [each for each in number_of([key_of(level) for level in column.levels or ()]) if not isnan(each)]
    return len(set(numbers)) < len(numbers)


def _stop_if_numeric(name: str) -> str:
    message = f"`{name}` must be text, since two of its levels are the same number; use {_READ_CSV}"
    return f"  if (is.numeric(cells({_code(name)}))) stop({_code(message)}, call. = FALSE)"


def _test_patients(description: Description) -> list[str]:
    patients = description.patients
    cells = [
        (column.name, _vector(None if each.cells[place] is None else str(each.cells[place]) for each in patients))
        for place, column in enumerate(description.inputs)
    ]
    expected = [(name, _vector(each.risks[place] for each in patients)) for place, name in enumerate(description.risks)]
    expected.insert(1, ("problem", _vector(each.problem for each in patients)))
    return [
        f"test_patients <- {_frame(cells)}",
        f"test_results <- {_frame(expected)}",
        "local({",
        "  found <- risk(test_patients)",
        f"  close <- abs(as.matrix(found[-2]) - as.matrix(test_results[-2])) <= {TOLERANCE:g}",
        '  stopifnot(found$problem == test_results$problem, close[test_results$problem == "", ])',
        "})",
    ]


def _frame(columns: list[tuple[str, str]]) -> str:
    """Names are set as text, since R would translate an argument's name to the locale."""
    values = "".join(f"\n    column_{place} = {code}," for place, (_, code) in enumerate(columns, 1))
    return f"stats::setNames(data.frame({values}\n    stringsAsFactors = FALSE\n  ), {_vector(n for n, _ in columns)})"


def _vector(values: Iterable[Any]) -> str:
    codes = list(map(_code, values))
    return "c({})".format(",\n      ".join(", ".join(codes[start : start + 12]) for start in range(0, len(codes), 12)))


def _comment(text: str) -> str:
    return f"# {_escaped(' '.join(text.split()))}"


def _escaped(text: str) -> str:
    return "".join(each if " " <= each <= "~" else f"\\U{{{ord(each):x}}}" for each in text)


def _code(value: Any) -> str:
    match value:
        case None:
            return "NA"
        case Step():
            return f"s{value.number}"
        case Node(operation="lookup", arguments=(text, table)):
            return f"lookup({_code(text)}, {_vector(table)}, {_vector(table.values())})"
        case Node(operation=operation, arguments=arguments) if operation in _INFIX:
            return "({})".format(f" {_INFIX[operation]} ".join(map(_code, arguments)))
        case Node(operation=operation, arguments=arguments):
            return f"{_RENAMED.get(operation, operation)}({', '.join(map(_code, arguments))})"
        case str():
            return '"{}"'.format(_escaped(value.replace("\\", "\\\\").replace('"', '\\"')))
    return repr(float(value)).removesuffix(".0")
