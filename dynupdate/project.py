"""The Python API. The command line and the flows are thin layers over it.

What brings in MLflow or the study is imported by the method that needs it, so that the other commands start quickly.
"""

import os
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from dynupdate.config import Config, load_config
from dynupdate.data.spreadsheet import csv_chunks
from dynupdate.errors import InputError
from dynupdate.export import write_export
from dynupdate.files import write_file
from dynupdate.job import queries
from dynupdate.job.check import Check, check
from dynupdate.job.fleet import run_fleet, update_in_process
from dynupdate.job.plan import Request
from dynupdate.job.status import Status, status
from dynupdate.ledger.location import TRACKING_URI, pinned
from dynupdate.model.coefficient_table import coefficient_table
from dynupdate.scoring.model import Model
from dynupdate.serving.destination import Destination, destination
from dynupdate.serving.patients import Patients
from dynupdate.serving.predict import Scorer
from dynupdate.update.updater import Updater

if TYPE_CHECKING:
    from dynupdate.draft.project_files import Draft
    from dynupdate.job.decisions import Choice
    from dynupdate.job.revise import Revised
    from dynupdate.job.run import Hooks, RunResult
    from dynupdate.study.repeat import Repeated
    from dynupdate.study.results import Study

Day = date | str  # text is ISO: "2024-03-31"
Progress = Callable[[int, int], None]  # is told (done, total)

_HISTORY = [
    *("period", "patients", "events", "brier", "baseline_brier", "action", "reason", "version", "challenger"),
    *("in_force_from", "at", "run_id", "decisions"),
]


class StoppedError(InputError):
    """Bad data stop a run at some period. `result` is what the run, or the check, made of the periods before it."""

    result: Any


