"""The one way to write a user's file: whole, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from dynupdate.errors import InputError


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes beside `path` and renames, so that a failure or a kill keeps the file that was there."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            _replace(path.resolve(), chunks)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Mend that, or name another file.") from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".dynupdate-{uuid.uuid4().hex}")
    try:
        with aside.open("xb") as file:
            if path.exists():
                path.open("ab").close()  # fails if it is read-only, which a rename would ignore
                shutil.copymode(path, aside)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
