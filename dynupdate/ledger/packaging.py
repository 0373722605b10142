"""An equation as an MLflow model that loads where dynupdate is not installed: code and JSON, with no pickle."""

import platform
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import yaml
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.pyfunc import add_to_model
from mlflow.types import ColSpec, Schema

from dynupdate.ledger.formats import write_document
from dynupdate.scoring.model import Model

_SCORER_SOURCES = (
    "scoring/expressions.py",
    "scoring/columns.py",
    "scoring/imputation.py",
    "scoring/base.py",
    "scoring/encoding.py",
    "scoring/sites.py",
    "scoring/model.py",
    "ledger/served.py",
)


def model_files(equation: Model) -> dict[str, str]:
    """The model's folder, by path. Written directly, because `log_model` takes seconds and imports what it saves."""
    # No input schema: MLflow would refuse or coerce cells before the equation's own contract saw them.
    model = MlflowModel(signature=ModelSignature(None, Schema([ColSpec("double", "risk")])))
    add_to_model(
        model,
        loader_module="mlflow.pyfunc.loaders.code_model",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
        model_code_path="scorer.py",
        artifacts={"equation": {"path": "equation.json", "uri": "equation.json"}},
    )
    own = {"MLmodel": model.to_yaml(), "equation.json": write_document(equation.to_json(), indent=1)}
    return {f"model/{name}": text for name, text in (own | _common_files()).items()}


@cache
def _common_files() -> dict[str, str]:
    sources = [files("dynupdate").joinpath(path).read_text(encoding="utf-8") for path in _SCORER_SOURCES]
    scorer = re.sub(r"(?m)^from dynupdate\S* import (\([^)]*\)|.*)\n", "", "\n\n".join(sources))
    requirements = [f"{name}=={version(name)}" for name in ("mlflow", "numpy", "pandas", "scipy")]
    python = platform.python_version()
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    return {
        "scorer.py": f"{scorer}\n\nimport mlflow.models\n\nmlflow.models.set_model(RiskModel())\n",
        "requirements.txt": "\n".join(requirements) + "\n",
        "conda.yaml": yaml.safe_dump(conda),
        "python_env.yaml": yaml.safe_dump(
            {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
        ),
    }