class Project:
    """One risk model: its config, its source of patients and its store.

    Each method does what the command of the same name does. `data` is a DataFrame that stands in for the config's
    `source`, and `as_of` acts as on an earlier day. Bad input raises `InputError`. A config file is read anew for
    each call, so an edit to it takes effect at once.
    """

    def __init__(
        self, config: str | Path | Config = "dynupdate.toml", *, on_wait: Callable[[], None] = lambda: None
    ) -> None:
        """`on_wait` is called when a decision has to wait for a run that is at work on the same model."""
        if not isinstance(config, str | os.PathLike | Config):
            raise InputError("Give Project a config file's path, or `dynupdate.Config(**tables)`.")
        self._config = config if isinstance(config, Config) else load_config(config).path
        self._tracking_uri = os.environ.get(TRACKING_URI)  # `mlflow.set_tracking_uri` may change it later
        self._on_wait = on_wait

    def __repr__(self) -> str:
        return f"<Project {self._config.name if isinstance(self._config, Config) else self._config}>"

    @property
    def config(self) -> Config:
        config = self._config if isinstance(self._config, Config) else load_config(self._config)
        return config if os.environ.get(TRACKING_URI) == self._tracking_uri else pinned(config, self._tracking_uri)

    def check(self, *, data: pd.DataFrame | None = None, as_of: Day | None = None) -> Check:
        """Tries the data contract and counts the rows of each period. Nothing is stored.

        Raises `StoppedError` where a run would stop.
        """
        result = check(self.config, Request(_day(as_of), data=data))
        _raise_problems(result)
        return result

    def run(
        self, *, data: pd.DataFrame | None = None, as_of: Day | None = None, hooks: "Hooks | None" = None
    ) -> "RunResult":
        """Processes every period that has matured and is not yet recorded. It needs no Prefect.

        Raises `StoppedError` at a period with bad data; those before it stay recorded. `hooks` follow the progress.
        """
        return self.backfill(data=data, as_of=as_of, hooks=hooks)

    def backfill(
        self,
        through: str | None = None,
        *,
        redo_from: str | None = None,
        data: pd.DataFrame | None = None,
        as_of: Day | None = None,
        hooks: "Hooks | None" = None,
    ) -> "RunResult":
        """Like `run`, but stops after the period `through`, and recomputes recorded periods from `redo_from` on."""
        from dynupdate.job.run import Hooks, run_job

        result = run_job(self.config, Request(_day(as_of), through, redo_from, data), hooks or Hooks())
        _raise_problems(result)
        return result

    def status(self, *, data: pd.DataFrame | None = None, as_of: Day | None = None) -> Status:
        """The champion, the challenger, what waits until when, and what needs attention."""
        return status(self.config, _day(as_of) or date.today(), data)

    def history(self) -> pd.DataFrame:
        """One row for each period, oldest first, with the keys of `history --json` as columns."""
        rows = queries.history(self.config)
        return pd.DataFrame(rows, columns=None if rows else _HISTORY).astype({"challenger": "Int64"})

    def revise(
        self,
        *,
        by: str,
        reason: str,
        trained_until: str | None = None,
        data: pd.DataFrame | None = None,
        as_of: Day | None = None,
    ) -> "Revised":
        """Builds the model that the config now describes as the challenger, and gives the evidence on it.

        `trained_until` is the last period that a new base, score or published equation was trained on.
        """
        from dynupdate.job.revise import revise

        return revise(self.config, by, reason, trained_until, Request(_day(as_of), data=data), self._on_wait)

    def approve(self, *, by: str, reason: str, version: int | None = None) -> dict[str, Any]:
        """Makes the challenger the champion, and gives the decision as recorded.

        `version` is the one that was reviewed: if it has been superseded, the approval is refused.
        """
        return self._decide("approve", by, reason, version)

    def reject(self, *, by: str, reason: str, version: int | None = None) -> dict[str, Any]:
        """Turns the challenger down. `version` and the result are as for `approve`."""
        return self._decide("reject", by, reason, version)

    def rollback(self, *, by: str, reason: str, to: int | None = None) -> dict[str, Any]:
        """Makes the version `to`, or else the champion's parent, the champion again."""
        return self._decide("rollback", by, reason, to)

    def accept(self, *, by: str, reason: str, data: pd.DataFrame | None = None) -> dict[str, Any]:
        """Lets the history stand though its rows have changed beyond ordinary corrections, so that runs go on."""
        from dynupdate.job.decisions import accept_rows

        return accept_rows(self.config, by, reason, data, self._on_wait)

    def predict(
        self,
        data: pd.DataFrame | str | Path | None = None,
        *,
        query: str | None = None,
        version: int | None = None,
        on: Day | None = None,
        out: str | Path | None = None,
        details: bool = False,
        special_group: bool = False,
    ) -> pd.DataFrame:
        """Scores patients with the champion, with `version`, or with the model in force `on` a day.

        `data` is a DataFrame, a file, a pattern of files, or the database of `query`; by default, the config's source.
        Gives the columns id, risk and problem, under a DataFrame's own index. A row that cannot be scored has no risk,
        and `problem` says why. `attrs["version"]` is the version that scored. `out` names a file to write too.
        `details` adds the version, an interval and each predictor's contribution. `special_group` says that these
        patients really are unlike the baseline's, and that no unit has changed.
        """
        config = self.config
        patients = Patients.of(data, query, config.data, config.folder)
        file = None if out is None else _destination(config, out, None, patients)
        version, model = _model(config, version, on)
        with (scorer := Scorer(model, version, details, special_group)).risks(patients) as risks:
            if file:
                file.write(risks)
            frame = risks.frame(patients.index)
        frame.attrs.update(scorer.summary(risks).items())
        return frame

    def write_risks(
        self,
        data: pd.DataFrame | str | Path | None = None,
        *,
        query: str | None = None,
        version: int | None = None,
        on: Day | None = None,
        out: str | Path | None = None,
        table: str | None = None,
        details: bool = False,
        special_group: bool = False,
    ) -> dict[str, Any]:
        """Like `predict`, for more rows than memory holds. It gives the `version`, the `patients` and those `scored`.

        The risks replace the file `out`, or the rows of `table`, in the database `out` or else the patients' own.
        """
        config = self.config
        patients = Patients.of(data, query, config.data, config.folder)
        target = _destination(config, out, table, patients)
        version, model = _model(config, version, on)
        with (scorer := Scorer(model, version, details, special_group)).risks(patients) as risks:
            target.write(risks)
        return scorer.summary(risks)

    def export(
        self,
        *,
        version: int | None = None,
        on: Day | None = None,
        out: str | Path | None = None,
        dialect: str | None = None,
        table: str | None = None,
    ) -> pd.DataFrame:
        """The table of coefficients, which `coefficients` in a config reads back. The version is as for `predict`.

        An `out` that ends in .sql, .R, .pmml or .xlsx gets the whole model, and any other gets the table as CSV.
        SQL is written in `dialect`, and scores `table`.
        """
        config = self.config
        version, model = _model(config, version, on)
        _refuse_to_overwrite_input(config, out)
        if write_export(model, version, config.name, None if out is None else Path(out), dialect, table):
            out = None
        return _delivered(pa.table(coefficient_table(model)).to_pandas(), version, out)

    def report(self, out: str | Path = "report.html") -> Path:
        """Writes the committee's report, one offline HTML file, from the stored aggregates alone."""
        from dynupdate.job.reporting import report_of

        out = Path(out)
        if out.is_file() and out.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out would overwrite {out}, which is not a web page; name a file that ends in .html.")
        write_file(out, [report_of(self.config, date.today()).encode()])
        return out

    def sites(self, *, data: pd.DataFrame | None = None, out: str | Path | None = None) -> pd.DataFrame:
        """Each site's observed against expected events, exactly, from the source. Nothing is stored.

        It holds small counts, so it is for the registry's own use. `out` names a CSV file to write too.
        """
        from dynupdate.job.sites import site_table

        config = self.config
        _refuse_to_overwrite_input(config, out)
        table = site_table(config, data)
        if out is not None:
            write_file(Path(out), csv_chunks(table))
        return table

    def compare(
        self,
        *,
        data: pd.DataFrame | None = None,
        strategies: Iterable[str | Updater] | None = None,
        intervals: Iterable[int] | None = None,
        windows: Iterable[int] | None = None,
        as_published: bool = False,
        through: str | None = None,
        out: str | Path | None = None,
        report: bool = True,
        log: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
    ) -> "Study":
        """What each strategy, interval and window would have done. It never touches the model registry.

        A strategy is a built-in one's name, or an instance of your own subclass of `dynupdate.Updater`.
        `out` is a folder for the results: all of them, or without `report` only summary.csv and periods.csv. `log`
        records them in MLflow too. `as_published` is the paper's design, with no outcome delay and no guards.
        `cluster` is the address of a Dask scheduler, to which the encoded rows are then sent.
        """
        from dynupdate.study.compare import compare
        from dynupdate.study.publish import check_folder, publish

        if out is not None:
            check_folder(Path(out), report=report)
        elif log:
            raise InputError("`log` records the files of a study; name a folder for them with `out`.")
        study = compare(
            self.config,
            data,
            strategies=strategies,
            intervals=intervals,
            windows=windows,
            as_published=as_published,
            through=through,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
        if out is not None and (run_id := publish(study, out, report=report, log=log)):
            study.notes.append(f"Logged as MLflow run {run_id}.")
        return study

    @staticmethod
    def init(
        data: pd.DataFrame | str | Path,
        config: str | Path = "dynupdate.toml",
        *,
        query: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> "Draft":
        """Drafts a config and a prefect.yaml from a DataFrame, a file, a pattern of files, or a database's `query`.

        It overwrites nothing. Settle the keys that the result lists in `to_edit`; then open the config as a Project.
        """
        from dynupdate.draft.project_files import write_draft

        return write_draft(data if isinstance(data, pd.DataFrame) else str(data), Path(config), query, encoding, sheet)

    @classmethod
    def demo(cls, folder: str | Path = ".") -> Self:
        """Sets up a simulated lung-transplant registry in `folder` and runs its 24 quarters."""
        from dynupdate.draft.project_files import write_demo

        project = cls(write_demo(Path(folder)))
        project.run()
        return project

    @staticmethod
    def simulate(
        drift: str = "gradual",
        *,
        seed: int = 0,
        volume: int = 456,
        event_rate: float = 0.178,
        out: str | Path | None = None,
    ) -> pd.DataFrame:
        """Nine years of a simulated registry that drifts, with `volume` patients a quarter after its baseline.

        `out` is a folder, or a .csv or .parquet file, for the registry and a config that reads it.
        """
        from dynupdate.study.registry_files import write_registry
        from dynupdate.study.simulate import simulate_registry

        registry = simulate_registry(drift, seed, volume, event_rate)
        if out is not None:
            write_registry(registry, Path(out))
        return registry

    @staticmethod
    def repeat(histories: int, *, out: str | Path | None = None, **options: Any) -> "Repeated":
        """`simulate --repeat`: compares strategies over many simulated registries, against their true risks.

        The options are `drift`, `seed`, `volume` and `event_rate` as for `simulate`, and `strategies`, `intervals`,
        `windows`, `as_published`, `workers`, `cluster` and `progress` as for `compare`. `out` is a folder for arms.csv
        and histories.csv.
        """
        from dynupdate.study.folder import refuse_to_overwrite, write_files
        from dynupdate.study.publish import as_csv
        from dynupdate.study.repeat import repeat

        if out is not None:
            refuse_to_overwrite(Path(out), ["arms.csv", "histories.csv"])
        result = repeat(histories, **options)
        if out is not None:
            write_files(Path(out), {"arms.csv": as_csv(result.summary), "histories.csv": as_csv(result.histories)})
        return result

    @staticmethod
    def fleet(folder: str | Path, *, at_once: int | None = None, as_of: Day | None = None) -> pd.DataFrame:
        """Runs each config in `folder` in a process of its own, `at_once` side by side, and gives a row for each.

        One that fails does not stop the rest: its `Result` is "failed", and `Attention` says why.
        """
        return pd.DataFrame(run_fleet(Path(folder), partial(update_in_process, as_of=_day(as_of)), at_once))

    def _decide(self, choice: "Choice", by: str, reason: str, version: int | None) -> dict[str, Any]:
        from dynupdate.job.decisions import decide

        return decide(self.config, choice, by, reason, version, self._on_wait)


def _day(day: Day | None) -> date | None:
    if isinstance(day, datetime):
        return day.date()
    if day is None or isinstance(day, date):
        return day
    try:
        return date.fromisoformat(day)
    except (TypeError, ValueError):
        raise InputError('A day must be a date, or text such as "2024-03-31".') from None


def _raise_problems(result: "Check | RunResult") -> None:
    if result.problems:
        error = StoppedError(*result.problems)
        error.result = result
        raise error


def _model(config: Config, version: int | None, on: Day | None) -> tuple[int, Model]:
    if version is not None and on is not None:
        raise InputError("Give --version or --on, not both.")
    return queries.find_model(config, version, _day(on))


def _destination(config: Config, out: str | Path | None, table: str | None, patients: Patients) -> Destination:
    found = destination(out, table, patients, Patients(config.data, config.folder))
    if table is None:
        _refuse_to_overwrite_input(config, out)
    return found


def _refuse_to_overwrite_input(config: Config, out: str | Path | None) -> None:
    def is_out(path: Path) -> bool:
        return out is not None and os.path.exists(out) and os.path.exists(path) and path.samefile(out)  # noqa: PTH110

    inputs = [config.path.name, config.data.source, config.model.coefficients, config.model.examples]
    if any(is_out(config.folder / Path(name).expanduser()) for name in inputs if isinstance(name, str)):
        raise InputError(f"--out would overwrite {out}, which the config reads; name another file.")


def _delivered(table: pd.DataFrame, version: int, out: str | Path | None) -> pd.DataFrame:
    table.attrs["version"] = version
    if out is not None:
        write_file(Path(out), csv_chunks(table))
    return table
