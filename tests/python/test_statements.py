"""SQL over frames, parameters, streams, and the calls that change a table through SQL."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import time, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import lakebed


def rows(result):
    return sorted((tuple(row.values()) for row in result.to_arrow().to_pylist()), key=str)


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame, lambda columns: pa.table(columns).to_pandas()])
def test_a_frame_joins_a_table_without_a_commit(lake, users, kind):
    version = users.version
    query = "SELECT city, age FROM users JOIN ages USING (id)"
    assert rows(lake.sql(query, tables={"ages": kind({"id": [1, 9], "age": [30, 40]})})) == [("Oslo", 30)]
    with pytest.raises(lakebed.NotFoundError):
        lake.sql(query)
    for age in (31, 32):
        lake.register("ages", kind({"id": [2], "age": [age]}))
        assert rows(lake.sql(query)) == [("Lima", age)]
    with pytest.raises(lakebed.NotFoundError):
        lake.sql(f"CREATE VIEW v AS {query}")
    assert users.version == version


def test_parameters_stay_values(lake):
    text = "'; SELECT ?, :a --"
    assert rows(lake.sql("SELECT ?, '?', ? /* ? */", [text, 2])) == [(text, "?", 2)]
    assert rows(lake.sql("SELECT :a AS x, $b::STRING AS y, :a AS z", {"a": text, "b": 1})) == [(text, "1", text)]
    with pytest.raises(lakebed.InvalidError):
        lake.sql("SELECT :a", {"b": 1})


def test_executemany_is_one_commit_or_none(lake, users):
    insert, version = lake.prepare("INSERT INTO users VALUES (?, ?)"), users.version
    with pytest.raises(lakebed.DuplicateKeyError):
        insert.executemany([(4, "Rome"), (1, "Baku")])
    assert insert.executemany([(4, "Rome"), (5, None)]) == 2
    assert lake.executemany("UPDATE users SET city = ? WHERE id = ?", [("Bern", 1), ("Riga", 9)]) == 1
    assert users.version == version + 2
    assert rows(users.scan()) == [(1, "Bern"), (2, "Lima"), (3, None), (4, "Rome"), (5, None)]


def test_a_stream_gives_rows_of_a_result_that_fits_no_memory(lake):
    assert lake.stream("SELECT * FROM range(1000000000000)").read_next_batch()["id"][0].as_py() == 0


def test_a_long_stream_is_upserted_in_one_commit(lake, users, monkeypatch):
    monkeypatch.setattr("lakebed._table._HELD_BYTES", 0)
    batches = [pa.record_batch({"id": [key], "age": [age]}) for key, age in [(1, 10), (4, 20), (1, 30)]]
    version = users.version
    assert users.upsert(pa.RecordBatchReader.from_batches(batches[0].schema, batches), schema_mode="merge") == 3
    assert rows(users.scan()) == [(1, "Oslo", 30), (2, "Lima", None), (3, None, None), (4, None, 20)]
    assert users.version == version + 1


def test_a_write_that_fails_adds_no_column(users):
    with pytest.raises(lakebed.DuplicateKeyError):
        users.append({"id": [1], "age": [1]}, schema_mode="merge")
    assert users.schema.names == ["id", "city"]


def test_update_merge_overwrite_and_restore(users):
    users.create_tag("start", users.version)
    assert users.update({"id": "id + 10"}, {"city": "it's"}, predicate="id = ?", params=[3]) == 1
    merge = users.merge({"id": [1, 2, 4], "city": ["Bern", None, "Rome"]}, "target.id = source.id")
    counts = merge.when_matched_delete("source.city IS NULL").when_matched_update_all().when_not_matched_insert_all()
    assert counts.execute() == {f"num_target_rows_{verb}": 1 for verb in ("inserted", "updated", "deleted")}
    assert users.overwrite({"city": ["Riga"], "id": [5]}, "id BETWEEN 4 AND 9") == 1
    assert rows(users.scan()) == [(1, "Bern"), (13, "it's"), (5, "Riga")]
    users.restore(users.tags()["start"])
    assert rows(users.scan()) == rows(users.scan(tag="start")) == [(1, "Oslo"), (2, "Lima"), (3, None)]
    users.remove_tag("start")
    assert users.tags() == {}


def test_vacuum_lists_files_before_it_deletes_them(lake, tmp_path):
    lake.sql(
        """CREATE TABLE t PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = '0 seconds') AS SELECT 1 AS id;
        TRUNCATE t"""
    )
    (path,) = [path for path in lake.table("t").vacuum() if path.endswith(".parquet")]
    assert (tmp_path / "lake" / path).exists()
    lake.table("t").vacuum(dry_run=False)
    assert not (tmp_path / "lake" / path).exists()


def test_constraints_hold_for_racing_writers(lake):
    lake.sql("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, x INT CHECK (x >= 0), y INT AS (-x))")
    table = lake.table("t")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: table.append({"x": [x] * 3}), range(20)))
    with pytest.raises(lakebed.InvalidError, match="t_x_check"):
        table.append({"x": [1, -1]})
    assert rows(lake.sql("SELECT count(DISTINCT id), max(id), sum(y) FROM t")) == [(60, 60, -570)]


def test_a_long_call_shows_a_bar_on_a_terminal(lake, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            super().write(text)
            if "%" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        lake.sql("SELECT sum(id % 7) FROM range(1000000000000)")
    assert "] 0%" in sys.stderr.getvalue()


def test_no_call_rounds_a_value_that_append_refuses(users):
    data = {"id": [1.5]}
    for write in [
        lambda: users.overwrite(data),
        lambda: users.merge(data, "false").when_not_matched_insert_all().execute(),
        lambda: users.update(new_values={"id": 7.5}, predicate="id = 1"),
    ]:
        with pytest.raises(lakebed.InvalidError, match="would lose"):
            write()


def test_a_forgotten_parameter_does_not_take_a_new_value(users):
    with pytest.raises(lakebed.InvalidError, match=r"\$1 has no value"):
        users.update(new_values={"id": 2}, predicate="id = $1")


def test_a_negative_span_has_its_length_across_a_change_of_the_clocks(lake):
    lake.sql("SET timezone = 'Europe/Berlin'")
    query = "SELECT CAST(TIMESTAMPTZ '2024-03-31 14:00:00' + ? AS TIME)"
    assert rows(lake.sql(query, [timedelta(seconds=-1)])) == [(time(13, 59, 59),)]


def test_many_decimals_become_the_text_that_each_would(lake):
    lake.sql("CREATE TABLE t (text STRING)")
    lake.executemany("INSERT INTO t VALUES (?)", [[Decimal("1.5")], [Decimal("2.125")]])
    assert rows(lake.table("t").scan()) == [("1.5",), ("2.125",)]
