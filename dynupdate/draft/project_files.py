"""The files that make a folder a project."""

import json
from pathlib import Path

from dynupdate.errors import InputError
from dynupdate.periods import Unit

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


def write_demo(folder: Path) -> Path:
    """The simulated registry and its config. Files that are there must be the demo's own: none is overwritten."""
    from dynupdate.study.simulate import config_text, simulate_registry

    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder for the demo.")
    files = {
        "registry.csv": simulate_registry("gradual", seed=0).drop(columns="true_risk").to_csv(index=False),
        "dynupdate.toml": config_text("lung-demo", "registry.csv"),
    }
    paths = {folder / name: "\n".join(text.splitlines()).encode() + b"\n" for name, text in files.items()}
    if taken := [path.name for path, content in paths.items() if path.exists() and path.read_bytes() != content]:
        raise InputError(
            f"{folder} already has a {' and a '.join(taken)} that the demo would have to overwrite. Name a new folder, "
            "as in `dynupdate demo lung-demo`."
        )
    paths[folder / "prefect.yaml"] = prefect_yaml(
        "dynupdate.toml", "lung-demo", "quarter"
    ).encode()  # unless there is one
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in paths.items():
        if not path.exists():
            aside = path.with_name(f".{path.name}.partial")
            aside.write_bytes(content)
            aside.rename(path)
    return folder / "dynupdate.toml"
