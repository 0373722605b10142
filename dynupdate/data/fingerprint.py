"""A period's fingerprint: the sum of its rows' hashes, so that their order does not matter.

Fingerprints are stored for years and compared with today's. Nothing here may change, or rest on a library's own hash.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from dynupdate.scoring.columns import NO_NUMBER
from dynupdate.stats.logistic import Floats

Hashes = NDArray[np.uint64]
_MISSING = 1 << 32
_SIGNS = np.where(np.arange(256)[:, None] & (1 << np.arange(8)), 1, -1)  # by the bits of each byte


def of_numbers(numbers: Floats) -> Hashes:
    """At single precision, which is all that some formats keep."""
    with np.errstate(over="ignore", invalid="ignore"):
        bits = (numbers.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)  # -0 + 0 is 0
    bits[~np.isfinite(numbers)] = _MISSING
    return bits


def of_labels(keys: Sequence[str], numbers: Floats) -> Hashes:
    """A label that reads as a number hashes as that number, since another format would store it as one."""
    hashes = of_numbers(numbers)
    for position in np.flatnonzero(np.isnan(numbers)).tolist():
        if (key := keys[position]) not in NO_NUMBER and key.lstrip("+-") != "inf":
            hashes[position] = int.from_bytes(blake2b(key.encode(), digest_size=8).digest(), "little")
    return hashes


def mixed(state: Hashes, cells: Hashes) -> Hashes:
    """Each row's hash after one more cell. The step is one to one, so a single changed cell always shows."""
    state = state ^ cells
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(29)
    return state


def of_period(rows: Hashes) -> str:
    return f"{int(_stirred(rows).sum(dtype=np.uint64)):016x}"


def sketch_of(rows: Hashes) -> tuple[int, ...]:
    """Sums to which each row adds 1 or -1 by its hash (Alon, Matias and Szegedy 1999)."""
    octets = _stirred(rows).astype("<u8", copy=False).view(np.uint8).reshape(-1, 8)
    counts = np.array([np.bincount(octets[:, place], minlength=256) for place in range(4)])
    return tuple((counts @ _SIGNS).ravel().tolist())


def rows_apart(one: Sequence[int], other: Sequence[int]) -> float:
    """From two sketches, roughly how many rows are in one period and not in the other."""
    return float(np.mean(np.subtract(one, other) ** 2)) if one and other else 0.0


def _stirred(rows: Hashes) -> Hashes:
    """Further mixing, so that two patients who swap outcomes change a sum."""
    for constant in (0x9E3779B97F4A7C15, 0x94D049BB133111EB):
        rows = mixed(rows, np.full(1, constant, np.uint64))
    return rows
