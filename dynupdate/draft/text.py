"""Writes a survey out as a commented config. It holds column names and a period, and nothing of any patient."""

import json
import re
from pathlib import Path

from dynupdate.config.data import FileSettings
from dynupdate.draft.survey import Survey

_ROLES = {
    "id": "one row per patient",
    "date": "when the patient arrived, which places them in a period",
    "outcome": "1 if the event happened within the horizon, 0 if not, empty if not known",
    "event_date": "empty if there was no event",
    "last_contact": "patients last seen before the horizon are left out",
    "status": "whether follow-up ended in the event",
    "days": "from arrival to the end of follow-up",
}


def model_name(source: str) -> str:
    stem = Path(source).name.partition(".")[0]
    return re.sub(r"\W+", "-", stem, flags=re.ASCII).strip("-")[:60].strip("-") or "risk-model"


def config_text(source: str, saved: FileSettings, survey: Survey) -> str:
    lines = [
        "# Drafted by `dynupdate init`. Settle each line marked EDIT, then run `dynupdate check`.",
        _line("name", model_name(source), "of the registered model and of the experiment"),
        "",
        "[data]",
        _line("source", source, "relative to this file"),
        *(_line(key, value) for key, value in saved.model_dump(exclude_defaults=True).items()),
    ]
    for role in ("id", "date", *([role for role in survey.roles if role not in ("id", "date")] or ["outcome"])):
        column = survey.roles.get(role)
        lines.append(_line(role, column, _ROLES[role]) if column else _to_edit(role, f"the column: {_ROLES[role]}"))
    if "event" in survey.needs:
        lines.append(_to_edit("event", "the value that means the event; `dynupdate check` lists the values"))
    if "date_format" in survey.needs:
        lines.append(_to_edit("date_format", 'such as "%d/%m/%Y" or "days since 1960-01-01"'))
    formula = " + ".join(name if re.fullmatch(r"[A-Za-z_]\w*", name) else f"`{name}`" for name in survey.predictors)
    lines += [
        _to_edit("horizon", 'when the outcome is judged, such as "30 days", "6 months" or "1 year"'),
        "# "
        + _line("followed_until", "today", "or a date: outcomes are complete up to it; by default the newest date"),
        "",
        "[model]",
        "# Keep only what is known when a patient arrives. Write C(column) where numbers are codes for categories.",
        _line("formula", formula) if formula else _to_edit("formula", 'such as "age + sex"'),
        *(["# Left out:"] if survey.left_out else []),
        *(f"#   {_quoted(name)}: {reason}" for name, reason in survey.left_out.items()),
        _line("baseline_until", survey.baseline_until, "version 1 is fitted on everything up to here")
        if survey.baseline_until
        else _to_edit("baseline_until", 'version 1 is fitted on everything up to here, such as "2009Q4"'),
        "",
        "[update]",
        _line("strategy", "adaptive", "`dynupdate compare` tries every strategy on this extract"),
        _line("period", "quarter", "or month, or year; prefect.yaml holds the schedule"),
        _line("promotion", "auto", 'or "review", to have a person approve each update'),
    ]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def _line(key: str, value: str, comment: str = "") -> str:
    return f"{f'{key} = {_quoted(value)}':30}  # {comment}" if comment else f"{key} = {_quoted(value)}"


def _to_edit(key: str, comment: str) -> str:
    return "# " + _line(key, "", f"EDIT: {comment}")
