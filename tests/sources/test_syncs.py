"""What a sync does in each situation. `test_sync_workloads.py` holds it to its source under random ones."""

import re
import signal
from pathlib import Path

import pytest
from columns import create_table, expected_rows, insert_all_values
from databases import PASSWORD, USER
from harness import Lake, assert_same_rows, eventually

REFRESH = "REFRESH SYNC s"
SLOTS = "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE database = current_database()"
# It does not compress, so PostgreSQL keeps it outside its row.
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 3200))"


def start(lake, database, clauses=""):
    lake.sql(database.catalog(), f"CREATE SYNC s FROM CATALOG x INTO SCHEMA b {clauses}", REFRESH)


def assert_mirrors(lake, database, *tables):
    lake.sql(REFRESH)
    for table in tables:
        assert_same_rows(lake.rows(f"FROM b.{table}"), database.run(f"SELECT * FROM {table}"))


def test_the_readme_mirrors_a_database_in_two_statements(lake, postgres):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    [script] = re.findall(r"```sql no_run\n(CREATE CATALOG[^`]*CREATE SYNC[^`]*)```", readme)
    assert script.count(";") == 2
    postgres.run("CREATE TABLE orders (id int PRIMARY KEY, total int)", "INSERT INTO orders VALUES (1, 10)")
    script = script.replace("jdbc:postgresql://localhost:5432/shop", postgres.url)
    lake.says(script.replace("'mirror'", f"'{USER}'").replace("'secret'", f"'{PASSWORD}'"))
    with lake.running():
        eventually(lambda: lake.sync("shop")["state"] == "RUNNING")
        postgres.run("UPDATE orders SET total = 11")
        eventually(lambda: lake.rows("FROM shop.orders") == [(1, 11)])
        assert float(lake.sync("shop")["lag_seconds"]) < 30 and lake.sync("shop")["rows"] == "2"


def test_the_copy_and_the_log_give_the_same_values_of_every_type(lake, database):
    create_table(database, "t")
    insert_all_values(database, "t")
    start(lake, database)
    insert_all_values(database, "t", first_id=100)
    database.run("UPDATE t SET id = id + 1000 WHERE id % 2 = 0", "DELETE FROM t WHERE id = 1")
    assert "copied" not in lake.says(REFRESH)
    assert_same_rows(lake.rows("FROM b.t"), expected_rows(database, "t"))


def test_columns_that_are_read_as_text_agree_too(lake, mysql):
    columns = "t2 time(2), t4 time(4), d date, n decimal(60, 20) zerofill, g geometry, twice int AS (id * 2)"
    row = "'-838:59:58.99', '-00:00:00.0001', '2020-00-00', 0.5, point(1, 2), DEFAULT"
    mysql.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", f"INSERT INTO t VALUES (1, {row})")
    lake.sql(
        mysql.catalog(more=", text_columns = 't.t2, t.t4, t.d'"), "CREATE SYNC s FROM CATALOG x INTO SCHEMA b", REFRESH
    )
    mysql.run(f"INSERT INTO t VALUES (2, {row})")
    lake.sql(REFRESH)
    [(shape,)] = mysql.run("SELECT g FROM t LIMIT 1")
    values = ("-838:59:58.99", "-00:00:00.0001", "2020-00-00", "0.5" + "0" * 19, shape)
    assert lake.rows("FROM b.t ORDER BY id") == [(1, *values, 2), (2, *values, 4)]


def test_large_values_that_an_update_leaves_alone_stay(lake, postgres):
    postgres.run("CREATE TABLE t (id int PRIMARY KEY, n int, large text, many text[])")
    postgres.run(f"INSERT INTO t SELECT i, 0, {LARGE} || i, ARRAY[{LARGE}] FROM generate_series(1, 4) i")
    start(lake, postgres)
    postgres.run("UPDATE t SET n = 1", "UPDATE t SET id = 12 WHERE id = 2", "UPDATE t SET id = 2 WHERE id = 3")
    postgres.run(
        f"INSERT INTO t VALUES (5, 0, {LARGE}, NULL)",
        "UPDATE t SET n = 2 WHERE id = 5",
        "UPDATE t SET id = 3 WHERE id = 5",
    )
    assert "copied" not in lake.says(REFRESH)
    assert_mirrors(lake, postgres, "t")


