"""An entry point for prefect.yaml."""

from dynupdate.flows import update_flow

__all__ = ["update_flow"]
