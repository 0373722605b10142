"""What the pieces of every stored document have in common."""

import hashlib

from pydantic import BaseModel, ConfigDict


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)
