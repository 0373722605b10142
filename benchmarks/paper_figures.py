"""The paper's published figures beside those of many simulated histories, as a Markdown table.

    python benchmarks/paper_figures.py [--histories 200]

The paper's registry is not public, so this checks its pattern on simulated data, and replicates none of its tables.
"""

import argparse

from dynupdate.study.repeat import repeat

# Each metric's name and decimals.
METRICS = {
    "auc": ("AUC", 3),
    "hosmer_lemeshow": ("Hosmer-Lemeshow", 1),
    "calibration_intercept": ("Calibration intercept", 3),
    "calibration_slope": ("Calibration slope", 3),
    "updates": ("Updates", 0),
}
# Schnellinger, Yang and Kimmel (2021), at interval 1 and window 1, in the order of METRICS.
PAPER = {
    "intercept": (0.605, 29.33, -0.472, 0.758, 24),
    "intercept-slope": (0.601, 18.53, -0.451, 0.771, 24),
    "closed-test": (0.575, 118.4, -1.658, 0.118, 12),
    "refit": (0.570, 357.8, -1.835, 0.021, 24),
}


def measure(histories: int = 200) -> list[dict]:
    rows = repeat(histories, drift="gradual", strategies=PAPER, intervals=[1], windows=[1], as_published=True).histories
    found = []
    for strategy, figures in PAPER.items():
        for metric, paper in zip(METRICS, figures, strict=True):
            low, median, high = rows.loc[rows["strategy"] == strategy, metric].quantile([0.025, 0.5, 0.975])
            found.append(
                {"strategy": strategy, "metric": metric, "paper": paper, "median": median, "low": low, "high": high}
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=200)
    found = measure(parser.parse_args().histories)
    print("| Strategy | Metric | Paper | Median | Central 95% | In range |\n|---|---|--:|--:|--:|---|")
    for row in found:
        name, decimals = METRICS[row["metric"]]
        paper, median, low, high = (f"{row[key]:,.{decimals}f}" for key in ("paper", "median", "low", "high"))
        inside = "yes" if row["low"] <= row["paper"] <= row["high"] else "**no**"
        print(f"| {row['strategy']} | {name} | {paper} | {median} | {low} to {high} | {inside} |")


if __name__ == "__main__":
    main()
