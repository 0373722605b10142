"""How a period's cohort was served."""

from collections.abc import Callable

from pydantic import Field

from dynupdate.config.review import ReviewSettings
from dynupdate.documents import Part
from dynupdate.monitor import blocks
from dynupdate.monitor.alarms import Watch
from dynupdate.monitor.blocks import Block, Queue, Scored
from dynupdate.monitor.profile import FEWEST, WATCHED, describable, missing_because
from dynupdate.stats.logistic import Floats
from dynupdate.stats.metrics import Measure, Sample, measures, poisson_ratio

LONGEST_WAIT = 5  # years; a patient who could not be described by then never is


class Carried(Part):
    """What one period's review hands to the next."""

    watches: dict[str, Watch] = dict.fromkeys(WATCHED, Watch())
    waiting_since: int | None = None  # the first period that is in no block yet
    queues: dict[str, Queue] = Field(default_factory=dict)  # of the columns that are no longer exact

    def earliest_needed(self, period: int, settings: ReviewSettings, per_year: int) -> int:
        starts = [queue.start for column, queue in self.queues.items() if column in settings.group_columns]
        earliest = min([period if self.waiting_since is None else self.waiting_since, *starts])
        return max(earliest, period - LONGEST_WAIT * per_year + 1)


class Evaluation(Part):
    scorings: dict[str, dict[str, Measure]]  # in_force, champion and baseline
    confidence: float
    undefined_because: str | None = None
    everyone: Block | None = None  # this period's patients, with any who waited for them
    levels: dict[str, dict[str, Block]] = Field(default_factory=dict)  # by column and label
    carried: Carried = Carried()

    @property
    def alarms(self) -> list[tuple[str, str]]:
        """Each as a model and a chart."""
        return [(model, chart) for model, watch in self.carried.watches.items() for chart in watch.alarms]


def evaluate(
    period: int,
    scored: Callable[[int], Scored],
    champion: Floats,
    before: Carried,
    settings: ReviewSettings,
    per_year: int,
) -> Evaluation:
    """`scored` gives this period or an earlier one, and `champion` this one's risks under the champion."""
    now, earliest = scored(period), before.earliest_needed(period, settings, per_year)

    def since(start: int | None) -> list[Scored]:
        return [scored(each) for each in range(period if start is None else max(start, earliest), period + 1)]

    waited = since(before.waiting_since)
    everyone = blocks.release_everyone(waited)
    exact = blocks.exact_columns(now, [column for column in settings.group_columns if column not in before.queues])
    levels, queues = {}, {}
    for column in settings.group_columns:
        if column in exact:
            levels[column] = blocks.release_exact(now, column)
        else:
            queue = before.queues.get(column, Queue(start=period))
            levels[column], queues[column] = blocks.release_queued(since(queue.start), column, queue)

    scorings: dict[str, dict[str, Measure]] = {}
    watches = {model: watch.resting() for model, watch in before.watches.items()}
    if len(now.y) >= FEWEST:
        risks = {"in_force": now.risks["in_force"], "champion": champion, "baseline": now.risks["baseline"]}
        samples = {model: now.sample(values) for model, values in risks.items()}
        scorings = {model: safe_measures(sample, settings.confidence) for model, sample in samples.items()}
        watches = {model: watches[model].after(samples[model], settings, per_year) for model in WATCHED}
    return Evaluation(
        scorings=scorings,
        confidence=settings.confidence,
        undefined_because=missing_because(now.y),
        everyone=everyone,
        levels=levels,
        carried=Carried(
            watches={model: watch.noting(period) for model, watch in watches.items()},
            waiting_since=None if everyone else next((each.period for each in waited if len(each.y)), None),
            queues=queues,
        ),
    )


def safe_measures(sample: Sample, confidence: float) -> dict[str, Measure]:
    """A period's measures. With very few events, only totals: from more, their risks could be worked out."""
    if not len(sample.y):
        return {}
    observed, expected = float(sample.weights @ sample.y), float(sample.risks.sum())
    totals = {"observed": Measure(observed), "expected": Measure(expected)}
    if describable(sample.y):
        return measures(sample, confidence) | totals
    ratio = poisson_ratio(observed, expected, confidence)
    return totals | {"brier": Measure(sample.brier), "observed_over_expected": ratio}
