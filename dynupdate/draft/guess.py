"""One line of a drafted config."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Guess:
    key: str
    value: str | list[str]  # empty where nothing could be guessed
    comment: str = ""
    sure: bool = True

    @property
    def to_edit(self) -> bool:
        return not self.sure or self.value == ""

    def __str__(self) -> str:
        setting = f"{self.key} = {quoted(self.value)}"
        if self.to_edit:
            return f"# {setting:28}  # EDIT: {self.comment}"
        return f"{setting:30}  # {self.comment}" if self.comment else setting


def quoted(value: str | list[str]) -> str:
    """As TOML, on one line."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
