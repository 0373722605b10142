"""Finds in an extract the columns that a config names, a baseline, and predictors that would not stop a run."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dynupdate.config.data import FileSettings
from dynupdate.config.formula import Formula
from dynupdate.data.cells import Gatherer
from dynupdate.data.dates import COUNT, EMPTY, Dates
from dynupdate.data.findings import Findings
from dynupdate.data.follow_up import flag_key
from dynupdate.data.sources import files_of, open_file, read_batches
from dynupdate.data.sources.table import frame_table
from dynupdate.draft.roles import guess, is_afterwards, why_not_a_predictor, words_of
from dynupdate.errors import InputError
from dynupdate.model.learn_columns import learn_column
from dynupdate.periods import Calendar
from dynupdate.scoring.columns import NO_NUMBER, Problems, Rules, key_of, label_of
from dynupdate.stats.logistic import Floats
from dynupdate.stats.metrics import auc

_MOST_CELLS = 20_000_000  # a draft needs no more of a large extract
_MOST_LEVELS = 12
_EVENTS_PER_TERM = 10
_MOST_LEFT_OUT = 0.08  # of a period, to stay under the default limit
_TOO_GOOD = 0.95  # an AUC that no single predictor reaches


@dataclass
class Survey:
    roles: dict[str, str] = field(default_factory=dict)  # those that could be told
    needs: set[str] = field(default_factory=set)  # settings that only the user can give
    baseline_until: str | None = None
    predictors: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # each column, with the reason


def survey(extract: Path | pd.DataFrame, saved: FileSettings) -> Survey:
    columns, result = _read(extract, saved), Survey()
    dated = [name for name, cells in columns.items() if _holds_dates(name, cells)]
    others = [name for name in columns if name not in dated]
    flags = {name: _flag_keys(columns[name]) for name in others if is_afterwards(name)}
    roles = {
        "id": guess("id", others),
        "date": guess("date", [n for n in dated if not is_afterwards(n) and not re.search("birth|dob", words_of(n))]),
        "outcome": guess("outcome", [name for name, keys in flags.items() if 0 < len(set(keys) - NO_NUMBER) <= 4]),
    }
    status = roles["outcome"]
    if not (status and key_of(status) == "outcome"):  # a flag beside follow-up may be of any time, not the horizon
        event_date, last_contact = guess("event_date", dated), guess("last_contact", dated)
        if event_date and last_contact and event_date != last_contact:
            roles |= {"outcome": None, "event_date": event_date, "last_contact": last_contact}
        elif status and not re.search(r"\d", status) and (days := guess("days", others)):
            roles |= {"outcome": None, "status": status, "days": days}
    result.roles = {role: name for role, name in roles.items() if name}

    y = np.full(len(next(iter(columns.values()))), np.nan)
    if status:
        # Until the event is named, the second commonest value stands in for it: the draft needs only a count.
        common = [key for key, _ in Counter(flags[status]).most_common() if key not in NO_NUMBER][:2]
        if not set(common) <= {"0", "1"} and "event_date" not in result.roles:
            result.needs.add("event")
        y = np.where(np.isin(flags[status], common), flags[status] == ("1" if "0" in common else common[-1]), np.nan)
    periods = _periods(result, columns)
    in_baseline = periods <= _end_of_baseline(result, periods, y)
    candidates = {name: cells for name, cells in columns.items() if name not in result.roles.values()}
    result.left_out = {name: "it holds dates" for name in candidates if name in dated}
    _choose_predictors(result, candidates, saved, y, periods, in_baseline)
    return result


def _read(extract: Path | pd.DataFrame, saved: FileSettings) -> dict[str, pa.Array]:
    if isinstance(extract, pd.DataFrame):
        tables = [frame_table(extract.reset_index() if extract.index.name else extract, "The DataFrame")]
    else:
        tables = [open_file(path, saved, ["id", "date"]) for path in files_of(str(extract), Path())]
    keys = [key_of(header) for header in tables[0].headers]
    # With no header, the first patient would be taken for one, and written into the config.
    if any(re.fullmatch(r"[-+\d.,:/ ]+|\d+[a-z]{3}\d+", key) for key in keys):
        raise InputError(f"{tables[0].name} seems to have no header; add a first row that names each column.")
    names = [
        label_of(header) for header, key in zip(tables[0].headers, keys, strict=True) if key and keys.count(key) == 1
    ]
    problems: list[str] = []
    batches, cells = [], 0
    for batch in read_batches(tables, names, problems) if names else ():
        batches.append(batch.columns)
        if (cells := cells + len(batch.rows) * len(names)) > _MOST_CELLS:
            break
    if problems or not batches:
        raise InputError(*problems or [f"{tables[0].name} has no rows; export it again."])
    return {name: pa.concat_arrays([batch[name].cast(pa.string()) for batch in batches]) for name in names}


def _holds_dates(name: str, cells: pa.Array) -> bool:
    days = Dates(name, None).read(cells.drop_null().unique()[:200]) if cells.null_count < len(cells) else np.empty(0)
    named = re.search(r"\b(date|dt|dob|dod)\b", words_of(name))
    return bool(named or (days > EMPTY).sum() > max(0, (days <= COUNT).sum(), len(days) / 2))


def _flag_keys(cells: pa.Array) -> "np.ndarray":
    encoded = cells.fill_null("").dictionary_encode()
    keys = [flag_key(label) for label in encoded.dictionary[:50].to_pylist()]
    return np.array([*keys, "many"], dtype=object).take(np.asarray(encoded.indices), mode="clip")


def _periods(result: Survey, columns: dict[str, pa.Array]) -> Floats:
    """Each row's quarter, or NaN."""
    if (name := result.roles.get("date")) is None:
        return np.full(len(next(iter(columns.values()))), np.nan)
    dates, findings = Dates(name, None), Findings()
    findings.saw("", np.zeros(len(dates.read(columns[name])), np.int32))
    days = dates.days(dates.orders, findings, required=True)
    if any("date_format" in problem for problem in findings.problems):
        result.needs.add("date_format")
    return np.where(np.isnat(days), np.nan, Calendar().periods_of(days))


