"""What an update changed, in words for a committee."""

from collections.abc import Sequence

import numpy as np

from dynupdate.stats.logistic import Floats
from dynupdate.update.adaptive.memory import Memory

NOTICEABLE = 0.01  # log odds
MOST_NAMED = 3


def describe(memory: Memory, old: Floats, new: Floats, names: Sequence[str]) -> str:
    """Split the change from `old` to `new` into level, spread and single effects. `names` includes the intercept."""
    change = new - old
    moves = []
    level = float(change @ np.append(1, memory.centre))
    if abs(level) >= NOTICEABLE:
        way = "rose" if level > 0 else "fell"
        moves.append(f"The level moved: a typical patient's odds {way} by {abs(np.expm1(level)):.0%}")
    before, moved = old[1:] * memory.scale, change[1:] * memory.scale
    spread = _common_factor(before, moved)
    if abs(spread) >= NOTICEABLE:
        way = "grew" if spread > 0 else "shrank"
        moves.append(f"The spread moved: effects as a whole {way} by {abs(spread):.0%}")
    own = np.minimum(np.abs(moved - spread * before), np.abs(moved))  # beyond the spread, and at all
    largest = [j + 1 for j in np.argsort(-own, kind="stable") if own[j] >= NOTICEABLE]
    if largest:
        named = ", ".join(f"{names[j]} from {old[j]:.3g} to {new[j]:.3g}" for j in largest[:MOST_NAMED])
        rest = f" and {len(largest) - MOST_NAMED} more" if len(largest) > MOST_NAMED else ""
        moves.append(f"Single effects moved (in log odds per unit): {named}{rest}")
    return ". ".join(moves or ["The level, spread and effects each moved by under 1%"]) + "."


def describe_early(trust: float) -> str:
    if trust >= 0.5:
        return "It also used the follow-up so far of more recent patients."
    return "The follow-up so far of more recent patients looked late or incomplete, so it counted for little."


def _common_factor(before: Floats, moved: Floats) -> float:
    """The weighted median of the effects' relative changes, so that one effect's move does not pass for all's."""
    sizes = np.sqrt(np.abs(before))
    if not (counted := np.abs(before) >= NOTICEABLE).any():
        return 0.0
    return float(np.quantile(moved[counted] / before[counted], 0.5, weights=sizes[counted], method="inverted_cdf"))
