"""From a timeline's rows to the sites' memory, in the batches of update/batches.py."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dynupdate.scoring.model import Model
from dynupdate.stats.logistic import Floats, expit, logit
from dynupdate.update.batches import Groups, Queue, mostly_followed, release
from dynupdate.update.sites.memory import Released, SiteMemory
from dynupdate.update.target import Rows
from dynupdate.update.timeline import Timeline
from dynupdate.update.timing import Timing


def learnt_up_to(period: int, past: Timeline, model: Model) -> SiteMemory:
    memory = SiteMemory(1 / past.calendar.per_year, Queue(start=past.first))
    for each in range(past.first, period + 1):
        memory = after_period(memory, past, each, model)
    return memory


def after_period(memory: SiteMemory, past: Timeline, period: int, model: Model) -> SiteMemory:
    memory = memory.after(*_released(memory.queue, past, period, model, {}))
    # The review's batches begin after the baseline. Any others could be subtracted from them.
    return replace(memory, queue=Queue(start=period + 1)) if period == past.baseline_until else memory


def with_pending(memory: SiteMemory, past: Timeline, period: int, model: Model) -> SiteMemory:
    """With the follow-up so far of later periods, whose batches are those that they will have when they mature.

    No step is believed yet, since one site's late reports would look the same.
    """
    pending, calendar = past.pending(), past.calendar
    if not any(map(len, pending)) or (timing := Timing.learn(past, period, model)) is None:
        return memory
    so_far: dict[int, tuple[Rows, Floats]] = {}
    for later, rows in enumerate(pending, period + 1):
        if not len(rows) or calendar.end(later) > calendar.cut_off(period):
            break
        log_odds = rows.x @ model.vector
        so_far[later] = rows, logit(np.clip(expit(log_odds) * timing.share_so_far(rows, log_odds), 1e-9, 1 - 1e-9))
        memory = memory.after(*_released(memory.queue, past, later, model, so_far), steps=False)
    return memory


def _released(
    queue: Queue, past: Timeline, period: int, model: Model, so_far: Mapping[int, tuple[Rows, Floats]]
) -> tuple[Released, Queue]:
    """A batch with a patient of a period that is set aside is formed as usual, and then passed over."""
    groups, log_odds, sound = [], [], []
    for each in queue.periods_to_read(period, past.calendar.per_year):
        rows = so_far[each][0] if each in so_far else past.with_all().rows(each)
        groups.append(Groups(each, rows, *rows.sites))
        log_odds.append(so_far[each][1] if each in so_far else rows.x @ model.vector)
        sound.append(np.full(len(rows), each in so_far or len(past.rows(each)) > 0))
    batches, queue = release(groups, queue)
    is_sound = np.concatenate(sound)
    y, worth = np.concatenate([each.rows.y for each in groups]), np.concatenate([each.rows.worth for each in groups])
    usable = (name for name, batch in sorted(batches.items()) if name and is_sound[batch].all())
    batches = {name: batches[name] for name in usable if mostly_followed(worth[batches[name]])}
    chosen = np.concatenate([np.empty(0, np.intp), *batches.values()])
    site = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches.values()])
    return Released(list(batches), site, y[chosen], np.concatenate(log_odds)[chosen], worth[chosen]), queue
