"""Files as statistical packages, databases' clients and spreadsheets really write them."""

import gzip
import os
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from dynupdate import InputError, Project
from dynupdate.serving.predict import score
from tests.extracts import DAY, OUTCOME, Registry, changed
from tests.folder import patients

FRAME = patients(periods=6, size=60)
CSV = FRAME.to_csv(index=False)
DAYS = (FRAME.date - pd.Timestamp("1960-01-01")).dt.days.astype(float)
DIED = (FRAME.date + pd.Timedelta(days=3)).where(FRAME.outcome == 1)
FIRST_DEATH = int(FRAME.outcome.idxmax())


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path, FRAME)


def saved(registry, name, write, **data):
    write(str(registry.folder / name))
    registry.configure(data={"source": name} | data)
    return registry


def spss(frame, **options):
    return lambda path: pyreadstat.write_sav(frame, path, **options)


def stata(frame, **options):
    return lambda path: pyreadstat.write_dta(frame, path, **options)


def test_a_format_for_one_column_leaves_the_others_readable(registry):
    clean = registry.read().tallies
    registry.save(FRAME.assign(date=FRAME.date.dt.strftime("%m/%d/%y"), died=DIED.dt.strftime("%d%b%Y").str.upper()))
    registry.configure(data={"event_date": "died", "date_format": "%m/%d/%y"})
    assert registry.read().tallies == clean


@pytest.mark.parametrize("date_format", ["%d-%b-%y", "%d-%b-%y %I.%M.%S.%f %p", "%d-%b-%y %I.%M.%S.%f000 %p"])
def test_oracle_s_timestamps(registry, date_format):
    registry.save(FRAME.assign(date=FRAME.date.dt.strftime("%d-%b-%y 09.15.00.000000000 AM").str.upper()))
    registry.configure(data={"date_format": date_format})
    assert registry.rows()[DAY].tolist() == FRAME.date.tolist()


@pytest.mark.parametrize(
    ("name", "declared", "per_day"),
    [
        ("a.dta", "%tdDD/NN/CCYY", 1),
        ("a.dta", "%-d", 1),
        ("a.dta", "%tcCCYY-NN-DD_HH:MM", 86_400_000),
        ("a.xpt", "E8601DN10.", 86_400),
        ("a.xpt", "DDMMYYP10.", 1),
        ("a.xpt", "DATEAMPM22.", 86_400),
    ],
)
def test_a_declared_date_format_is_enough(registry, name, declared, per_day):
    write = pyreadstat.write_dta if name == "a.dta" else pyreadstat.write_xport
    saved(
        registry, name, lambda path: write(FRAME.assign(date=DAYS * per_day), path, variable_format={"date": declared})
    )
    assert registry.rows()[DAY].tolist() == FRAME.date.tolist()


@pytest.mark.parametrize(("declared", "months"), [("%tm", 1), ("%tq", 3)])
def test_stata_s_months_do_for_a_flag_but_not_for_an_event_date(registry, declared, months):
    counts = ((FRAME.date.dt.year - 1960) * 12 + FRAME.date.dt.month - 1) // months
    saved(registry, "a.dta", stata(FRAME.assign(date=counts * 1.0, died=DIED), variable_format={"date": declared}))
    assert registry.rows()[DAY].tolist() == FRAME.date.dt.to_period("M").dt.start_time.tolist()
    registry.configure(data={"event_date": "died"})
    assert "`date` is only a year, quarter or month" in registry.refusal()


@pytest.mark.parametrize("date_format", [None, "%Y"])
def test_a_year_does_for_yearly_periods(registry, date_format):
    registry.save(FRAME.assign(date=FRAME.date.dt.year))
    registry.configure(data={"date_format": date_format}, model={"baseline_until": "2020"})
    assert "`date` is only a year" in registry.refusal()
    registry.configure(update={"period": "year"})
    assert [(period.label, period.flow.rows) for period in registry.dry_run().periods] == [("2020", 240), ("2021", 120)]


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_local_midnights_stored_in_utc_need_the_zone(registry, name):
    frame = FRAME.assign(date=FRAME.date.dt.tz_localize("Europe/Berlin").dt.tz_convert("UTC"))
    assert "`time_zone`" in saved(registry, name, frame.to_csv if name == "a.csv" else frame.to_parquet).refusal()
    registry.configure(data={"time_zone": "Europe/Berlin"})
    assert registry.rows()[DAY].tolist() == FRAME.date.tolist()


