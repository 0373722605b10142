"""A change to the contract. It is frozen into the model, so a new one makes a new version."""

import numpy as np

from dynupdate.config import Config
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.model.contract import Earliest, completed
from dynupdate.model.freeze import tamed
from dynupdate.model.learn_columns import under_rules
from dynupdate.scoring.encoding import Encoding
from dynupdate.update.target import Target


def tightened(config: Config, encoding: Encoding, extract: Extract) -> Encoding:
    """The encoding under the config's rules, with all that today's contract has. Coefficients carry over by position.

    It is learnt from the baseline's rows or, where the extract no longer has them, from its earliest.
    """
    ruled = under_rules(encoding, config.rules)
    if not (ruled.needs_tightening and extract.cohorts):
        return ruled
    earliest = Earliest.of(extract, config.baseline_until)
    complete = completed(config, ruled, earliest)
    # A brought model's curves are its authors', and today's contracts have theirs tamed already.
    is_first_format = any(column.kind is None for column in encoding.columns)
    return tamed(complete, earliest.rows) if is_first_format and config.model.fitted else complete


def check_new_rules(config: Config, old: Encoding, new: Encoding, extract: Extract, through: int) -> None:
    """Tries them on the newest recorded patients, before they can become the champion's."""
    period = max((each for each in extract.cohorts if each <= through), default=None)
    if old.rules == new.rules or period is None:
        return
    old = under_rules(new, old.rules)  # a tightening that comes with them is not the user's change
    place = f"The changed [data.columns] are not applied. On {config.calendar.label(period)}"
    before, after = (Target.of(config).admit(extract.cohorts[period], each) for each in (old, new))
    if len(after.rows) < len(before.rows) and (breach := after.flow.breach(place, config.data.max_left_out)):
        raise InputError(breach)
    both = before.kept & after.kept
    same = np.array_equal(before.rows.x[both[before.kept]], after.rows.x[both[after.kept]])
    if config.update.promotion == "review" and not same:
        raise InputError(
            f"{place} they would change risks that the champion gives today, and no person has approved that. Change "
            'them back, or set `promotion = "auto"` for one run, which goes on the record.'
        )
