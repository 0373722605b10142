"""The adaptive updater: it learns how much of each kind of drift a registry has. See docs/adaptive.md."""

from dynupdate.updating.adaptive.memory import Memory
from dynupdate.updating.adaptive.updater import Forecast, absorb, forecast, recentre, start
from dynupdate.updating.adaptive.words import describe

__all__ = ["Forecast", "Memory", "absorb", "describe", "forecast", "recentre", "start"]