def test_midnights_west_of_greenwich_keep_their_day(registry):
    frame = FRAME.assign(date=FRAME.date.dt.tz_localize("America/Chicago").dt.tz_convert("UTC"))
    assert saved(registry, "a.parquet", frame.to_parquet).rows()[DAY].tolist() == FRAME.date.tolist()


@pytest.mark.parametrize("name", ["a.parquet", "a.dta", "widened.sav"])
def test_single_precision_keeps_its_decimal_value(registry, name):
    single = FRAME.astype({"age": "float32"})
    write = {
        "a.parquet": single.to_parquet,
        "a.dta": single.to_stata,
        "widened.sav": spss(single.astype({"age": float})),
    }
    assert saved(registry, name, write[name]).rows().age.tolist() == FRAME.age.tolist()


def test_a_workbook_s_error_is_a_gap_but_never_a_non_event(registry):
    frame = changed(changed(FRAME.assign(died=DIED), "died", {FIRST_DEATH: "#REF!"}), "age", {9: "#DIV/0!"})
    saved(registry, "a.xlsx", lambda path: frame.to_excel(path, engine="openpyxl"))
    assert openpyxl.load_workbook(registry.folder / "a.xlsx").active["D11"].data_type == "e"
    assert registry.rows().age.isna().sum() == 1
    registry.configure(data={"event_date": "died"})
    assert f"row {FIRST_DEATH + 2}: `died` is not a readable date" in registry.refusal()


def test_stata_s_extended_missing_value_is_no_non_event(registry):
    frame = changed(FRAME.assign(died=(DAYS + 3).where(FRAME.outcome == 1)), "died", {FIRST_DEATH: "a"})
    write = stata(frame, missing_user_values={"died": ["a"]}, variable_format={"died": "%td"})
    said = saved(registry, "a.dta", write, event_date="died").refusal()
    assert f"row {FIRST_DEATH + 1}: `died` is not a readable date" in said
    registry.configure(data={"columns": {"died": {"missing": ".a"}}})
    assert registry.rows()[OUTCOME].sum() == FRAME.outcome.sum() - 1


def test_spss_s_declared_missing_value_is_no_non_event(registry):
    frame = changed(FRAME.assign(died=(DAYS + 3).where(FRAME.outcome == 1)), "died", {FIRST_DEATH: -9}).infer_objects()
    write = spss(frame, missing_ranges={"died": [-9]})
    said = saved(registry, "a.sav", write, event_date="died", date_format="days since 1960-01-01").refusal()
    assert f"row {FIRST_DEATH + 1}: `died` is not a readable date" in said


def test_a_label_on_a_scale_leaves_the_number(registry):
    frame = FRAME.assign(age=FRAME.index % 4 * 1.0)
    registry.save(frame.assign(age=frame.age.mask(frame.index == 5)))
    registry.configure(data={"columns": {"age": {"fill": 2, "missing": 9}}})
    clean, labels = registry.baseline(), {"variable_value_labels": {"age": {0: "None", 9: "Unknown"}}}
    saved(registry, "a.sav", spss(changed(frame, "age", {5: 9.0}).infer_objects(), **labels))
    assert registry.baseline().coefficients == pytest.approx(clean.coefficients)
    spss(frame[:1], **labels)(str(one := registry.folder / "one.sav"))
    assert score(clean, one, registry.config.data).risk[0] == clean.risks(frame[:1])[0][0]


@pytest.mark.parametrize(("code", "label"), [(9, "Unknown"), (4, "Unknown"), (0, "Not done"), (0, "No answer")])
def test_a_labelled_code_is_no_measurement(registry, code, label):
    frame = FRAME.assign(age=np.where(FRAME.index == 5, code, FRAME.index % 3 + 1.0))
    saved(registry, "a.sav", spss(frame, variable_value_labels={"age": {code: label}}))
    assert set(registry.rows().age) == {1, 2, 3, label}


