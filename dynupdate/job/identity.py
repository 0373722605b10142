"""What the record says about a config: what may never change under its name, and what may."""

from typing import Any

from dynupdate.config import Config
from dynupdate.documents import digest
from dynupdate.errors import InputError
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.history import last_of


def identity_of(config: Config) -> dict[str, str]:
    """A long formula is known by its start and its digest, so that the entry fits the ledger."""
    return {
        key: value if len(value) <= 600 else f"{value[:500]}… {digest(value)}"
        for key, value in config.identity().items()
    }


def check_identity(config: Config, line: list[Entry]) -> None:
    if (baseline := last_of(line, "baseline")) is None:
        return
    then, now = baseline.identity or {}, identity_of(config)
    if changed := [key for key in then | now if then.get(key) != now.get(key)]:
        raise InputError(
            *(
                f'`{key}` has changed from "{then.get(key, "")}" to "{now.get(key, "")}", which would make '
                f'"{config.name}" a different model. Change it back, or give the new model its own `name`.'
                for key in changed
            )
        )


def policy_of(config: Config) -> dict[str, Any]:
    return config.update.model_dump() | {"window": config.update.window_size}


def settings_of(config: Config) -> dict[str, str]:
    timing = config.data.model_dump(include={"horizon", "reporting_delay"})
    return {key: str(value) for key, value in (identity_of(config) | policy_of(config) | timing).items()}


def fingerprint_of(config: Config) -> str:
    """Of all that shapes a record. Where the rows and the store are does not, and could hold a password."""
    return digest(config.review.model_dump_json() + repr((settings_of(config), config.rules)))
