"""Runs independent tasks here, on this machine's cores or on a Dask cluster, with the same results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from dynupdate.errors import InputError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Done = TypeVar("Done")
Progress = Callable[[int, int], None]

WORTH_SPREADING = 4.0  # seconds of work, below which starting workers costs more than it saves
CLUSTER_WAIT = 30  # seconds for the scheduler to answer, and for it to have a worker


@dataclass(frozen=True)
class Spread:
    workers: int | None = None  # local ones; by default every core, if the job is large enough
    cluster: str | None = None  # the address of a Dask scheduler
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"`workers` is {self.workers}; give 1 or more.")
        if self.workers is not None and self.cluster:
            raise InputError("A cluster brings its own workers; give `workers` or `cluster`, not both.")

    def map(
        self,
        work: Callable[[Shared, Task], Done],
        shared: Shared,
        tasks: Sequence[Task],
        *,
        seconds: float,
        threads: bool = False,
    ) -> list[Done]:
        """`work(shared, task)` for each task, in order. `seconds` is a rough guess at the whole on one core.

        `threads` suits work on long arrays: numpy then lets go of the interpreter, and `shared` is not copied.
        """
        results: list[Done] = []
        # A sum that BLAS splits among threads is rounded differently, so results would depend on their number.
        with threadpool_limits(1):
            if self.cluster:
                running = _on_cluster(self.cluster, work, shared, tasks)
            elif len(tasks) > 1 and (self.workers > 1 if self.workers else seconds > WORTH_SPREADING):
                running = _on_cores(self.workers, threads, work, shared, tasks)
            else:
                running = (work(shared, task) for task in tasks)
            for result in running:
                results.append(result)
                if self.progress:
                    self.progress(len(results), len(tasks))
        return results


def _on_cores(workers: int | None, threads: bool, work: Any, shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    # Unlike multiprocessing, joblib's workers do not import the caller's script, so it needs no `__main__` guard.
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(
        min(workers or cpu_count(), len(tasks)),
        backend="threading" if threads else "loky",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,  # else large arrays, which hold patients, would travel through temporary files
    )
    calls = (delayed(work)(shared, task) if threads else delayed(_alone)(task, work, shared) for task in tasks)
    yield from pool(calls)


def _on_cluster(address: str, work: Any, shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    raise NotImplementedError


def _alone(task: Any, work: Any, shared: Any) -> Any:
    with threadpool_limits(1):
        return work(shared, task)
