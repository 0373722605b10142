"""What sqlglot cannot translate: how each database reads a cell of any type, and works out a row step by step."""

from dataclasses import dataclass

from dynupdate.errors import InputError


@dataclass(frozen=True)
class Dialect:
    title: str
    sqlglot: str
    text: str  # of {cell}: with single spaces, none at its ends, and compared letter for letter
    is_number: str  # of {cell} or its {text}; {numeral} is a regular expression
    number: str
    double: str  # the type
    joined: str = ""  # how the {columns} of a layer of steps are joined to a row; if it cannot be, layers are chained
    most_layers: int | None = None
    most_steps: int | None = None


def _single_spaced(text: str, character: str) -> str:
    """For a database without regular expressions."""
    for code in (9, 10, 13, 160):
        text = f"REPLACE({text}, {character}({code}), ' ')"
    mark = f"{character}(7)"
    return f"TRIM(REPLACE(REPLACE(REPLACE({text}, ' ', ' ' || {mark}), {mark} || ' ', ''), {mark}, ''))"


_SPACES = "'[[:space:]' || CHR(160) || ']+'"
DIALECTS = {
    "postgresql": Dialect(
        "PostgreSQL",
        "postgres",
        text=f"""TRIM(REGEXP_REPLACE(CAST({{cell}} AS TEXT) COLLATE "C", {_SPACES}, ' ', 'g'))""",
        is_number="{text} ~ {numeral}",
        number="CAST({text} AS DOUBLE PRECISION)",
        double="DOUBLE PRECISION",
        joined="CROSS JOIN LATERAL (SELECT{columns}\nOFFSET 0)",  # or the planner copies a step into each use of it
        most_steps=1600,
    ),
    "sqlserver": Dialect(
        "SQL Server",
        "tsql",
        text=_single_spaced("CAST({cell} AS NVARCHAR(2000)) COLLATE Latin1_General_100_BIN2", "NCHAR").replace(
            "||", "+"
        ),
        is_number="({text} LIKE '%[0-9]%' AND TRY_CAST({cell} AS FLOAT) IS NOT NULL)",
        number="TRY_CAST({cell} AS FLOAT)",
        double="FLOAT",
        joined="CROSS APPLY (SELECT{columns}\n)",
    ),
    "oracle": Dialect(
        "Oracle",
        "oracle",
        text="TRIM(REGEXP_REPLACE(REPLACE(TO_NCHAR({cell}), NCHR(160), ' '), '[[:space:]]+', ' '))",
        is_number="({text} IS NOT NULL AND VALIDATE_CONVERSION({cell} AS NUMBER) = 1)",
        number="CAST({cell} AS BINARY_DOUBLE)",
        double="BINARY_DOUBLE",
        joined="CROSS APPLY (SELECT /*+ NO_MERGE */{columns}\nFROM DUAL)",
    ),
    "mariadb": Dialect(
        "MariaDB",
        "mysql",
        text="TRIM(REGEXP_REPLACE(CONVERT({cell} USING utf8mb4) COLLATE utf8mb4_bin, '[[:space:]]+', ' '))",
        is_number="{text} REGEXP {numeral}",
        number="CAST({text} AS DOUBLE)",
        double="DOUBLE",
        joined="CROSS JOIN JSON_TABLE(JSON_ARRAY({values}\n), '$' COLUMNS ({paths}\n))",  # its only lateral join
        most_layers=60,
    ),
    "sqlite": Dialect(
        "SQLite",
        "sqlite",
        text=_single_spaced("CAST({cell} AS TEXT)", "CHAR"),
        # Comparing with a number turns a text into one only if all of it is a numeral.
        is_number="(TYPEOF({cell}) <> 'blob' AND CAST({text} AS NUMERIC) = {text})",
        number="CAST(CASE WHEN TYPEOF({cell}) = 'text' THEN {text} ELSE {cell} END AS REAL)",
        double="REAL",
        most_steps=2000,
    ),
    "duckdb": Dialect(
        "DuckDB",
        "duckdb",
        text=f"TRIM(REGEXP_REPLACE(CAST({{cell}} AS TEXT), {_SPACES}, ' ', 'g'))",
        is_number="REGEXP_MATCHES({text}, {numeral})",
        number="TRY_CAST({text} AS DOUBLE)",
        double="DOUBLE",
    ),
}
_OTHER_NAMES = {"postgres": "postgresql", "mssql": "sqlserver", "tsql": "sqlserver", "mysql": "mariadb"}


def find_dialect(name: str) -> Dialect:
    key = name.lower().replace(" ", "")
    if dialect := DIALECTS.get(_OTHER_NAMES.get(key, key)):
        return dialect
    raise InputError(f'--dialect cannot be "{name}"; choose from {", ".join(DIALECTS)}.')
