"""PyIceberg, Polars and DuckDB read our exports, and we read tables that others wrote."""

import operator
import os
from pathlib import Path

import polars
import pyarrow.parquet
import pytest
from histories import COLUMNS, build, condition, filters, keys_where, partition_fields
from pyiceberg import expressions
from pyiceberg.table import StaticTable

PUBLIC = os.environ.get("LAKEBED_PUBLIC_FILES")
TESTS = {
    "=": (expressions.EqualTo, operator.eq),
    "<": (expressions.LessThan, operator.lt),
    ">=": (expressions.GreaterThanOrEqual, operator.ge),
}
# Partition fields by which these releases prune wrongly; docs/iceberg.md has the cases.
DUCKDB_FAULTS = {"bucket(3, u)": "u", "days(ts)": "ts", "months(tz)": "tz", "truncate(dec, 50)": "dec"}
PYICEBERG_FAULTS = {"d", "u"}


def assert_same_rows(lake, source, rows, folder, **options):
    path = folder / "theirs.parquet"
    pyarrow.parquet.write_table(rows, path)
    ours, theirs = (lake.sql(f"SELECT * FROM {name}", **options) for name in [source, f"read_parquet('{path}')"])
    assert (ours[0], sorted(ours[1:])) == (theirs[0], sorted(theirs[1:]))


@pytest.mark.parametrize("seed", range(4))
def test_each_reader_gets_our_rows_with_filters_on_every_type_and_transform(lake, duck, tmp_path, seed):
    fields = partition_fields(list(COLUMNS))[seed::4]
    build(lake, "t", seed, 2 + seed % 2, list(COLUMNS), fields)
    location, tests = lake.export("t"), filters(list(COLUMNS), seed)
    table, conditions = StaticTable.from_metadata(location), [condition(*test) for test in tests]
    expected = keys_where(lake, "t", conditions)
    assert keys_where(lake, f"read_iceberg('{location}')", conditions) == expected
    assert_same_rows(lake, "t", table.scan().to_arrow(), tmp_path)
    assert polars.scan_iceberg(table).sort("k").collect().equals(polars.from_arrow(table.scan().to_arrow()).sort("k"))
    assert_same_rows(lake, "t", duck.sql(f"FROM iceberg_scan('{table.location()}')").to_arrow_table(), tmp_path)
    for (column, sign, value), text, keys in zip(tests, conditions, expected, strict=True):
        if all(DUCKDB_FAULTS.get(field) != column for field in fields):
            found = duck.execute(f"SELECT k FROM iceberg_scan('{location}') WHERE {text} ORDER BY k").fetchall()
            assert [key for (key,) in found] == keys, text
        if column in PYICEBERG_FAULTS and column in fields:
            continue
        test = expressions.IsNull(column) if value is None else TESTS[sign][0](column, value)
        assert sorted(table.scan(test, ("k",)).to_arrow()["k"].to_pylist()) == keys, text
        # Polars has no literal of a UUID.
        if column != "u":
            test = polars.col(column).is_null() if value is None else TESTS[sign][1](polars.col(column), value)
            assert sorted(polars.scan_iceberg(table).filter(test).select("k").collect()["k"]) == keys, text
    for snapshot in table.snapshots()[::4]:
        found = table.scan(selected_fields=("k",), snapshot_id=snapshot.snapshot_id).to_arrow()["k"].to_pylist()
        assert [sorted(found)] == keys_where(lake, f"t VERSION AS OF {snapshot.snapshot_id}", ["true"])


def test_nan_and_zero_lie_within_the_exported_bounds(lake, duck):
    lake.sql("CREATE TABLE t AS SELECT CAST(x AS DOUBLE) AS x FROM (VALUES ('1'), ('NaN'), ('-0.0')) v(x)")
    table = StaticTable.from_metadata(lake.export("t"))
    assert [len(table.scan(test).to_arrow()) for test in ["x IS NAN", "x <= 0.0"]] == [1, 1]
    assert duck.sql(f"SELECT count(*) FROM iceberg_scan('{table.location()}') WHERE x <> 1").fetchall() == [(2,)]


def public_tables():
    folders = sorted(Path(PUBLIC, "iceberg").rglob("metadata")) if PUBLIC else []
    return [sorted(folder.glob("*.json"))[-1].relative_to(Path(PUBLIC, "iceberg")) for folder in folders] or [None]


@pytest.mark.skipif(not PUBLIC, reason="LAKEBED_PUBLIC_FILES is not set")
@pytest.mark.parametrize("metadata", public_tables(), ids=lambda path: path and path.parts[-3])
def test_public_tables_have_the_rows_that_duckdb_finds(lake, duck, tmp_path, monkeypatch, metadata):
    monkeypatch.chdir(Path(PUBLIC, "iceberg"))
    rows = duck.sql(f"FROM iceberg_scan('{metadata}')").to_arrow_table()
    assert len(rows) > 0
    assert_same_rows(lake, f"read_iceberg('{metadata.parents[1]}')", rows, tmp_path)
