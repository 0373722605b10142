"""How a period's cohort was served."""

from math import isfinite

from dynupdate.documents import Part
from dynupdate.stats import metrics
from dynupdate.stats.logistic import Floats
from dynupdate.updating.step import Scores


class Evaluation(Part):
    scorings: dict[str, dict[str, float]]  # in_force, champion and baseline
    undefined_because: str | None = None

    def metrics(self) -> dict[str, float]:
        """By the names that MLflow shows. The headline, the model in force, has no prefix."""
        return {
            name if scoring == "in_force" else f"{scoring}_{name}": value
            for scoring, values in self.scorings.items()
            for name, value in values.items()
        }


def evaluate(scores: Scores) -> Evaluation:
    y = scores.cohort.y
    risks = {"in_force": scores.in_force, "champion": scores.champion, "baseline": scores.baseline}
    scorings = {name: _measure(y, p) for name, p in risks.items()}
    return Evaluation(scorings=scorings, undefined_because=metrics.undefined_because(y))


def _measure(y: Floats, p: Floats) -> dict[str, float]:
    intercept, slope = metrics.calibration_line(y, p)
    values = {
        "brier": metrics.brier(y, p),
        "auc": metrics.auc(y, p),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "calibration_in_the_large": metrics.calibration_in_the_large(y, p),
        "hosmer_lemeshow": metrics.hosmer_lemeshow(y, p)[0],
    }
    return {name: value for name, value in values.items() if isfinite(value)}
