"""A published Cox model as version 1, against R's `survfit`."""

import numpy as np
import pandas as pd
import pytest

import dynupdate
from dynupdate.config.update import STRATEGIES
from dynupdate.model.identity import identity_of
from tests.extracts import Registry
from tests.folder import patients
from tests.model.test_r_formulas import in_r

FRAME = patients()
COX = {"coefficients": {"Intercept": -3.6, "age": 0.06, "sex[male]": 0.4}, "baseline_survival": 0.65}
RISKS = 1 - 0.65 ** np.exp(0.06 * (FRAME.age - 60) + 0.4 * (FRAME.sex == "male"))


def test_the_risks_that_survfit_gave(tmp_path):
    # From R: coxph(Surv(time, status) ~ age + factor(sex), lung) at 365 days; the survival is of age 0 and sex 1.
    model = {
        "coefficients": {"age": 0.01704533184541, "factor(sex)2": -0.5132185171084},
        "baseline_survival": 0.6892148786887,
    }
    frame = FRAME.assign(sex=np.where(FRAME.sex == "male", 1, 2))
    risks = Registry(tmp_path, frame, model=model).baseline().risks(pd.DataFrame({"age": [45, 80], "sex": [2, 1]}))[0]
    assert risks == pytest.approx([0.3810599626328, 0.7667023864748], abs=1e-9)


@pytest.mark.slow
def test_a_table_from_coxph_gives_the_risks_of_survfit_everywhere(tmp_path):
    import mlflow.pyfunc

    formula = "rcs(age, c(45, 60, 75)) + sex + I(age > 70 & sex == 'male')"
    script = f"""library(survival); set.seed(1)
    rows$days <- rexp(nrow(rows), 0.015 * exp(0.06 * (rows$age - 60) + 0.4 * (rows$sex == 'male')))
    fit <- coxph(Surv(pmin(days, 50), days < 50) ~ {formula}, rows)
    write.csv(summary(fit)$coefficients, 'cox.csv')
    hazard <- basehaz(fit, centered = FALSE)
    write.csv(data.frame(baseline = exp(-max(hazard$hazard[hazard$time <= 30])),
                         risk = 1 - as.numeric(summary(survfit(fit, rows), times = 30)$surv)), 'risks.csv')"""
    in_r(script, FRAME, tmp_path)
    theirs = pd.read_csv(tmp_path / "risks.csv")
    model = {"formula": formula, "coefficients": "cox.csv", "baseline_survival": float(theirs.baseline[0])}
    registry = Registry(tmp_path, FRAME, model=model)
    registry.do("backfill", "--through", "2020Q4")
    registry.do("predict", tmp_path / "patients.csv", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").risk.to_numpy() == pytest.approx(theirs.risk, abs=1e-9)
    folder = registry.client.download_artifacts(registry.versions()[0].run_id, "model", str(tmp_path))
    assert np.ravel(mlflow.pyfunc.load_model(folder).predict(FRAME)) == pytest.approx(theirs.risk, abs=1e-9)


def test_hazard_ratios_and_examples(tmp_path):
    (tmp_path / "cox.csv").write_text('Variable,HR (95% CI)\n"center(age, 60)",1.06 (1.04-1.08)\nsex=male,1.5\n')
    examples = [{"age": 70, "sex": "male", "risk": round(1 - 0.65 ** (1.06**10 * 1.5), 3)}]
    model = {"formula": "center(age, 60) + sex", "coefficients": "cox.csv", "examples": "examples.csv"}
    pd.DataFrame(examples).to_csv(tmp_path / "examples.csv", index=False)
    registry = Registry(tmp_path, FRAME, model=model)
    assert "`baseline_survival`" in registry.refusal()
    registry.configure(model={"baseline_survival": 0.65})
    assert "1 example patient" in registry.dry_run().notes[0]
    registry.configure(model={"baseline_survival": 0.7})
    assert "the examples contradict" in registry.refusal()


def test_the_baseline_survival_is_part_of_the_identity(tmp_path):
    assert identity_of(Registry(tmp_path, FRAME, model=COX).config)["baseline_survival"] == "0.65"


def test_every_strategy_corrects_it(tmp_path):
    registry = Registry(tmp_path, patients(size=400), model=COX | {"baseline_survival": 0.45})
    study = dynupdate.compare(registry.config, strategies=list(STRATEGIES), intervals=[1], windows=[4])
    brier = study.summary.set_index("strategy").brier
    assert len(brier) == len(STRATEGIES)
    assert brier.drop("never").max() < brier["never"] - 0.01


def test_an_export_of_any_version_reads_back_to_its_risks(tmp_path):
    registry = Registry(tmp_path, FRAME, model=COX, update={"strategy": "refit"})
    registry.do("backfill", "--through", "2021Q2")
    assert registry.equation(1).risks(FRAME)[0] == pytest.approx(RISKS, abs=1e-12)
    assert registry.equation().coefficients[-1] != 1
    for version in (1, None):
        copy = Registry(tmp_path / f"copy{version}", FRAME, model={"coefficients": "table.csv"})
        dynupdate.Project(registry.path).export(version=version, out=copy.folder / "table.csv")
        assert copy.baseline().risks(FRAME)[0] == pytest.approx(registry.equation(version).risks(FRAME)[0], abs=1e-12)
    copy.configure(model={"baseline_survival": 0.65})
    assert "remove that key" in copy.refusal()
    copy.configure(model={"baseline_survival": None})
    pd.read_csv(copy.folder / "table.csv")[["term", "coefficient"]].to_csv(copy.folder / "table.csv", index=False)
    assert "export it again" in copy.refusal()
