"""A person's decisions. Each takes effect on the day it is made, and the next run builds on it."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Any, Literal

import pandas as pd

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.job.base import pinned
from dynupdate.job.corrections import changed_entries
from dynupdate.job.designs import governing
from dynupdate.job.identity import check_identity
from dynupdate.job.late_conversions import NOT_YET
from dynupdate.job.plan import read
from dynupdate.job.queries import entry_row, existing
from dynupdate.job.records import record_of
from dynupdate.job.reporting import refresh_overview
from dynupdate.ledger.history import History, last_of
from dynupdate.ledger.ledger import CHALLENGER, CHAMPION, PUBLISHED_TAG
from dynupdate.ledger.record import Alert, Record
from dynupdate.ledger.writer import Writer, writing
from dynupdate.report.descriptions import describe
from dynupdate.scoring.encoding import Encoding

Choice = Literal["approve", "reject", "rollback"]
_LONGEST = {"--by": 200, "--reason": 2000}
_BOUNDS = re.compile(r", flat_beyond=\[[^]]*\]")
_RULES_KEPT = " (These are the coefficients of version {}, under the present rules for columns.)"


class StrayChampionError(InputError):
    """The alias is somewhere that the job cannot build on. Only a rollback mends it."""


def decide(
    config: Config,
    choice: Choice,
    by: str,
    reason: str,
    version: int | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """`version` is the challenger that was reviewed, or the version to roll back to."""
    by, reason = signed(by, reason)
    with existing(config) as ledger, writing(ledger, describe, on_wait) as writer:
        history = ledger.history
        check_identity(config, history.line)
        records = []
        try:
            records += follow_alias(config, writer)
        except StrayChampionError:
            if choice != "rollback":
                raise
        head = history.line[-1]
        # The same words again are a rerun, not a second decision; but two finished rollbacks may well share them.
        finished = ledger.tags.get(PUBLISHED_TAG) == str(head.number)
        repeated = (head.kind, head.by, head.reason.partition(_RULES_KEPT[:20])[0]) == (choice, by, reason)
        if repeated and choice == "rollback":
            repeated = ledger.aliases.get(CHAMPION, 0) == version or not finished
        elif repeated:
            repeated = version == _last_decided(history) if version else head.challenger is None
        if not repeated:
            model = _rollback_target(writer, version) if choice == "rollback" else _challenger(writer, version)
            if choice == "approve" and (revision := ledger.record(history.entries[model]).revision):
                for problem in (change for change in revision.changes if change.startswith(NOT_YET)):
                    raise InputError(problem)
            records.append(_record(config, writer, choice, model, by, reason))
        refresh_overview(config, writer, records)
        return entry_row(history.line[-1], history)


def accept_rows(
    config: Config, by: str, reason: str, data: pd.DataFrame | None, on_wait: Callable[[], None]
) -> dict[str, Any]:
    """Lets the history stand, and takes today's rows as those that later extracts are held against."""
    by, reason = signed(by, reason)
    with existing(config) as ledger, writing(ledger, describe, on_wait) as writer:
        history = ledger.history
        check_identity(config, history.line)
        records = follow_alias(config, writer)
        config = governing(config, ledger, history.line)[0]
        encoding = ledger.model(history.line[-1].champion).encoding
        config, labels = pinned(config, encoding), [column.name for column in encoding.columns if column.levels]
        changed = changed_entries(history.line, read(config, data, history.line, labels=labels), config, None)
        if not changed:
            raise InputError("The recorded periods have the rows that they had, so there is nothing to accept.")
        entry = history.next_entry(history.line, kind="accept", by=by, reason=reason)
        accepted = {change.entry.period: change.now for change in changed}
        records.append(writer.log(record_of(config, history, entry, accepted=accepted)))
        writer.promote(records[-1])
        refresh_overview(config, writer, records)
        return entry_row(history.line[-1], history)


def signed(by: str, reason: str) -> tuple[str, str]:
    by, reason = (" ".join(text.split()) if isinstance(text, str) else "" for text in (by, reason))
    for (option, longest), text in zip(_LONGEST.items(), (by, reason), strict=True):
        if not 0 < len(text) <= longest or not text.isprintable():
            raise InputError(f"{option} goes on the record: give it 1 to {longest:,} printable characters.")
    return by, reason


