"""The study's report: the recommendation first, then the paper's tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dynupdate.report import study_charts as charts
from dynupdate.report.page import render
from dynupdate.report.study_charts import ARM, ArmKey
from dynupdate.update.strategies import STRATEGIES


@dataclass(frozen=True, eq=False)
class Findings:
    name: str
    formula: str
    baseline: str  # where it came from, in words
    unit: str
    delay: int  # whole periods between one that is learnt from and the first that its update serves
    as_published: bool
    recommended: ArmKey
    headline: str
    reasons: Sequence[str]
    caution: str | None
    config: str
    notes: Sequence[str]
    summary: pd.DataFrame  # never included
    tables: Mapping[str, pd.DataFrame]


def study_page(findings: Findings) -> str:
    summary, tables, unit = findings.summary, findings.tables, findings.unit
    periods, cohorts, featured = tables["metrics-by-period"], tables["cohorts"], _featured(findings)
    scored, pairs = cohorts[~cohorts["baseline"]], tables["wilcoxon"]
    never = periods[periods["strategy"] == "never"]
    return render(
        "study.html",
        study=findings,
        windowed={name for name, strategy in STRATEGIES.items() if strategy.windowed},
        scored=_rows(scored),
        arms=_rows(summary),
        tables={name: _rows(table) for name, table in tables.items() if name.startswith("table")},
        undefined=never[never["undefined_because"] != ""].groupby("undefined_because")["period"].agg(list).items(),
        cells=list(dict.fromkeys(zip(pairs["interval"], pairs["window"], strict=True))),
        pairs=_by_cell(pairs, ["first", "second"]),
        parameters=_by_cell(tables["table3-parameters"].query("strategy != 'never'"), ["strategy"]),
        legend=[(charts.name_of(arm), charts.colour_of(arm[0])) for arm in featured],
        differences=charts.differences(summary, findings.recommended),
        boxes=charts.boxes(periods),
        running=charts.running_difference(periods, featured),
        metrics=charts.metrics_by_period(periods, featured),
        calibration=charts.calibration(tables["calibration"], featured),
        cohorts=charts.cohorts(cohorts, unit),
    )


def _featured(findings: Findings) -> list[ArmKey]:
    """One arm of each strategy, for the charts that have no room for all."""
    arms = findings.summary.groupby("strategy", sort=False)
    chosen = arms.head(1) if findings.as_published else findings.summary.loc[arms["brier"].idxmin()]
    keys: list[ArmKey] = list(chosen[ARM].itertuples(index=False, name=None))
    if findings.as_published:
        return keys
    return [findings.recommended if key[0] == findings.recommended[0] else key for key in keys]


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.to_dict("records")


def _by_cell(table: pd.DataFrame, keys: list[str]) -> dict[Any, dict[tuple[int, int], Any]]:
    """A wide table: by the values of `keys`, the row for each interval and window."""
    groups = table.groupby(keys, sort=False)
    return {key: {(row["interval"], row["window"]): row for row in _rows(rows)} for key, rows in groups}
