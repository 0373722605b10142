"""Configs and extracts without a store, for the tests of reading."""

from datetime import date

import pandas as pd
import pytest

from dynupdate import InputError, load_config
from dynupdate.baseline import build_baseline
from dynupdate.data.extract import ID
from dynupdate.dry_run import dry_run
from tests.project import Project


class Registry(Project):
    @property
    def config(self):
        return load_config(self.path)

    def write(self, text, name="patients.csv", encoding="utf-8", **data):
        (self.folder / name).write_bytes(text.encode(encoding))
        self.configure(data={"source": name} | data)
        return self

    def read(self, **options):
        return self.config.read(**options)

    def rows(self):
        return pd.concat(self.read().rows.values()).set_index(ID)

    def baseline(self):
        return build_baseline(self.config, self.read()).equation

    def dry_run(self, as_of=None):
        return dry_run(self.config, as_of or date.today())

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
