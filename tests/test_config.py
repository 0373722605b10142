import pytest

from dynupdate import InputError, load_config
from dynupdate.job.plan import read
from dynupdate.model.identity import identity_of
from tests.extracts import Registry
from tests.folder import patients

FEW = patients(size=1)


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"data": {"horizon": None}}, "`horizon` in [data] is required"),
        ({"data": {"horizon": 365}}, "a whole number and a unit"),
        ({"data": {"horizn": "1 year"}}, "did you mean `horizon`?"),
        ({"data": {"window": 3}}, "belongs in another table"),
        ({"data": {"followed_until": "31/12/2016"}}, "like 2016-12-31"),
        ({"data": {"date_format": "DD/MM/YYYY"}}, "%d/%m/%Y"),
        ({"data": {"date_format": "%d/%M/%Y"}}, "%d/%m/%Y"),
        ({"data": {"encoding": "base64"}}, "text encoding"),
        ({"data": {"separator": ";;"}}, "one character"),
        ({"data": {"source": "postgresql://me:hunter2@127.0.0.1/db"}}, "needs a `query`"),
        ({"data": {"days": "t"}}, "give the outcome one way"),
        ({"data": {"event_date": "d", "event": 1}}, "do not go with"),
        ({"data": {"event": 1, "non_event": [1.0]}}, "share a value"),
        ({"data": {"date": "ID"}}, "a different column"),
        ({"data": {"days": "Age", "status": "s"}}, "which is the `days` column"),
        ({"data": {"columns": {"agee": {"fill": 1}}}}, "neither a predictor"),
        ({"data": {"columns": {"age": {"range": [9, 1]}}}}, "[lowest, highest]"),
        ({"data": {"columns": {"sex": {"map": {"m": "a", "M": "b"}}}}}, "two ways"),
        ({"data": {"columns": {"outcome": {"fill": 0}}}}, "takes only `missing`"),
        ({"model": {"baseline_until": "2020-11"}}, "2009Q4"),
        ({"model": {"score": "s", "scale": "percent", "base": "models:/a/1"}}, "give `base` or `score`"),
        ({"model": {"formula": None, "score": "s"}}, "go together"),
        ({"model": {"examples": "e.csv"}}, "published `coefficients`"),
        ({"model": {"coefficients": {"age": "high"}}}, "`age` in [model.coefficients]"),
    ],
)
def test_refusals(tmp_path, tables, said):
    with pytest.raises(InputError) as caught:
        load_config(Registry(tmp_path, FEW, **tables).path)
    assert said in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"name = lung", "not valid TOML"), (b"\xff\xfe", "UTF-8"), (b"#" * 2**21, "limit")],
    ids=range(3),
)
def test_files_that_are_no_config(tmp_path, content, said):
    (path := tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError, match=said):
        load_config(path)


@pytest.mark.parametrize(
    ("tables", "same"),
    [
        ({"data": {"source": "b.csv", "outcome": " OUTCOME", "columns": {"age": {"fill": 1}}}}, True),
        ({"model": {"formula": "age+sex", "baseline_until": "2020-12"}}, True),
        ({"data": {"horizon": "31 days"}}, False),
        ({"data": {"event": 0}}, False),
        ({"data": {"event_date": "died"}}, False),
        ({"model": {"coefficients": {"Intercept": 0, "age": 1, "sex[male]": 1}}}, False),
    ],
)
def test_identity(tmp_path, tables, same):
    assert (
        identity_of(Registry(tmp_path, FEW).config) == identity_of(Registry(tmp_path, FEW, **tables).config)
    ) == same


def test_the_public_cohorts_read_as_they_stand(shared):
    rows = {
        path.stem: sum(t.rows for t in read(load_config(path)).tallies.values()) for path in shared.glob("data/*.toml")
    }
    assert rows == {"ist": 19_435, "cardiacsurgery": 5_595, "aids2": 2_843, "colon": 15_564}


def test_a_guess_that_nobody_settled_does_not_run(tmp_path):
    path = Registry(tmp_path, FEW).path
    path.write_text(path.read_text(encoding="utf-8") + '\n# id = "mrn"  # EDIT: is it one?\n', encoding="utf-8")
    with pytest.raises(InputError, match="not sure of `id`"):
        load_config(path)
