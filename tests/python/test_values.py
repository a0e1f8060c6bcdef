"""A value from Python is kept as it is, or refused by name."""

from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

import lakebed

PROFILE = "STRUCT<age: INT, scores: MAP<STRING, INT>>"
INSTANT = pd.Timestamp("2024-05-06 07:08:09.123456789")


@pytest.mark.parametrize(
    ("column", "given", "stored"),
    [
        (PROFILE, {"scores": {"a": 1}, "AGE": 30}, {"age": 30, "scores": [("a", 1)]}),
        (PROFILE, {"age": 30}, {"age": 30, "scores": None}),
        (PROFILE, None, None),
        ("MAP<STRING, INT>", {"a": 2.0}, [("a", 2)]),
        (
            "ARRAY<TIMESTAMP>",
            [date(2024, 5, 6), datetime(2024, 5, 6, 7, 8)],
            [datetime(2024, 5, 6), datetime(2024, 5, 6, 7, 8)],
        ),
        ("ARRAY<TIMESTAMP_NS>", [INSTANT], [INSTANT]),
        ("STRUCT<at: TIMESTAMP_NS>", {"at": INSTANT}, {"at": INSTANT}),
        ("ARRAY<BIGINT>", [timedelta(seconds=3)], [3_000_000]),
    ],
)
def test_a_nested_value_is_kept(lake, column, given, stored):
    lake.sql(f"CREATE TABLE t (v {column})")
    lake.table("t").append([{"v": given}])
    assert lake.table("t").scan().to_arrow().to_pylist() == [{"v": stored}]


@pytest.mark.parametrize(
    ("column", "given", "named"),
    [
        (PROFILE, {"age": 30, "scores": {"a": 1}, "height": 180}, "height"),
        (PROFILE, {"age": 30, "scores": {"a": 7.75}}, "7.75"),
        ("INT", 7.75, "7.75"),
        ("ARRAY<INT>", [1, 7.75], "7.75"),
        ("ARRAY<TIMESTAMP>", [INSTANT], "123456789"),
        ("ARRAY<DATE>", [date(2024, 5, 6), datetime(2024, 5, 6, 7, 8)], "07:08"),
    ],
)
def test_a_value_that_would_change_is_refused(lake, column, given, named):
    lake.sql(f"CREATE TABLE t (v {column})")
    with pytest.raises(lakebed.Error, match=named):
        lake.table("t").append([{"v": given}])
    assert lake.table("t").scan().to_arrow().num_rows == 0


def test_durations_of_any_unit_are_stored_alike(lake):
    lake.sql("CREATE TABLE t (v BIGINT)")
    for unit in ["s", "ms", "us", "ns"]:
        lake.table("t").append(pa.table({"v": pa.array([timedelta(seconds=3)], pa.duration(unit))}))
    assert lake.table("t").scan().to_arrow()["v"].to_pylist() == [3_000_000] * 4


def test_statements_share_parameters_and_a_surplus_one_runs_none_of_them(lake):
    lake.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES ($1); INSERT INTO t VALUES ($2)", [1, 2])
    for text in ["UPDATE t SET id = $1", "DELETE FROM t WHERE id = 1; UPDATE t SET id = $1 -- $2"]:
        with pytest.raises(lakebed.InvalidError, match=r"parameter \$2"):
            lake.sql(text, [7, 1])
    with pytest.raises(lakebed.InvalidError, match=r"parameter \$2"):
        lake.table("t").delete("id > $1", params=[0, 5])
    assert lake.sql("SELECT id FROM t ORDER BY id").to_arrow()["id"].to_pylist() == [1, 2]
