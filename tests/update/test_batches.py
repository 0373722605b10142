from itertools import product

import numpy as np
import pytest

from dynupdate.update.batches import Groups, Queue, release
from dynupdate.update.target import Rows


def groups(period, sizes, rng):
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), list(sizes.values())))
    x = np.column_stack([np.ones(len(codes)), rng.normal(size=len(codes))])
    rows = Rows(x, rng.integers(0, 2, len(codes)).astype(float), np.datetime64("2020-01-01"))
    return Groups(period, rows, list(sizes), codes)


def released(history, per_year=4):
    """Each batch with its period and group, as the patients' measurements, which tell them apart; and the queues."""
    queue, found, queues = Queue(start=0), [], []
    for period in range(len(history)):
        read = [history[each] for each in queue.periods_to_read(period, per_year)]
        batches, queue = release(read, queue)
        marks = Rows.joined([each.rows for each in read]).x[:, 1]
        found += [(period, name, set(marks[rows])) for name, rows in batches.items()]
        queues.append(queue)
    return found, queues


def history_of(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [groups(period, each, rng) for period, each in enumerate(sizes)]


def test_large_groups_are_released_whole_and_at_once():
    found, queues = released(history_of([{"a": 5, "b": 40}, {"a": 0, "b": 0}, {"b": 7}]))
    assert [(period, name, len(each)) for period, name, each in found] == [(0, "a", 5), (0, "b", 40), (2, "b", 7)]
    assert queues[-1] == Queue(start=3)


def test_a_small_group_waits_unnamed_until_five_have_gathered():
    found, queues = released(history_of([{"rare": 2, "usual": 9000}] * 3))
    assert [(period, len(each)) for period, name, each in found if name == "rare"] == [(2, 6)]
    assert [len(each) for _, name, each in found if name == "usual"] == [8995] * 3
    assert queues[1] == Queue(start=0, fronts={"usual": 2}) and queues[2] == Queue(start=3)


def test_nobody_waits_over_five_years():
    _, queues = released(history_of([{"rare": 1, "usual": 900}] + [{"usual": 50}] * 5), per_year=1)
    assert [queue.start for queue in queues] == [0, 0, 0, 0, 0, 6]


@pytest.mark.parametrize("seed", range(60))
def test_no_sum_or_difference_of_totals_and_batches_leaves_under_five_patients(seed):
    rng = np.random.default_rng(seed)
    sizes = [dict(zip("abc", rng.poisson(rng.choice([0.5, 3, 12], 3)), strict=True)) for _ in range(4)]
    history = history_of([each if sum(each.values()) >= 5 else {"a": 0} for each in sizes], seed)
    batches = [each for *_, each in released(history)[0]]
    assert sum(map(len, batches)) == len(set().union(*batches))
    public = [set(each.rows.x[:, 1]) for each in history] + batches
    holds = np.array([[patient in each for patient in set().union(*public)] for each in public], int)
    signs = np.array(list(product((0, 1), repeat=len(public)))) * ([1] * 4 + [-1] * len(batches))
    left = np.count_nonzero(signs @ holds, axis=1)
    assert ((left == 0) | (left >= 5)).all()


def test_neither_outcomes_nor_the_order_of_rows_decide_who_is_in_a_batch():
    history, rng, others = history_of([{"a": 3, "b": 20, "c": 6}] * 6), np.random.default_rng(1), []
    for each in history:
        order = rng.permutation(len(each.rows))
        rows = Rows(each.rows.x[order], 1 - each.rows.y, each.rows.arrival)
        others.append(Groups(each.period, rows, each.names[::-1], 2 - each.codes[order]))
    assert released(others) == released(history)


def test_a_queue_of_format_1_lets_nobody_be_described_twice():
    """It could stop inside a period."""
    history = history_of([{"a": 50, "b": 900}] * 2)
    batches, _ = release(history, Queue(start=0, fronts={"a": 0.6}))
    assert batches["a"].min() >= 950 > batches["b"].min()
