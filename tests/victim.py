"""Runs a command in a real process that can be killed at a chosen write. Forking spares each one the imports."""

import multiprocessing
import os
import signal
import sys
import tempfile

import mlflow.store.model_registry.sqlalchemy_store
import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
import requests
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from sqlalchemy import Engine, event
from sqlalchemy.orm import configure_mappers

import dynupdate.job.run  # noqa: F401
from tests.folder import attempt

configure_mappers()
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.victim"])


def start(project, *arguments, fault_at=None, fault=signal.SIGKILL, own_host=False):
    """`fault` is a signal, or "full disk". With `own_host`, no other process can tell whether this one lives."""
    command = [*map(str, arguments), "--config", str(project.path)]
    process = _forks.Process(target=_run, args=(command, fault_at, fault, project.folder if own_host else None))
    process.start()
    return process


def _run(command, fault_at, fault, private_folder):
    if private_folder:
        tempfile.tempdir = tempfile.mkdtemp(dir=private_folder)
    sys.modules["dynupdate.job.stages"].RETRY_DELAYS = (0.1,)
    writes, dirty = [], set()

    def before_write():
        writes.append(None)
        if len(writes) != fault_at:
            return
        if fault == "full disk":
            import resource

            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        else:
            os.kill(os.getpid(), fault)

    @event.listens_for(Engine, "before_cursor_execute")
    def note_change(connection, cursor, statement, *_):
        if statement.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")):
            dirty.add(connection)

    @event.listens_for(Engine, "commit")
    def before_commit(connection):
        if connection in dirty:
            dirty.discard(connection)
            before_write()

    def preceded(function, is_write):
        def wrapper(*arguments, **options):
            if is_write(*arguments):
                before_write()
            return function(*arguments, **options)

        return wrapper

    LocalArtifactRepository.log_artifacts = preceded(LocalArtifactRepository.log_artifacts, lambda *_: True)
    requests.Session.send = preceded(requests.Session.send, lambda _, r: r.method != "GET" and "search" not in r.url)
    result = attempt(*command)
    if result.code and fault != "full disk":
        print(result.err, file=sys.stderr)
    os._exit(result.code)
