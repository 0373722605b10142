"""Each site against the others, exactly: from the source, for the registry's own use. Nothing is stored."""

import numpy as np
import pandas as pd

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.job.pairing import InForce
from dynupdate.job.plan import Request, pull
from dynupdate.job.position import check_extract_reaches_back
from dynupdate.job.queries import existing
from dynupdate.job.records import score_period
from dynupdate.monitor.levels import NOT_RECORDED
from dynupdate.monitor.period import Scored
from dynupdate.stats.funnel import OUTER, Funnel

_SUMS = ["patients", "observed", "expected", "squared_risks", "extra_variance"]
_COLUMNS = [
    *("site", "patients", "events", "observed", "expected", "ratio", "shrunken_ratio", "low_limit", "high_limit"),
    *("outlier", "last_alarm"),
]


def site_table(config: Config, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """Over the recorded periods after the baseline."""
    calendar, column = config.calendar, config.review.site
    if column is None:
        raise InputError('The config names no column of sites; add one to [review], as in `site = "hospital"`.')
    with existing(config) as ledger:
        work = pull(config, Request(data=data, dry=True), ledger).work
        if not (work and work.before and work.before.evaluation):
            raise InputError("No period after the baseline is recorded yet; `dynupdate status` says what waits.")
        check_extract_reaches_back(config, ledger.history.line, work.intake.extract, config.baseline_until + 1)
        in_force = InForce(config, ledger, work.intake, data)
        parts = [
            _sums(score_period(in_force, period), column)
            for period in range(config.baseline_until + 1, calendar.parse(work.before.entry.period) + 1)
        ]
    by_site = pd.concat(parts).query("patients > 0").groupby(level=0)
    table = by_site[[*_SUMS, "events"]].sum().astype({"patients": int, "events": int})
    table = table.assign(site=by_site["site"].first(), ratio=table["observed"] / table["expected"])
    if len(known := table[table["site"] != NOT_RECORDED]):
        funnel = Funnel(*known[_SUMS].to_numpy(np.float64).T)
        low, high = funnel.limits(OUTER)
        judged = {"shrunken_ratio": funnel.shrunken, "low_limit": low, "high_limit": high, "outlier": funnel.outliers}
        table = table.join(pd.DataFrame(judged, known.index).replace(np.inf, np.nan))
    rang = carried.sites.rang if (carried := work.before.evaluation.carried).site_column == column else {}
    alarms = {key: calendar.label(period) for key, (period, _) in rang.items()}
    table = table.assign(last_alarm=[alarms.get(key, "") for key in table.index]).reindex(columns=_COLUMNS)
    return table.assign(outlier=table["outlier"].astype(object).fillna("")).reset_index(drop=True)


def _sums(scored: Scored, column: str) -> pd.DataFrame:
    levels, y, weight, risks = scored.levels[column], scored.rows.y, scored.rows.weight, scored.pooled_risks["in_force"]
    values = (np.ones(len(y)), y * weight, risks, risks**2, y * weight * (weight - 1), y)
    sums = (np.bincount(levels.codes, each, len(levels.spellings)) for each in values)
    columns = dict(zip([*_SUMS, "events"], sums, strict=True))
    return pd.DataFrame(columns, list(levels.spellings)).assign(site=list(levels.spellings.values()))
