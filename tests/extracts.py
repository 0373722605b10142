"""Configs and extracts without a store, for the tests of reading."""

import pandas as pd
import pytest

from dynupdate import InputError, load_config
from dynupdate.data.extract import ID
from dynupdate.job.check import check
from dynupdate.job.plan import Request
from dynupdate.model.baseline import build_baseline
from tests.folder import Folder


class Registry(Folder):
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
