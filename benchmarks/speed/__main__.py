"""Times dynupdate on simulated rows and prints Markdown tables. Run it on a quiet machine.

`job` and `study` compare with the tutorial-style job and with R, which they find in the folder DYNUPDATE_SHARED.
"""

import argparse
import compileall
import os
import platform
import random
import tempfile
from pathlib import Path

import psutil

import dynupdate
from benchmarks.speed import commands, job, reading, study

PARTS = {"job": job, "study": study, "reading": reading, "commands": commands}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="default: every part")
    parser.add_argument("--shape", action="append", choices=commands.SHAPES, help="for `commands`; default: all")
    parser.add_argument("--repeats", type=int, default=3, help="the best run counts; long ones are run once")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a fresh one")
    options = parser.parse_args()
    options.shared = Path(os.environ.get("DYNUPDATE_SHARED", "")).resolve()
    parts = options.only or list(PARTS)
    if {"job", "study"} & set(parts) and not (options.shared / "baselines").is_dir():
        parser.error("set DYNUPDATE_SHARED, or choose `--only reading --only commands`")

    compileall.compile_dir(Path(dynupdate.__file__).parent, quiet=1)
    machine = f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.machine()}"
    print(f"Seed {options.seed}; {machine}; Python {platform.python_version()}.")
    for part in parts:
        print(flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part].run(Path(folder), options)


if __name__ == "__main__":
    main()
