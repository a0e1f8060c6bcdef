"""Queries over PostgreSQL, MySQL and MariaDB. The oracle is each database's own driver."""

import threading
from pathlib import Path

import pytest
from columns import columns_of, create_table, expected_rows, insert_all_values
from databases import PASSWORD, USER
from harness import assert_same_rows, eventually


@pytest.fixture
def of_all_types(lake, database):
    create_table(database, "t")
    insert_all_values(database, "t")
    lake.sql(database.catalog(), f"USE x.{database.schema}")
    return database


def test_every_type_arrives_exactly(lake, of_all_types):
    assert list(lake.types("t").values())[1:] == [column.ours for column in columns_of(of_all_types)]
    assert_same_rows(lake.rows("FROM t"), expected_rows(of_all_types, "t"))


def test_a_filter_gives_what_it_gives_on_a_copy_of_our_own(lake, of_all_types):
    lake.sql("CREATE TABLE default.default.own AS FROM t")
    sent = 0
    for place, column in enumerate(columns_of(of_all_types)):
        name, conditions = f"c{place}", []
        flat = f"SELECT DISTINCT {name} FROM default.default.own WHERE {name} IS NOT NULL ORDER BY 1"
        values = [] if column.ours.startswith("ARRAY") else lake.column(flat)
        for value in [value for value in values if len(str(value)) < 100][:4]:
            constant = f"CAST($1 AS {column.ours})"
            conditions += [(f"{name} {comparison} {constant}", [value]) for comparison in ["=", "<>", "<", ">="]]
            conditions += [(f"NOT ({name} IN ({constant}) OR id = 1)", [value])]
        if column.ours == "STRING":
            conditions += [(f"{name} {verb} $1", [start]) for verb in ["LIKE", "NOT LIKE"] for start in ["a%", "\\%%"]]
            conditions += [(f"{name} IN ('a', '😀', $1)", ["nul\0"])]
        for condition, parameters in [*conditions, (f"{name} IS NULL", []), (f"{name} IS NOT NULL", [])]:
            found, expected = (
                lake.session.sql(f"SELECT id FROM {table} WHERE {condition}", parameters).to_arrow()["id"].to_pylist()
                for table in ["t", "default.default.own"]
            )
            assert sorted(found) == sorted(expected), (column.declaration, condition, parameters)
            first = lake.session.sql(f"SELECT id FROM t WHERE {condition} LIMIT 1", parameters).to_arrow()
            assert len(first) == min(1, len(expected)), (column.declaration, condition, parameters)
        sent += " WHERE " in lake.plan(f"SELECT id FROM t WHERE {name} IS NULL")
    assert sent == len(columns_of(of_all_types))


def test_explain_shows_what_is_sent(lake, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, s varchar(9), other int)", "INSERT INTO t VALUES (1, 'a', 0), (2, 'A', 0)"
    )
    lake.sql(database.catalog(), f"USE x.{database.schema}")

    def sent(query):
        return lake.plan(query).replace("`", '"').split("sent to ")[1].splitlines()[0]

    assert sent("SELECT s FROM t WHERE id > 1 LIMIT 5").endswith(
        f'SELECT "id", "s" FROM "{database.schema}"."t" WHERE "id" > 1 LIMIT 5'
    )
    assert "LIMIT" not in sent("SELECT s FROM t WHERE id > 1 AND length(s) = 1 LIMIT 5")
    assert ("WHERE" in sent("SELECT id FROM t WHERE s <> 'a'")) == database.is_postgres
    assert lake.column("SELECT id FROM t WHERE s <> 'a'") == [2]
    assert lake.column("SELECT id FROM t WHERE s = 'A' LIMIT 1") == [2]


def test_names_and_values_stay_text(lake, database):
    mark = '"' if database.is_postgres else "`"
    name = "a\"b`c'; DROP TABLE t; -- {schema} %s ? :x\\"
    quoted, ours = mark + name.replace(mark, mark * 2) + mark, '"' + name.replace('"', '""') + '"'
    with database.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted} ({quoted} varchar(99) PRIMARY KEY)")
        cursor.execute(f"INSERT INTO {quoted.replace('%', '%%')} VALUES (%s), ('other')", [name])
    lake.sql(database.catalog(), "CREATE SYNC s FROM CATALOG x INTO SCHEMA b", "REFRESH SYNC s")
    assert lake.column(f"SHOW TABLES IN x.{database.schema}") == [name]
    for table in [f"x.{database.schema}.{ours}", f"b.{ours}"]:
        assert lake.session.sql(f"FROM {table} WHERE {ours} = $1", [name]).to_arrow().to_pylist() == [{name: name}]


