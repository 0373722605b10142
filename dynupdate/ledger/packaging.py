"""An equation as an MLflow model that loads where dynupdate is not installed: code and JSON, with no pickle."""

import math
import platform
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import yaml
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.pyfunc import add_to_model
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from dynupdate.ledger.formats import write_document
from dynupdate.ledger.served import equation_digest
from dynupdate.scoring.base import Base
from dynupdate.scoring.details import reference_patient
from dynupdate.scoring.model import Model

_SCORER_SOURCES = (
    "scoring/expressions.py",
    "scoring/columns.py",
    "scoring/imputation.py",
    "scoring/base.py",
    "scoring/encoding.py",
    "scoring/sites.py",
    "scoring/model.py",
    "scoring/details.py",
    "scoring/answer.py",
    "ledger/served.py",
)
_BASE_SOURCES = ("ledger/base_files.py", "ledger/served_base.py")
_OWN_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy")


def model_files(equation: Model) -> dict[str, str]:
    """The model's folder, by path. Written directly, because `log_model` takes seconds and imports what it saves."""
    # The inputs are described beside the signature. In it, MLflow would refuse whole numbers for a double, drop a
    # column whose case differs, and quote the patients in its error, all before the equation's contract saw them.
    outputs, params = Schema([ColSpec("double", "risk")]), ParamSchema([ParamSpec("details", "boolean", False)])
    metadata = {"inputs": _inputs(equation), "reference_patient": reference_patient(equation.encoding)}
    model = MlflowModel(signature=ModelSignature(None, outputs, params), metadata=metadata)
    add_to_model(
        model,
        loader_module="mlflow.pyfunc.loaders.code_model",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
        model_code_path="scorer.py",
        artifacts={"equation": {"path": "equation.json", "uri": "equation.json"}},
    )
    stored, common = write_document(equation.to_json(), indent=1), _common_files(equation.encoding.base)
    face = "RiskModelOnBase" if equation.encoding.base else "RiskModel"
    ending = f'import mlflow.models\n\nmlflow.models.set_model({face}("{equation_digest(stored.encode())}"))\n'
    own = {"MLmodel": model.to_yaml(), "equation.json": stored, "scorer.py": f"{common['scorer.py']}\n\n{ending}"}
    return {f"model/{name}": text for name, text in (common | own).items()}


def _inputs(equation: Model) -> dict[str, dict[str, object]]:
    inputs: dict[str, dict[str, object]] = {equation.sites.column: {"type": "string"}} if equation.sites else {}
    for column in equation.encoding.columns:
        if column.levels:
            inputs[column.name] = {"type": "string", "levels": list(column.levels)}
        else:
            limits = [float(limit) if math.isfinite(limit) else None for limit in column.limits]
            inputs[column.name] = {"type": "double", "range": limits}
    return inputs


@cache
def _common_files(base: Base | None) -> dict[str, str]:
    """A base is not copied: the version fetches it from the registry as it loads."""
    paths = _SCORER_SOURCES + _BASE_SOURCES if base else _SCORER_SOURCES
    sources = [files("dynupdate").joinpath(path).read_text(encoding="utf-8") for path in paths]
    scorer = re.sub(r"(?m)^from dynupdate\S* import (\([^)]*\)|.*)\n", "", "\n\n".join(sources))
    requirements = [f"{name}=={version(name)}" for name in _OWN_REQUIREMENTS]
    theirs = base.requirements if base else ()
    requirements += [line for line in theirs if re.split(r"[^\w.-]", line)[0].lower() not in _OWN_REQUIREMENTS]
    python = platform.python_version()
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    return {
        "scorer.py": scorer,
        "requirements.txt": "\n".join(requirements) + "\n",
        "conda.yaml": yaml.safe_dump(conda),
        "python_env.yaml": yaml.safe_dump(
            {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
        ),
    }
