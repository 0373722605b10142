"""The adaptive updater: it learns how much of each kind of drift a registry has. See docs/adaptive.md."""

from dynupdate.update.adaptive.memory import Memory
from dynupdate.update.adaptive.updater import Forecast, absorb, forecast, recentre, start
from dynupdate.update.adaptive.words import describe

__all__ = ["Forecast", "Memory", "absorb", "describe", "forecast", "recentre", "start"]