def test_a_declared_category_keeps_every_label(registry):
    saved(registry, "a.sav", spss(FRAME.assign(age=FRAME.index % 3 * 1.0), variable_value_labels={"age": {0: "None"}}))
    registry.configure(model={"formula": "C(age)"})
    assert set(registry.rows().age) == {"None", "1", "2"}


def test_the_config_may_name_a_stored_code(registry):
    write = spss(FRAME.assign(outcome=FRAME.outcome + 1), variable_value_labels={"outcome": {1: "Alive", 2: "Dead"}})
    for event in (2, "dead"):
        assert saved(registry, "a.sav", write, event=event).rows()[OUTCOME].tolist() == FRAME.outcome.tolist()


def test_thousands_set_off_by_points_are_not_taken_for_decimals(registry):
    grams = (FRAME.age * 20).round().astype(int)
    registry.write(FRAME.assign(age=[f"{each:,}".replace(",", ".") for each in grams]).to_csv(sep=";"))
    assert "`decimal" in registry.refusal()
    registry.configure(data={"decimal": ","})
    assert registry.rows().age.tolist() == grams.tolist()


@pytest.mark.parametrize("written", ["{:.0f} years", "{:.1f}%", "${:.0f}", ">{:.0f}", "{:.0f}-", '="{:.0f}"'])
def test_numbers_with_a_sign_or_a_unit_are_no_category(registry, written):
    registry.save(FRAME.assign(age=FRAME.age.map(written.format)))
    assert "`age` has numbers with a sign or a unit" in registry.refusal()


def test_bands_are_a_category_and_signed_numbers_are_numbers(registry):
    ages = [f"{age - 60:+.1f}".replace("-", "\N{MINUS SIGN}") for age in FRAME.age]
    registry.save(FRAME.assign(age=ages, sex=[f"{n % 8}0-{n % 8}9" for n in FRAME.index]))
    assert registry.rows().age.tolist() == (FRAME.age - 60).round(1).tolist()
    assert registry.rows().sex.nunique() == 8


@pytest.mark.parametrize("notes", [["", "seen"], ["seen", ""], ["", ""]])
def test_r_s_row_names_never_shift_the_columns(registry, notes):
    model, path = registry.baseline(), registry.folder / "new.txt"
    path.write_text(f'"id"\t"age"\t"sex"\t"note"\n"1"\t7\t60\t"male"\t{notes[0]}\n"2"\t8\t80\t"male"\t{notes[1]}\n')
    with pytest.raises(InputError, match="R's row names"):
        score(model, path, registry.config.data)


def test_unquoted_row_names_are_named_too(registry):
    frame = FRAME.assign(note=np.where(FRAME.index == 300, "seen", ""))
    assert "R's row names" in registry.write(frame.to_csv(sep="\t", index_label=False)).refusal()


@pytest.mark.parametrize("footer", ["\n(360 rows affected)\n", "(360 rows)\n"])
def test_a_database_client_s_rule_and_footer(registry, footer):
    clean = registry.read().tallies
    assert registry.write(CSV.replace("\n", "\n--,----,---,---,-------\n", 1) + footer).read().tallies == clean


def test_a_line_of_spaces_leaves_the_row_numbers_right(registry):
    text = changed(FRAME, "date", {9: "soon"}).to_csv(index=False).replace("\nP000003", "\n  \n\nP000003")
    assert "row 13: `date` is not a readable" in registry.write(text).refusal()


