"""Checks a published equation against example patients whose risks are known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynupdate.config.data import FileSettings
from dynupdate.data.findings import listed
from dynupdate.data.predict import predictor_frames
from dynupdate.data.sources import open_file, read_batches
from dynupdate.data.sources.table import frame_table
from dynupdate.errors import InputError
from dynupdate.scoring.columns import key_of, number_of
from dynupdate.scoring.model import Model


def check_examples(
    equation: Model, source: str | tuple[dict[str, Any], ...], folder: Path, saved: FileSettings, tolerance: float
) -> int:
    """How many were checked. A risk may be off by its own rounding, plus `tolerance` in log odds."""
    names = ["risk", *(column.name for column in equation.encoding.columns)]
    if isinstance(source, str):
        table = open_file(folder / source, FileSettings(encoding=saved.encoding), names)
    else:
        table = frame_table(pd.DataFrame(source), "`examples`")
    problems: list[str] = []
    count = 0
    for batch, frame in predictor_frames(read_batches([table], names, problems), equation, saved.decimal):
        expected, rounding = np.array([_risk(cell) for cell in batch.columns["risk"].to_pylist()]).T
        risks, faults = equation.risks(frame)
        count, gaps = count + len(risks), np.abs(risks - expected)
        findings = [
            (~((expected >= 0) & (expected <= 1)), "`risk` must be a probability like 0.12, or a percentage like 12%"),
            *(
                (faults.codes == code, f"{cause}; correct the example")
                for code, cause in enumerate(faults.causes)
                if code
            ),
        ]
        wrong = (gaps > rounding + tolerance * expected * (1 - expected)) & (expected <= 1)
        if wrong.any():
            worst = np.argmax(np.where(wrong, gaps, 0))
            finding = (
                f"the examples contradict `coefficients`, which give a risk of {risks[worst]:.4f} for "
                f"{expected[worst]:.4f}. Check that they are the logarithms of ratios and not the ratios, and check "
                "the units, the reference levels and any `baseline_survival`"
            )
            findings.append((wrong, finding))
        problems += [
            f"{table.name}, {listed(batch.rows[rows].tolist())}: {text}." for rows, text in findings if rows.any()
        ]
    if problems or not count:
        raise InputError(*problems or [f"{table.name} has no example patients; add some, or remove `examples`."])
    return count


def _risk(cell: object) -> tuple[float, float]:
    """The risk, and half of its last digit, which is taken to be a percentage point at most."""
    text = key_of(cell).replace(",", ".")
    digits, unit = text.rstrip("% "), 0.01 if text.endswith("%") else 1
    number = float(number_of([digits])[0])
    decimals = len((np.format_float_positional(number) if "e" in digits else digits).partition(".")[2])
    return number * unit, min(0.005, 0.5 * unit * 10.0**-decimals)
