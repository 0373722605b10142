"""The one door for stored documents. An earlier format is upgraded in memory; nothing stored is ever rewritten."""

import json
from collections.abc import Callable
from typing import Any, Self

from dynupdate.documents import Part
from dynupdate.errors import InputError

FORMAT = 2
UNRECORDED = "(not recorded)"  # a part of a model's identity that an earlier format did not hold
Json = dict[str, Any]


def _memory_names_its_updater(old: Json) -> Json:
    state = {"intercept" if key == "level" else key: value for key, value in old.items()}
    return {"updater": "adaptive", "state": state}


def _identity_marks_what_it_lacks(old: Json) -> Json:
    return old | {"identity": old["identity"] and dict.fromkeys(["competing", "date"], UNRECORDED) | old["identity"]}


# By kind of document and the format that it upgrades from. A format that only added fields with defaults needs none.
_MIGRATIONS: dict[tuple[str, int], Callable[[Json], Json]] = {
    ("memory", 1): _memory_names_its_updater,
    ("entry", 1): _identity_marks_what_it_lacks,
}


def write_document(document: Json, indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT} | document, ensure_ascii=False, indent=indent)


def read_document(kind: str, text: str, what: str = "") -> Json:
    """The document as today's format has it. `what` names it in an error."""
    try:
        document: Json = json.loads(text)
        upgrades = range(stored := document.pop("format"), FORMAT)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"The stored {what or kind} is damaged; restore the store from a backup.") from None
    if stored > FORMAT:
        raise InputError(
            f"The stored {what or kind} has format {stored}, and this dynupdate reads up to format {FORMAT}. A newer "
            "release wrote it: upgrade dynupdate."
        )
    for number in upgrades:
        if migrate := _MIGRATIONS.get((kind, number)):
            document = migrate(document)
    return document


class Document(Part):
    def to_text(self) -> str:
        return write_document(self.model_dump(mode="json"))

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.model_validate(read_document(cls.__name__.lower(), text))
