"""The write order that makes each decision happen exactly once.

1. `log` creates a run and uploads its documents. Nothing depends on them yet.
2. `log` then writes the entry to the ledger. That one write is the decision.
3. `promote` carries the newest entry out: version, tags, aliases, then the end of its run. Each part is repeatable.

After a kill, `recover` discards a run that stopped in 1 and repeats 3.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from filelock import FileLock, Timeout
from mlflow.entities import Metric, Param, Run, RunTag

from dynupdate.documents import digest
from dynupdate.errors import UnavailableError
from dynupdate.ledger.entry import EQUATION, MEMORY, RECORD, Entry
from dynupdate.ledger.formats import Json, write_document
from dynupdate.ledger.history import History
from dynupdate.ledger.lease import Lease
from dynupdate.ledger.ledger import CHALLENGER, CHAMPION, LEASE_TAG, LEDGER_TAG, MOVED_TAG, Ledger
from dynupdate.ledger.packaging import model_files
from dynupdate.ledger.record import Record
from dynupdate.ledger.served import VERSION_FILE
from dynupdate.ledger.store import EXISTS, MISSING, REFUSED, every, tolerating
from dynupdate.scoring.model import Model

ENTRY_TAG = "dynupdate.entry"
_LONGEST_ENTRY = 6000  # MLflow would cut a longer parameter
OVERVIEW, DESCRIPTION = "Overview", "mlflow.note.content"


class Descriptions(NamedTuple):
    """A record in words, for MLflow's pages."""

    run: str
    version: str


Describe = Callable[[Record, History], Descriptions]


