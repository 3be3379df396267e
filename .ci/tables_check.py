"""Writes one table as polars and pandas do, has sumout fit each file, and opens its results in both.

Usage: tables_check.py [FLAGS FOR CARGO TEST]
"""

import datetime
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

COLUMNS = {
    "shop": ["east"] * 3 + ["=west"] * 3,
    "y": [1.0, 2.0, 3.0, 7.0, 8.0, 9.0],
    "count": [7, None, 9] * 2,
    "doses": [[1.0], [2.0, 3.0], []] * 2,
    "day": [datetime.date(1970, 1, 1 + row) for row in range(6)],
    "year": [2025] * 3 + [2026] * 3,
}


def write_inputs(folder: Path) -> None:
    folder.mkdir()
    polars_table = pl.DataFrame(COLUMNS)
    for compression in ("zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed"):
        polars_table.write_parquet(folder / f"polars-{compression}", compression=compression)
    for kind in (pl.Categorical, pl.Enum(["=west", "unused", "east"])):
        polars_table.cast({"shop": kind}).write_parquet(folder / f"polars-{kind.base_type()}")
    polars_table.write_parquet(folder / "polars-by-year", partition_by="year")

    pandas_table = pd.DataFrame(COLUMNS)
    pandas_table.to_parquet(folder / "pandas")
    pandas_table.astype({"shop": "category", "count": "Int8"}).to_parquet(folder / "pandas-types")
    pandas_table.set_index("shop").to_parquet(folder / "pandas-index", row_group_size=2)
    pandas_table.rename(columns=str.upper).to_parquet(folder / "pandas-upper-case")
    pandas_table.to_parquet(folder / "pandas-by-year", partition_cols=["year"])
    pandas_table.to_parquet(folder / "pandas-checksums", write_page_checksum=True, data_page_version="2.0")


def check_outputs(folder: Path) -> None:
    for read in (pl.read_parquet, pd.read_parquet):
        shops = read(folder / "shops.parquet")
        assert list(shops["shops"]) == ["east", "=west"], shops
        assert np.allclose(list(shops["mean"]), [2.0, 8.0], atol=0.1), shops
        assert list(read(folder / "summary.parquet")["name"]) == ["mean[east]", "mean[=west]"]
        draws = np.array([list(row) for row in read(folder / "draws.parquet")["mean"]])
        assert draws.shape == (100, 2) and np.allclose(draws.mean(0), [2.0, 8.0], atol=0.3)
        rows = read(folder / "rows.parquet")
        assert list(rows["rows"]) == list(range(6))
        means = [np.mean(list(row)) for row in rows["y"]]
        assert np.allclose(means, [2.0] * 3 + [8.0] * 3, atol=0.6), means


with tempfile.TemporaryDirectory() as name:
    write_inputs(Path(name) / "in")
    command = ["cargo", "test", *sys.argv[1:], "--test", "tables", "--", "--ignored", "python::"]
    subprocess.run(command, check=True, env={**os.environ, "SUMOUT_TABLES": name})
    for source in (Path(name) / "in").iterdir():
        check_outputs(Path(name) / "out" / source.name)