def test_a_container_under_the_wrong_name_is_named(registry):
    with zipfile.ZipFile(registry.folder / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
    (registry.folder / "a.rds").write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    for name in ("a.zip", "a.rds"):
        registry.configure(data={"source": name})
        assert "Unzip it" in registry.refusal()
    assert "text under a workbook's name" in registry.write(CSV, "a.xls").refusal()


@pytest.mark.parametrize("source", ["lake", "lake/**/*.parquet"])
def test_hive_partitions_are_columns(registry, source):
    registry.save(frame := changed(FRAME, "sex", {3: None, 4: "not/said"}))
    clean = registry.read().tallies
    frame.to_parquet(registry.folder / "lake", partition_cols=["sex", "outcome"])
    (registry.folder / "lake" / "_SUCCESS").touch()
    registry.configure(data={"source": source})
    assert registry.read().tallies == clean


def test_a_stray_outcome_is_given_by_its_row_alone(registry):
    registry.save(changed(FRAME, "outcome", {4: "Ask Mrs Smith"} | dict.fromkeys(range(10, 15), "maybe")))
    said = registry.refusal()
    assert "rows 6, 12" in said
    assert '"maybe"' in said
    assert "Smith" not in said


def in_a_process(registry, before="", **environment):
    program = f"{before}\nfrom dynupdate.cli import main; main()"
    command = [sys.executable, "-c", program, "check", "--config", registry.path]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, timeout=60, check=False)


def test_a_label_that_the_terminal_cannot_encode(registry):
    registry.save(FRAME.assign(sex=FRAME.sex.replace("male", "≥2 é")))
    result = in_a_process(registry, PYTHONIOENCODING="cp1252")
    assert (result.returncode, b"\\u22652 \xe9" in result.stdout) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "times", "said"),
    [
        (b"1,2020-01-01,60,male,0\n" * 100_000, 600, b"limit of"),
        (b"1,,,,\n" * 100_000, 600, b"limit of"),
        (b"x" * 10**6 + b",2020-01-01,60,male,0\n", 3000, b"limit of 200 times"),
        (b"1,2020-01-01,60," + b"x" * 10**6 + b",0\n", 100, b"1,000 bytes"),
    ],
    ids=range(4),
)
def test_a_packed_giant_is_refused_within_2_gb(registry, rows, times, said):
    with pa.output_stream(registry.folder / "a.csv.zst") as file:
        for part in [b"id,date,age,sex,outcome\n", *[rows] * times]:
            file.write(part)
    registry.configure(data={"source": "a.csv.zst"})
    result = in_a_process(registry, "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))")
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr


def test_huge_cells_in_parquet_are_refused_before_they_are_unpacked(registry):
    from pyarrow.parquet import write_table

    sex = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 10**6])
    table = pa.table(FRAME.sample(20_000, replace=True, random_state=0).drop(columns="sex")).append_column("sex", sex)
    saved(registry, "a.parquet", lambda path: write_table(table, path, store_schema=False, write_statistics=False))
    assert "The cells of `sex` average over 1,000 bytes" in registry.refusal()


@pytest.mark.parametrize(("place", "said"), [("T1000000", "row 1,000,000 and column T"), ("XFD300", "column XFD")])
def test_a_stray_cell_far_out_is_refused_but_an_empty_formatted_one_is_not(registry, place, said):
    clean, book = registry.read().tallies, openpyxl.Workbook()
    for row in [FRAME.columns, *FRAME.itertuples(index=False)]:
        book.active.append(list(row))
    book.active[place].number_format = "0.00"
    assert saved(registry, "a.xlsx", book.save).read().tallies == clean
    book.active[place] = "x"
    assert said in saved(registry, "a.xlsx", book.save).refusal()


def test_quoted_cells_after_a_comma_and_a_space(registry):
    clean = registry.read().tallies
    text = "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in CSV.splitlines())
    assert registry.write(text).read().tallies == clean


def test_a_file_with_none_of_the_columns_gets_one_message(registry):
    said = registry.write(CSV.replace(",", " ")).refusal()
    assert said.count("has no column") == 1 and "between commas" in said


@pytest.mark.parametrize("options", [{"lines": True}, {"indent": 2}, {}])
def test_json_is_named_and_its_first_patient_is_not_drafted_as_a_header(tmp_path, options):
    FRAME.to_json(tmp_path / "a.txt", orient="records", date_format="iso", **options)
    with pytest.raises(InputError, match="is JSON"):
        Project.init(tmp_path / "a.txt", tmp_path / "a.toml")
