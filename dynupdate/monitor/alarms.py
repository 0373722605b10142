"""Drift alarms: four CUSUMs for the model in force, and four for the frozen baseline."""

from collections.abc import Mapping
from math import log
from typing import Self

from pydantic import Field

from dynupdate.config.review import ReviewSettings
from dynupdate.documents import Part
from dynupdate.monitor.profile import WATCHED
from dynupdate.periods import Calendar
from dynupdate.stats import cusum
from dynupdate.stats.censoring import as_frequencies
from dynupdate.stats.cusum import Chart
from dynupdate.stats.metrics import Sample

# Each chart's share of a model's false alarms. The level drifts far more often than the slope, so it gets more.
_SHARES = {"more": 0.4, "fewer": 0.4, "steeper": 0.1, "flatter": 0.1}
_SLOPE_CHANGE = 0.5
MODELS = {"in_force": "the model in force", "baseline": "the frozen baseline"}
FINDINGS = {
    "more": "there have been more events than {} expects",
    "fewer": "there have been fewer events than {} expects",
    "steeper": "high-risk and low-risk patients differ more than {} expects",
    "flatter": "high-risk and low-risk patients differ less than {} expects",
}
_MEANINGS = {
    ("in_force", "more"): "Its risks are too low.",
    ("in_force", "fewer"): "Its risks are too high.",
    ("baseline", "more"): "Updating corrects the risks, not the cause: look at care, coding and referral.",
    ("baseline", "fewer"): "Care may have improved, or events may be going unrecorded.",
    **{(model, "flatter"): "Its risks are too extreme, from drift or from overfitting." for model in MODELS},
}
_MEANINGS_OF_A_BENEFIT = _MEANINGS | {
    ("baseline", "more"): "Care may have improved, or events may be recorded more freely.",
    ("baseline", "fewer"): _MEANINGS["baseline", "more"],
}


class Watch(Part):
    """One model's charts."""

    charts: dict[str, Chart] = dict.fromkeys(_SHARES, Chart())
    rang: dict[str, tuple[int, int]] = Field(
        default_factory=dict
    )  # by chart: its last alarm's period, and their number
    detectable: tuple[float | None, float | None] = (None, None)  # odds ratios below and above 1, within a year

    @property
    def alarms(self) -> list[str]:
        return [name for name, chart in self.charts.items() if chart.alarm]

    @property
    def pressure(self) -> float:
        """The highest chart as a share of its limit: over 1 is an alarm."""
        return max(chart.value / (chart.limit + 0.5) for chart in self.charts.values())

    def resting(self) -> Self:
        """After a period with nothing to add."""
        return self.model_copy(update={"charts": self.charts | dict.fromkeys(self.alarms, Chart())})

    def noting(self, period: int) -> Self:
        """With its present alarms on record as those of `period`."""
        now = {chart: (period, self.rang.get(chart, (0, 0))[1] + 1) for chart in self.alarms}
        return self.model_copy(update={"rang": self.rang | now})

    def after(self, sample: Sample, settings: ReviewSettings, per_year: int) -> "Watch":
        level, spread = cusum.gather(sample.y, sample.log_odds, as_frequencies(sample.y, sample.censoring))
        shift, turn = log(settings.odds_ratio), _SLOPE_CHANGE * cusum.SCORE_STEP
        looks = {
            "more": (level, shift),
            "fewer": (level, -shift),
            "steeper": (spread, turn),
            "flatter": (spread, -turn),
        }
        budget = settings.false_alarm_rate / per_year / len(WATCHED)
        charts = {name: cusum.advance(self.charts[name], *looks[name], budget * _SHARES[name]) for name in looks}
        down, up = (cusum.detectable(*looks[name], charts[name].limit, per_year) for name in ("fewer", "more"))
        return Watch(charts=charts, rang=self.rang, detectable=(down, up))


def last_years_alarms(
    watches: Mapping[str, Watch], period: int, calendar: Calendar, benefit: bool = False
) -> list[str]:
    """Newest first. A chart starts afresh after an alarm, so a lasting drift does not ring every period."""
    found = []
    for model, watch in watches.items():
        for chart, (last, count) in watch.rang.items():
            if last > period - calendar.per_year:
                so_far = f" ({count} such alarms so far)" if count > 1 else ""
                found.append((last, f"{calendar.label(last)}{so_far}: {in_words(model, chart, benefit)}"))
    return [text for _, text in sorted(found, key=lambda each: -each[0])]


def in_words(model: str, chart: str, benefit: bool = False) -> str:
    meanings = _MEANINGS_OF_A_BENEFIT if benefit else _MEANINGS
    finding = FINDINGS[chart].format(MODELS[model])
    return f"{finding[0].upper()}{finding[1:]}. {meanings.get((model, chart), '')}".strip()
