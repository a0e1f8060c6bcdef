"""Other readers on our data files, and our reader on other writers' files."""

import csv
import math
import os
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sample import every_type

PUBLIC = os.environ.get("LAKEBED_PUBLIC_FILES")
PUBLIC_FILES = sorted(Path(PUBLIC, "parquet").glob("*.parquet")) if PUBLIC else []


def load(lake, source, clauses=""):
    lake.rows(f"CREATE TABLE t {clauses} AS SELECT * FROM read_parquet('{source}')")
    return lake.files("t")


@pytest.mark.parametrize(
    "clauses", ["", "PARTITIONED BY (date_few) CLUSTERED BY (id) SORTED BY (int_random) INTO 2 BUCKETS"]
)
def test_other_readers_find_the_rows_that_were_loaded(lake, tmp_path, clauses):
    source, expected = tmp_path / "source.parquet", every_type()
    pq.write_table(expected, source)
    files = load(lake, source, clauses)
    found = pq.read_table(files).sort_by("id")
    for name in expected.column_names:
        assert found[name].to_pylist() == expected[name].to_pylist(), name
    assert polars.read_parquet(files).sort("id").equals(polars.read_parquet(source))
    for first, second in [(files, str(source)), (str(source), files)]:
        assert duckdb.execute("FROM read_parquet(?) EXCEPT ALL FROM read_parquet(?)", [first, second]).fetchall() == []
    group = pq.read_metadata(files[0]).row_group(0)
    used = {encoding for column in range(group.num_columns) for encoding in group.column(column).encodings}
    assert used == {"PLAIN", "RLE", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"}


def test_duckdb_prunes_rightly_by_our_statistics(lake):
    lake.rows("CREATE TABLE t (x DOUBLE, s STRING) PROPERTIES ('max_inline_size' = 0)")
    lake.rows("INSERT INTO t VALUES (1, repeat('x', 63) || 'éz'), ('NaN', 'a')")
    for condition in ["x > 2", "x <> 1", "s = repeat('x', 63) || 'éz'"]:
        assert duckdb.execute(
            f"SELECT count(*) FROM read_parquet(?) WHERE {condition}", [lake.files("t")]
        ).fetchone() == (1,)


def test_names_that_differ_in_case_are_picked_by_their_spelling(lake, tmp_path):
    pq.write_table(pa.table({"a": [1], "A": [2], "OrderId": [3]}), tmp_path / "f.parquet")
    assert lake.rows(f"SELECT A, a, orderid FROM read_parquet('{tmp_path}/f.parquet')") == [
        {"A": 2, "a": 1, "OrderId": 3}
    ]


def comparable(values):
    return ["NaN" if isinstance(value, float) and math.isnan(value) else value for value in values]


@pytest.mark.skipif(not PUBLIC, reason="LAKEBED_PUBLIC_FILES is not set")
@pytest.mark.parametrize("source", PUBLIC_FILES or [None], ids=lambda path: path and path.stem)
@pytest.mark.parametrize("is_copied_out", [False, True])
def test_public_files_load_with_their_values(lake, tmp_path, source, is_copied_out):
    files = load(lake, source)
    if is_copied_out:
        files = tmp_path / "out.parquet"
        lake.rows(f"CREATE TABLE u LIKE t; COPY INTO u FROM '{source}'; COPY INTO '{files}' FROM TABLE u")
    found = pq.read_table(files)
    listed = source.with_name(f"{source.stem}_expect.csv")
    if source.stem == "int96_from_spark":
        micros = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000]
        assert found.column(0).cast(pa.int64()).to_pylist() == micros
    elif listed.exists():
        rows = [["" if value is None else str(value) for value in row.values()] for row in found.to_pylist()]
        assert rows == list(csv.reader(listed.read_text().splitlines()))[1:]
    else:
        expected = pq.read_table(source, coerce_int96_timestamp_unit="us")
        assert found.column_names == expected.column_names
        for ours, theirs in zip(found.columns, expected.columns, strict=True):
            assert comparable(ours.to_pylist()) == comparable(theirs.to_pylist())


def test_a_dataset_with_folders_and_changing_types_is_one_table(lake, tmp_path):
    first = pa.table({"n": pa.array([1], pa.int32()), "x": [None], "city": ["a/b"], "year": [2023]})
    second = pa.table({"n": [2**40, 3], "x": [1.5, None], "new": ["y", "z"], "city": [None, "007"], "year": [2024] * 2})
    for table in first, second:
        pq.write_to_dataset(table, tmp_path / "set", partition_cols=["year", "city"])
    expected = [
        {"n": 1, "x": None, "new": None, "year": 2023, "city": "a/b"},
        {"n": 3, "x": None, "new": "z", "year": 2024, "city": "007"},
        {"n": 2**40, "x": 1.5, "new": "y", "year": 2024, "city": None},
    ]
    assert lake.rows(f"SELECT * FROM read_parquet('{tmp_path}/set') ORDER BY n") == expected
    lake.rows(
        f"CREATE TABLE t (n BIGINT, x DOUBLE, new STRING, year INT, city STRING); COPY INTO t FROM '{tmp_path}/set'"
    )
    assert lake.rows("SELECT * FROM t ORDER BY n") == expected


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_duckdb_and_we_read_each_others_text(lake, tmp_path, kind):
    flat = [
        name for name in every_type(1).column_names if name.split("_")[0] not in ["binary", "array", "map", "struct"]
    ]
    source, theirs, ours = tmp_path / "source.parquet", tmp_path / f"theirs.{kind}", tmp_path / f"ours.{kind}"
    pq.write_table(every_type(4000).select(flat), source)
    duck = duckdb.connect()
    duck.execute(f"CREATE TABLE t AS FROM '{source}'; CREATE TABLE u AS FROM t LIMIT 0; COPY t TO '{theirs}'")
    lake.rows(f"""CREATE TABLE t AS SELECT * FROM read_parquet('{source}'); CREATE TABLE u LIKE t;
        COPY INTO u FROM '{theirs}'; COPY INTO '{ours}' FROM TABLE t""")
    assert lake.rows("SELECT * FROM u ORDER BY id") == lake.rows("SELECT * FROM t ORDER BY id")
    assert duck.execute(f"COPY u FROM '{ours}'; SELECT count(*) FROM (FROM t EXCEPT ALL FROM u)").fetchone() == (0,)


def test_duckdbs_deltas_may_be_wider_than_their_integers(lake, tmp_path):
    source = tmp_path / "deltas.parquet"
    rows = "SELECT CASE WHEN range % 7 <> 3 THEN (hash(range) % 4294967296)::BIGINT - 2147483648 END::INT AS a"
    duckdb.connect().sql(f"COPY ({rows} FROM range(20000)) TO '{source}' (PARQUET_VERSION v2)")
    assert "DELTA_BINARY_PACKED" in pq.read_metadata(source).row_group(0).column(0).encodings
    expected = [{"a": a} for (a,) in duckdb.connect().sql(f"FROM '{source}'").fetchall()]
    assert lake.rows(f"SELECT a FROM read_parquet('{source}')") == expected
