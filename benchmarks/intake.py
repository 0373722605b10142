"""How long reading takes, on simulated rows.

    python benchmarks/intake.py check      # `check` against pandas.read_csv, 1 million rows by 20 columns
    python benchmarks/intake.py predict    # the whole process, on the same file
    python benchmarks/intake.py history    # a scheduled run's reading, with and without `check_history`
    python benchmarks/intake.py backfill   # 14 million rows by 14 predictors of Parquet

Each measurement is a process of its own, so that its peak memory is its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PERIODS = 36
CONFIG = """name = "benchmark"
[data]
source = "{source}"
horizon = "30 days"
followed_until = 2016-12-31
check_history = {check_history}
[model]
formula = "{formula}"
baseline_until = "2008Q4"
"""
# Imports are done before the clock starts.
TIMED = """
import contextlib, io, time, pandas, dynupdate.dry_run, dynupdate.job.lookup, rich.table
from dynupdate.cli import app
from dynupdate.config import load_config
start, cpu = time.perf_counter(), time.process_time()
with contextlib.redirect_stdout(io.StringIO()):
    {}
print(time.perf_counter() - start, time.process_time() - cpu)
"""


def write(path: Path, rows: int, numbers: int, categories: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    random, writer, size = np.random.default_rng(0), None, rows // PERIODS + 1
    for start in range(0, rows, size):
        position = np.arange(start, min(rows, start + size))
        x = random.normal(size=(numbers, len(position))).round(3)
        risk = 1 / (1 + np.exp(1.8 + 0.3 * position / rows - 0.2 * x.sum(axis=0)))
        columns = {
            "id": position,
            "date": np.datetime64("2007-01-01") + position * 3286 // rows,
            "outcome": (random.random(len(risk)) < risk).astype(int),
            **{f"x{i}": values for i, values in enumerate(x)},
            **{f"x{numbers + i}": random.choice(["low", "medium", "high"], len(risk)) for i in range(categories)},
        }
        table = pa.table(columns)
        if writer is None and path.suffix == ".csv":
            writer = csv.CSVWriter(path, table.schema, write_options=csv.WriteOptions(quoting_style="none"))
        writer = writer or parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def configure(folder: Path, source: str, predictors: int, check_history: bool = True) -> None:
    formula = " + ".join(f"x{i}" for i in range(predictors))
    text = CONFIG.format(source=source, formula=formula, check_history=str(check_history).lower())
    (folder / "dynupdate.toml").write_text(text)


def measure(name: str, folder: Path, *command: str, repeats: int = 3) -> None:
    results = []
    for _ in range(repeats):
        start = time.perf_counter()
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen([sys.executable, *command], cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{name} failed")
            times = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            output.seek(0)
            results.append((*(map(float, output.read().split()) if command[0] == "-c" else times), usage.ru_maxrss))
    wall, cpu, peak = map(min, zip(*results, strict=True))
    print(f"{name:44} {wall:6.2f} s  {cpu:6.2f} s of CPU  {peak * 1024 / 1e9:5.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["check", "predict", "history", "backfill"], nargs="+")
    parser.add_argument("--rows", type=int, help="instead of 1 million for CSV and 14 million for Parquet")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if {"check", "predict"} & set(arguments.what):
            write(folder / "rows.csv", arguments.rows or 1_000_000, 13, 4)
            configure(folder, "rows.csv", 17)
        if "check" in arguments.what:
            measure("pandas.read_csv", folder, "-c", TIMED.format("pandas.read_csv('rows.csv')"))
            for predictors in (6, 17):
                configure(folder, "rows.csv", predictors)
                checking = TIMED.format("app(['check'], standalone_mode=False)")
                measure(f"check, {predictors} predictors", folder, "-c", checking)
        if "predict" in arguments.what:
            measure("backfill, to have a model", folder, "-m", "dynupdate", "backfill", "--through=2009Q1", repeats=1)
            measure("predict", folder, "-m", "dynupdate", "predict", "rows.csv")
        if {"history", "backfill"} & set(arguments.what):
            folder = folder / "parquet"
            folder.mkdir()
            write(folder / "rows.parquet", arguments.rows or 14_000_000, 14, 0)
        for checked in (True, False) if "history" in arguments.what else ():
            configure(folder, "rows.parquet", 14, checked)
            reading = TIMED.format("config = load_config(); config.read(since=config.calendar.parse('2015Q4'))")
            measure(f"read the last quarter, check_history = {checked}", folder, "-c", reading, repeats=1)
        if "backfill" in arguments.what:
            configure(folder, "rows.parquet", 14)
            measure("backfill", folder, "-m", "dynupdate", "backfill", repeats=1)


if __name__ == "__main__":
    main()
