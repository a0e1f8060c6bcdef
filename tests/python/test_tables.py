"""Statements, writes, scans and transactions."""

import asyncio
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import lakebed


def rows(readable):
    readable = readable.scan() if isinstance(readable, lakebed.Table) else readable
    return sorted((tuple(row.values()) for row in pa.table(readable).to_pylist()), key=repr)


def test_a_lake_is_created_only_where_nothing_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lakebed.NotFoundError):
        lakebed.open("lake", create=False)
    with lakebed.open("lake") as lake:
        monkeypatch.chdir("/")
        scan = lake.create_table("t", {"id": [1]}).scan()
    with pytest.raises(lakebed.InvalidError, match="closed"):
        lake.sql("SELECT 1")
    assert rows(scan) == rows(lakebed.open(tmp_path / "lake").table("t")) == [(1,)]
    with pytest.raises(lakebed.InvalidError, match="not a lake"):
        lakebed.open(tmp_path)


def test_statements_run_at_once_and_keep_their_settings(lake):
    lake.sql("CREATE SCHEMA s; USE s; SET timezone = 'Asia/Tokyo'; CREATE TABLE t (note STRING)")
    inserted = lake.sql("INSERT INTO t VALUES (';'), ($1); -- the end", ["it's"])
    assert (inserted.row_count, repr(inserted), lake.table("t").name) == (2, "2 rows inserted", "default.s.t")
    result = lake.sql("SELECT * FROM s.t")
    lake.sql("DROP TABLE t")
    assert rows(result) == rows(result) == [("it's",), (";",)]
    assert rows(lake.sql("SELECT hour($1)", [datetime(2024, 1, 1, tzinfo=UTC)])) == [(9,)]


@pytest.mark.parametrize(
    "value",
    [None, True, -(2**63), 2**70, 0.1, Decimal("-1.10"), "é'\\", b"\0", date(1969, 1, 1), datetime(1, 1, 1, 0, 0, 0, 1)]
    + [datetime(2024, 1, 1, tzinfo=UTC), pd.Timestamp(1), UUID(int=5), [1, None], {"a": 1}],
)
def test_a_parameter_is_stored_as_it_was_given(lake, value):
    lake.sql("CREATE TABLE t AS SELECT $1 AS v", [value])
    assert rows(lake.table("t")) == [(value,)]
    if not isinstance(value, list | dict):
        assert len(rows(lake.table("t").scan(filter="v IS NOT DISTINCT FROM $1", params=[value]))) == 1


def test_random_writes_leave_what_a_dict_has_at_every_version(lake):
    rng, model, versions = random.Random(1), {}, {}
    table = lake.create_table("t", schema=pa.schema({"k": pa.int32(), "v": pa.int64()}), primary_key="k")
    for step in range(40):
        keys, before = [rng.randrange(30) for _ in range(5)], dict(model)
        match rng.randrange(5):
            case 0:
                model = {k: v for k, v in model.items() if k not in keys}
                assert table.delete(keys={"k": keys}) == len(before) - len(model)
            case 1:
                model = {k: v for k, v in model.items() if k % 7 != keys[0] % 7}
                assert table.delete("k % 7 = $1 -- a comment", [keys[0] % 7]) == len(before) - len(model)
            case 2:
                table.optimize()
            case _:
                model |= {k: step * 10 + place for place, k in enumerate(keys)}
                assert table.upsert([{"k": k, "v": step * 10 + place} for place, k in enumerate(keys)]) == 5
        versions[table.version] = dict(model)
    first = min(versions)
    for version, expected in versions.items():
        assert dict(rows(table.scan(version=version))) == expected
        replayed = dict(versions[first])
        for change in table.changes(first, version).to_arrow().to_pylist():
            if change["__change_type"] in ("DELETE", "UPDATE_BEFORE"):
                assert replayed.pop(change["k"]) == change["v"]
            else:
                replayed[change["k"]] = change["v"]
        assert replayed == expected


