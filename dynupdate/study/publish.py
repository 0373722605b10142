"""A study as files, and as a record in MLflow. Slow libraries are imported only for what is asked."""

from pathlib import Path

import pandas as pd

from dynupdate.study.folder import refuse_to_overwrite, write_files
from dynupdate.study.results import Study

BRIEF = ("summary.csv", "periods.csv")
FULL = (
    *BRIEF,
    "table1-by-interval.csv",
    "table2-by-window.csv",
    "table3-parameters.csv",
    "table4-closed-test-by-interval.csv",
    "table5-closed-test-by-window.csv",
    "wilcoxon.csv",
    "metrics-by-period.csv",
    "cohorts.csv",
    "calibration.csv",
    "report.html",
)


def check_folder(folder: Path, *, report: bool = True) -> None:
    refuse_to_overwrite(folder, FULL if report else BRIEF)


def publish(study: Study, folder: str | Path, *, report: bool = True, log: bool = False) -> str | None:
    """Writes the study to `folder`. With `log` it also records it in MLflow, and gives the run's id."""
    tables = {"summary": study.summary, "periods": study.periods} | (study.tables if report else {})
    files = {f"{name}.csv": as_csv(table) for name, table in tables.items()}
    if report:
        files["report.html"] = report_html(study).encode()
    write_files(Path(folder), files, outdated=FULL)
    if not log:
        return None
    from dynupdate.ledger.study_log import log_study

    design = {"as_published": str(study.as_published), "through": study.labels[-1]}
    return log_study(study.config, design, study.summary, study.periods, str(study.recommendation), files)


def as_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def report_html(study: Study) -> str:
    from dynupdate.report.study import StudyReport, study_page

    advice = study.recommendation
    return study_page(
        StudyReport(
            name=study.config.name,
            formula=study.config.model.parsed.text,
            baseline=study.baseline_reason,
            unit=study.config.update.period,
            delay=study.delay,
            as_published=study.as_published,
            recommended=advice.arm,
            headline=advice.headline,
            reasons=advice.reasons,
            caution=advice.caution,
            config=advice.config,
            notes=study.notes,
            summary=study.summary_with_never,
            tables=study.tables,
        )
    )
