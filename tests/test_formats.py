"""Documents as released versions wrote them, from simulated patients. Never regenerate a sample: add a folder."""

import json
from pathlib import Path

import pandas as pd
import pytest

from dynupdate.errors import InputError
from dynupdate.ledger.entry import Entry
from dynupdate.ledger.record import Record
from dynupdate.ledger.summary import Summary
from dynupdate.scoring.model import Model
from dynupdate.update import adaptive
from tests.folder import Folder

SAMPLES = Path(__file__).parent / "formats"
KINDS = {"entry": Entry, "record": Record, "summary": Summary, "equation": Model, "memory": adaptive.Memory}


def sample(name, number=1):
    return json.loads((SAMPLES / str(number) / f"{name}.json").read_text(encoding="utf-8"))


def reopened(name, document):
    kind = KINDS[name]
    if hasattr(kind, "from_text"):
        return json.loads(kind.from_text(json.dumps(document)).to_text())
    return json.loads(json.dumps(kind.from_json(document).to_json()))


@pytest.mark.parametrize("name", KINDS)
def test_a_sample_opens_whole_and_a_newer_one_is_refused(name):
    assert reopened(name, sample(name)) == sample(name)
    with pytest.raises((InputError, ValueError), match="format 99"):
        reopened(name, sample(name) | {"format": 99})


def test_the_samples_still_mean_what_they_did():
    equation = Model.from_json(sample("equation"))
    risks = equation.risks(pd.DataFrame({"age": [45, -99, 81], "sex": ["female", "M", "male"]}))[0]
    assert risks == pytest.approx([0.07873988201392006, 0.3667847102991923, 0.6726974052870368])
    forecast = adaptive.forecast(adaptive.Memory.from_json(sample("memory")), 2)
    assert forecast.coefficients == pytest.approx(equation.coefficients)


def test_each_document_that_the_job_writes_has_a_sample_of_its_format(tmp_path):
    Folder(tmp_path).do("backfill", "--through", "2021Q1")
    written = {path.stem: json.loads(path.read_bytes()) for path in (tmp_path / "mlruns").rglob("*.json")}
    assert {*written, "entry"} == set(KINDS)
    for name, document in written.items():
        assert set(sample(name, document["format"])) == set(document)
