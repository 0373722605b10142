"""The strategies, by the name that the config uses. A new one is a file in this folder and a line in this list."""

from importlib import import_module

from dynupdate.update.strategy import Strategy

_NAMES = (
    "never",
    "intercept",
    "intercept-slope",
    "refit",
    "closed-test",
    "shrunken-refit",
    "adaptive",
)
STRATEGIES: dict[str, Strategy] = {
    name: import_module(f"{__name__}.{name.replace('-', '_')}").STRATEGY for name in _NAMES
}
