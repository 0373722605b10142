"""An entry point for prefect.yaml."""

from dynupdate.flows import compare_flow

__all__ = ["compare_flow"]
