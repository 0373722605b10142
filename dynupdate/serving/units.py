"""Refuses a batch in which a predictor seems to have changed its unit."""

import numpy as np
import pandas as pd

from dynupdate.errors import InputError
from dynupdate.model.usual import far_from_baseline
from dynupdate.scoring.model import Model

_SAMPLE = 20_000  # rows


class UnitCheck:
    """Judges a random sample of all the rows, since any one stretch of a sorted table is a special group."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._watched = [column.name for column in model.encoding.columns if column.usual]
        self._random = np.random.default_rng(0)
        self._sample = pd.DataFrame(index=np.empty(0))  # under its rows' lots, of which the lowest are kept

    def observe(self, frame: pd.DataFrame) -> None:
        lots = self._random.random(len(frame))
        drawn = lots < (self._sample.index[-1] if len(self._sample) == _SAMPLE else 1)
        rows = frame.loc[drawn, self._watched].set_axis(lots[drawn])
        both = pd.concat([self._sample, rows]) if len(self._sample) else rows
        self._sample = both.iloc[np.argsort(both.index)[:_SAMPLE]]

    def refuse_if_changed(self) -> None:
        if causes := far_from_baseline(self._model, self._sample):
            raise InputError(
                *causes,
                "Convert the values back. If these patients really are a special group, say so with --special-group "
                "(in Python, special_group=True).",
            )