def test_changes_of_definition_follow(lake, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, d decimal(5, 2))", "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)"
    )
    start(lake, database)
    lake.sql("CREATE USER ann", "GRANT SELECT ON TABLE b.t TO USER ann")
    retype = "ALTER COLUMN {} TYPE {}" if database.is_postgres else "MODIFY {} {}"
    drop_key = "DROP CONSTRAINT t_pkey" if database.is_postgres else "DROP PRIMARY KEY"
    changes = [
        ["ALTER TABLE t ADD s varchar(5) DEFAULT 'old'", "ALTER TABLE t ALTER s SET DEFAULT 'new'"],
        ["ALTER TABLE t " + retype.format("d", "decimal(9, 2)"), "UPDATE t SET d = 1234567"],
        ["ALTER TABLE t " + retype.format("n", "bigint"), "UPDATE t SET n = n + 9000000000"],
        ["ALTER TABLE t RENAME COLUMN n TO m", "ALTER TABLE t RENAME COLUMN d TO n"],
        ["ALTER TABLE t DROP COLUMN s", "ALTER TABLE t ADD s int"],
        ["UPDATE t SET m = id", f"ALTER TABLE t {drop_key}, ADD PRIMARY KEY (m, id)", "UPDATE t SET id = 1"],
        ["ALTER TABLE t " + retype.format("n", "varchar(20)")],
        ["TRUNCATE t"],
        ["CREATE TABLE u (k varchar(5) PRIMARY KEY)", "INSERT INTO u VALUES ('a')", "UPDATE u SET k = 'A'"],
    ]
    for number, statements in enumerate(changes):
        column = "m" if number > 3 else "n"
        database.run(f"INSERT INTO t (id, {column}) VALUES ({10 + number}, {10 + number})", *statements)
        assert_mirrors(lake, database, "t")
        assert list(lake.types("b.t").items()) == list(lake.types(f"x.{database.schema}.t").items())
    assert_mirrors(lake, database, "u")
    assert "count" in lake.says("SET SESSION AUTHORIZATION ann; SELECT count(*) FROM b.t")
    lake.command("check")


def test_postgres_changes_that_keep_the_rows_need_no_new_copy(lake, postgres):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, d numeric(5, 2), m mood)")
    postgres.run("INSERT INTO t VALUES (1, 1, 'ok')")
    start(lake, postgres)
    postgres.run(
        "INSERT INTO t VALUES (2)", "ALTER TABLE t ADD n int DEFAULT 7", "ALTER TABLE t ALTER d TYPE numeric(9, 2)"
    )
    postgres.run(
        "ALTER TYPE mood ADD VALUE 'sad' BEFORE 'ok'",
        "ALTER TABLE t RENAME d TO e",
        "INSERT INTO t VALUES (3, 1e6, 'sad', 8)",
    )
    assert "copied" not in lake.says(REFRESH)
    assert_mirrors(lake, postgres, "t")
    postgres.run("TRUNCATE t", "INSERT INTO t VALUES (4, 1, 'ok')")
    assert "copied" not in lake.says(REFRESH)
    assert_mirrors(lake, postgres, "t")


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE t ALTER n TYPE int USING n + 1",
        "ALTER TABLE t ADD r float8 DEFAULT random()",
        "ALTER TABLE t ADD a int[] DEFAULT '{1}'",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "TRUNCATE low",
        "ALTER TABLE p DETACH PARTITION low",
        "ALTER TABLE p DETACH PARTITION low; DELETE FROM low;"
        "ALTER TABLE p ATTACH PARTITION low FOR VALUES FROM (0) TO (9)",
        "CREATE TABLE high PARTITION OF p DEFAULT; INSERT INTO p VALUES (10); DROP TABLE high",
        "CREATE TABLE high AS SELECT 10 AS id; ALTER TABLE high ADD PRIMARY KEY (id);"
        "ALTER TABLE p ATTACH PARTITION high DEFAULT",
        "ALTER TABLE p ADD n int DEFAULT 3; ALTER TABLE p ALTER n DROP DEFAULT",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (id int PRIMARY KEY, n int, m mood); INSERT INTO t VALUES (7)",
    ],
)
def test_changes_that_the_log_of_postgres_lacks_are_copied(lake, postgres, statement):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, n int, m mood)")
    postgres.run(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (9)",
    )
    postgres.run("INSERT INTO t VALUES (1, 1, 'ok')", "INSERT INTO p VALUES (1)")
    start(lake, postgres)
    postgres.run("INSERT INTO p VALUES (2)", statement)
    assert_mirrors(lake, postgres, "t", "p")


