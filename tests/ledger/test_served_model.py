import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from dynupdate.cli import processes
from tests.folder import Folder, patients
from tests.servers import free_port

PATIENTS = pd.DataFrame({"age": [45, 60, 81], "sex": ["female", " MALE", "male"]})


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    formula = "bs(age, df=4) + sex + np.log(age):sex"
    project = Folder(tmp_path_factory.mktemp("served"), model={"formula": formula}, update={"strategy": "intercept"})
    project.do("backfill", "--through", "2021Q2")
    return project


@pytest.fixture
def without_dynupdate(project, tmp_path):
    """An environment in which importing dynupdate fails."""
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['dynupdate'] = None\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(tmp_path), "MLFLOW_TRACKING_URI": project.uri, "PATH": path}


def test_each_version_scores_as_the_job_does_and_refuses_what_it_leaves_out(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    models = {version: mlflow.pyfunc.load_model(f"models:/risk/{version}") for version in (1, 3)}
    for version, model in models.items():
        expected = list(project.equation(version).risks(PATIENTS)[0])
        for form in (
            PATIENTS,
            PATIENTS.astype({"age": float, "sex": "category"}).assign(x=1),
            PATIENTS.to_dict("list"),
        ):
            assert list(model.predict(form)) == expected
        assert list(model.predict({"age": 45, "sex": "female"})) == pytest.approx(expected[:1])
    for spoilt, named in [
        (PATIENTS.assign(age=[45, None, 81]), "`age` is missing"),
        (PATIENTS.assign(age=[45, 60, 987]), "plausible range"),
        (PATIENTS.assign(sex="x"), "unseen level"),
        (PATIENTS[["age"]], "needs the column `sex`"),
    ]:
        with pytest.raises(MlflowException, match=named) as refusal:
            models[3].predict(spoilt)
        assert "987" not in str(refusal.value)


def test_an_altered_equation_does_not_load(project, tmp_path):
    folder = mlflow.artifacts.download_artifacts(
        project.versions()[0].source, dst_path=tmp_path, tracking_uri=project.uri
    )
    assert len(mlflow.pyfunc.load_model(folder).predict(PATIENTS)) == 3
    equation = Path(folder, "equation.json")
    equation.write_text(equation.read_text().replace('"Intercept": ', '"Intercept": 0, "was": ', 1))
    with pytest.raises(MlflowException, match="has changed since"):
        mlflow.pyfunc.load_model(folder)


def invoked(model, body, kind="application/json"):
    """What MLflow's own server answers."""
    text = body if isinstance(body, str) else json.dumps(body)
    try:
        return json.loads(scoring_server.invocations(text, kind, model, None).response, parse_constant=pytest.fail)
    except MlflowException as refusal:
        return json.loads(refusal.serialize_as_json())


def test_details_name_the_version_and_spare_the_sound_rows(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    model = mlflow.pyfunc.load_model("models:/risk@champion")
    assert [param.name for param in model.metadata.get_params_schema()] == ["details"]
    assert model.metadata.metadata["inputs"]["sex"] == {"type": "string", "levels": ["female", "male"]}
    rows = [{"age": 45, "sex": "female"}, {"age": None, "sex": "male"}]
    good, bad = invoked(model, {"instances": rows, "params": {"details": True}})["predictions"]
    assert good["version"] == bad["version"] == project.aliases()["champion"] == 3
    assert good["risk_lower"] < good["risk"] == model.predict(PATIENTS[:1])[0] < good["risk_upper"]
    assert (bad["risk"], bad["problem"]) == (None, "`age` is missing")


def test_every_form_of_request_gives_the_same_risk_and_a_refusal_quotes_no_row(tmp_path, monkeypatch):
    frame = patients().assign(support=["None", "ECMO", "ECMO"] * 400)
    data = {"columns": {"support": {"fill": "ECMO"}}}
    project = Folder(tmp_path, frame, model={"formula": "age + support"}, data=data)
    project.do("backfill", "--through", "2021Q1")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    model = mlflow.pyfunc.load_model("models:/risk/1")
    rows = [{"age": 45, "support": "None"}, {"age": 45, "support": None}]
    expected = list(project.equation(1).risks(pd.DataFrame(rows))[0])
    assert expected[0] != expected[1]
    assert invoked(model, "age,support\n45,None\n45,\n", "text/csv")["predictions"] == expected
    assert "as many cells" in invoked(model, "age,support\n45,None\n45", "text/csv")["message"]
    respelt = [rows[0], {"age": 45, "Support": "None"}]
    assert "spelt in another way" in invoked(model, {"dataframe_records": respelt})["message"]
    for form in ("inputs", "instances", "dataframe_records"):
        assert invoked(model, {form: rows})["predictions"] == expected
        spoilt = [rows[0] | {"name": "Jane Doe"}, {"age": None, "support": "ECMO", "name": "John Doe"}]
        said = invoked(model, {form: spoilt})["message"]
        assert said == "Cannot score: `age` is missing (1 of 2 rows, first at position 1)."


def test_the_champion_loads_without_dynupdate_and_without_pickles(project, without_dynupdate, tmp_path):
    script = (
        "import mlflow, pandas; model = mlflow.pyfunc.load_model('models:/risk@champion');"
        f"print(model.predict(pandas.DataFrame({PATIENTS.to_dict('list')})).tolist())"
    )
    done = subprocess.run([sys.executable, "-c", script], env=without_dynupdate, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == list(project.equation().risks(PATIENTS)[0])
    stored = [path for path in (project.folder / "mlruns").rglob("*") if path.is_file()]
    assert not [path for path in stored if path.read_bytes().startswith(b"\x80")]


@pytest.mark.slow
def test_mlflow_serves_the_champion_without_dynupdate(project, without_dynupdate, tmp_path):
    port = free_port()

    def ask(records):
        body = json.dumps({"dataframe_records": records}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        return json.load(urllib.request.urlopen(request))["predictions"]

    command = ["mlflow", "models", "serve", "-m", "models:/risk@champion", "--env-manager", "local", "-p", str(port)]
    with processes.running("The model", command, tmp_path / "serve.log", without_dynupdate) as service:
        service.wait_for(port)
        assert ask(PATIENTS.to_dict("records")) == list(project.equation().risks(PATIENTS)[0])
        with pytest.raises(urllib.error.HTTPError) as refusal:
            ask([{"age": None, "sex": "male"}])
    said = refusal.value.read()
    assert refusal.value.code == 400 and b"`age` is missing" in said and b"male" not in said
