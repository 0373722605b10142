"""The evidence on a revision as sentences and tables, for the terminal, MLflow and the committee's report alike."""

from collections import Counter
from typing import NamedTuple

from dynupdate.monitor.revision import Comparison, Revision, Validation
from dynupdate.stats.metrics import Measure
from dynupdate.update.batches import FEWEST

_CALIBRATION = {"observed_over_expected": "Observed over expected", "calibration_slope": "Calibration slope"}


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def verdict_on(revision: Revision) -> str:
    if revision.validation is None and revision.champion_unread:
        return f"It is untested, because the champion cannot score these patients. {revision.champion_unread}"
    if revision.validation is None:
        return (
            "It is untested: too few patients whom both models can score have outcomes that neither has learnt from. "
            "It is tested again as outcomes come in."
        )
    counts, total = Counter(revision.validation.verdicts), len(revision.validation.verdicts)
    if counts["met"] == total:
        return f"It meets all {total} acceptance margins."
    return (
        f"Of {total} acceptance margins it meets {counts['met']} and misses {counts['missed']}; the data leave "
        f"{counts['undecided']} undecided."
    )


def sentences(revision: Revision) -> dict[str, str]:
    """By heading."""
    rows = f"{revision.patients:,} patients, {revision.events:,} events, up to {revision.learnt_through}"
    method = f"It carries over what the champion has learnt. What is new is learnt from {rows}."
    if revision.brought:
        unseen = f", all after {revision.trained_until}" if revision.trained_until else ""
        method = f"The champion's corrections do not apply to it, so it is recalibrated on {rows}{unseen}."
    if revision.shrinkage:
        shares = ", ".join(f"{share:.0%} for `{term}`" for term, share in revision.shrinkage.items())
        method += f" Of the effects that they show, shrinkage keeps {shares}."
    evidence = verdict_on(revision)
    if tested := revision.validation:
        span = tested.first if tested.first == tested.last else f"{tested.first} to {tested.last}"
        evidence += (
            f" It was tested on {tested.patients:,} patients of {span} ({tested.events:,} events), each scored by the "
            "champion and the revision as they would have stood before that patient's period."
        )
    changes = " ".join(revision.changes) or "The model was retrained."
    return {"Evidence": evidence, "Inputs": " ".join(revision.inputs), "Changes": changes, "Method": method}


def tables(revision: Revision) -> list[Table]:
    if (tested := revision.validation) is None:
        return []
    headers = ["Champion", "Revision", f"Difference ({100 * tested.confidence:g}% interval)", "Margin", "Verdict"]
    calibration = [[_CALIBRATION[key], *map(_estimate, both)] for key, both in tested.calibration.items()]
    found = [
        Table("Revision against champion", ["Measure", *headers], list(map(_row, tested.comparisons))),
        Table("Calibration", ["Measure", *headers[:2]], calibration),
        _reclassification(tested),
        Table("Brier score by subgroup", ["Subgroup", *headers], list(map(_row, tested.subgroups))),
    ]
    return [table for table in found if table.rows]


def _reclassification(tested: Validation) -> Table:
    rows = []
    for each in tested.reclassifications:
        counts = (each.events_up, each.events_down, each.others_up, each.others_down)
        rows.append([f"{100 * each.threshold:g}%", *(f"under {FEWEST}" if n is None else f"{n:,}" for n in counts)])
    headers = ["Threshold", "Events up", "Events down", "Non-events up", "Non-events down"]
    return Table("Patients moved across a threshold", headers, rows)


def _row(each: Comparison) -> list[str]:
    difference = _estimate(each.difference, "+.4f")
    return [each.measure, f"{each.champion:.4f}", f"{each.revision:.4f}", difference, f"{each.margin:+g}", each.verdict]


def _estimate(measure: Measure, form: str = ".2f") -> str:
    ends = "" if measure.low is None else f" ({measure.low:{form}} to {measure.high:{form}})"
    return f"{measure.value:{form}}{ends}"