def test_a_type_that_we_lack_fails_only_the_queries_that_read_it(lake, database):
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, p point, n decimal(50, 2))", "INSERT INTO t VALUES (1, point(1, 2), 0.5)"
    )
    lake.sql(database.catalog(), f"USE x.{database.schema}")
    assert lake.types("t") == {"id": "INT", "p": "UNSUPPORTED", "n": "UNSUPPORTED"}
    assert lake.rows("SELECT id, count(*) OVER () FROM t") == [(1, 1)]
    assert "column p: the type point is not supported" in lake.error("FROM t LIMIT 1")
    lake.sql("ALTER CATALOG x SET PROPERTIES (text_columns = 't.n')")
    assert lake.value("SELECT n FROM t") == "0.50"


@pytest.mark.parametrize(
    "declaration, value",
    [
        ("numeric", "0.33333333333333333333"),
        ("numeric(5, 2)", "NaN"),
        ("date", "infinity"),
        ("timestamptz", "-infinity"),
        ("time", "24:00:00"),
        ("int[]", "{{1},{2}}"),
        ("int[]", "[0:0]={1}"),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_an_error_with_a_way_out(lake, postgres, declaration, value):
    postgres.run(f"CREATE TABLE t (v {declaration})", f"INSERT INTO t VALUES ('{value}')")
    lake.sql(postgres.catalog())
    assert "add t.v to the catalog's property text_columns" in lake.error("FROM x.public.t")
    lake.sql("ALTER CATALOG x SET PROPERTIES (text_columns = 'public.t.v')")
    assert lake.value("FROM x.public.t") == value


def test_a_large_table_is_read_in_parallel_from_one_snapshot(lake, database):
    rows = 300_000
    database.run("CREATE TABLE t (id int PRIMARY KEY, balance int, pad char(100))")
    database.run(f"INSERT INTO t SELECT i, 100, repeat('x', 100) FROM {database.numbers(rows)}")
    database.run("ANALYZE t" if database.is_postgres else "ANALYZE TABLE t")
    lake.sql(database.catalog(), "SET threads = 4")
    is_over, readers = threading.Event(), set()
    running = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'COPY%ctid%' AND datname = current_database()"
    if not database.is_postgres:
        running = f"SELECT id FROM information_schema.processlist WHERE user = '{USER}' AND info LIKE 'SELECT `bal%'"

    def transfer():
        with database.cursor() as cursor:
            while not is_over.is_set():
                cursor.execute(
                    f"UPDATE t SET balance = balance + CASE id WHEN 1 THEN 1 ELSE -1 END WHERE id IN (1, {rows})"
                )
                cursor.execute(running)
                readers.add(len(cursor.fetchall()))

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        for _ in range(4):
            query = f"SELECT count(*), sum(balance), max(pad) > '' FROM x.{database.schema}.t"
            assert lake.rows(query) == [(rows, 100 * rows, True)]
    finally:
        is_over.set()
        writer.join()
    assert max(readers) > 1


def test_all_scans_of_a_statement_see_one_state_of_postgres(lake, postgres):
    postgres.run("CREATE TABLE a AS SELECT 0 AS n", "CREATE TABLE b AS SELECT 0 AS n")
    lake.sql(postgres.catalog(), "USE x.public")
    is_over = threading.Event()

    def count():
        with postgres.cursor() as cursor:
            while not is_over.is_set():
                cursor.execute("BEGIN; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1; COMMIT")

    writer = threading.Thread(target=count)
    writer.start()
    try:
        pairs = [lake.rows("SELECT a.n, b.n FROM a, b")[0] for _ in range(50)]
    finally:
        is_over.set()
        writer.join()
    assert all(a == b for a, b in pairs) and len(set(pairs)) > 1


def test_a_stale_description_is_an_error_and_no_wrong_value(lake, postgres):
    postgres.run("CREATE TABLE t AS SELECT 1 AS n")
    lake.sql(postgres.catalog(more=", metadata_refresh_interval_sec = 600"))
    assert lake.value("FROM x.public.t") == 1
    postgres.run("ALTER TABLE t ALTER n TYPE real USING 1.5")
    assert "was altered" in lake.error("FROM x.public.t")
    assert lake.sql("REFRESH TABLE x.public.t") is not None and lake.value("FROM x.public.t") == 1.5


def test_a_query_that_ends_early_stops_the_source(lake, database):
    database.run("CREATE TABLE n (i int, k int)", f"INSERT INTO n SELECT i, 0 FROM {database.numbers(1000)}")
    # With an index, MySQL joins by nested loops. Without one it fills its disk with a hash table before the first row.
    database.run("CREATE INDEX n_k ON n (k)")
    tables = (
        "n a, n b, n c, n d"
        if database.is_postgres
        else "n a" + "".join(f" STRAIGHT_JOIN n {name} FORCE INDEX (n_k) ON {name}.k = a.k" for name in "bcd")
    )
    database.run(f"CREATE VIEW endless AS SELECT a.i FROM {tables}")
    lake.sql(database.catalog())
    assert len(lake.rows(f"FROM x.{database.schema}.endless WHERE i % 1 = 0 LIMIT 3")) == 3
    running = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'COPY%endless%'"
    if not database.is_postgres:
        running = f"SELECT 1 FROM information_schema.processlist WHERE user = '{USER}' AND info LIKE '%endless%'"
    eventually(lambda: not database.run(running), 10)


def test_a_session_outlives_a_restart_of_the_server(lake, database):
    database.run("CREATE TABLE t AS SELECT 1 AS n")
    lake.sql(database.catalog(), f"USE x.{database.schema}", "FROM t")
    database.server.kill()
    try:
        # The first error may still come from a process of the dying server.
        eventually(lambda: "cannot reach" in lake.error("FROM t"))
    finally:
        database.server.start()
    assert lake.value("FROM t") == 1


def test_a_password_is_encrypted_and_bound_to_its_server(lake, database):
    database.run("CREATE TABLE t AS SELECT 1 AS n")
    query = f"FROM {{}}.{database.schema}.t"
    lake.sql(database.catalog())
    lake.sql(
        f"CREATE CATALOG y PROPERTIES (type = 'jdbc', jdbc_url = '{database.url}?user={USER}&password=dummy%20p%40ss')"
    )
    assert lake.value(query.format("x")) == lake.value(query.format("y")) == 1
    shown = lake.says("SHOW CREATE CATALOG x; DESC CATALOG y; FROM system.access.audit; EXPLAIN " + query.format("y"))
    assert USER in shown and "dummy" not in shown and "sealed" not in shown and b"dummy" not in lake.stored_bytes()
    assert "state the password" in lake.error(f"ALTER CATALOG x SET PROPERTIES (jdbc_url = '{database.url}x')")
    lake.sql("ALTER CATALOG x SET PROPERTIES (password = 'wrong')")
    assert USER in lake.error(query.format("x"))
    assert "dummy" not in lake.error("CREATE CATALOG z PROPERTIES (type = 'jdbc', password 'dummy' 'dummy')")


def test_a_user_reads_through_a_connection_what_was_granted(lake, database, tmp_path):
    database.run("CREATE TABLE a AS SELECT 1 AS n", "CREATE TABLE b AS SELECT 2 AS n")
    place = f"host = '127.0.0.1' port = {database.server.port} database = '{database.name}'"
    lake.sql(f"CREATE CONNECTION c TYPE {database.server.scheme} {place} user = '{USER}' password = '{PASSWORD}'")
    lake.sql(
        "CREATE EXTERNAL CATALOG x USING CONNECTION c", "CREATE USER ann", "GRANT ALL ON WORKSPACE default TO USER ann"
    )
    lake.sql("GRANT CREATE CONNECTION ON WORKSPACE default TO USER ann")
    lake.sql("CREATE USER bob", f"GRANT SELECT ON TABLE x.{database.schema}.a TO USER bob")
    as_bob = f"SET SESSION AUTHORIZATION bob; USE x.{database.schema}; "
    assert "n\n1\n" in lake.says(as_bob + "FROM a")
    assert "does not exist" in lake.says(as_bob + "FROM b", status=1)
    as_ann = "SET SESSION AUTHORIZATION ann; "
    assert "only through a connection" in lake.says(as_ann + database.catalog("y"), status=1)
    Path("local.db").touch()
    local = f"CREATE CONNECTION d TYPE jdbc jdbc_url = 'jdbc:sqlite:{tmp_path}/local.db'; "
    assert "reaches only" in lake.says(
        as_ann + local + "CREATE EXTERNAL CATALOG z USING CONNECTION d; SHOW TABLES IN z.main", status=1
    )


def test_tls_is_verified_where_the_url_asks_for_that(lake, database, monkeypatch):
    database.run("CREATE TABLE t AS SELECT 1 AS n")
    for name, mode in [("plain", "disable"), ("encrypted", "require"), ("verified", "verify-full")]:
        lake.sql(database.catalog(name, f"?sslmode={mode}"))
    query = f"FROM {{}}.{database.schema}.t"
    assert lake.value(query.format("plain")) == 1
    if getattr(database.server, "is_mariadb", False):
        assert "cannot reach" in lake.error(query.format("encrypted"))
        return
    assert lake.value(query.format("encrypted")) == 1
    assert "certificate" in lake.says(query.format("verified"), status=1)
    monkeypatch.setenv("SSL_CERT_FILE", str(database.server.folder / "ca.pem"))
    assert "n\n1\n" in lake.says(query.format("verified"))