def test_a_scan_stays_at_its_version(users):
    scan, moment = users.scan("city", "id < $1 AND upper(city) <> 'LIMA'", [3]), datetime.now()
    users.upsert({"id": [1], "city": ["Rome"]})
    assert rows(scan) == rows(scan) == [("Oslo",)]
    for timestamp in [moment, moment.astimezone(), moment.astimezone().isoformat(), pd.Timestamp(moment)]:
        assert rows(users.scan("city", "id = 1", timestamp=timestamp)) == [("Oslo",)]
    assert users.history().to_arrow()["operation"].to_pylist()[-1] == "UPSERT"
    assert users.scan([]).to_arrow().num_rows == 3
    assert users.scan(filter="1 = 0").to_arrow() == users.schema.empty_table()


def test_create_table_takes_any_names_and_every_clause(lake):
    data = {"primary": [1, 2], "a `b`.c": [datetime(2024, 1, 1)] * 2, "at": [date(2024, 1, 1), date(2024, 2, 1)]}
    layout = {"partition_by": ["months(at)"], "cluster_by": "primary", "buckets": 2, "sort_by": ["a `b`.c", "at DESC"]}
    table = lake.create_table(["x.y"], data, primary_key="primary", properties={"k": "'v\\"}, comment="it's", **layout)
    assert (table.primary_key, table.version, table.scan().to_arrow().sort_by("primary").to_pydict()) == (
        ["primary"],
        1,
        data,
    )
    text = rows(lake.sql("SHOW CREATE TABLE `x.y`"))[0][-1]
    assert all(part in text for part in ["months(at)", "2 BUCKETS", "at DESC", "'''v\\'", "'it''s'"]), text
    assert len(rows(lake.create_table(["x.y"], data, exist_ok=True))) == 2
    assert table.history().row_count == 1


def test_bad_input_is_a_typed_error_and_commits_nothing(lake, users):
    not_utf8 = pa.array([b"\xff"]).view(pa.string())
    lake.sql("CREATE DYNAMIC TABLE derived AS SELECT id FROM users")
    version = users.version
    for error, call in [
        (lakebed.DuplicateKeyError, lambda: users.append({"id": [9, 1]})),
        (lakebed.DuplicateKeyError, lambda: lake.create_table("t", {"id": [1, 1]}, primary_key="id")),
        (lakebed.AlreadyExistsError, lambda: lake.create_table("users", {"id": [1]})),
        (lakebed.NotFoundError, lambda: lake.table("t")),
        (lakebed.NotFoundError, lambda: users.scan(version=99)),
        (lakebed.Error, lambda: users.scan("town")),
        (lakebed.Error, lambda: users.changes(1, columns="town")),
        (lakebed.Error, lambda: users.upsert({"id": [1], "town": ["x"]})),
        (lakebed.InvalidError, lambda: users.upsert({"id": [1], "city": not_utf8})),
        (lakebed.InvalidError, lambda: users.upsert({"id": [1, "x"]})),
        (lakebed.InvalidError, lambda: users.upsert({"id": [7, 8], "city": "ab"})),
        (lakebed.InvalidError, lambda: users.upsert([{"id": 1}, {"id": 2, "city": "Rome"}])),
        (lakebed.InvalidError, lambda: users.delete("true; DROP TABLE users")),
        (lakebed.InvalidError, lambda: users.delete("")),
        (lakebed.InvalidError, lambda: users.scan(filter="id IN (SELECT 1)")),
        (lakebed.InvalidError, lambda: users.scan(filter="random() < 0.5")),
        (lakebed.InvalidError, lambda: users.scan(version=1, timestamp=datetime.now())),
        (lakebed.InvalidError, lambda: lake.table("derived").append({"id": [9]})),
        (lakebed.InvalidError, lambda: lake.table("derived").upsert({"id": [9]})),
        (lakebed.InvalidError, lambda: lake.sql("BEGIN; DELETE FROM users")),
        (lakebed.Error, lambda: users.scan(timestamp=datetime.now() - timedelta(days=9))),
        (TypeError, lambda: users.delete()),
        (TypeError, lambda: users.append("users.parquet")),
        (TypeError, lambda: lake.sql("SELECT $1", "abc")),
    ]:
        with pytest.raises(error):
            call()
    assert users.version == version


