"""Prefect events about a model."""

from typing import Any

from prefect.events import emit_event


def emit(name: str, kind: str, text: str, **details: Any) -> None:
    resource = {"prefect.resource.id": f"dynupdate.model.{name}", "prefect.resource.name": name}
    emit_event(f"dynupdate.{kind}", resource, payload={"model": name, "text": text, **details})


def emit_champion(name: str, version: int) -> None:
    """For servers that hold the model in memory and do not follow the alias."""
    text = f"The champion of {name} is now version {version}. Reload any server that holds another version."
    emit(name, "champion-changed", text, version=version)