class Writer:
    """Exists only while this process holds the model's lock: see `writing`."""

    def __init__(self, ledger: Ledger, describe: Describe, confirm_lock: Callable[[], None]) -> None:
        self.ledger, self.describe, self.confirm_lock = ledger, describe, confirm_lock
        self.store, self.client, self.name = ledger.store, ledger.store.client, ledger.name
        self._registering: int | None = None  # the entry whose version is known not to exist yet

    @cached_property
    def experiment_id(self) -> str:
        return self.store.experiment(self.name, "Kept by dynupdate: one run per period. Start with the run Overview.")

    def log(
        self,
        record: Record,
        model: Model | None = None,
        memory: Json | None = None,
        attachments: Mapping[str, str | bytes] | None = None,
    ) -> Record:
        """Returns the record with its entry as the ledger has it."""
        self.confirm_lock()
        entry = record.entry
        run = self._new_run(entry.title, entry)
        documents = model_files(model) if model else {}
        documents[RECORD] = record.to_text()
        if memory:
            documents[MEMORY] = write_document(memory)
        self.store.upload(run, {**documents, **(attachments or {})})
        starts_line = entry.kind == "redo" or entry.number == 0
        stored = {
            "run_id": run.info.run_id,
            "overview_run_id": self._new_run(OVERVIEW, entry).info.run_id if starts_line else None,
            "digests": {path: digest(documents[path]) for path in (RECORD, MEMORY, EQUATION) if path in documents},
        }
        entry = self._append(entry.model_copy(update=stored))
        if model:
            self.ledger.models[entry.number] = model
        return record.model_copy(update={"entry": entry})

    def promote(self, record: Record) -> None:
        history, entry = self.ledger.history, record.entry
        if entry.registers and entry.number not in history.versions:
            self._register(record)
        self.client.log_batch(
            entry.run_id,
            [Metric(k, v, int(entry.at.timestamp() * 1000), 0) for k, v in record.metrics().items()],
            [Param(key, value[:6000]) for key, value in record.settings.items()],
            [RunTag(key, value) for key, value in self._run_tags(record).items()],
            synchronous=True,
        )
        self._move_aliases(entry)
        for displaced in history.displaced:
            self._mark_superseded(displaced)
        if entry.overview_run_id:
            self.client.set_terminated(entry.overview_run_id)
        self.client.set_terminated(entry.run_id)

    def recover(self) -> None:
        entries = self.ledger.history.entries
        if self.ledger.unfinished():
            for run_id in filter(None, (entries[-1].run_id, entries[-1].overview_run_id)):
                if self.client.get_run(run_id).info.lifecycle_stage != "active":  # someone tidied the crash away
                    self.client.restore_run(run_id)
            self.promote(self.ledger.record(entries[-1]))
        recorded = {run_id for entry in entries for run_id in (entry.run_id, entry.overview_run_id)}
        experiments = [self.experiment_id, self.store.experiment(self.ledger.experiment_name)]
        for run in list(every(self.client.search_runs, experiments, "attributes.status = 'RUNNING'")):
            if run.info.experiment_id != self.experiment_id:
                with tolerating(REFUSED):  # a first run that lost the race to set up may be deleting it
                    self.client.set_terminated(run.info.run_id, "KILLED")
            elif ENTRY_TAG in run.data.tags and run.info.run_id not in recorded:
                self.client.set_terminated(run.info.run_id, "KILLED")
        # In two passes, so that a kill between ending a run and deleting it is mended too.
        for run in list(every(self.client.search_runs, [self.experiment_id], "attributes.status = 'KILLED'")):
            if ENTRY_TAG in run.data.tags and run.info.run_id not in recorded:
                self.client.delete_run(run.info.run_id)

    def set_alias(self, alias: str, version: int | None) -> None:
        if self.ledger.aliases.get(alias) == version:
            return
        self.confirm_lock()
        if version is None:
            self.client.delete_registered_model_alias(self.name, alias)
            del self.ledger.aliases[alias]
        else:
            self.client.set_registered_model_alias(self.name, alias, str(version))
            self.ledger.aliases[alias] = version

    def set_tag(self, key: str, value: str | None) -> None:
        """On the registered model."""
        if value is None and key in self.ledger.tags:
            self.client.delete_registered_model_tag(self.name, key)
        elif value is not None and self.ledger.tags.get(key) != value:
            self.client.set_registered_model_tag(self.name, key, value)

    def has_version(self, version: int) -> bool:
        with tolerating(MISSING):
            return bool(self.client.get_model_version(self.name, str(version)))
        return False

    def _run_tags(self, record: Record) -> dict[str, str]:
        entry, history = record.entry, self.ledger.history
        alarms = record.evaluation and ", ".join(f"{model}: {chart}" for model, chart in record.evaluation.alarms)
        return {DESCRIPTION: self.describe(record, history).run} | _tags(
            kind=entry.kind,
            period=entry.period if entry.kind == "period" else None,
            action=entry.action,
            reason=entry.reason,
            by=entry.by,
            champion=history.version_of(entry.champion),
            challenger=history.version_of(entry.challenger),
            drift_alarm=alarms or None,
            data_fingerprint=entry.tally and entry.tally.fingerprint,
        )

    def _new_run(self, name: str, entry: Entry) -> Run:
        return self.client.create_run(self.experiment_id, tags={ENTRY_TAG: str(entry.number)}, run_name=name)

    def _append(self, entry: Entry) -> Entry:
        while len(entry.to_text()) > _LONGEST_ENTRY and len(entry.reason) > 3:  # the record keeps the whole reason
            entry = entry.model_copy(update={"reason": entry.reason[: len(entry.reason) // 2] + "…"})
        self.confirm_lock()
        with tolerating(REFUSED):
            self._write_once(f"entry.{entry.number:06}", entry.to_text())
            self.ledger.history.add(entry)
            self._registering = entry.number
            return entry
        self.ledger.reload()
        head = self.ledger.history.entries[-1]
        if head.digests[RECORD] != entry.digests[RECORD]:
            raise UnavailableError("Another run recorded a decision meanwhile; run again.")
        return head  # our own earlier attempt, whose answer was lost

    def _write_once(self, key: str, value: str) -> None:
        self.client.log_param(self.ledger.tags[LEDGER_TAG], key, value, synchronous=True)

    def _register(self, record: Record) -> None:
        entry, history = record.entry, self.ledger.history
        first_attempt, self._registering = self._registering == entry.number, None
        found = [] if first_attempt else self.client.search_model_versions(f"run_id = '{entry.run_id}'")
        if not (ours := [version for version in found if version.name == self.name]):
            self.confirm_lock()
            tags = _tags(period=entry.period, parent=history.version_of(entry.parent), action=entry.action)
            description = self.describe(record, history).version
            source = f"runs:/{entry.run_id}/model"
            ours = [self.client.create_model_version(self.name, source, entry.run_id, tags, description=description)]
        number = min(int(version.version) for version in ours)
        self.store.upload(self.client.get_run(entry.run_id), {f"model/{VERSION_FILE}": str(number)})
        self._write_once(f"version.{entry.number:06}", str(number))
        history.versions[entry.number] = number

    def _move_aliases(self, entry: Entry) -> None:
        history = self.ledger.history
        self.ledger.reload_aliases()
        before, after = history.previous, history.line[-1]
        # If a person has moved the champion meanwhile it stays, and the next look records their decision.
        untouched = self.ledger.aliases.get(CHAMPION) in (None, before and history.version_of(before.champion))
        if (untouched and (before is None or before.champion != after.champion)) or entry.kind == "rollback":
            self._note_if_late(entry, history.versions[after.champion])
            with tolerating(MISSING):  # someone deleted the version, which the next look reports
                self.set_alias(CHAMPION, history.versions[after.champion])
        challenger = history.version_of(after.challenger)
        if challenger is None or self.has_version(challenger):
            self.set_alias(CHALLENGER, challenger)

    def _note_if_late(self, entry: Entry, version: int) -> None:
        """After a crash, the old champion goes on serving until the next run."""
        now = datetime.now(UTC)
        if now - entry.at > timedelta(minutes=1) and self.ledger.aliases.get(CHAMPION) != version:
            self.client.set_tag(self.ledger.tags[LEDGER_TAG], f"{MOVED_TAG}{entry.number}", now.isoformat())
            self.ledger.moved_late[entry.number] = now

    def _mark_superseded(self, entry: Entry) -> None:
        names = {entry.run_id: entry.title, entry.overview_run_id: OVERVIEW}
        for run_id, name in names.items():
            if run_id:
                self.mark_run_superseded(run_id, name)
        if entry.registers:
            with tolerating(MISSING):  # someone deleted it
                version = str(self.ledger.history.versions[entry.number])
                self.client.set_model_version_tag(self.name, version, "superseded", "true")

    def mark_run_superseded(self, run_id: str, name: str) -> None:
        with tolerating(MISSING, REFUSED):  # someone deleted it
            tags = [RunTag("superseded", "true"), RunTag("mlflow.runName", f"{name} (superseded)")]
            self.client.log_batch(run_id, tags=tags, synchronous=True)


def _tags(**values: object) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value is not None}


@contextmanager
def writing(ledger: Ledger, describe: Describe, on_wait: Callable[[], None]) -> Iterator[Writer]:
    """Waits for the model's lock, then finishes whatever an earlier run left undone. A dead run holds no lock."""
    ledger.check_writable()
    with ExitStack() as stack:
        if database := ledger.store.location.database:
            lock = FileLock(f"{database}.{digest(ledger.name)}.lock")
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                on_wait()
                stack.enter_context(lock.acquire())
            _set_up(ledger)
            writer = Writer(ledger, describe, lambda: None)
        else:
            _set_up(ledger)
            lease = stack.enter_context(Lease(ledger.store.client, ledger.tags[LEASE_TAG], on_wait))
            writer = Writer(ledger, describe, lease.confirm)
        ledger.reload()
        writer.recover()
        yield writer


def _set_up(ledger: Ledger) -> None:
    """A model's name can be registered once only, so of several first runs exactly one gets to name the ledger."""
    ledger.reload_aliases()
    if ledger.tags:
        return
    client = ledger.store.client
    purpose = "dynupdate's own record of decisions. Deleting these runs stops the job."
    experiment = ledger.store.experiment(ledger.experiment_name, purpose)
    runs = {tag: client.create_run(experiment, run_name=tag).info.run_id for tag in (LEDGER_TAG, LEASE_TAG)}
    for run_id in runs.values():
        client.set_terminated(run_id)
    with tolerating(EXISTS):
        client.create_registered_model(ledger.name, runs)
    ledger.reload_aliases()
    for run_id in set(runs.values()) - set(ledger.tags.values()):
        client.delete_run(run_id)
