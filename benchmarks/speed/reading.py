"""Start-up, and one million rows by 20 columns of CSV."""

import re
import sys

from benchmarks.speed import shapes
from benchmarks.speed.timing import DYNUPDATE, header, row, timed

# The imports are done before the clock starts.
_WARM = """
import os; os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command sets it
import time, pandas, dynupdate.job.check, dynupdate.job.queries, rich.table
from dynupdate.cli import app
start, cpu = time.perf_counter(), time.process_time()
{}
print(time.process_time() - cpu, time.perf_counter() - start)
"""


def run(folder, options) -> None:
    def warm(statement):
        runs = (timed(sys.executable, "-c", _WARM.format(statement), cwd=folder) for _ in range(options.repeats))
        return min(cost._replace(seconds=float(cost.output.split()[-1])) for cost in runs)

    def cpu(cost):
        return float(cost.output.split()[-2])

    shapes.write(folder / "rows.csv", options.seed, 1_000_000, numbers=13, categories=4)
    header("Work", "Cost", "Target")
    row("`--help`", timed(*DYNUPDATE, "--help", repeats=options.repeats), "0.3 s")
    row("`pandas.read_csv`, start-up aside", pandas := warm("pandas.read_csv('rows.csv')"), "")
    config = (folder / "dynupdate.toml").read_text()
    for count, formula in ((6, "x0 + x1 + x2 + x3 + x13 + x14"), (17, " + ".join(f"x{i}" for i in range(17)))):
        (folder / "dynupdate.toml").write_text(re.sub("formula = .*", f'formula = "{formula}"', config))
        check = warm("app(['check'], standalone_mode=False)")
        ratio = check.seconds / pandas.seconds
        target = "2.5x pandas" + ("" if ratio <= 2.5 else ": **missed**")
        cost = f"{check}: {ratio:.1f}x pandas ({cpu(check) / cpu(pandas):.1f}x in processor time)"
        row(f"`check` with {count} predictors, start-up aside", cost, target)
    timed(*DYNUPDATE, "backfill", "--through", "2010Q1", cwd=folder)
    row("`predict`", timed(*DYNUPDATE, "predict", "rows.csv", cwd=folder, repeats=options.repeats), "6 s")
