"""Queries over SQLite files, which Python's own module writes."""

import contextlib
import datetime
import sqlite3
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest


def run(script, path="shop.db"):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def shop(lake):
    run("PRAGMA journal_mode = WAL")
    lake.sql("CREATE CATALOG x PROPERTIES (type = 'jdbc', jdbc_url = 'jdbc:sqlite:shop.db')", "USE x.main")
    return lake


def test_declared_types_become_ours(shop):
    run("""CREATE TABLE t (i INTEGER PRIMARY KEY, s VARCHAR(2), b BLOB, r REAL, y BOOLEAN,
            d DATE, m DATETIME, n DECIMAL(6, 2), a);
        INSERT INTO t VALUES (9007199254740993, 'it''s', X'00ff', 1, TRUE,
            '2024-02-29', '2024-01-01T10:00:00.5+01:00', 1.10, 5);
        INSERT INTO t (i, d, n, a) VALUES (1, '2024-01-01 00:00:00', 3, 'x');
        CREATE VIEW v AS SELECT i + 1 AS next FROM t""")
    types = ["BIGINT", "STRING", "BINARY", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "DECIMAL(6,2)", "STRING"]
    assert list(shop.types("t").values()) == types
    moment = datetime.datetime(2024, 1, 1, 9, 0, 0, 500_000)
    assert shop.rows("FROM t ORDER BY i") == [
        (1, None, None, None, None, datetime.date(2024, 1, 1), None, Decimal(3), "x"),
        (9007199254740993, "it's", b"\0\xff", 1.0, True, datetime.date(2024, 2, 29), moment, Decimal("1.1"), "5"),
    ]
    assert shop.column("SHOW TABLES") == ["t", "v"] and shop.column("FROM v ORDER BY 1") == ["2", "9007199254740994"]


@pytest.mark.parametrize(
    "declaration, value", [("INT", "''"), ("INT", "1.5"), ("DATE", "'today'"), ("DECIMAL(5, 1)", "0.25")]
)
def test_a_value_of_another_type_is_an_error_with_a_way_out(shop, declaration, value):
    run(f"CREATE TABLE t (v {declaration}); INSERT INTO t VALUES ({value})")
    assert "add t.v to the catalog's property text_columns" in shop.error("FROM t")
    shop.sql("ALTER CATALOG x SET PROPERTIES (text_columns = 't.*')")
    assert shop.value("FROM t") == value.strip("'")


def test_filters_keep_our_meaning(shop):
    run(
        "CREATE TABLE t (i INT, s TEXT COLLATE NOCASE);"
        "INSERT INTO t VALUES (1, 'a'), (2, 'A'), (3, 'x''y'), (NULL, NULL)"
    )
    for condition, expected in [
        ("s = 'A'", [2]),
        ("s <> 'a'", [2, 3]),
        ("s < 'a'", [2]),
        ("s = 'x''y' OR i < 2", [1, 3]),
    ]:
        assert shop.column(f"SELECT i FROM t WHERE {condition} ORDER BY i") == expected
    assert shop.column("SELECT i FROM t WHERE s = 'A' LIMIT 1") == [2]
    assert 'sent to SQLite: SELECT t."i" FROM "t" AS t WHERE "i" > 1 LIMIT 2' in shop.plan(
        "SELECT i FROM t WHERE i > 1 LIMIT 2"
    )


def test_a_large_table_is_read_from_one_state(shop):
    rows = 200_000
    run(f"""CREATE TABLE t (id INTEGER PRIMARY KEY, balance INT);
        WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {rows})
        INSERT INTO t SELECT i, 1 FROM s""")
    is_over = threading.Event()

    def transfer():
        while not is_over.wait(0.002):
            run(f"UPDATE t SET balance = balance + CASE id WHEN 1 THEN 1 ELSE -1 END WHERE id IN (1, {rows})")

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        shop.sql("SET threads = 4")
        assert {shop.rows("SELECT count(*), sum(balance) FROM t")[0] for _ in range(10)} == {(rows, rows)}
    finally:
        is_over.set()
        writer.join()


def test_the_locks_of_the_program_s_own_sqlite_hold(shop):
    run("CREATE TABLE t (i INT); PRAGMA journal_mode = DELETE")
    with contextlib.closing(sqlite3.connect("shop.db", isolation_level=None)) as own:
        own.executescript("BEGIN IMMEDIATE; INSERT INTO t VALUES (1)")
        assert shop.value("SELECT count(*) FROM t") == 0
        write = "import sqlite3; sqlite3.connect('shop.db', timeout=0).execute('BEGIN IMMEDIATE')"
        other = subprocess.run([sys.executable, "-c", write], capture_output=True, text=True)
        assert "database is locked" in other.stderr