@pytest.mark.parametrize(
    "statements",
    [
        ["SET binlog_format = STATEMENT", "UPDATE t SET n = n + 1"],
        ["SET binlog_row_image = MINIMAL", "UPDATE t SET n = 5"],
        ["XA START 'x'", "DELETE FROM t", "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'"],
        ["ALTER TABLE t TRUNCATE PARTITION p0"],
        ["FLUSH BINARY LOGS", "UPDATE t SET n = 6", "FLUSH BINARY LOGS"],
        ["BEGIN", "UPDATE t SET n = 7", "SAVEPOINT a", "DELETE FROM t", "ROLLBACK TO a", "COMMIT"],
    ],
)
def test_what_the_binlog_does_not_spell_out_is_followed(lake, mysql, statements):
    mysql.run("CREATE TABLE t (id int PRIMARY KEY, n int, m int) PARTITION BY HASH (id) PARTITIONS 2")
    mysql.run("INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)")
    start(lake, mysql)
    mysql.run(*statements)
    assert_mirrors(lake, mysql, "t")


def test_compressed_transactions_are_followed(lake, mysql_server):
    mysql = mysql_server.new_database()
    mysql.run("CREATE TABLE t (id int PRIMARY KEY, s text)")
    start(lake, mysql)
    fill = f"INSERT INTO t SELECT i, repeat('x', 100) FROM {mysql.numbers(1000)}"
    mysql.run("SET binlog_transaction_compression = ON", fill, "DELETE FROM t WHERE id % 2 = 0")
    assert "1500 changes applied" in lake.says(REFRESH)
    assert_mirrors(lake, mysql, "t")


def test_a_large_transaction_over_two_tables_is_one_commit(lake, database):
    database.run("CREATE TABLE a (id int PRIMARY KEY, s text)", "CREATE TABLE c (id int PRIMARY KEY)")
    start(lake, database)
    fill = f"INSERT INTO a SELECT i, repeat('x', 1000) FROM {database.numbers(50_000)}"
    database.run(
        "BEGIN", "INSERT INTO c VALUES (1)", fill, "DELETE FROM a WHERE id < 10", "INSERT INTO c VALUES (2)", "COMMIT"
    )
    lake.sql(REFRESH)
    assert lake.value("SELECT count(*) FROM b.a") == 49_991
    [versions] = {
        tuple(lake.column(f"SELECT DISTINCT __commit_version FROM table_changes('b.{name}', 0)")) for name in "ac"
    }
    assert len(versions) == 1


def test_a_first_copy_resumes_and_joins_the_log_without_a_gap(lake, database):
    rows = 20_000
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int)", f"INSERT INTO t SELECT i, 0 FROM {database.numbers(rows)}"
    )
    database.run("ANALYZE t" if database.is_postgres else "ANALYZE TABLE t")
    lake.sql(database.catalog(), "CREATE SYNC s FROM CATALOG x INTO SCHEMA b COPY_PART_SIZE = '8 KB'")
    with lake.running():
        eventually(lambda: int(lake.sync()["rows"]) > rows / 3)
    assert lake.sync()["state"] == "COPYING" and lake.column("SHOW TABLES IN b") == []
    database.run("UPDATE t SET n = 1 WHERE id % 100 = 0", "DELETE FROM t WHERE id % 1001 = 0")
    database.run(
        f"UPDATE t SET id = -id WHERE id > {rows - 9}", f"UPDATE t SET id = id + {rows} WHERE id BETWEEN 1 AND 9"
    )
    assert_mirrors(lake, database, "t")
    assert int(lake.sync()["rows"]) < 1.1 * rows


def test_a_table_without_a_key_gets_a_clear_answer(lake, database):
    database.run(
        "CREATE TABLE keyed (id int PRIMARY KEY)",
        "CREATE TABLE loose (id int NOT NULL)",
        "INSERT INTO loose VALUES (1)",
    )
    lake.sql(database.catalog())
    for mode in ["CDC", "INCREMENTAL (id)"]:
        refusal = lake.error(f"CREATE SYNC s FROM CATALOG x INTO SCHEMA b MODE = {mode}")
        assert "has no primary key" in refusal and "EXCEPT (loose)" in refusal
    lake.sql("CREATE SYNC s FROM CATALOG x EXCEPT (loose) INTO SCHEMA b", REFRESH)
    database.run("CREATE TABLE later (id int NOT NULL)")
    lake.sql(REFRESH)
    database.run("INSERT INTO later VALUES (1)", "INSERT INTO keyed VALUES (1)")
    assert "it is paused" in lake.error(REFRESH) and "later" in lake.sync()["error_message"]
    assert lake.sync()["state"] == "PAUSED"
    # PostgreSQL would refuse these, if the tables were published.
    database.run("UPDATE loose SET id = 2", "UPDATE later SET id = 2", "ALTER TABLE later ADD PRIMARY KEY (id)")
    lake.sql("ALTER SYNC s RESUME")
    assert_mirrors(lake, database, "keyed", "later")


