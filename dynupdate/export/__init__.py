"""The whole model as SQL, R, PMML or a workbook. A format's library is imported only when it is written."""

from pathlib import Path

from dynupdate.errors import InputError
from dynupdate.files import write_file
from dynupdate.scoring.model import Model

SUFFIXES = (".sql", ".r", ".pmml", ".xlsx")


def write_export(
    model: Model, version: int, name: str, out: Path | None, dialect: str | None = None, table: str | None = None
) -> bool:
    """Writes the format that the end of `out` names. False, with nothing written, if it names none of them."""
    suffix = out.suffix.lower() if out else ""
    if suffix != ".sql" and (dialect is not None or table is not None):
        raise InputError("--dialect and --table are for SQL; add `--out model.sql`, or leave them out.")
    if out is None or suffix not in SUFFIXES:
        return False
    from dynupdate.export.description import describe

    description = describe(model, name, version)
    if suffix == ".sql":
        from dynupdate.export.sql import as_sql

        content = as_sql(description, dialect or "postgresql", table or "patients").encode()
    elif suffix == ".r":
        from dynupdate.export.r import as_r

        content = as_r(description).encode()
    elif suffix == ".pmml":
        from dynupdate.export.pmml import as_pmml

        content = as_pmml(description)
    else:
        from dynupdate.export.workbook import as_workbook

        content = as_workbook(description)
    write_file(out, [content])
    return True
