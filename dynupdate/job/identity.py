"""What the record says about a config: what may never change under its name, and what may."""

import re
from pathlib import PurePath
from typing import Any

from dynupdate.config import Config
from dynupdate.config.data import Reversal
from dynupdate.documents import digest
from dynupdate.errors import InputError
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.formats import UNRECORDED
from dynupdate.ledger.history import baseline_of
from dynupdate.model.identity import is_design, purpose_of


def check_identity(config: Config, line: list[Entry]) -> None:
    """What not even a revision may change."""
    if not line:
        return
    then = {key: value for key, value in (baseline_of(line).identity or {}).items() if not is_design(key)}
    now = purpose_of(config)
    if changed := [key for key in then | now if then.get(key) not in (now.get(key), UNRECORDED)]:
        raise InputError(
            *(
                f'`{key}` has changed from "{then.get(key, "")}" to "{now.get(key, "")}", which would make '
                f'"{config.name}" a different model. Change it back, or give the new model its own `name`.'
                for key in changed
            )
        )


def source_of(config: Config, given: bool) -> str:
    """Where the rows came from. An address could hold a password, and a query's values could name patients."""
    data = config.data
    if given:
        return "a DataFrame"
    if not data.query:
        return PurePath(data.source).name
    query = re.sub(r"(?s)--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'|\"[^\"]*\d[^\"]*\"|\b\d[\w.]*", "?", data.query)
    return f"{' '.join(query.split())[:2000]} (values withheld; digest {digest(data.query)})"


def policy_of(config: Config) -> dict[str, Any]:
    return config.update.model_dump() | {"window": config.update.window_size}


def settings_of(config: Config, identity: dict[str, str]) -> dict[str, str]:
    timing = config.data.model_dump(include={"horizon", "reporting_delay", "event_name", "event_is"})
    return {key: str(value) for key, value in (identity | reversals_of(config) | policy_of(config) | timing).items()}


def reversals_of(config: Config) -> dict[str, str]:
    """They show later on that a period's rows were read in the champion's unit or coding."""
    return {f"reversed {each.name}": each.rule for each in config.data.conversions if isinstance(each, Reversal)}


def fingerprint_of(config: Config, identity: dict[str, str]) -> str:
    """Of all that shapes a record. Where the rows and the store are does not, and could hold a password."""
    return digest(config.review.model_dump_json() + repr((settings_of(config, identity), config.rules)))
