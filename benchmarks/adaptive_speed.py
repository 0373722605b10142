"""The adaptive updater's processor time for one period (absorb, then forecast a year ahead), and its state's size.

OPENBLAS_NUM_THREADS=1 python benchmarks/adaptive_speed.py
"""

import json
import time

import numpy as np

from dynupdate.stats.logistic import Floats, expit
from dynupdate.update import adaptive
from dynupdate.update.target import Rows

CASES = [(456, 15), (45_000, 15), (450_000, 15), (456, 100), (2000, 250)]  # patients a period, parameters


def draw(rng: np.random.Generator, patients: int, truth: Floats) -> Rows:
    x = np.column_stack([np.ones(patients), rng.normal(size=(patients, len(truth) - 1))])
    return Rows(x, (rng.random(patients) < expit(x @ truth)).astype(float), np.zeros(patients, "datetime64[D]"))


def measure(patients: int, parameters: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    truth = np.append(-1.5, rng.normal(0, parameters**-0.5, parameters - 1))
    memory, seconds = adaptive.start([draw(rng, 3000, truth)], [], years_per_period=0.25), []
    for _ in range(5):
        cohort, began = draw(rng, patients, truth), time.process_time()
        memory = adaptive.absorb(memory, cohort)
        adaptive.forecast(memory, 5)
        seconds.append(time.process_time() - began)
    return {"ms": 1000 * float(np.median(seconds)), "kB": len(json.dumps(memory.to_json())) / 1000}


if __name__ == "__main__":
    for case in CASES:
        print("{:>7,} patients, {:>3} parameters: {ms:6.1f} ms, {kB:7,.0f} kB".format(*case, **measure(*case)))
