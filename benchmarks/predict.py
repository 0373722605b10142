"""Scoring at scale, on a simulated registry with 14 predictors.

python -m benchmarks.predict pyfunc          a million rows through the MLflow model, beside scikit-learn
python -m benchmarks.predict tables [ROWS]   ten million rows, table to table
"""

import sys
import tempfile
import time
import timeit
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from benchmarks.speed.timing import DYNUPDATE, header, row, timed
from dynupdate import Project
from dynupdate.ledger.location import locate
from dynupdate.study.simulate import FORMULA, simulate_registry

PREDICTORS = FORMULA.split(" + ")


@contextmanager
def project():
    with tempfile.TemporaryDirectory() as folder:
        Project.simulate(out=folder)
        made = Project(Path(folder, "dynupdate.toml"))
        made.backfill("2010Q1")
        yield made


def new_patients(rows: int) -> pd.DataFrame:
    return simulate_registry(seed=1).sample(rows, replace=True, random_state=0, ignore_index=True)


def pyfunc() -> None:
    import mlflow
    from sklearn.linear_model import LogisticRegression

    with project() as made:
        mlflow.set_tracking_uri(locate(made.config).uri)
        ours = mlflow.pyfunc.load_model(f"models:/{made.config.name}@champion")
        patients = new_patients(1_000_000)
        encoded, known = patients[PREDICTORS].astype(float), patients[:5000].outcome.dropna()
        plain = LogisticRegression(solver="newton-cholesky").fit(encoded.loc[known.index], known.astype(int))
        saved = made.config.folder / "plain"
        options = {"pyfunc_predict_fn": "predict_proba", "pip_requirements": [], "serialization_format": "cloudpickle"}
        mlflow.sklearn.save_model(plain, saved, **options)
        theirs = mlflow.pyfunc.load_model(saved)
        sound = patients[PREDICTORS][made.predict(patients).risk.notna()]
        work = {
            "scikit-learn's logistic model, on encoded inputs": lambda: theirs.predict(encoded),
            "dynupdate's model, with its contract": lambda: ours.predict(sound),
            "The same with `details`": lambda: ours.predict(sound, params={"details": True}),
        }
        header(f"{len(sound):,} rows through pyfunc", "Processor seconds", "Ratio")
        best = {
            name: min(timeit.repeat(call, timer=time.process_time, number=1, repeat=7)) for name, call in work.items()
        }
        for name, seconds in best.items():
            row(name, f"{seconds:.3f}", f"{seconds / next(iter(best.values())):.1f}")


def tables(rows: int) -> None:
    import duckdb
    import psycopg

    from tests.servers import postgres

    with project() as made, postgres() as create_database:
        folder, url = made.config.folder, create_database()
        part = new_patients(250_000)[PREDICTORS]
        with ParquetWriter(folder / "new.parquet", pa.Schema.from_pandas(part.assign(id=0))) as writer:
            for start in range(0, rows, len(part)):
                writer.write_table(pa.table(part.assign(id=part.index + start)))
        with duckdb.connect(folder / "ward.duckdb") as ward:
            ward.read_parquet(str(folder / "new.parquet")).create("patients")
        with psycopg.connect(url.replace("+psycopg", "")) as server:
            server.execute(f"CREATE TABLE part (id bigint, {', '.join(f'{name} float8' for name in PREDICTORS)})")
            with server.cursor().copy("COPY part FROM STDIN (FORMAT csv)") as copy:
                copy.write(part.astype(float).to_csv(header=False))
            server.execute(
                f"CREATE VIEW patients AS SELECT id + start AS id, {', '.join(PREDICTORS)} "
                f"FROM part, generate_series(0, {rows - 1}, {len(part)}) AS start"
            )
        into_table = ["--query", "SELECT * FROM patients", "--table", "risks"]
        work = {
            "Parquet to Parquet": ["new.parquet", "--out", "risks.parquet"],
            "The same with `--details`": ["new.parquet", "--out", "risks.parquet", "--details"],
            "DuckDB to DuckDB": ["ward.duckdb", *into_table],
            "PostgreSQL to PostgreSQL, the server's memory aside": [url, *into_table],
        }
        header(f"{rows:,} rows", "Time and peak memory")
        for name, arguments in work.items():
            row(name, timed(*DYNUPDATE, "predict", *arguments, cwd=folder))


if __name__ == "__main__":
    if sys.argv[1] == "pyfunc":
        pyfunc()
    else:
        tables(int(sys.argv[2]) if sys.argv[2:] else 10_000_000)
