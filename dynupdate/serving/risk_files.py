"""Risks as a file, in the format that its name promises."""

import re
from pathlib import Path

from dynupdate.errors import InputError

_CSV = (".csv", ".txt", ".dat", ".out", ".tmp")


def check_format(path: Path) -> None:
    if re.fullmatch(r"\.[a-z][a-z0-9]*", suffix := path.suffix.lower()) and suffix not in _CSV:
        raise InputError(f"`predict` cannot write a {suffix} file; give --out a name that ends in .csv.")