def test_a_stream_is_read_on_the_callers_thread_and_its_failure_loses_nothing(lake, users):
    database, schema = sqlite3.connect(":memory:"), pa.schema({"id": pa.int64()})

    def batches(fails):
        for (number,) in database.execute("VALUES (1000000), (2000000), (3000000)"):
            yield pa.record_batch({"id": range(number, number + 400_000)})
        if fails:
            raise KeyError("the source broke")

    with pytest.raises(KeyError):
        users.append(pa.RecordBatchReader.from_batches(schema, batches(fails=True)))
    assert (users.version, list(Path(lake.path).rglob("*.parquet"))) == (1, [])
    assert users.append(pa.RecordBatchReader.from_batches(schema, batches(fails=False))) == 1_200_000


def test_a_transaction_is_one_commit_or_none(lake, users):
    def work(transaction):
        users.delete("id = 1")
        transaction.create_table("gone", {"id": [1]})
        with pytest.raises(lakebed.DuplicateKeyError):
            lake.create_table("half", {"id": [1, 1]}, primary_key="id")
        assert rows(lake.sql("SELECT count(*) FROM users")) == [(2,)] and len(rows(users)) == 2
        assert len(ThreadPoolExecutor().submit(rows, users).result()) == 3
        return transaction.table("users")

    with pytest.raises(ZeroDivisionError), lake.transaction() as transaction:
        bound = work(transaction)
        raise ZeroDivisionError
    with pytest.raises(lakebed.InvalidError):
        bound.append({"id": [7]})
    assert users.version == 1
    with lake.transaction() as transaction:
        bound = work(transaction)
    assert (bound.version, len(rows(bound)), rows(lake.table("gone"))) == (2, 2, [(1,)])
    with pytest.raises(lakebed.NotFoundError):
        lake.table("half")


def test_a_transaction_that_lost_a_race_or_has_ended_commits_nothing(lake, users):
    with pytest.raises(lakebed.ConflictError), lake.transaction():
        lake.sql("UPDATE users SET city = 'ours' WHERE id = 1")
        lakebed.open(lake.path).sql("UPDATE users SET city = 'theirs' WHERE id = 1")
    with lake.transaction():
        users.delete("true")
        lake.sql("ROLLBACK")
        with pytest.raises(lakebed.InvalidError):
            users.delete("true")
    assert rows(users.scan("city", "id = 1")) == [("theirs",)]


def test_threads_and_tasks_have_transactions_of_their_own(lake, users):
    async def insert(key, fails):
        with lake.transaction():
            users.append({"id": [key]})
            await asyncio.sleep(0)
            assert not fails

    async def both():
        await asyncio.gather(insert(10, True), insert(11, False), return_exceptions=True)

    asyncio.run(both())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: users.upsert({"id": [20 + key % 3]}), range(24)))
    assert rows(users.scan("id", "id > 3")) == [(11,), (20,), (21,), (22,)]


def test_results_show_as_tables(lake, users):
    result = lake.sql("SELECT id, '<b>' || city AS city FROM users ORDER BY id")
    assert repr(result) == "id  city\n--  -------\n1   <b>Oslo\n2   <b>Lima\n3   NULL\n(3 rows)"
    assert "<th>city</th>" in users._repr_html_() and "<td>&lt;b&gt;Oslo</td>" in result._repr_html_()
    assert repr(lake.sql("SELECT * FROM range(5000)")).endswith("19\n(the first 20 of 5,000 rows)")


def test_a_transaction_hands_out_scans_and_lends_itself_to_the_source_of_an_append(lake, users):
    with lake.transaction() as transaction, ThreadPoolExecutor() as pool:
        for _ in range(5):
            scan = users.scan()  # noqa: F841
            users.upsert(duckdb.sql("SELECT id, city || '!' AS city FROM scan"))
        results = (pool.submit(transaction.sql, f"SELECT {key} AS id").result(60) for key in [4, 5])
        batches = (batch for result in results for batch in result.to_batches())
        users.append(pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches))
        users.upsert(users.scan())
        lake.close()
    assert rows(lakebed.open(lake.path).table("users").scan(filter="id IN (1, 5)")) == [(1, "Oslo!!!!!"), (5, None)]


