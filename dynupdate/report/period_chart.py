"""The calibration chart: of one period for its run, and of them all for the report."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dynupdate.ledger.record import Record
from dynupdate.monitor.profile import Pool
from dynupdate.report.palette import GREY
from dynupdate.report.plot import COLOURS, NAMES, Plot, axis_over, notice
from dynupdate.stats.logistic import expit
from dynupdate.stats.metrics import Sample
from dynupdate.stats.smoother import calibration_curve, quantiles

CHART = "calibration.svg"


def period_chart(record: Record) -> str:
    assert record.evaluation
    block, title = record.evaluation.everyone, f"{record.entry.period}: observed against predicted risk"
    if not block:
        return str(notice(title, f"No curve: this period has {record.evaluation.undefined_because}.", 480, 140))
    if block["in_force"].patients != record.entry.patients:
        title += ", with earlier small periods"
    pools = {model: Pool().plus([profile]) for model, profile in block.items()}
    return str(calibration_plot(title, pools, record.evaluation.confidence, (520, 440)).svg())


def calibration_plot(title: str, pools: Mapping[str, Pool], confidence: float, size: tuple[int, int]) -> Plot:
    samples = {model: pool.sample() for model, pool in pools.items()}
    curves = {model: calibration_curve(each, confidence, usual_range(each)) for model, each in samples.items()}
    reach = [highest_usual_risk(each) for each in samples.values()]
    reach += [float(curve.observed.max()) for curve in curves.values() if curve]
    axis = axis_over([0, *reach], in_percent=True)
    plot = Plot(title, replace(axis, label="Predicted risk"), axis, *size)

    edges = np.linspace(0, axis.high, 21)
    heights = np.histogram(samples["in_force"].risks, edges, weights=samples["in_force"].weights)[0]
    heights = np.where(heights >= 5, heights, 0) / max(heights.max(), 1) * 0.13 * axis.high
    plot.band(np.repeat(edges, 2)[1:-1], np.zeros(40), np.repeat(heights, 2), GREY, 0.3)
    plot.guide((0, 0), (axis.high, axis.high))
    for row, (model, pool) in reversed(list(enumerate(pools.items()))):
        words = f"{NAMES[model]}: {pool.expected:,.0f} events expected, {pool.observed:,.0f} observed"
        plot.text(0, (0.965 - 0.055 * row) * axis.high, words, COLOURS[model])
        if curve := curves[model]:
            plot.band(curve.predicted, curve.low, curve.high, COLOURS[model])
            plot.line(curve.predicted, curve.observed, COLOURS[model], 2.2)
        else:
            plot.dots([pool.expected / pool.patients], [pool.observed / pool.patients], COLOURS[model], 8)
    return plot


def usual_range(sample: Sample) -> tuple[float, float]:
    """Of the log odds, without the lowest and the highest few patients."""
    tail = min(max(0.01, 5 / sample.weights.sum()), 0.5)
    low, high = quantiles(sample, (tail, 1 - tail)).tolist()
    return low, high


def highest_usual_risk(sample: Sample) -> float:
    return float(expit(np.array(usual_range(sample)))[1])
