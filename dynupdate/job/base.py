"""Which base a run works with. No other than one that the config names is ever loaded."""

from functools import partial

from dynupdate.config import Config
from dynupdate.errors import InputError
from dynupdate.ledger.location import locate
from dynupdate.ledger.record import Alert
from dynupdate.scoring.base import RUNNABLE_BASES, Base
from dynupdate.scoring.encoding import Encoding


def pinned(config: Config, encoding: Encoding | None) -> Config:
    """The config with its base's inputs among the predictors: the encoding's base, or else what `base` is now."""
    if not config.model.base:
        return config
    from dynupdate.ledger.bases import pin

    base = encoding.base if encoding and encoding.base else pin(config)
    _allow(config, base)
    return config.with_base(base)


def allow(config: Config, encoding: Encoding) -> None:
    """Lets a stored equation's base be run. It is loaded when the first patient is scored."""
    if encoding.base:
        _allow(config, encoding.base)


def load(config: Config, encoding: Encoding) -> None:
    """Like `allow`, but a base that cannot be loaded fails now."""
    if encoding.base:
        from dynupdate.ledger.bases import preload

        _allow(config, encoding.base)
        preload(locate(config), encoding.base)


def moved_base(config: Config) -> list[Alert]:
    """`config` has been pinned."""
    if (base := config.model.pinned) is None:
        return []
    from dynupdate.ledger.bases import resolve

    if (now := resolve(config)) == base.uri:
        return _edits_not_applied(config, base)
    text = f"The base {config.model.base} is now {now or 'gone'}. No risk has changed: the champion keeps {base.uri}."
    if now:
        text += " To change over, run `dynupdate revise --trained-until PERIOD`, with --by and --reason."
    return [Alert(kind="base-moved", text=text)]


def _edits_not_applied(config: Config, base: Base) -> list[Alert]:
    output, inputs = config.model.base_output, config.model.base_inputs
    if output in (None, base.output) and inputs in ((), tuple(dict(base.inputs))):
        return []
    text = (
        "`base_output` or `base_inputs` has changed, and the champion keeps what it was calibrated with. Change it "
        "back, or build the changed model with `dynupdate revise`."
    )
    return [Alert(kind="base-moved", text=text)]


def _allow(config: Config, base: Base) -> None:
    from dynupdate.ledger.bases import probabilities

    if not config.model.names(base.uri):
        raise InputError(
            f"This version's base is {base.uri}, which the config does not name, so it is not loaded. If you trust "
            f'it, add `earlier_bases = ["{base.uri}"]` to [model].'
        )
    RUNNABLE_BASES[base.key] = partial(probabilities, locate(config), base)
