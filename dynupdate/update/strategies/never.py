"""Keep the baseline: the yardstick for every other strategy."""

from dynupdate.update.strategy import KEEP, Occasion, Proposal, Strategy


def propose(occasion: Occasion) -> Proposal:
    return Proposal(KEEP, occasion.current, "The policy is never to update.")


STRATEGY = Strategy(propose, windowed=False)
