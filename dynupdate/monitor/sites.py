"""A CUSUM for each site (Steiner et al. 2000), under one false-alarm rate for the whole registry."""

from collections.abc import Mapping
from math import log, sqrt

import numpy as np
from pydantic import Field

from dynupdate.documents import Part
from dynupdate.periods import Calendar
from dynupdate.stats.logistic import Floats, expit, fit
from dynupdate.stats.metrics import Sample

_ODDS_RATIO = 2  # against the registry, that the charts are tuned to
_LOWEST_LIMIT = 2  # in log likelihood; the approximation would go below it at very large sites
_NAMED = 5


class SiteWatch(Part):
    """It looks for worse outcomes only. Sites are known by their labels' keys."""

    charts: dict[str, float] = Field(default_factory=dict)  # those above 0
    rang: dict[str, tuple[int, str]] = Field(default_factory=dict)  # the last alarm's period, and the site's label

    def after(
        self, period: int, batches: Mapping[str, Sample], labels: Mapping[str, str], false_alarm: float, benefit: bool
    ) -> "SiteWatch":
        """`false_alarm` is this period's chance of any. The batches' risks are `at_the_registrys_level`."""
        charts, rang, tilt = dict(self.charts), dict(self.rang), -log(_ODDS_RATIO) if benefit else log(_ODDS_RATIO)
        for site, batch in batches.items():
            variances = batch.risks * (1 - batch.risks)
            if (information := float(batch.weights @ variances)) < 1e-6:
                continue
            worth = information / float(batch.squared_weights @ variances)
            evidence = worth * float(batch.weights @ (tilt * batch.y - np.log1p(batch.risks * np.expm1(tilt))))
            value = round(charts.pop(site, 0) + evidence, 3)
            if value > _limit(abs(tilt) * sqrt(worth * information), false_alarm / len(batches)):
                rang[site] = period, labels[site]
            elif value > 0:
                charts[site] = value
        return SiteWatch(charts=charts, rang=rang)

    def in_words(self, period: int, calendar: Calendar) -> list[str]:
        """The alarms of `period`, as one sentence or none."""
        sites = sorted(f'"{label}"' for last, label in self.rang.values() if last == period)
        if not sites:
            return []
        named = ", ".join(sites[:_NAMED]) + (f" and {len(sites) - _NAMED} more" if sites[_NAMED:] else "")
        return [
            f"{calendar.label(period)}: Outcomes at {named} have been worse than at the other sites, allowing for case "
            "mix. Check the data first, then the case mix, then the care."
        ]


def at_the_registrys_level(sample: Sample) -> Floats:
    """A period's risks, recalibrated on all its patients, so that a drift which every site shares blames none."""
    level = fit(np.ones((len(sample.y), 1)), sample.y, offset=sample.log_odds, weights=sample.uneven_weights)
    return expit(sample.log_odds + level.coefficients[0]) if level.converged else sample.y


def _limit(step: float, false_alarm: float) -> float:
    """For a chart whose steps have this sd, by Siegmund's (1985) approximation to its run length."""
    return max(log(1 + step**2 / 2 / false_alarm) - 1.166 * step, _LOWEST_LIMIT)
