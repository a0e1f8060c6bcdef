"""pyarrow, Polars, pandas and DuckDB, in and out."""

import random
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import lakebed

sys.path.append(str(Path(__file__).parents[1] / "interop"))
from sample import every_type  # noqa: E402


@pytest.mark.parametrize("start", [0, 3])
def test_every_type_comes_back_as_it_went_in(lake, start):
    given = every_type(4000).slice(start)
    scan = lake.create_table("t", given).scan()
    for found in [scan.to_arrow(), pa.table(scan), pa.Table.from_batches(scan.to_batches())]:
        assert found.cast(given.schema) == given
    assert lake.sql("SELECT * FROM t").to_arrow().cast(given.schema) == given
    assert_frame_equal(scan.to_polars(), pl.from_arrow(given))
    assert_frame_equal(scan.to_polars(lazy=True).collect(), pl.from_arrow(given))


def test_each_library_writes(lake, users):
    users.upsert(pl.DataFrame({"id": [1, 4], "city": ["a", "b"]}, schema_overrides={"city": pl.Categorical}))
    users.upsert(pl.DataFrame({"id": [2], "city": [None]}))
    users.append(pd.DataFrame({"id": [5, 6, 7], "city": ["c", None, "x"]}).iloc[[1, 0]])
    users.append(pd.DataFrame({"city": ["d"]}, index=pd.RangeIndex(7, 8, name="id")))
    users.append(duckdb.sql("SELECT 'e' AS CITY, 8 AS id"))
    users.append(lake.sql("SELECT id + 8 AS id, city FROM users WHERE id = 1"))
    assert users.scan().to_polars().sort("id")["city"].to_list() == ["a", None, None, "b", "c", None, "d", "e", "a"]


def test_duckdb_and_polars_query_a_keyed_table_without_a_copy(lake, tmp_path):
    lake.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 'old ' || id % 3 AS state FROM range(300000)")
    lake.table("t").upsert({"id": [0, 300_000], "state": ["new", "new"]})
    lake.table("t").delete("id BETWEEN 1 AND 9")
    orders = lake.table("t").scan()
    files = sorted(tmp_path.rglob("*"))
    expected = [("new", 2), ("old 0", 99_996), ("old 1", 99_997)]
    query = "SELECT a.state, count(*) FROM orders a JOIN orders b USING (id) WHERE a.state <> 'old 2' GROUP BY 1"
    assert sorted(duckdb.sql(query).fetchall()) == expected
    for frame in [pl.DataFrame(orders).lazy(), orders.to_polars(lazy=True)]:
        assert sorted(frame.filter(pl.col("state") != "old 2").group_by("state").len().collect().rows()) == expected
    assert sorted(tmp_path.rglob("*")) == files


def test_pandas_keeps_large_integers_beside_nulls(lake):
    frame = lake.sql("SELECT * FROM (VALUES (9007199254740993, true, 1), (NULL, NULL, 2)) v(n, b, m)").to_pandas()
    assert (frame["n"][0], list(map(str, frame.dtypes))) == (9007199254740993, ["Int64", "boolean", "int64"])


def test_a_lazy_frame_reads_only_the_files_that_its_filter_leaves(lake):
    lake.sql("""CREATE TABLE t PARTITIONED BY (p) PROPERTIES ('max_inline_size' = '0') AS
        SELECT id, id % 3 AS p, 's' || id % 3 AS s, date_add(DATE '2024-01-01', id % 3) AS day FROM range(30)""")
    for file in lake.sql("SELECT file_path FROM t$files WHERE partition_value <> 'p=1'").to_arrow()[0].to_pylist():
        (Path(lake.path) / file).write_bytes(b"")
    frame, p = lakebed.open(lake.path).table("t").scan(filter="id < $1", params=[20]).to_polars(lazy=True), pl.col("p")
    for kept in [
        p == 1,
        pl.lit(1) == p,
        p.is_in([1, 7]) & (pl.col("id") % 1 == 0),
        ~((p < 1) | (p > 1)),
        p.is_between(0, 2, closed="none"),
        pl.col("s").str.starts_with("s1") | p.is_null(),
        pl.col("day") == date(2024, 1, 2),
    ]:
        assert frame.filter(kept).select(pl.len()).collect().item() == 7, kept
    with pytest.raises((lakebed.CorruptError, pl.exceptions.ComputeError), match="parquet"):
        frame.collect()


def test_a_lazy_frame_filters_as_one_in_memory_does(lake):
    rng = random.Random(1)
    domains = {
        "n": (pl.Int8, [-128, 0, 1, 127]),
        "f": (pl.Float32, [float("-inf"), -0.0, 0.0, 0.1, float("nan")]),
        "s": (pl.String, ["", "a", "a%", "ab", "é"]),
        "d": (pl.Decimal(5, 2), [Decimal("-1.50"), Decimal(0), Decimal("0.01")]),
        "t": (pl.Datetime("us", "UTC"), [datetime(1969, 12, 31, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, UTC)]),
        "b": (pl.Boolean, [False, True]),
    }
    columns = [pl.Series(name, rng.choices([*values, None], k=200), kind) for name, (kind, values) in domains.items()]
    frame = pl.DataFrame(columns).with_columns(id=pl.int_range(200))
    ours = lake.create_table("t", frame).scan().to_polars(lazy=True)

    def condition(depth):
        if depth and rng.random() < 0.7:
            left, right = condition(depth - 1), condition(depth - 1)
            return rng.choice([left & right, left | right, ~left])
        name = rng.choice(list(domains))
        column, (a, b) = pl.col(name), rng.choices(domains[name][1], k=2)
        listed = pl.Series([a, b, None][: rng.randrange(4)], dtype=domains[name][0]).implode()
        others = [column.is_null(), column.is_in(listed), pl.col("b"), pl.col("id") % 2 == 0, pl.col("n") < 0.5]
        between = column.is_between(pl.lit(a), pl.lit(b), rng.choice(["both", "left", "right", "none"]))
        prefix = pl.col("s").str.starts_with(rng.choice(domains["s"][1]))
        return rng.choice([column == a, column != a, column < a, column >= a, between, prefix, *others])

    for _ in range(150):
        kept, limit = condition(2), rng.choice([200, 200, 50])
        for query in [lambda rows: rows.head(limit).filter(kept), lambda rows: rows.filter(kept).head(limit)]:  # noqa: B023
            assert query(ours).collect()["id"].to_list() == query(frame)["id"].to_list(), kept
