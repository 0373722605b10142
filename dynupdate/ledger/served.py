"""The MLflow face of an equation. It ends the `scorer.py` of every registered version."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.model import PythonModel

from dynupdate.scoring.model import Model


class RiskModel(PythonModel):
    _skip_type_hint_validation = True  # MLflow's own checks would quote patients in their errors

    def load_context(self, context: Any) -> None:
        self.equation = Model.from_json(json.loads(Path(context.artifacts["equation"]).read_bytes()))

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        """One risk a row. If any row cannot be scored the request is refused, so that no gap passes for a risk."""
        if isinstance(model_input, dict):  # of columns, or of one patient's values
            model_input = {name: np.atleast_1d(cells) for name, cells in model_input.items()}
        try:
            risks, problems = self.equation.risks(pd.DataFrame(model_input))
        except ValueError as error:
            raise MlflowException.invalid_parameter_value(f"Cannot score: {error}.") from None
        if problems.codes.any():
            causes = [
                f"{cause} ({count} of {len(risks)} rows, first at position {(problems.codes == code).argmax()})"
                for code, (cause, count) in enumerate(problems.counts().items(), start=1)
            ]
            raise MlflowException.invalid_parameter_value(f"Cannot score: {'; '.join(causes)}.")
        return risks
