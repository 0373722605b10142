"""One writer at a time among hosts that share an MLflow server.

MLflow has no lock, but a run's parameter can be written only once. Turn n belongs to whoever writes parameter n.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from dynupdate.errors import UnavailableError
from dynupdate.ledger.store import REFUSED, tolerating

SILENCE = 30.0  # seconds without a heartbeat after which a holder on another host counts as dead


class Lease:
    def __init__(self, client: MlflowClient, run_id: str, on_wait: Callable[[], None]) -> None:
        self._client, self._run_id, self._on_wait = client, run_id, on_wait
        self._token = uuid.uuid4().hex
        self._alive = FileLock(_proof_of_life(self._token))
        self._stop = threading.Event()
        self._heart = threading.Thread(target=self._beat_until_stopped, daemon=True)
        self._turn, self._confirmed = 0, 0.0

    def __enter__(self) -> Self:
        self._alive.acquire()
        try:
            self._wait_for_turn()
        except BaseException:
            self._alive.release()
            raise
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._heart.join()
        self._alive.release()
        with suppress(MlflowException):  # if the server is down, the free file tells this host that the turn is over
            self._client.set_tag(self._run_id, "heartbeat", f"{self._token} done")
            _proof_of_life(self._token).unlink(missing_ok=True)

    def confirm(self) -> None:
        """Call before a write. A process that was suspended may have lost its turn meanwhile."""
        if abs(time.time() - self._confirmed) > SILENCE / 3:
            self._beat()

    def _wait_for_turn(self) -> None:
        heard, heard_at = None, 0.0
        while True:
            run = self._client.get_run(self._run_id)
            if run.info.lifecycle_stage != "active":  # a deleted run refuses every claim
                self._client.restore_run(self._run_id)
            data = run.data
            self._turn = len(data.params)
            holder, beat = data.params.get(str(self._turn - 1)), data.tags.get("heartbeat")
            if heard != (holder, beat):
                heard, heard_at = (holder, beat), time.monotonic()
            if not holder or beat == f"{holder} done" or _died_here(holder) or time.monotonic() - heard_at > SILENCE:
                self._confirmed = time.time()
                with tolerating(REFUSED):
                    self._client.log_param(self._run_id, str(self._turn), self._token, synchronous=True)
                    return
            self._on_wait()
            time.sleep(0.25)

    def _beat(self) -> None:
        now = time.time()
        self._client.set_tag(self._run_id, "heartbeat", f"{self._token} {now}", synchronous=True)
        if len(self._client.get_run(self._run_id).data.params) != self._turn + 1:
            raise UnavailableError("This run stalled for too long, and another took over its work.")
        self._confirmed = now

    def _beat_until_stopped(self) -> None:
        while not self._stop.wait(SILENCE / 10):
            with suppress(MlflowException, UnavailableError):  # `confirm` reports it, in the thread that writes
                self._beat()


def _proof_of_life(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"dynupdate-{uuid.UUID(token).hex}.lock")


def _died_here(token: str) -> bool:
    """The system frees a dead process's file lock, so a holder on this host need not be waited for."""
    with suppress(OSError):  # still locked, or another user's
        if _proof_of_life(token).exists():
            with FileLock(_proof_of_life(token), blocking=False):
                return True
    return False