def test_cascades_that_the_binlog_lacks_are_refused(lake, mysql):
    mysql.run("CREATE TABLE a (id int PRIMARY KEY)")
    mysql.run("CREATE TABLE c (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) ON DELETE CASCADE)")
    lake.sql(mysql.catalog())
    assert "cascades" in lake.error("CREATE SYNC s FROM CATALOG x INTO SCHEMA b")


def test_a_value_that_cannot_follow_pauses_the_sync_and_loses_nothing(lake, postgres):
    postgres.run("CREATE TABLE t (id int PRIMARY KEY, d date)", "CREATE TABLE u (id int PRIMARY KEY)")
    start(lake, postgres)
    postgres.run("INSERT INTO u VALUES (1); INSERT INTO t VALUES (1, 'infinity')", "INSERT INTO u VALUES (2)")
    assert "SHOW SYNCS" in lake.command("run", "--once", status=1)
    assert "text_columns" in lake.sync()["error_message"] and lake.rows("FROM b.u") == []
    lake.sql("ALTER CATALOG x SET PROPERTIES (text_columns = 't.d')", "ALTER SYNC s RESUME")
    assert_mirrors(lake, postgres, "u")
    assert lake.rows("FROM b.t") == [(1, "infinity")]


def test_a_gap_in_the_log_is_told_and_a_restart_mends_it(lake, database):
    database.run("CREATE TABLE t (id int PRIMARY KEY)")
    start(lake, database)
    database.run("INSERT INTO t VALUES (1)")
    if database.is_postgres:
        eventually(lambda: not database.run(SLOTS + " AND active"))
        database.run(f"SELECT pg_drop_replication_slot('{lake.sync()['slot']}')")
    else:
        database.run("FLUSH BINARY LOGS")

        def is_purged():
            return (
                len(
                    database.run(
                        f"PURGE BINARY LOGS TO '{database.run('SHOW BINARY LOGS')[-1][0]}'", "SHOW BINARY LOGS"
                    )
                )
                == 1
            )

        eventually(is_purged)
    assert "must be copied again" in lake.error(REFRESH)
    lake.sql("ALTER SYNC s RESUME")
    assert "must be copied again" in lake.error(REFRESH)
    lake.sql("ALTER SYNC s RESTART")
    assert_mirrors(lake, database, "t")


def test_the_slot_advances_while_idle_lets_the_source_stop_and_is_freed(lake, postgres):
    postgres.run("CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE other (n int)")
    lake.sql(postgres.catalog(), "CREATE SYNC s FROM CATALOG x TABLES (t) INTO SCHEMA b", REFRESH)
    with lake.running():
        [(end,)] = postgres.run("INSERT INTO other VALUES (1)", "SELECT pg_current_wal_lsn()")
        eventually(lambda: postgres.run(f"{SLOTS} AND confirmed_flush_lsn >= '{end}'"))
        postgres.run("INSERT INTO other VALUES (2)")
        postgres.server.process.send_signal(signal.SIGINT)
        try:
            assert postgres.server.process.wait(20) == 0
            eventually(lambda: lake.sync()["state"] == "FAILING")
        finally:
            postgres.server.start()
        postgres.run("INSERT INTO t VALUES (1)")
        eventually(lambda: lake.rows("FROM b.t") == [(1,)] and lake.sync()["state"] == "RUNNING")
        assert "kept equal to its source" in lake.error("DELETE FROM b.t")
        assert "a sync reads the catalog" in lake.error("DROP CATALOG x")
        lake.says("BEGIN; DROP SYNC s; ROLLBACK")
        assert len(postgres.run(SLOTS)) == 1
        lake.sql("DROP SYNC s")
        assert postgres.run(SLOTS) == [] and postgres.run("SELECT * FROM pg_publication") == []
    lake.sql("DELETE FROM b.t")
    assert "exists, and is not this sync's" in lake.error("CREATE SYNC s FROM CATALOG x TABLES (t) INTO SCHEMA b")


