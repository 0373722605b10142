"""The grid of a study: which strategies, intervals and windows are tried."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from pydantic import ValidationError

from dynupdate.config import Config
from dynupdate.config.update import STRATEGIES, Policy, has_window
from dynupdate.errors import InputError
from dynupdate.update.sites.pooling import pooled, separate
from dynupdate.update.strategies import UPDATERS
from dynupdate.update.updater import Updater

PUBLISHED = ("never", "intercept", "intercept-slope", "refit", "closed-test")
SIZES = (1, 2, 4, 8)
MAX_ARMS = 2000
RIVAL_POOLINGS = {"pooled": pooled, "separate": separate}  # with sites, every other arm is partly pooled
T = TypeVar("T")


class Arm(NamedTuple):
    strategy: str
    interval: int
    window: int  # a strategy without a window shows its interval

    def __str__(self) -> str:
        window = f", window {self.window}" if has_window(self.strategy) else ""
        return "never" if self.strategy == "never" else f"{self.strategy}, interval {self.interval}{window}"

    @property
    def is_rival_pooling(self) -> bool:
        return self.strategy.endswith(tuple(f" ({name})" for name in RIVAL_POOLINGS))

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return (
            cls("never", 1, 1)
            if policy.strategy == "never"
            else cls(policy.strategy, policy.interval, policy.window_size)
        )

    @classmethod
    def named(cls, strategy: str, interval: int = 1, window: int | None = None) -> Self:
        """The arm that these settings give in a config file."""
        try:
            return cls.of(Policy(strategy=strategy, interval=_whole(interval), window=_whole(window)))
        except ValidationError as error:
            problem = error.errors()[0]
            place = "".join(f"`{part}`: " for part in problem["loc"])
            raise InputError(f"{place}{problem['msg'].removeprefix('Value error, ')}.") from None

    def policy(self, limits: Policy) -> Policy:
        """Nobody is there to review a backtest, so it promotes automatically. The other limits stand."""
        return limits.model_copy(update=self._asdict() | {"promotion": "auto"})


NEVER = Arm("never", 1, 1)
DEFAULT = Arm.of(Policy())


def grid(
    config: Config,
    strategies: Iterable[str | Updater] | None = None,
    intervals: Iterable[int] | None = None,
    windows: Iterable[int] | None = None,
    *,
    as_published: bool = False,
) -> tuple[list[Arm], list[str]]:
    """The arms, and a note on each strategy of the default grid that the model cannot use."""
    asked = updaters_of(strategies)
    intervals = sorted({Arm.named("refit", size).interval for size in _listed(intervals)})
    windows = sorted({Arm.named("refit", 1, size).window for size in _listed(windows)})
    names = list(asked or (PUBLISHED if as_published else STRATEGIES))
    refused = {name: reason for name in names if (reason := config.model.supports(name))}
    if asked and refused:
        raise InputError(*refused.values())

    cells = [(i, w) for i in intervals or SIZES for w in windows or [s for s in SIZES if s >= i] or [i] if w >= i]
    arms = []
    for name in (name for name in names if name not in refused):
        if not has_window(name):
            arms += [NEVER if name == "never" else Arm(name, size, size) for size in intervals or SIZES]
        elif cells:
            arms += [Arm(name, *cell) for cell in cells]
        else:
            raise InputError("Every window is shorter than every interval; a window must be at least its interval.")
    if not (asked or intervals or windows or as_published):
        arms.append(Arm.of(config.update))
    arms = in_order(arms)
    if len(arms) > MAX_ARMS:
        raise InputError(f"The grid has {len(arms):,} arms, over the limit of {MAX_ARMS:,}; ask for fewer sizes.")
    notes = [f"{name} is left out: {reason.rstrip('.')}." for name, reason in refused.items()]
    own = [name for name in names if name not in STRATEGIES and windows]
    return arms, [*notes, *(f"`windows` does not apply to {name}, which chooses its own rows." for name in own)]


def updaters_of(strategies: Iterable[str | Updater] | None) -> dict[str, Updater]:
    """By name. A user's own updater has no window: like adaptive, it gets an arm for each interval."""
    updaters: dict[str, Updater] = {}
    for each in _listed(strategies):
        updater = UPDATERS[Arm.named(each).strategy] if isinstance(each, str) else each
        name = getattr(updater, "name", None)
        if not isinstance(updater, Updater):
            raise InputError("A strategy is a name, or an instance of your subclass of dynupdate.Updater: Mine().")
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w -]{0,59}", name)):
            raise InputError(f"Give {type(updater).__name__} a class attribute with a `name` like my-update.")
        if (UPDATERS | updaters).get(name, updater) is not updater:
            raise InputError(f'Two strategies are called "{name}"; give your updater another `name`.')
        updaters[name] = updater
    return updaters


def in_order(arms: Iterable[Arm]) -> list[Arm]:
    """Each arm once, by strategy, interval and window."""
    places = {name: place for place, name in enumerate(STRATEGIES)}
    return sorted(set(arms), key=lambda arm: (places.get(arm.strategy, len(places)), arm))


def _listed(values: Iterable[T] | None) -> list[T]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [cast(T, values)]


def _whole(size: Any) -> Any:
    """A row of a summary table holds numpy's integers, which a config would refuse."""
    return int(size) if isinstance(size, np.integer) else size
