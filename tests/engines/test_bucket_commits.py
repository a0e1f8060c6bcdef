"""Processes that commit to one bucket at the same time, and follow each other's commits."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from buckets import is_commit, s3_error
from pyarrow.fs import FileSelector


@pytest.fixture
def lake(bucket_lake):
    return bucket_lake


def far_away(method, path):
    time.sleep(0.02)


def side_by_side(lake, scripts):
    with ThreadPoolExecutor(len(scripts)) as pool:
        list(pool.map(lambda script: lake.sql("SET auto_compaction = false;" + ";".join(script)), scripts))


def names(objects, lake, folder):

    return [file.base_name for file in objects.get_file_info(FileSelector(f"{lake.path[5:]}/{folder}"))]


def test_writers_share_records_and_each_row_is_committed_once(lake, proxy, objects):
    lake.sql(";".join(f"CREATE TABLE t{writer} (n INT)" for writer in range(3)))
    proxy.fault = far_away
    side_by_side(
        lake, [[f"INSERT INTO t{writer % 3} VALUES ({100 * writer + n})" for n in range(25)] for writer in range(6)]
    )
    for table in range(3):
        expected = [str(100 * writer + n) for writer in (table, table + 3) for n in range(25)]
        assert lake.rows(f"SELECT n FROM t{table} ORDER BY n") == expected
    assert sum(name.endswith(".commit") for name in names(objects, lake, "log")) < 120
    lake.check()


def test_writers_of_one_row_all_get_through(lake, proxy):
    lake.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT 1 AS id, 0 AS v")
    proxy.fault = far_away
    side_by_side(lake, [["UPDATE t SET v = v + 1"] * 8] * 5)
    assert lake.rows("SELECT v FROM t") == ["40"]


def test_a_slow_writer_is_not_starved_by_a_fast_one(lake, proxy):
    lake.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT 1 AS id, 0 AS v")
    proxy.fault, updates = far_away, 0
    slow = """UPDATE t SET v = v + (SELECT count(DISTINCT md5(CAST(id AS STRING))) FROM range(100000));
        CREATE TABLE done (x INT)"""
    with ThreadPoolExecutor(1) as pool, lake.shell() as fast:
        outcome = pool.submit(lake.sql, slow)
        while not outcome.done():
            assert "error" not in fast("UPDATE t SET v = v + 1")
            updates += 1
        outcome.result()
    assert lake.rows("SELECT v FROM t") == [str(100_000 + updates)]


def test_a_statement_sees_what_was_acknowledged_just_before_it(lake):
    lake.sql("CREATE TABLE t (x INT, y INT DEFAULT 0); CREATE TABLE k (id INT PRIMARY KEY)")
    with lake.shell() as one, lake.shell() as other:
        for n in range(1, 15):
            one("SELECT count(*) FROM t")
            other(f"ALTER TABLE t ALTER COLUMN y SET DEFAULT {n}")
            one(f"INSERT INTO t (x) VALUES ({n})")
            assert other("SELECT count(*), count(*) FILTER (x = y) FROM t") == f"{n},{n}"
            one("INSERT INTO k VALUES (1)")
            other("DELETE FROM k")
        assert one("SELECT count(*) FROM k") == "0"


def test_following_the_log_takes_few_requests_however_long_it_is(lake, proxy):
    lake.sql("CREATE TABLE t (x INT)")
    with lake.shell() as reader:
        assert reader("SELECT count(*) FROM t") == "0"
        lake.sql("SET auto_compaction = false;" + "INSERT INTO t VALUES (1);" * 200)
        proxy.requests.clear()
        assert reader("SELECT count(*) FROM t") == "200" and len(proxy.requests) <= 40, proxy.requests
        proxy.requests.clear()
        assert reader("SELECT count(*) FROM t") == "200" and len(proxy.requests) == 1, proxy.requests
        lake.sql("INSERT INTO t VALUES (1); VACUUM")
        assert reader("SELECT count(x) FROM t") == "201"


def test_a_process_does_not_commit_into_another_lake_that_has_taken_the_place_of_its_own(lake, proxy, objects):
    lake.sql("CREATE TABLE t (x INT);" + "INSERT INTO t VALUES (1);" * 3)
    replacements = ["CREATE TABLE other (x INT)"]

    def replace_the_lake_just_before_the_put(method, path):
        if is_commit(method, path) and replacements:
            script = replacements.pop()
            objects.delete_dir(lake.path[5:])
            lake.sql(script)

    proxy.fault = replace_the_lake_just_before_the_put
    assert "another copy of the lake" in lake.error("INSERT INTO t VALUES (2)")
    assert lake.rows("SELECT count(*) FROM other") == ["0"]
    lake.check()


def test_a_writer_whose_offer_may_yet_be_taken_is_not_told_that_it_failed(lake, proxy):
    lake.sql("CREATE TABLE t (x INT)")
    rivals = ["INSERT INTO t VALUES (1)"]

    def lose_and_then_fail(method, path):
        if is_commit(method, path) and rivals:
            lake.sql(rivals.pop())
        elif any("/offer-" in request for request in proxy.requests) and "list-type" in path:
            return s3_error(403, "AccessDenied")

    proxy.fault = lose_and_then_fail
    assert "outcome unknown" in lake.error("INSERT INTO t VALUES (2)")
