"""Writes results into a user's folder, replacing only what dynupdate itself put there."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from dynupdate.errors import InputError
from dynupdate.files import write_file

RECEIPT = ".dynupdate-wrote"  # a line for each file: its digest and its name


def refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    """Call it before long work too, so that the refusal comes first."""
    if not (nearest := next(path for path in (folder, *folder.absolute().parents) if path.exists())).is_dir():
        raise InputError(f"{nearest} is a file; give --out a folder.")
    if foreign := [name for name in names if (folder / name).exists() and not _is_ours(folder, name)]:
        raise InputError(
            f"{folder} has {', '.join(foreign)}, which dynupdate did not write or which has been edited since; "
            "move that away, or choose another --out."
        )


def write_files(folder: Path, files: Mapping[str, bytes], outdated: Iterable[str] = ()) -> None:
    """`outdated` names files of an earlier run that would contradict the new ones."""
    refuse_to_overwrite(folder, files)
    folder.mkdir(parents=True, exist_ok=True)
    for name in outdated:
        if name not in files and _is_ours(folder, name):
            (folder / name).unlink()
    lines = {f"{hashlib.sha256(content).hexdigest()} {name}" for name, content in files.items()}
    with (folder / RECEIPT).open("a", encoding="utf-8") as receipt:  # first, so that a kill leaves no file unclaimed
        receipt.writelines(f"{line}\n" for line in sorted(lines - _receipt(folder)))
    for name, content in files.items():
        write_file(folder / name, [content])


def _is_ours(folder: Path, name: str) -> bool:
    if not (folder / name).is_file():
        return False
    with (folder / name).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {name}" in _receipt(folder)


def _receipt(folder: Path) -> set[str]:
    path = folder / RECEIPT
    return set(path.read_text(encoding="utf-8", errors="replace").splitlines()) if path.exists() else set()
