"""`compare --as-published --no-report` beside the same study in R. A time counts only if the Brier scores agree."""

import re

import pandas as pd

from benchmarks.speed.timing import DYNUPDATE, against, header, row, timed
from dynupdate import load_config


def run(folder, options) -> None:
    timed(*DYNUPDATE, "simulate", "--seed", options.seed, "--volume", 13_220, "--out", folder)
    # R's study takes a flag, so both get that, without the patients who were lost.
    pd.read_csv(folder / "registry.csv").dropna(subset="outcome").to_csv(folder / "registry.csv", index=False)
    path = folder / "dynupdate.toml"
    path.write_text(re.sub(r"(?m)^(days|status|event|competing) = .*\n", "", path.read_text()))
    cases = [(name, options.shared / "data" / f"{name}.toml", 2.5) for name in ("ist", "colon")]
    header("Study", "dynupdate", "R", "Ratio", "Target")
    for name, path, target in [*cases, ("400,000 rows", folder / "dynupdate.toml", 10)]:
        out, config = folder / name, load_config(path)
        command = ("compare", "--as-published", "--no-report", "--config", path, "--out", out)
        ours = timed(*DYNUPDATE, *command, repeats=options.repeats)
        through = pd.read_csv(out / "periods.csv")["period"].iloc[-1]
        design = (config.model.parsed.text, config.model.baseline_until, through, 0, out / "r")
        script = options.shared / "reference" / "study.R"
        theirs = timed("Rscript", script, config.folder / config.data.source, *design, repeats=options.repeats)
        _check_agreement(pd.read_csv(out / "summary.csv"), pd.read_csv(out / "r-summary.csv"))
        row(name, ours, theirs, *against(target, theirs.seconds / ours.seconds))


def _check_agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    both = theirs.merge(ours, "left", on=["strategy", "interval", "window"], suffixes=("_r", ""))
    allowed = (0.01 * both["brier_r"]).where(both["degenerate"], 1e-6)
    if not ((both["brier"] - both["brier_r"]).abs() <= allowed).all():
        raise SystemExit("The Brier scores differ from R's, so the times mean nothing.")
