"""A change to [data.columns]. Those rules are frozen into the model, so new ones make a new version."""

import numpy as np

from dynupdate.config import Config
from dynupdate.data.extract import Extract
from dynupdate.errors import InputError
from dynupdate.scoring.encoding import Encoding
from dynupdate.update.target import Target


def check_new_rules(config: Config, old: Encoding, new: Encoding, extract: Extract, through: int) -> None:
    """Tries them on the newest recorded patients, before they can become the champion's."""
    period = max((each for each in extract.cohorts if each <= through), default=None)
    if old == new or period is None:
        return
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
