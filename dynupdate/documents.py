"""What every stored document has in common: JSON, with a format number that is checked before anything else."""

import hashlib
import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from dynupdate.errors import InputError


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def parse_document(text: str, what: str, newest_format: int) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(text)
        newer = document["format"] > newest_format
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The stored {what} is damaged; restore the store from a backup.") from None
    if newer:
        raise InputError(
            f"The stored {what} has format {document['format']}, and this dynupdate reads up to format "
            f"{newest_format}. A newer release wrote it: upgrade dynupdate."
        )
    return document


class Part(BaseModel):
    """A piece of a stored document."""

    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)


class Document(Part):
    FORMAT: ClassVar[int] = 1

    def to_text(self) -> str:
        return json.dumps({"format": self.FORMAT} | self.model_dump(mode="json"), ensure_ascii=False)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.model_validate(parse_document(text, cls.__name__.lower(), cls.FORMAT))
