"""Start-up, and one million rows by 20 columns of CSV."""

import sys

from benchmarks.speed import shapes
from benchmarks.speed.timing import DYNUPDATE, header, row, timed

# The imports are done before the clock starts.
_WARM = """
import time, pandas, dynupdate.dry_run, dynupdate.job.lookup, rich.table
from dynupdate.cli import app
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def run(folder, options) -> None:
    def warm(statement):
        runs = (timed(sys.executable, "-c", _WARM.format(statement), cwd=folder) for _ in range(options.repeats))
        return min(cost._replace(seconds=float(cost.output.split()[-1])) for cost in runs)

    shapes.write(folder / "rows.csv", options.seed, 1_000_000, numbers=13, categories=4)
    header("Work", "Cost", "Target")
    row("`--help`", timed(*DYNUPDATE, "--help", repeats=options.repeats), "0.3 s")
    row("`pandas.read_csv`, start-up aside", pandas := warm("pandas.read_csv('rows.csv')"), "")
    check = warm("app(['check'], standalone_mode=False)")
    row("`check`, start-up aside", f"{check}: {check.seconds / pandas.seconds:.1f}x pandas", "2x pandas, 1.5 GB")
    timed(*DYNUPDATE, "backfill", "--through", "2010Q1", cwd=folder)
    row("`predict`", timed(*DYNUPDATE, "predict", "rows.csv", cwd=folder, repeats=options.repeats), "6 s")
