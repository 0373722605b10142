"""A change to [data.columns]. Those rules are frozen into the model, so new ones make a new version."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dynupdate.config import Config
from dynupdate.data.contract import admit
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.model.learn_columns import checked
from dynupdate.scoring.columns import Rules
from dynupdate.scoring.model import Encoding


def rules_of(encoding: Encoding) -> dict[str, Rules]:
    return {column.name: column.rules for column in encoding.columns}


def under_rules(encoding: Encoding, rules: Mapping[str, Rules]) -> Encoding:
    return replace(encoding, columns=tuple(checked(replace(c, rules=rules[c.name])) for c in encoding.columns))


def check_new_rules(config: Config, old: Encoding, new: Encoding, extract: Extract, through: int) -> None:
    """Tries them on the newest recorded patients, before they can become the champion's."""
    period = max((each for each in extract.rows if each <= through), default=None)
    if old == new or period is None:
        return
    place = f"The changed [data.columns] are not applied. On {config.calendar.label(period)}"
    rows = extract.rows[period]
    before, after = admit(rows, old), admit(rows, new)
    if len(after.cohort) < len(before.cohort) and (breach := after.flow.breach(place, config.data.max_left_out)):
        raise InputError(breach)
    both = before.kept & after.kept
    same = np.array_equal(before.cohort.x[both[before.kept]], after.cohort.x[both[after.kept]])
    if config.update.promotion == "review" and not same:
        raise InputError(
            f"{place} they would change risks that the champion gives today, and no person has approved that. Change "
            'them back, or set `promotion = "auto"` for one run, which goes on the record.'
        )
