"""Keeps the champion in memory, and replaces it when the alias moves."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dynupdate.config import Config
from dynupdate.errors import SAFE_TO_SHOW, InputError, describe_unexpected
from dynupdate.job import base
from dynupdate.job.queries import existing, model_number
from dynupdate.ledger.ledger import CHAMPION
from dynupdate.scoring.model import Model

SECONDS_BETWEEN_LOOKS = 2.0


class Champion(NamedTuple):
    """One value, so that a request cannot take its number from one version and its equation from another."""

    version: int
    model: Model
    run_id: str  # a store that was restored from a backup may give the same number to another equation


class Follower:
    def __init__(self, config: Config, tell: Callable[[str], None]) -> None:
        self.config, self.tell = config, tell
        self.champion = self._read(None)
        self.problem: str | None = None  # why the last look failed
        self._confirmed_at = time.monotonic()

    @property
    def seconds_since_confirmed(self) -> float:
        return time.monotonic() - self._confirmed_at

    def look(self) -> None:
        """Whatever is wrong with the store, the champion that was last read goes on serving."""
        before, failed_before = self.champion, self.problem
        try:
            self.champion = self._read(before)
        except Exception as error:
            self.problem = str(error) if isinstance(error, SAFE_TO_SHOW) else describe_unexpected(error, private=True)
            if self.problem != failed_before:
                self.tell(f"Still serving version {before.version}, as the champion cannot be read. {self.problem}")
            return
        self.problem, self._confirmed_at = None, time.monotonic()
        if self.champion is not before or failed_before:
            self.tell(f"Serving version {self.champion.version}.")

    @contextmanager
    def following(self) -> Iterator[None]:
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(SECONDS_BETWEEN_LOOKS):
                self.look()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _read(self, known: Champion | None) -> Champion:
        with existing(self.config) as ledger:
            if (version := ledger.aliases.get(CHAMPION)) is None:
                raise InputError(
                    f'"{self.config.name}" has no alias `champion`. Choose the champion with '
                    "`dynupdate rollback --to VERSION --by NAME --reason TEXT`."
                )
            number = model_number(ledger, version)
            run_id = ledger.history.entries[number].run_id
            if known and (known.version, known.run_id) == (version, run_id):
                return known
            model = ledger.model(number)
        base.load(self.config, model.encoding)  # before the switch, so that no request waits for it or needs the store
        return Champion(version, model, run_id)
