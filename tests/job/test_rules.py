import numpy as np
import pandas as pd
import pytest

from tests.folder import Folder


@pytest.fixture
def reviewed(tmp_path):
    project = Folder(tmp_path, update={"strategy": "intercept", "promotion": "review"})
    project.do("backfill", "--through", "2021Q2")
    return project


def test_a_decision_does_not_bring_older_rules_back(reviewed):
    reviewed.configure(data={"columns": {"age": {"missing": [-1]}}})
    reviewed.do("backfill", "--through", "2021Q2")
    for choice, coefficients_of in (("approve", 3), ("rollback", 1)):
        reviewed.decide(choice)
        champion = reviewed.equation()
        assert champion.coefficients == reviewed.equation(coefficients_of).coefficients
        assert np.isnan(champion.risks(pd.DataFrame({"age": [-1], "sex": ["male"]}))[0]).all()


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"age": {"range": [0, 1]}}, "cannot be scored"),
        ({"sex": {"map": {"male": "female", "female": "male"}}}, "no person has approved"),
    ],
)
def test_rules_that_would_spoil_the_champion_are_not_applied(reviewed, columns, named):
    reviewed.configure(data={"columns": columns})
    result = reviewed.attempt("backfill", "--through", "2021Q2")
    assert result.code == 2 and named in result.err
    assert len(reviewed.versions()) == 3 and reviewed.aliases()["champion"] == 1