def test_a_task_that_outlives_its_failed_transaction_commits_nothing(lake, users):
    async def late():
        users.append({"id": [9]})

    async def main():
        with pytest.raises(KeyError), lake.transaction():
            task = asyncio.create_task(late())
            raise KeyError
        with pytest.raises(lakebed.InvalidError):
            await task

    asyncio.run(main())
    assert users.version == 1


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("column", ["TIMESTAMPTZ", "TIMESTAMP"])
def test_times_are_written_as_sql_writes_them(lake, zone, column):
    lake.sql(f"SET timezone = '{zone}'; CREATE TABLE t (id INT PRIMARY KEY, at {column})")
    table = lake.table("t")
    for value in [datetime(2020, 1, 1, 22), datetime.fromisoformat("2020-01-02 01:00+05:00"), "2020-01-01"]:
        lake.sql("DELETE FROM t; INSERT INTO t VALUES (1, $1)", [value])
        table.append({"id": [2], "at": [value]})
        table.upsert([{"id": 3, "at": value}])
        assert rows(lake.sql("SELECT count(*), count(DISTINCT at) FROM t")) == [(3, 1)], value


def test_a_date_takes_midnight_on_the_sessions_clock_and_no_other_time(lake):
    lake.sql("SET timezone = 'Asia/Tokyo'; CREATE TABLE t (day DATE)")
    for value in [datetime(2020, 1, 2), datetime.fromisoformat("2020-01-01 20:00+05:00"), "2020-01-02"]:
        lake.table("t").append({"day": [value]})
    for value in [datetime(2020, 1, 2, 22), datetime.fromisoformat("2020-01-02 00:00+05:00"), "2020-01-02 22:00:00"]:
        with pytest.raises(lakebed.InvalidError, match="time of day"):
            lake.table("t").append({"day": [value]})
    assert rows(lake.sql("SELECT CAST(day AS STRING), count(*) FROM t GROUP BY day")) == [("2020-01-02", 3)]


def test_a_key_is_never_rounded_to_that_of_another_row(lake, users):
    days = lake.create_table("days", {"day": [date(2020, 1, 1)]}, primary_key="day")
    for table, key in [(users, 1.5), (users, Decimal("1.5")), (users, "1.5"), (days, datetime(2020, 1, 1, 5))]:
        with pytest.raises(lakebed.InvalidError):
            table.delete(keys={table.primary_key[0]: [key]})
    assert (users.delete(keys={"id": [2.0]}), days.delete(keys={"day": ["2020-01-01"]})) == (1, 1)


def test_values_of_python_lose_nothing_on_their_way_in(lake):
    lake.sql("CREATE TABLE t (ns TIMESTAMP_NS, m MAP<STRING, INT>, s STRUCT<lat: INT, lon: INT>, span BIGINT)")
    table, precise = lake.table("t"), pd.Timestamp("2020-01-01 00:00:00.123456789")
    table.append({"ns": [date(2020, 1, 1), precise, pd.NaT], "m": [{"a": 1}, [("b", 2)], None]})
    table.append(table.scan(["ns", "m"]).to_pandas())
    expected = [(pd.Timestamp("2020-01-01"), [("a", 1)]), (precise, [("b", 2)]), (None, None)]
    assert rows(table.scan(["ns", "m"])) == sorted(2 * expected, key=repr)
    for unit in ["s", "ns"]:
        table.append(pd.DataFrame({"span": pd.Series([timedelta(seconds=1)], dtype=f"timedelta64[{unit}]")}))
    assert rows(table.scan("span", "span > 0")) == [(1_000_000,)] * 2
    for lossy in [{"s": [{"longitude": 2, "latitude": 1}]}, {"span": pa.array([1], pa.duration("ns"))}]:
        with pytest.raises(lakebed.InvalidError):
            table.append(lossy)
    assert rows(lake.sql("SELECT DATE '2020-01-02' + $1", [timedelta(days=-1)])) == [(date(2020, 1, 1),)]
