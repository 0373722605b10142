"""An entry point for prefect.yaml."""

from dynupdate.flows import score_flow

__all__ = ["score_flow"]
