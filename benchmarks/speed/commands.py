"""Each command that is not a server, and the Python API, once each, on Parquet of several sizes and shapes."""

import shutil
import sys

from benchmarks.speed import shapes
from benchmarks.speed.timing import DYNUPDATE, header, row, timed

SCALES = {"1x": 1, "100x": 100, "1000x": 1000}  # the paper's 13,800 rows
OTHERS = {
    "100-parameters": {"rows": 60_000, "numbers": 99},
    "240-months": {"rows": 60_000, "numbers": 14, "years": 23, "period": "month"},
}
SHAPES = [*SCALES, *OTHERS]
_SOURCE = "registry.parquet"
_API = "import dynupdate; dynupdate.compare(dynupdate.load_config(), strategies=['adaptive'], intervals=[1])"


def run(folder, options) -> None:
    columns = {}
    for shape in options.shape or SHAPES:
        columns[shape] = dict(_costs(folder / shape, shape, options.seed))
        shutil.rmtree(folder / shape)
    header("Work", *columns)
    for work in dict.fromkeys(work for costs in columns.values() for work in costs):
        row(work, *(costs.get(work, "") for costs in columns.values()))


def _costs(folder, shape, seed):
    def command(*arguments):
        return timed(*DYNUPDATE, *arguments, cwd=folder)

    folder.mkdir()
    config = folder / "dynupdate.toml"
    if shape in SCALES:
        yield "`simulate`", command("simulate", "--seed", seed, "--volume", 456 * SCALES[shape], "--out", _SOURCE)
        (folder / "registry.toml").rename(config)
    else:
        shapes.write(folder / _SOURCE, seed, **OTHERS[shape])
    yield "`init`", command("init", _SOURCE, "--config", "draft.toml")
    yield "`check`", command("check")
    yield "`backfill`, all but two quarters", command("backfill", "--through", "2015Q2")
    yield "`run`, one quarter", command("run", "--as-of", "2016-09-30")
    settings = config.read_text()
    config.write_text(settings.replace("[data]\n", "[data]\ncheck_history = false\n"))
    yield "The same with `check_history = false`", command("run")
    config.write_text(settings)
    for name in ("status", "history", "report", "export"):
        yield f"`{name}`", command(name)
    yield "`rollback`", command("rollback", "--by", "benchmark", "--reason", "timing")
    yield "`predict`, every row", command("predict", _SOURCE, "--out", "risks.csv")
    yield "`dynupdate.compare()`, one arm", timed(sys.executable, "-c", _API, cwd=folder)
    if shape != "1000x":  # it would take most of the benchmark's time
        yield "`compare`, every arm, with its report", command("compare")
    if shape == "1x":
        yield "`simulate --repeat 20`", command("simulate", "--repeat", 20, "--seed", seed)
