"""The MLflow face of an equation that has a base. It ends the `scorer.py` of such a version."""

from functools import partial
from typing import Any

from dynupdate.ledger.base_files import BaseFiles
from dynupdate.ledger.served import RiskModel
from dynupdate.scoring.base import RUNNABLE_BASES


class RiskModelOnBase(RiskModel):
    def load_context(self, context: Any) -> None:
        super().load_context(context)
        if base := self.equation.encoding.base:
            files = BaseFiles.pinned(base)
            _ = files.model  # a server that cannot load it should fail as it starts, and not at its first patient
            RUNNABLE_BASES[base.key] = partial(files.probabilities, base.output)
