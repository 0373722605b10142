"""The files that make a folder a project."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from dynupdate.config.data import FileSettings
from dynupdate.draft.survey import survey
from dynupdate.draft.text import config_text, model_name
from dynupdate.errors import InputError
from dynupdate.files import write_file
from dynupdate.periods import Unit
from dynupdate.study import simulate

# Early on a period's first day, when the update that has matured is due to take effect.
CRONS: dict[Unit, str] = {"month": "0 2 1 * *", "quarter": "0 2 1 1,4,7,10 *", "year": "0 2 1 1 *"}


def prefect_yaml(config_file_name: str, name: str, period: Unit) -> str:
    def deployment(kind: str, description: str) -> str:
        return f"""
  - name: {json.dumps(f"{name}-{kind}")}
    description: {description}
    entrypoint: dynupdate.flows.{kind}_flow
    parameters:
      config: {json.dumps(config_file_name)}
    work_pool:
      name: dynupdate"""

    return f"""# From this folder: `prefect work-pool create dynupdate --type process`, then `prefect deploy --all`.
deployments:{deployment("update", "Processes every period that is ready.")}
    schedules:
      - cron: "{CRONS[period]}"
{deployment("backfill", "Run by hand, to catch up to a period or to redo recorded ones.")}
"""


@dataclass(frozen=True)
class Draft:
    config: Path
    deployments: Path | None  # None if the folder had a prefect.yaml already
    to_edit: list[str]  # the keys that only the user can settle


def write_draft(extract: Path | pd.DataFrame, config: Path, encoding: str | None, sheet: str | None) -> Draft:
    if os.path.lexists(config):
        raise InputError(f"{config} already exists, and init never overwrites; move it, or name another with --config.")
    try:
        saved = FileSettings(encoding=encoding, sheet=sheet)
    except ValidationError:
        raise InputError('--encoding must name a text encoding, such as "cp1252" or "utf-16".') from None
    source = "patients.csv"  # for a DataFrame; it is read only by a call that is given no `data`
    if isinstance(extract, Path):
        folder = config.absolute().parent
        inside = extract.absolute().is_relative_to(folder)
        source = Path(os.path.relpath(extract, folder) if inside or not extract.is_absolute() else extract).as_posix()
    text = config_text(source, saved, survey(extract, saved))
    write_file(config, [text.encode()])
    to_edit = [line.split()[1] for line in text.splitlines() if "# EDIT:" in line]
    return Draft(config, _add_deployments(config, model_name(source)), to_edit)


def write_demo(folder: Path) -> Path:
    """The simulated registry and its config. Files that are there must be the demo's own: none is overwritten."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder for the demo.")
    registry, config = simulate.simulate_registry().drop(columns="true_risk"), folder / "dynupdate.toml"
    files = {
        folder / "registry.csv": registry.to_csv(index=False, lineterminator="\n").encode(),
        config: simulate.config_text("lung-demo", "registry.csv").encode(),
    }
    if taken := [path.name for path, content in files.items() if path.exists() and path.read_bytes() != content]:
        raise InputError(
            f"{folder} already has a {' and a '.join(taken)} that the demo would have to overwrite. Name a new folder, "
            "as in `dynupdate demo lung-demo`."
        )
    for path, content in files.items():
        write_file(path, [content])
    _add_deployments(config, "lung-demo")
    return config


def _add_deployments(config: Path, name: str) -> Path | None:
    if os.path.lexists(path := config.with_name("prefect.yaml")):
        return None
    write_file(path, [prefect_yaml(config.name, name, "quarter").encode()])
    return path
