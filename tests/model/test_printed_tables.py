"""Coefficient tables as other programs and journals print them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.extracts import Registry
from tests.folder import patients
from tests.model.test_r_formulas import in_r

FRAME = patients().assign(diabetic=np.resize([0, 0, 1, 0, 1], 1200), stage=np.resize([1, 2, 3], 1200))
FORMULA = "age + sex + diabetic"
RISKS = expit(-4.9 + 0.06 * FRAME.age + 0.5 * (FRAME.sex == "male") + 0.8 * FRAME.diabetic)
BY_STAGE = expit(-4.3 + 0.06 * FRAME.age + np.array([0, 0.1, 0.2])[FRAME.stage - 1])
DASH = "\N{EM DASH}"


def registry_with(folder, table, formula=FORMULA):
    (folder / "table.csv").write_text(table.replace(" | ", "\n") + "\n", encoding="utf-8")
    return Registry(folder, FRAME, model={"formula": formula, "coefficients": "table.csv"})


TABLES = {
    "beta": "Predictor,\N{GREEK SMALL LETTER BETA},SE | Intercept,-4.9,.7 | "
    "age,.06,.01 | sex[male],.5,.2 | diabetic,.8,.2",
    "r coef": '"","x" | "(Intercept)",-4.9 | "age",0.06 | "sexmale",0.5 | "diabetic",0.8',
    "r broom": '"","term","estimate","std.error","statistic","p.value","conf.low" | 1,(Intercept),-4.9,1,2,0,1 | '
    "2,age,0.06,1,2,0,1 | 3,sexmale,0.5,1,2,0,1 | 4,diabetic1,0.8,1,2,0,1",
    "statsmodels": ",coef,std err,z,P>|z|,[0.025,0.975] | Intercept,-4.9,1,2,0,1,2 | age,0.06,1,2,0,1,2 | "
    "sex[T.male],0.5,1,2,0,1,2 | diabetic,0.8,1,2,0,1,2",
    "one row": "Intercept,age,sexmale,diabetic | -4.9,0.06,0.5,0.8",
    "spss": "Variables in the Equation | ,,B,S.E.,Wald,df,Sig.,Exp(B) | Step 1a,age,.060,.01,9,1,.00,1.062 | "
    ",sex=male,.500,.2,9,1,.00,1.649 | ,diabetic,.800,.2,9,1,.00,2.226 | ,Constant,-4.900,.7,9,1,.00,.007",
    "sas glm": "Variable,ClassVal0,DF,Estimate,StdErr,WaldChiSq,ProbChiSq,_ESTTYPE_ | "
    "Intercept,,1,-3.6,1,2,<.0001,MLE | "
    "age,,1,0.06,1,2,0,MLE | sex,female,1,-0.5,1,2,0,MLE | sex,male,0,0,,,,MLE | diabetic,0,1,-0.8,1,2,0,MLE | "
    "diabetic,1,0,0,,,,MLE",
    "level": "Variable,Level,Estimate | Intercept,,-4.1 | age,,0.06 | sex,male,0.5 | diabetic,0,-0.8",
    "esttab": ",b | age,0.06*** | ,(0.01) | sex=male,0.5* | ,(0.2) | 0b.diabetic,0 | 1.diabetic,0.8** | _cons,-4.9",
    "one equation": "eq,parm,estimate | died,age,.06 | died,sex=male,.5 | died,diabetic,.8 | died,_cons,-4.9",
    "units": "Predictor,Coefficient | Intercept,-4.9 | Age (years),0.06 | Sex (male),0.5 | Diabetic (yes),0.8",
    "unit column": "term,unit,beta,note | Intercept,,-4.9, | age,per year,0.06,at entry | "
    "sex[male],,.5, | diabetic,,.8,",
    "journal": 'Characteristic,Beta (SE),OR (95% CI) | "Age, per year",0.06 (0.01),1.06 (1.04 to 1.08) | Sex,, | '
    f" Female,{DASH},1.00 (ref) |  Male,0.50 (0.2),1.65 (1.1-2.4) | "
    "Diabetic (yes vs no),0.80 (0.2),2.23 | Constant,-4.9,",
}


@pytest.mark.parametrize("kind", TABLES)
def test_one_model_however_it_is_printed(tmp_path, kind):
    assert registry_with(tmp_path, TABLES[kind]).baseline().risks(FRAME)[0] == pytest.approx(RISKS)


@pytest.mark.parametrize(
    "table",
    [
        "variable,coef | age,.06 | 1b.stage,0 | 2.stage,.1 | 3.stage,.2 | _cons,-4.3",
        "died,Coefficient,Std. err.,z | c.age,.06,1,2 | stage,,, | 1,0 (base),, | 2,.1,1,2 | 3,.2,1,2 | _cons,-4.3,1,2",
        "died,Odds ratio | age,1.06183655 | _Istage_2,1.10517092 | _Istage_3,1.22140276 | _cons,.013568559",
        "term,b | age,.06 | stage (1 vs 3),-.2 | stage (2 vs 3),-.1 | const,-4.1",
    ],
)
def test_levels_that_are_digits(tmp_path, table):
    assert registry_with(tmp_path, table, "age + C(stage)").baseline().risks(FRAME)[0] == pytest.approx(BY_STAGE)


@pytest.mark.parametrize(
    "table",
    [
        "term,b | age,.05 | c.age#c.age,.0001 | 1.diabetic,.3 | 0b.diabetic#co.age,0 | 1.diabetic#c.age,.01 | _cons,-4",
        "Parameter,,DF,Estimate | Intercept,,1,-4 | age,,1,.05 | age*age,,1,.0001 | "
        "diabetic,1,1,.3 | age*diabetic,1,1,.01",
    ],
)
def test_squares_and_interactions_from_stata_and_sas(tmp_path, table):
    model = registry_with(tmp_path, table, "age * C(diabetic, reference=0) + I(age^2)").baseline()
    expected = expit(-4 + 0.05 * FRAME.age + 0.0001 * FRAME.age**2 + FRAME.diabetic * (0.3 + 0.01 * FRAME.age))
    assert model.risks(FRAME)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "table", "said"),
    [
        ("diabetic", "Variable,ClassVal0,DF,Estimate | Intercept,,1,-1 | diabetic,0,1,-0.8", "`ClassVal0`, as SAS"),
        ("age", "term,estimate,y.level | const,-4,dead | age,.06,lost", "`y.level` that may change"),
        ("age", "term,estimate,transform | const,-4, | age,.06,log", "`transform` that may change"),
        ("age", "term,estimate,coef | const,-4,-3 | age,.06,.05", "both `estimate` and `coef`"),
        ("age", "term,estimate,Unit | const,-4, | age,.6,10 years", '"10 years" of `age` in `Unit`'),
        ("age", "term,estimate,Unit | const,-4, | Age (years),.6,per SD", "in `Unit`"),
        ("age", "term,estimate,Label | const,-4, | age,.6,Age per 10 years", "in `Label`"),
        ("diabetic", "term,label,estimate | const,,-1 | diabetic,No,-.8", '"No" of `diabetic` in `label`'),
        ("diabetic", "term,reference,estimate | const,,-1 | diabetic,1,-.8", "from the reference 1"),
        ("age", "term,estimate,OR | const,-4, | age,.06,1.82", "`OR` is 1.82"),
        ("age", "term,OR | Intercept,0.01 | age,1.06", "natural logarithms"),
        ("age", "term,coef,HR | Intercept,-4, | age,.06,1.06", "`baseline_survival`"),
        ("age", "term,coef | age,.06", "`baseline_survival`"),
        ("age", "term,coef | const,-4 | age,NA", "no plain number for `age`"),
        ("age", "term,coef | const,-4 | age,", "lacks `age`"),
        ("age", "term,coef | const,-4 | Age (per 10 years),.6", "I(age / 10)"),
        ("age", "term,coef | const,-4 | age10,.6", "`age` holds numbers"),
        ("age", "term,coef | const,-4 | age*age,.001", "not a term"),
        ("sex", "term,coef | const,-1 | sex (female),1.00 (ref) | sex (male),1.6", "are these ratios"),
        ("sex", "term,coef | const,-1 | sex(1),.5", "SPSS"),
        ("C(sex, reference='female')", "term,coef | const,-1 | sex_male,.5 | sex_age,.1", 'no level "age"'),
        ("C(sex, reference='male')", "term,coef | const,-1 | sex (male vs female),.5", "more than one reference"),
        ("C(stage, reference=1)", "term,coef | const,-1 | stage.L,.3 | stage.Q,.1", "polynomial contrast"),
        ("stage", "term,coef | const,-1 | stage.L,.3 | stage.Q,.1", "polynomial contrast"),
    ],
)
def test_what_could_change_a_terms_meaning_is_refused(tmp_path, formula, table, said):
    assert said in registry_with(tmp_path, table, formula).refusal()


@pytest.mark.slow
def test_tables_that_r_writes_give_its_risks(tmp_path):
    formulas = [
        "age * sex + factor(stage) + I(age > 65 & !diabetic) + pmax(age - 70, 0)",
        "poly(age, 3, raw = TRUE) + relevel(factor(stage), ref = '2') * sex + I(age > 60):diabetic",
        "bs(age, knots = 60, Boundary.knots = c(20, 100)) + log(age, 2):sex + factor(age > 70)",
        "rcs(age, c(45, 55, 65, 75)) * sex + ifelse(sex == 'male', 0, age^2)",
    ]
    script = "fit <- glm(outcome ~ {1}, binomial, rows); write.csv(summary(fit)$coefficients, '{0}.csv')\n"
    script += "write.csv(fitted(fit), 'risks{0}.csv')\n"
    in_r("".join(script.format(*each) for each in enumerate(formulas)), FRAME, tmp_path)
    for i, formula in enumerate(formulas):
        model = Registry(tmp_path, FRAME, model={"formula": formula, "coefficients": f"{i}.csv"}).baseline()
        assert model.risks(FRAME)[0] == pytest.approx(pd.read_csv(tmp_path / f"risks{i}.csv").x, abs=1e-9), formula
