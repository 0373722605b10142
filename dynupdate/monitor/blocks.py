"""Which patients may be described now, and which must wait, so that no subtraction can leave a count from 1 to 4.

Each patient is described once per table, in a block with at least 5 events and 5 non-events (or none).

A column is *exact* while every period can be described whole, even crossed with the other exact columns: any set that
a reader can isolate is then made of safe parts. After the first period that cannot, the column is *queued*. Patients
stand in line by period, and within it in a secret order. Each level's last few always wait, and their number is chosen
without regard to outcomes and never told. So whatever a reader subtracts, unknown waiting patients remain in it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from dynupdate.data.fingerprint import Hashes, mixed, of_labels
from dynupdate.documents import Part
from dynupdate.monitor.levels import Levels
from dynupdate.monitor.profile import FEWEST, Profile, describable, too_few
from dynupdate.stats.logistic import Floats
from dynupdate.stats.metrics import Sample

_TICKS = 256  # a line is cut at whole ticks of a period, so that a cut points at no patient
_GROUPS, _LEVEL_GROUPS = 100, 20


@dataclass(frozen=True, repr=False, eq=False)
class Scored:
    """One period's patients."""

    period: int
    y: Floats
    weight: Floats  # for loss to follow-up
    risks: Mapping[str, Floats]  # under each watched model
    levels: Mapping[str, Levels]  # by column
    secrets: Hashes

    def sample(self, risks: Floats) -> Sample:
        return Sample.of(self.y, risks, self.weight)


class Queue(Part):
    """Places in line are periods with a fraction. Only a level that has been described is named."""

    start: int  # nobody from an earlier period waits
    fronts: dict[str, float] = Field(default_factory=dict)  # by level: those before this place have been described


Block = dict[str, Profile]  # under each watched model


def release_everyone(periods: Sequence[Scored]) -> Block | None:
    """Whole periods, whose totals are public anyway."""
    y = np.concatenate([each.y for each in periods])
    return _block(_joined(periods), slice(None), _GROUPS) if describable(y) else None


def exact_columns(now: Scored, candidates: Sequence[str]) -> list[str]:
    chosen, crossed = list[str](), np.zeros(len(now.y), np.intp)
    for column in candidates:
        levels = now.levels[column]
        finer = pd.factorize(crossed * len(levels.spellings) + levels.codes)[0]
        counts = np.bincount(2 * finer + now.y.astype(np.intp))
        if not too_few(*np.unique(counts)):
            chosen, crossed = [*chosen, column], finer
    return chosen


def release_exact(now: Scored, column: str) -> dict[str, Block]:
    codes, labels = now.levels[column].codes, list(now.levels[column].spellings.values())
    samples = _joined([now])
    return {labels[code]: _block(samples, rows, _LEVEL_GROUPS) for code, rows in _members(codes)}


def release_queued(periods: Sequence[Scored], column: str, queue: Queue) -> tuple[dict[str, Block], Queue]:
    """`periods` run from the start of the queue, or later if those patients have waited too long, to now."""
    levels = [each.levels[column] for each in periods]
    spellings = {key: label for each in levels for key, label in each.spellings.items()}
    keys = sorted(spellings)
    index = {key: code for code, key in enumerate(keys)}
    codes = np.concatenate([np.array([index[key] for key in each.spellings], np.intp)[each.codes] for each in levels])
    y, samples = np.concatenate([each.y for each in periods]), _joined(periods)
    draws = mixed(np.concatenate([each.secrets for each in periods]), of_labels([column], np.array([np.nan])))
    places = np.concatenate([np.full(len(each.y), each.period) for each in periods]) + (draws >> np.uint64(40)) / 2**24
    risks = samples["in_force"].risks
    scarcer = np.minimum(risks, 1 - risks)  # the expected count of whichever outcome is the rarer

    waiting = places >= np.array([queue.fronts.get(key, -np.inf) for key in keys])[codes]
    blocks, fronts, left = {}, dict(queue.fronts), waiting.copy()
    for code, members in _members(codes):
        rows = members[waiting[members]]
        if scarcer[rows].sum() < FEWEST:
            continue
        rows = rows[np.argsort(-places[rows], kind="stable")]
        reserve = 1 + 2 * int(draws[rows[0]] & 0xFFFF) / 0xFFFF  # expected events that stay behind
        ticks = np.floor(places[rows] * _TICKS)
        # A block ends inside a period, never between two, where it would line up with the periods' totals.
        inside = (np.diff(ticks) < 0) & (np.diff(ticks // _TICKS) == 0)
        cut = float(ticks[:-1][inside & (scarcer[rows].cumsum()[:-1] >= reserve)].max(initial=-np.inf)) / _TICKS
        rows = rows[places[rows] < cut]
        # Waiting for expected events too keeps a run of bad luck from being the reason that a level is shown.
        if scarcer[rows].sum() >= FEWEST - 2 and describable(y[rows]):
            blocks[spellings[keys[code]]], fronts[keys[code]] = _block(samples, rows, _LEVEL_GROUPS), cut
            left[rows] = False
    if min(y[left].sum(), (1 - y[left]).sum()) < FEWEST:  # the period's totals, less the blocks, would give it away
        blocks, fronts, left = {}, queue.fronts, waiting
    start = floor(places[left].min(initial=periods[-1].period + 1))
    return blocks, Queue(start=start, fronts={key: front for key, front in fronts.items() if front > start})


def _members(codes: NDArray[np.intp]) -> list[tuple[int, NDArray[np.intp]]]:
    order = np.argsort(codes.astype(np.int16), kind="stable")
    parts = np.split(order, np.bincount(codes).cumsum()[:-1])
    return [(code, rows) for code, rows in enumerate(parts) if len(rows)]


def _joined(periods: Sequence[Scored]) -> dict[str, Sample]:
    return {model: Sample.joined([each.sample(each.risks[model]) for each in periods]) for model in periods[0].risks}


def _block(samples: Mapping[str, Sample], rows: NDArray[np.intp] | slice, most: int) -> Block:
    return {
        model: Profile.of(Sample.of(s.y[rows], s.risks[rows], s.censoring[rows]), most) for model, s in samples.items()
    }
