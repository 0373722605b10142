"""Three ways from what is known of the sites to their offsets: partly pooled, separate, and pooled."""

from collections.abc import Callable

import numpy as np

from dynupdate.scoring.sites import Offset, Sites
from dynupdate.stats.logistic import Floats, logit
from dynupdate.update.sites.memory import SiteMemory

Pooling = Callable[[SiteMemory, str], Sites]  # the text is the site column's name
_RECENT_YEARS = 2
_DECIMALS = 4


def partly_pooled(memory: SiteMemory, column: str) -> Sites:
    means, variances = memory.belief.offsets
    offsets = (means[:-1] - _centre(memory, means)).round(_DECIMALS).tolist()
    errors = np.sqrt(variances[:-1]).round(_DECIMALS).tolist()
    spread = round(float(np.sqrt(means[:-1].var() + variances[:-1].mean())), _DECIMALS) if memory.names else None
    return Sites(column, tuple(sorted(map(Offset, memory.names, offsets, errors))), spread)


def separate(memory: SiteMemory, column: str) -> Sites:
    """Each site's observed odds over its expected odds in recent years, with half an event added to both sides."""
    recent = memory.recent(_RECENT_YEARS)
    events, expected, size = (
        np.bincount(recent.sites, each, len(memory.names))
        for each in (recent.events, recent.expected(0)[0], recent.size)
    )
    offsets = logit((events + 0.5) / (size + 1)) - logit((expected + 0.5) / (size + 1))
    return Sites(column, tuple(sorted(map(Offset, memory.names, offsets.round(_DECIMALS).tolist()))))


def pooled(memory: SiteMemory, column: str) -> Sites:
    return Sites(column)


def _centre(memory: SiteMemory, means: Floats) -> float:
    """The equation is fitted to all patients together, so the offsets must leave their mean risk as it is."""
    recent = memory.recent(1)
    offsets, centre = means[recent.sites], 0.0
    for _ in range(8 if len(offsets) else 0):
        with_offsets, information = recent.expected(offsets)
        without = recent.expected(centre)[0]
        centre += float(np.clip((with_offsets - without).sum() / information.sum(), -1, 1))
    return centre
