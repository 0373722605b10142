"""A simulated registry on disk, with a config that reads it."""

from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from dynupdate.study.folder import write_files
from dynupdate.study.simulate import config_text


def write_registry(registry: pd.DataFrame, out: Path) -> tuple[Path, Path]:
    """`out` is a folder, or a .csv or .parquet file. Gives the paths of the registry and of its config."""
    named = out.suffix.lower() in (".csv", ".parquet")
    source, config = (out, out.with_suffix(".toml")) if named else (out / "registry.csv", out / "dynupdate.toml")
    content = BytesIO()
    if source.suffix.lower() == ".parquet":
        registry.to_parquet(content, index=False)
    else:
        table = pa.Table.from_pandas(registry, preserve_index=False)
        csv.write_csv(table.set_column(1, "date", table["date"].cast(pa.date32())), content)
    files = {source.name: content.getvalue(), config.name: config_text("simulated-lung", source.name).encode()}
    write_files(source.parent, files)
    return source, config