def test_a_table_that_the_source_drops_stays(lake, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)"
    )
    start(lake, database)
    database.run("INSERT INTO u VALUES (1)", "DROP TABLE t")
    assert "no longer has" in lake.says(REFRESH) and lake.rows("FROM b.t") == [(1,)]
    database.run("CREATE TABLE t (k varchar(5) PRIMARY KEY)", "INSERT INTO t VALUES ('a')")
    lake.sql("DROP TABLE b.u")
    assert_mirrors(lake, database, "t", "u")


def test_full_copies_follow_deletes_and_add_no_version_for_nothing(lake, database):
    database.run("CREATE TABLE t (n int)", "INSERT INTO t VALUES (1), (1), (2)", "CREATE VIEW v AS SELECT n FROM t")
    start(lake, database, "MODE = FULL SCHEDULE = '1 hour'")
    assert lake.column("SHOW TABLES IN b") == ["t"] and "copied" not in lake.says(REFRESH)
    database.run("DELETE FROM t WHERE n = 2", "ALTER TABLE t ADD s text")
    assert "copied" not in lake.command("run", "--once")
    assert_mirrors(lake, database, "t")
    database.run("ALTER TABLE t ADD id serial", "ALTER TABLE t ADD PRIMARY KEY (id)")
    lake.sql("CREATE OR REPLACE SYNC s FROM CATALOG x INTO SCHEMA b")
    assert_mirrors(lake, database, "t")
    assert lake.sync()["mode"] == "CDC" and lake.column("SELECT source FROM lineage('b.t')") == [
        f"x.{database.schema}.t"
    ]


def test_a_rising_column_misses_no_row_that_commits_late(lake, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, version int)", f"INSERT INTO t SELECT i, i FROM {database.numbers(100)}"
    )
    if not database.is_postgres:
        other = Lake(Path("other").absolute())
        other.sql(database.catalog(), "CREATE SYNC s FROM CATALOG x INTO SCHEMA b MODE = INCREMENTAL (version)")
        assert "PROCESS" in other.error(REFRESH)
        database.run(f"GRANT PROCESS ON *.* TO {USER}")
    start(lake, database, "MODE = INCREMENTAL (version)")
    with database.cursor() as late:
        late.execute("BEGIN")
        late.execute("INSERT INTO t VALUES (101, 101)")
        database.run("UPDATE t SET version = 102 WHERE id = 1", "INSERT INTO t VALUES (103, NULL)")
        assert_mirrors(lake, database, "t")
        late.execute("COMMIT")
    database.run("INSERT INTO t VALUES (102, 102)")
    assert_mirrors(lake, database, "t")
    assert int(lake.sync()["rows"]) < 120


def test_a_sync_has_its_owners_rights(lake, postgres):
    postgres.run(
        "CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE secret (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)"
    )
    lake.sql(postgres.catalog(), "CREATE USER ann", "CREATE SCHEMA b", "GRANT SELECT ON TABLE x.public.t TO USER ann")
    as_ann, create = "SET SESSION AUTHORIZATION ann; ", "CREATE SYNC b.s FROM CATALOG x INTO SCHEMA b"
    lake.sql("GRANT CREATE TABLE ON SCHEMA b TO USER ann")
    assert "CREATE SYNC" in lake.says(as_ann + create, status=1)
    lake.sql("GRANT CREATE SYNC ON SCHEMA b TO USER ann")
    assert "ALTER" in lake.says(as_ann + create, status=1)
    lake.says(as_ann + create + " MODE = FULL")
    lake.command("run", "--once")
    assert lake.column("SHOW TABLES IN b") == ["t"] and "id\n1\n" in lake.says(as_ann + "FROM b.t")
    lake.sql("REVOKE SELECT ON TABLE x.public.t FROM USER ann")
    postgres.run("INSERT INTO t VALUES (2)")
    lake.command("run", "--once", status=1)
    assert lake.rows("FROM b.t") == [(1,)]


def test_an_unlogged_partition_is_refused(lake, postgres):
    postgres.run(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE UNLOGGED TABLE low PARTITION OF p DEFAULT",
    )
    lake.sql(postgres.catalog())
    assert "partitions is UNLOGGED" in lake.error("CREATE SYNC s FROM CATALOG x INTO SCHEMA b")


def test_changes_of_known_partitions_need_no_new_copy(lake, postgres):
    postgres.run(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (9) PARTITION BY RANGE (id)",
        "CREATE TABLE lowest PARTITION OF low DEFAULT",
        "CREATE TABLE high PARTITION OF p DEFAULT",
        "CREATE TABLE t (id int PRIMARY KEY)",
    )
    start(lake, postgres)
    postgres.run("INSERT INTO p VALUES (1), (11)", "INSERT INTO t VALUES (1)", "UPDATE p SET id = 12 WHERE id = 1")
    assert "copied" not in lake.says(REFRESH)
    assert_mirrors(lake, postgres, "p", "t")


