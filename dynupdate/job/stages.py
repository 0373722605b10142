"""How the job's steps are called, and the one rule for calling them again. Under Prefect, a task wraps this."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from dynupdate.errors import UnavailableError

T = TypeVar("T")
RETRY_DELAYS = (0.5, 2.0, 5.0)  # seconds


class Stage(Protocol):
    def __call__(self, verb: str, subject: str, work: Callable[[], T]) -> T:
        """Does `work`, and does it again after an UnavailableError. Every step is safe to repeat."""


def directly(verb: str, subject: str, work: Callable[[], T], warn: Callable[[str], None] = lambda text: None) -> T:
    for delay in RETRY_DELAYS:
        try:
            return work()
        except UnavailableError as error:
            warn(f"Trying to {verb} {subject} again in {delay:g} s. {error}")
            time.sleep(delay)
    return work()