def follow_alias(config: Config, writer: Writer) -> list[Record]:
    """Records a champion that someone moved in MLflow as their decision. The aliases must be freshly read."""
    ledger, history = writer.ledger, writer.ledger.history
    if not history.line:
        return []
    expected, found = history.versions[history.line[-1].champion], ledger.aliases.get(CHAMPION)
    if found == expected:
        return []
    remedy = "Choose the champion with `dynupdate rollback --to VERSION --by NAME --reason TEXT`."
    if found is None:
        raise StrayChampionError(f"Someone removed the alias `champion` from version {expected} in MLflow. {remedy}")
    if (model := history.model_of(found)) is None or not _same_terms(writer, model):
        raise StrayChampionError(
            f"Someone moved the alias `champion` to version {found}, which is not built on this baseline. {remedy}"
        )
    reason = f"Someone moved the alias `champion` from version {expected} to version {found} in MLflow."
    return [_record(config, writer, "alias", model, "unknown (in MLflow)", reason)]


def _record(config: Config, writer: Writer, kind: str, model: int, by: str, reason: str) -> Record:
    ledger, history = writer.ledger, writer.ledger.history
    old, chosen = ledger.model(history.line[-1].champion), ledger.model(model)
    new = replace(chosen, encoding=_present_encoding(writer, model))
    change: dict[str, Any] = {} if kind == "reject" else {"champion": model, "in_force_from": date.today()}
    if kind in ("approve", "rollback") and new != chosen:  # its older contract would score rows that ours refuse
        change |= {"champion": len(history.entries), "registers": True, "parent": history.entries[model].parent}
        change["revision"] = history.entries[model].revision
        reason += _RULES_KEPT.format(history.versions[model])
    elif change and not writer.has_version(version := history.versions[model]):
        raise InputError(f"Version {version} was deleted from the registry, so it cannot be champion; choose another.")
    held = history.held_candidate(history.line)
    challenger = history.line[-1].challenger if held and held.number == model else None  # the revision waits on
    entry = history.next_entry(history.line, kind=kind, by=by, reason=reason, challenger=challenger, **change)
    alerts = (
        [Alert(kind="champion-moved", text=f"{reason} That is recorded as their decision.")] if kind == "alias" else []
    )
    record = writer.log(record_of(config, history, entry, old, new, alerts=alerts), new if entry.registers else None)
    writer.promote(record)
    return record


def _challenger(writer: Writer, reviewed: int | None) -> int:
    history = writer.ledger.history
    model = history.line[-1].challenger
    if model is None:
        raise InputError("No challenger is waiting: any earlier candidate was decided or superseded.")
    if (held := history.held_candidate(history.line)) and history.versions[held.number] == reviewed:
        return held.number
    reviewed = reviewed or writer.ledger.aliases.get(CHALLENGER)  # someone may have moved it in MLflow
    if reviewed not in (None, history.versions[model]):
        raise InputError(
            f"Version {reviewed} is not the challenger: it was superseded, decided, or never a candidate. "
            f"Review version {history.versions[model]} instead, and name it with --version."
        )
    return model


def _last_decided(history: History) -> int | None:
    """The version that the newest entry approved or rejected. If a revision waits on, it was the champion's update."""
    before, decision = history.line[-2:]
    update = last_of(history.line, "period")
    return history.version_of(update.number if update and decision.challenger is not None else before.challenger)


def _rollback_target(writer: Writer, version: int | None) -> int:
    history = writer.ledger.history
    champion = history.line[-1].champion
    model = history.entries[champion].parent if version is None else history.model_of(version)
    if model is None and version is None:
        raise InputError("The champion is the baseline, so there is no earlier model to go back to.")
    if model is None or model not in {entry.champion for entry in history.entries}:
        raise InputError(f"Version {version} has never been champion; `dynupdate history` lists those that were.")
    if model == champion and writer.ledger.aliases.get(CHAMPION) == version:
        raise InputError(f"Version {version} is the champion already.")
    if not _same_terms(writer, model):
        raise InputError(f"Version {version} has the terms of a baseline that was since redone; choose a later one.")
    return model


def _same_terms(writer: Writer, model: int) -> bool:
    """But for the bounds that a tighter contract gives a curve."""
    chosen, present = writer.ledger.model(model).encoding, _present_encoding(writer, model)
    return _BOUNDS.sub("", str(chosen.terms)) == _BOUNDS.sub("", str(present.terms))


def _present_encoding(writer: Writer, model: int) -> Encoding:
    """That of the last champion with this model's design, or its own if there was none."""
    entries, line = writer.ledger.history.entries, writer.ledger.history.line
    alike = (entry.champion for entry in reversed(line) if entries[entry.champion].revision == entries[model].revision)
    return writer.ledger.model(next(alike, model)).encoding
