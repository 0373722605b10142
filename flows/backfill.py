"""An entry point for prefect.yaml."""

from dynupdate.flows import backfill_flow

__all__ = ["backfill_flow"]
