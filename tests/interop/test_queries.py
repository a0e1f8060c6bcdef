"""Our results for random queries, which `cargo test` leaves in LAKEBED_CASES, against DuckDB's."""

import os
from pathlib import Path

import duckdb
import pytest

CASES = os.environ.get("LAKEBED_CASES")


def text(value):
    return "NULL" if value is None else {"": "(empty)", "nan": "NaN"}.get(str(value), str(value))


@pytest.mark.skipif(not CASES, reason="LAKEBED_CASES is not set")
def test_random_queries_give_what_duckdb_gives():
    cases, differences = sorted(Path(CASES).glob("*/*.txt")), []
    assert cases
    for case in cases:
        sql, *ours = case.read_text().split("\n")
        for table in case.parent.glob("*.parquet"):
            duckdb.execute(f"CREATE OR REPLACE TABLE {table.stem} AS FROM '{table}'")
        theirs = sorted("|".join(map(text, row)) for row in duckdb.execute(sql).fetchall())
        if ours != theirs:
            differences.append(f"{case}: {len(ours)} rows, not {len(theirs)}: {sql}")
    assert not differences, "\n".join(differences)