def _end_of_baseline(result: Survey, periods: Floats, y: Floats) -> float:
    """A quarter of the patients, or up to half if that is what it takes to see 200 events."""
    if not (dated := np.sort(periods[np.isfinite(periods)])).size:
        return np.inf
    events = np.sort(periods[(y == 1) & np.isfinite(periods)])
    enough = events[199] if len(events) >= 200 else np.inf if len(events) else -np.inf
    end = np.clip(enough, dated[len(dated) // 4], dated[len(dated) // 2])
    result.baseline_until = Calendar().label(int(end))
    return float(end)


def _choose_predictors(
    result: Survey, columns: dict[str, pa.Array], saved: FileSettings, y: Floats, periods: Floats, early: "np.ndarray"
) -> None:
    known = ~np.isnan(y) if np.isfinite(y).any() else np.ones(len(y), bool)
    early = early & known if (early & known).any() else known
    rarer = min((y[early] == 1).sum(), (y[early] == 0).sum())
    room = max(2, rarer // _EVENTS_PER_TERM) if rarer else 30
    groups = pd.factorize(np.where(early | np.isnan(periods), -np.inf, periods))[0]
    lost = np.zeros(len(y), bool)
    for name, cells in columns.items():
        if reason := result.left_out.get(name) or why_not_a_predictor(name):
            result.left_out[name] = reason
            continue
        gatherer, problems = Gatherer(name, saved.decimal), Problems(len(y))
        try:
            series = pd.Series(gatherer.columns([gatherer.read(cells)])[0])
            column = learn_column(name, series[early], Rules(), Formula(""))
        except InputError:
            result.left_out[name] = "it is empty, free text, or a mix of numbers and text"
            continue
        values = column.read(series, problems)
        sound, terms = problems.codes == 0, len(column.levels) - 1 if column.levels else 1
        both = lost | (~sound & known)
        if len(np.unique(values[sound & early])) < 2:
            result.left_out[name] = "it does not vary in the baseline"
        elif terms >= _MOST_LEVELS:
            result.left_out[name] = "it has many levels; group them with `map`"
        elif sound.all() and (values % 1 == 0).all() and len(np.unique(values)) == len(values) > 100:
            result.left_out[name] = "it numbers the patients"
        elif _gives_away(values[sound & known], y[sound & known], labels=bool(column.levels)):
            result.left_out[name] = "it all but gives away the outcome"
        elif (np.bincount(groups, both) > _MOST_LEFT_OUT * np.bincount(groups)).any():
            result.left_out[name] = (
                "too many of some period's rows would be left out; give it a `fill`, `map` or `range`"
            )
        elif terms > room:
            result.left_out[name] = "the baseline has too few events for more terms"
        else:
            result.predictors.append(name)
            lost, room = both, room - terms


def _gives_away(values: "np.ndarray", y: Floats, *, labels: bool) -> bool:
    if not np.isfinite(y).all():
        return False
    if labels or len(np.unique(values)) <= _MOST_LEVELS:
        rates = pd.Series(y).groupby(values).agg(["mean", "size"])
        # A level that nobody survives, as in "died in hospital", is a part of the outcome.
        if ((rates["mean"] > 0.99) & (rates["size"] >= 30)).any():
            return True
        values = rates["mean"].reindex(values).to_numpy()
    return bool(abs(auc(y, values) - 0.5) > _TOO_GOOD - 0.5)
