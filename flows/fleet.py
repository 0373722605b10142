"""An entry point for prefect.yaml."""

from dynupdate.flows import fleet_flow

__all__ = ["fleet_flow"]
