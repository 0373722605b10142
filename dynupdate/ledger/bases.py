"""Finds the base that a config names in its store, and pins it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from numpy.typing import NDArray

from dynupdate.config import Config
from dynupdate.config.model import registered_name
from dynupdate.errors import InputError
from dynupdate.ledger.base_files import BaseError, BaseFiles
from dynupdate.ledger.ledger import LEDGER_TAG
from dynupdate.ledger.location import Location, locate
from dynupdate.ledger.store import MISSING, REFUSED, every, open_store, store_errors, tolerating
from dynupdate.scoring.base import Base
from dynupdate.scoring.columns import key_of


def resolve(config: Config) -> str | None:
    """The version that `base` points at now, or None if there is none."""
    uri = config.model.base or ""
    if not locate(config).may_exist:
        return None
    if (name := registered_name(uri)) is None:
        return uri
    with open_store(config) as store, tolerating(MISSING, REFUSED):
        client, which = store.client, uri.removeprefix(f"models:/{name}")
        if LEDGER_TAG in client.get_registered_model(name).tags:
            raise InputError(f'`base` is "{name}", which dynupdate itself keeps; name the model that was trained.')
        if which == "/latest":
            versions = every(client.search_model_versions, f'name = "{name}"')
            number = max((int(version.version) for version in versions), default=0)
        elif which.startswith("@"):
            number = int(client.get_model_version_by_alias(name, which[1:]).version)
        else:
            number = int(which[1:])
        return f"models:/{name}/{client.get_model_version(name, str(number)).version}"
    return None


def pin(config: Config) -> Base:
    """This loads the base, to see what it takes and gives."""
    settings, location = config.model, locate(config)
    if (uri := resolve(config)) is None:
        raise InputError(
            f"`base` is {settings.base}, which {location} does not have. Correct it, or set `uri` in [store] to the "
            "MLflow that has it."
        )
    with _explained(uri, location):
        files = BaseFiles(uri, location.uri)
        digest, listed = files.digest, files.path / "requirements.txt"
        lines = listed.read_text(encoding="utf-8").splitlines() if listed.exists() else []
        requirements = tuple(line for line in lines if line[:1].isalnum() and "://" not in line)
        return Base(uri, digest, _inputs(config, files), _output(config, files), requirements)


def probabilities(location: Location, base: Base, inputs: pd.DataFrame) -> NDArray[np.float64]:
    with _explained(base.uri, location):
        return _files(location, base).probabilities(base.output, inputs)


def preload(location: Location, base: Base) -> None:
    with _explained(base.uri, location):
        _ = _files(location, base).model


@lru_cache(maxsize=4)
def _files(location: Location, base: Base) -> BaseFiles:
    return BaseFiles.pinned(base, location.uri)


def _inputs(config: Config, files: BaseFiles) -> tuple[tuple[str, str | None], ...]:
    schema, given = files.model.metadata.get_input_schema(), config.model.base_inputs
    if schema and not schema.is_tensor_spec() and schema.has_input_names():
        inputs = tuple((str(each.name), getattr(each.type, "name", "nested")) for each in schema.inputs)
    else:
        inputs = tuple((str(name), None) for name in getattr(files.classifier, "feature_names_in_", given))
    if not inputs:
        raise BaseError(
            f"the base {files.uri} does not name its inputs; list them in order in `base_inputs` in [model]"
        )
    if given and list(given) != [name for name, _ in inputs]:
        raise BaseError(f"the base {files.uri} names other inputs than `base_inputs` in [model] does; remove that key")
    if odd := [f"`{name}`" for name, kind in inputs if kind in ("datetime", "binary", "nested")]:
        raise BaseError(f"the base {files.uri} takes {', '.join(odd)}, but only numbers and labels can be its inputs")
    return inputs


def _output(config: Config, files: BaseFiles) -> str | None:
    """A classifier's classes may be the outcome's own values."""
    events = set(map(key_of, config.data.event))
    classes = [str(each) for each in getattr(files.classifier, "classes_", ()) if isinstance(each, str)]
    matching = [each for each in classes if key_of(each) in events]
    return config.model.base_output or (matching[0] if len(matching) == 1 else None)


@contextmanager
def _explained(uri: str, location: Location) -> Iterator[None]:
    with store_errors(location):
        try:
            yield
        except BaseError as error:
            raise InputError(f"T{str(error)[1:]}.") from None
        except MlflowException as error:
            if error.error_code != MISSING:
                raise
            raise InputError(f"The base {uri} is not in {location}; if it was deleted, restore a backup.") from None
