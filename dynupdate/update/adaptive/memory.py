"""What the adaptive updater keeps between periods: aggregates only, stored exactly as JSON."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dynupdate.stats.logistic import Floats
from dynupdate.update.adaptive.bank import Bank
from dynupdate.update.adaptive.timing import Bands


@dataclass(frozen=True, eq=False)
class Memory:
    """A patient's log odds are x @ origin + intercept + ((x[1:] - centre) / scale) @ effects."""

    years_per_period: float
    origin: Floats  # a published equation, or zeros
    centre: Floats  # the typical patient, who follows the case mix
    scale: Floats  # 0 for a predictor that has not varied yet
    patients: float  # behind `centre`, the older ones counting for less; 0 until there is a centre
    just_adopted: bool  # the next period is the first after the baseline
    intercept: Bank
    effects: Bank
    benefit: bool = False  # the event is a good thing
    timing: Bands | None = None  # None until event times have been seen
    bend: Floats | None = None  # the prior covariance of a score's bend, until there is a scale to take it up

    def to_json(self) -> dict[str, Any]:
        document = {
            "years_per_period": self.years_per_period,
            "origin": self.origin.tolist(),
            "centre": self.centre.tolist(),
            "scale": self.scale.tolist(),
            "patients": self.patients,
            "just_adopted": self.just_adopted,
            "intercept": _pack(self.intercept),
            "effects": _pack(self.effects),
        }
        if self.benefit:
            document["benefit"] = True
        if self.bend is not None:
            document["bend"] = self.bend.tolist()
        if timing := self.timing:
            document["timing"] = {"edges": timing.edges.tolist(), "events": timing.events, **_pack(timing.bank)}
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        origin, centre, scale = (np.array(document[name], dtype=float) for name in ("origin", "centre", "scale"))
        intercept, effects = _unpack(document["intercept"]), _unpack(document["effects"])
        patients, just_adopted = document["patients"], document["just_adopted"]
        years, benefit, timing = document["years_per_period"], document.get("benefit", False), None
        if stored := document.get("timing"):
            timing = Bands(np.array(stored["edges"], dtype=float), stored["events"], _unpack(stored))
        bend = np.array(document["bend"]) if "bend" in document else None
        return cls(years, origin, centre, scale, patients, just_adopted, intercept, effects, benefit, timing, bend)


def _pack(bank: Bank) -> dict[str, Any]:
    size = bank.means.shape[1]
    table = np.column_stack([bank.weights, bank.means, bank.covariances[:, np.tri(size, dtype=bool)]])
    return {"size": size, "filters": b64encode(table.astype("<f8").tobytes()).decode()}


def _unpack(document: dict[str, Any]) -> Bank:
    size = document["size"]
    table = np.frombuffer(b64decode(document["filters"]), "<f8").reshape(-1, (size + 1) * (size + 2) // 2)
    covariances, lower = np.zeros((len(table), size, size)), np.tri(size, dtype=bool)
    covariances[:, lower] = covariances.mT[:, lower] = table[:, 1 + size :]
    return Bank(table[:, 0].copy(), table[:, 1 : 1 + size].copy(), covariances)
