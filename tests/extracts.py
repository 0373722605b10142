"""Configs and extracts without a store, for the tests of reading."""

import pandas as pd
import pytest

from dynupdate import InputError, load_config
from dynupdate.job.check import check
from dynupdate.job.plan import Request, pull, read
from tests.folder import Folder

DAY, OUTCOME = " day", " outcome"


def table_of(config, frame=None):
    """Every patient that is read, by id: their columns, the day of arrival and the outcome at the horizon."""
    return pd.concat(
        cohort.columns.assign(
            **{
                DAY: cohort.follow_up.arrival.astype("M8[s]"),
                OUTCOME: cohort.follow_up.outcomes(config.calendar.horizon),
            }
        ).set_axis(cohort.ids.to_pandas())
        for cohort in read(config, frame).cohorts.values()
    )


class Registry(Folder):
    @property
    def config(self):
        return load_config(self.path)

    def write(self, text, name="patients.csv", encoding="utf-8", **data):
        (self.folder / name).write_bytes(text.encode(encoding))
        self.configure(data={"source": name} | data)
        return self

    def read(self, frame=None, **options):
        return read(self.config, frame, **options)

    def rows(self, frame=None):
        return table_of(self.config, frame)

    def baseline(self):
        return pull(self.config, Request(dry=True), None).work.baseline.model

    def dry_run(self, as_of=None):
        return check(self.config, Request(as_of))

    def refusal(self):
        """Everything that a dry run objects to."""
        with pytest.raises(InputError) as caught:
            raise InputError(*self.dry_run().problems)
        assert caught.value.problems, "nothing was refused"
        return str(caught.value)


def changed(frame, column, cells):
    """A copy with some cells, given by position, replaced."""
    values = frame[column].astype(object).copy()
    for position, cell in cells.items():
        values.iloc[position] = cell
    return frame.assign(**{column: values})