@pytest.mark.parametrize(("declared", "value"), [("mood", "'fine'"), ("mood[]", "'{fine}'")])
def test_a_label_that_was_renamed_back_is_not_stored(lake, postgres, declared, value):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", f"CREATE TABLE t (id int PRIMARY KEY, m {declared})")
    start(lake, postgres)
    postgres.run(
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        f"INSERT INTO t VALUES (1, {value})",
        "ALTER TYPE mood RENAME VALUE 'fine' TO 'ok'",
    )
    lake.sql(REFRESH)
    assert "ok" in str(lake.rows("FROM b.t"))


def test_a_rising_column_notices_a_renamed_label(lake, postgres):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, m mood)")
    postgres.run("INSERT INTO t VALUES (1, 'ok'), (2, 'ok')")
    start(lake, postgres, "MODE = INCREMENTAL (id)")
    lake.sql(REFRESH)
    postgres.run("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'")
    assert_mirrors(lake, postgres, "t")


def test_a_new_label_that_was_renamed_is_not_stored(lake, postgres):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, m mood)")
    start(lake, postgres)
    postgres.run("ALTER TYPE mood ADD VALUE 'sad'")
    postgres.run("INSERT INTO t VALUES (1, 'sad')", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    assert "a label of the column m" in lake.error(REFRESH)
    lake.sql("ALTER SYNC s RESTART")
    assert_mirrors(lake, postgres, "t")


@pytest.mark.parametrize(("declared", "value"), [("mood", "'ok'"), ("mood[]", "'{ok}'")])
def test_labels_that_were_exchanged_and_exchanged_back_are_copied(lake, postgres, declared, value):
    postgres.run("CREATE TYPE mood AS ENUM ('ok', 'sad')", f"CREATE TABLE t (id int PRIMARY KEY, m {declared})")
    start(lake, postgres)
    renames = [("ok", "aside"), ("sad", "ok"), ("aside", "sad")]
    exchange = [f"ALTER TYPE mood RENAME VALUE '{old}' TO '{new}'" for old, new in renames]
    postgres.run(*exchange, f"INSERT INTO t VALUES (1, {value})", *exchange)
    lake.sql(REFRESH)
    assert lake.rows("FROM b.t") in ([(1, "sad")], [(1, ["sad"])])
    postgres.run("VACUUM (FULL, FREEZE) pg_enum", "ALTER TYPE mood ADD VALUE 'new'", "DELETE FROM t")
    assert "copied" not in lake.says(REFRESH)


def test_only_the_sync_changes_the_columns_of_its_tables(lake, postgres):
    postgres.run("CREATE TABLE t (id int PRIMARY KEY, a int, b text)", "INSERT INTO t VALUES (1, 2, 'x')")
    start(lake, postgres)
    version = lake.value("SELECT max(version) FROM (DESC HISTORY b.t)")
    postgres.run("UPDATE t SET a = 3")
    lake.sql(REFRESH)
    changes = ["DROP COLUMN b", "ADD COLUMN c INT", "RENAME COLUMN a TO c", "DROP PRIMARY KEY"]
    for sql in [*(f"ALTER TABLE b.t {change}" for change in changes), f"RESTORE TABLE b.t TO VERSION AS OF {version}"]:
        assert "is kept equal to its source" in lake.error(sql), sql
    lake.sql("COMMENT ON COLUMN b.t.a IS 'a count'")
    assert_mirrors(lake, postgres, "t")


@pytest.mark.parametrize("statement", ["ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT 'new'", "TRUNCATE t"])
def test_a_rising_column_notices_a_column_or_a_table_that_was_replaced(lake, postgres, statement):
    postgres.run("CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    start(lake, postgres, "MODE = INCREMENTAL (id)")
    postgres.run(statement)
    assert_mirrors(lake, postgres, "t")


def test_a_rising_column_must_have_its_order_at_the_source(lake, postgres):
    postgres.run(
        "CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, i interval, m mood, n numeric)"
    )
    lake.sql(postgres.catalog(more=", text_columns = 't.n'"))
    for column in "imn":
        assert "cannot rise" in lake.error(f"CREATE SYNC s FROM CATALOG x INTO SCHEMA b MODE = INCREMENTAL ({column})")