def test_a_missing_or_foreign_file_is_named_and_not_made(lake):
    Path("text.db").write_text("no database, but long enough to have a header " * 9)
    for name, cause in [("missing", "there is no SQLite file"), ("text", "not a database")]:
        lake.sql(f"CREATE CATALOG {name} PROPERTIES (type = 'jdbc', jdbc_url = 'jdbc:sqlite:{name}.db')")
        assert cause in lake.error(f"SHOW TABLES IN {name}.main")
    assert not Path("missing.db").exists()


def test_syncs_copy_a_file_in_full_or_by_a_rising_column(shop):
    run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, changed DATETIME);"
        "INSERT INTO t VALUES (1, '2024-01-01'), (2, '2024-01-02')"
    )
    shop.sql("USE default.default", "CREATE SYNC s FROM CATALOG x INTO SCHEMA whole")
    shop.sql("CREATE SYNC r FROM CATALOG x INTO SCHEMA risen MODE = INCREMENTAL (changed)")
    assert "only PostgreSQL" in shop.error("CREATE SYNC c FROM CATALOG x INTO SCHEMA c MODE = CDC")
    shop.command("run", "--once")
    run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, '2024-01-02')")
    assert "sync r: 2 rows of t copied" in shop.command("run", "--once")
    assert shop.column("SELECT id FROM whole.t ORDER BY 1") == [2, 3]
    assert shop.column("SELECT id FROM risen.t ORDER BY 1") == [1, 2, 3]
    statement = shop.value("SHOW CREATE SYNC r")
    assert "FROM CATALOG x SCHEMA main INTO SCHEMA" in statement and "MODE = INCREMENTAL (changed)" in statement
    shop.sql(statement.replace("CREATE", "CREATE OR REPLACE"))
    assert "copied" not in shop.command("run", "--once")


@pytest.mark.parametrize("replaced", ["table", "file by a rename", "file by a new one"])
def test_a_sync_by_a_rising_column_copies_a_replaced_table_again(lake, replaced):
    create = "CREATE TABLE t (id INTEGER PRIMARY KEY, revision INTEGER); INSERT INTO t VALUES"
    run(f"{create} (1, 10), (2, 20)")
    lake.sql("CREATE CATALOG x PROPERTIES (type = 'jdbc', jdbc_url = 'jdbc:sqlite:shop.db')")
    lake.sql("CREATE SYNC s FROM CATALOG x INTO SCHEMA b MODE = INCREMENTAL (revision)", "REFRESH SYNC s")
    if replaced == "table":
        run(f"DROP TABLE t; {create} (3, 1)")
    elif replaced == "file by a rename":
        run(f"{create} (3, 1)", "new.db")
        Path("new.db").replace("shop.db")
    else:
        Path("shop.db").unlink()
        run(f"{create} (3, 1)")
    lake.sql("REFRESH SYNC s")
    assert lake.rows("FROM b.t") == [(3, 1)]
    # Writing rows replaces nothing, so the next run is incremental and does not see the delete.
    run("DELETE FROM t; INSERT INTO t VALUES (4, 2)")
    lake.sql("REFRESH SYNC s")
    assert lake.rows("FROM b.t ORDER BY id") == [(3, 1), (4, 2)]


def test_a_null_in_a_key_is_reported_with_the_name_of_its_table(shop):
    run("CREATE TABLE items (code TEXT PRIMARY KEY); INSERT INTO items VALUES (NULL)")
    shop.sql("USE default.default", "CREATE SYNC s FROM CATALOG x INTO SCHEMA b")
    error = shop.error("REFRESH SYNC s")
    assert "table items" in error and "code" in error and "stage" not in error


def test_a_column_that_may_hold_numbers_as_text_cannot_rise(shop):
    run("CREATE TABLE t (id INTEGER PRIMARY KEY, revision, changed TEXT)")
    shop.sql("USE default.default")
    create = "CREATE SYNC s FROM CATALOG x INTO SCHEMA b MODE = INCREMENTAL"
    assert "cannot rise" in shop.error(f"{create} (revision)")
    shop.sql(f"{create} (changed)")
