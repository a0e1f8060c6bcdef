"""Values and behaviour over PostgreSQL's protocol, held to what PostgreSQL itself sends for the same requests."""

import asyncio
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
import psycopg
import pytest

pick = random.Random(22)
TEXTS = ["", " ", "NULL", "\\N", "\\.", 'a"b\\c', "{x,y}", "tab\tline\nreturn\r", "é😀", "'; --", "=1+1"]
DOUBLES = [0.0, -0.0, 1e-5, 1e15, 1e16, 0.1, 5e-324, 1.7976931348623157e308, float("inf"), float("-inf"), 123456.789]
VALUES = {
    "boolean": [True, False],
    "smallint": [-32768, 0, 32767],
    "integer": [-(2**31), 2**31 - 1],
    "bigint": [-(2**63), 2**63 - 1, 9007199254740993],
    "real": [0.5, -1.25, 16777216.0, 2.0**-20, 2.0**100, float("inf")],
    "double precision": DOUBLES + [struct.unpack("d", pick.randbytes(7) + b"\x40")[0] for _ in range(30)],
    "numeric(38, 10)": [Decimal(text) for text in ["0", "-0.0000000001", "10000", "9" * 28 + "." + "9" * 10]]
    + [Decimal(pick.randrange(-(10**n), 10**n)).scaleb(-pick.randrange(11)) for n in range(1, 27)],
    "numeric(5, 0)": [Decimal(0), Decimal(-99999)],
    "text": TEXTS,
    "varchar(20)": TEXTS,
    "bytea": [b"", b"\x00\xff\\", pick.randbytes(100)],
    "date": [date(1, 1, 2), date(1999, 12, 31), date(2024, 2, 29), date(9999, 12, 30)],
    "time": [time(0), time(23, 59, 59, 999999), time(1, 2, 3, 400000)],
    "timestamp": [
        datetime(1, 1, 1, 0, 0, 1),
        datetime(1969, 12, 31, 23, 59, 59, 999999),
        datetime(2024, 1, 2, 3, 4, 5, 60000),
    ],
    "timestamptz": [
        datetime(1883, 1, 1, tzinfo=UTC),
        datetime(2024, 7, 1, 12, 0, 0, 5, UTC),
        datetime(2024, 1, 1, tzinfo=UTC),
    ],
    "uuid": [uuid.UUID(int=0), uuid.UUID(bytes=pick.randbytes(16))],
    "bigint[]": [[], [1, None, -(2**63)]],
    "text[]": [[], [*TEXTS, None]],
    "double precision[]": [DOUBLES],
    "numeric(10, 2)[]": [[Decimal("1.50"), None]],
    "date[]": [[date(2024, 1, 2)]],
    "timestamp[]": [[datetime(2024, 1, 2, 3, 4, 5)]],
    "boolean[]": [[True, None, False]],
    "bytea[]": [[b"\x00\\", b""]],
}


@pytest.fixture
def both(server, postgres):
    """A connection to Lakebed and one to PostgreSQL, which is in a schema of its own."""
    with server.connect() as ours, psycopg.connect(postgres, autocommit=True) as theirs:
        theirs.execute("DROP SCHEMA IF EXISTS own CASCADE; CREATE SCHEMA own; SET search_path = own")
        yield ours, theirs


def sent(connection, query, binary):
    """The type and the bytes of each value, as they came."""
    result = connection.execute(query, binary=binary).pgresult
    columns = range(result.nfields)
    # A result tells a varchar as text.
    types = [25 if result.ftype(column) == 1043 else result.ftype(column) for column in columns]
    return [(types[column], result.get_value(row, column)) for row in range(result.ntuples) for column in columns]


def copied(connection, statement):
    with connection.cursor().copy(statement) as parts:
        return b"".join(parts)


def test_values_go_in_and_come_out_as_with_postgres(both):
    ours, theirs = both
    for connection in both:
        connection.execute("SET TIME ZONE 'America/St_Johns'")
    for number, (type_name, values) in enumerate(VALUES.items()):
        for connection in both:
            connection.execute(f"CREATE TABLE t{number} (position int, value {type_name})")
            rows = list(enumerate([*values, None]))
            with connection.transaction():
                for mark in ["%t", "%b"]:
                    connection.cursor().executemany(f"INSERT INTO t{number} VALUES (%s, {mark})", rows)
        query = f"SELECT * FROM t{number} ORDER BY position"
        for binary in [False, True]:
            assert sent(ours, query, binary) == sent(theirs, query, binary), type_name
        for options in ["FORMAT text", "FORMAT csv, HEADER", "FORMAT binary", "FORMAT csv, DELIMITER ';', NULL 'none'"]:
            expected = copied(theirs, f"COPY ({query}) TO STDOUT ({options})")
            # Lakebed quotes the mark for the end wherever it stands, and PostgreSQL only alone on its line.
            found = copied(ours, f"COPY ({query}) TO STDOUT ({options})").replace(b'"\\."\n', b"\\.\n")
            assert found == expected, (type_name, options)
            ours.execute(f"TRUNCATE t{number}")
            with ours.cursor().copy(f"COPY t{number} FROM STDIN ({options})") as sink:
                for start in range(0, len(expected), 7):
                    sink.write(expected[start : start + 7])
            assert sent(ours, query, True) == sent(theirs, query, True), (type_name, options)


def test_computed_values_are_as_in_postgres(both):
    for value in [
        "'NaN'::float8",
        "1.5::float",
        "0.123456789012345::numeric",
        "interval '1 year 2 months -3 days 04:05:06.7'",
        "interval '0'",
        "timestamp '2024-01-03' - timestamp '2024-01-01 12:00'",
        "NULL",
        "'x'",
        "'\\x00ff'::bytea",
        "count(*)",
        "$tag$it's$tag$",
        "E'a\\nb'",
        "'a\\nb'",
    ]:
        for binary in [False, True]:
            assert sent(both[0], f"SELECT {value}", binary) == sent(both[1], f"SELECT {value}", binary), value
    for value in [timedelta(days=-3, microseconds=5), Decimal("1E+3"), Decimal("-0.000001"), 2**70]:
        for mark in ["%t", "%b"]:
            assert both[0].execute(f"SELECT {mark}", [value]).fetchone() == (value,)


def test_asyncpg_gets_back_what_it_sends(server):
    async def run():
        connection = await asyncpg.connect(server.dsn())
        for number, (type_name, values) in enumerate(VALUES.items()):
            await connection.execute(f"CREATE TABLE t{number} (position int, value {type_name})")
            rows = list(enumerate([*values, None]))
            await connection.executemany(f"INSERT INTO t{number} VALUES ($1, $2)", rows)
            await connection.copy_records_to_table(f"t{number}", records=rows)
            found = await connection.fetch(f"SELECT * FROM t{number} WHERE position >= $1 ORDER BY 1 LIMIT $2", 0, 1000)
            assert [tuple(row) for row in found] == [row for row in rows for _ in range(2)], type_name
        assert await connection.fetchval("SELECT count(*) FROM orders WHERE id = ANY($1)", [1, 5]) == 1
        assert await connection.fetchval("SELECT amount * $1 FROM orders WHERE id = 1", Decimal("0.125")) == Decimal(
            "1.5625"
        )
        assert (
            await connection.fetchval("SELECT {'a': 9007199254740993, 'b': [1.50]}")
            == '{"a":9007199254740993,"b":[1.50]}'
        )
        async with connection.transaction():
            assert [row["id"] async for row in connection.cursor("SELECT id FROM range(5) ORDER BY 1", prefetch=2)] == [
                0,
                1,
                2,
                3,
                4,
            ]
        with pytest.raises(asyncpg.UniqueViolationError):
            await connection.executemany("INSERT INTO orders (id) VALUES ($1)", [[7], [1]])
        assert await connection.fetchval("SELECT count(*) FROM orders") == 2

    asyncio.run(run())


def test_text_in_a_statement_is_read_as_in_postgres(both):
    for connection in both:
        connection.execute("CREATE TABLE t (raw bytea, moment timestamp, day date, numbers int[], raws bytea[])")
        connection.execute(
            r"""INSERT INTO t VALUES ('\x00ff', '2024-01-01 23:00-08', '2024-01-01 23:00-08', '{1,NULL}', '{"\\x01"}');
            INSERT INTO t (raw, numbers) SELECT '\001a', '{}';
            UPDATE t SET moment = '2024-05-01T10:00:00+02:00', raws = '{}' WHERE raw = bytea '\x0161'"""
        )
    for query in [
        "SELECT * FROM t ORDER BY raw",
        r"SELECT count(*) FROM t WHERE raw IN ('\x00ff', 'a') AND moment = '2024-01-01 23:00+05' AND numbers <> '{}'",
        r"SELECT coalesce(raws[2], '\x02'), '2024-01-01 23:00-08'::timestamp, '-1 days +02:00:00'::interval FROM t",
    ]:
        assert sent(both[0], query, True) == sent(both[1], query, True), query
    with pytest.raises(psycopg.Error, match="other sessions would read"):
        both[0].execute(r"CREATE VIEW v AS FROM t WHERE raw = '\x00ff'")


def test_no_parameter_is_cut_to_a_narrower_type_than_in_postgres(server, postgres):
    async def run(url):
        connection = await asyncpg.connect(url)
        await connection.execute("""CREATE TEMPORARY TABLE m (i int, n numeric(10, 2), d date, t timestamp);
            INSERT INTO m VALUES (2, 1.23, '2024-01-01', '2024-01-01 10:00')""")
        found = [
            float(await connection.fetchval(f"SELECT {expression} FROM m", value))
            for expression, value in [
                ("CASE WHEN i = 1 THEN 0 WHEN i = 2 THEN $1 ELSE n END", Decimal("19.99")),
                ("greatest(0, $1, n)", Decimal("29.99")),
                ("round(i) * $1", 1.5),
                ("(ARRAY[1, $1, 2.5])[2]", Decimal("1.5")),
                ("date_part('hour', t) < $1", 10.5),
                ("d + interval '1 day' < $1", datetime(2024, 1, 2, 12)),
            ]
        ]
        await connection.execute("CREATE TEMPORARY TABLE changed (a int, b int); INSERT INTO changed VALUES (1, 2)")
        await connection.fetch("SELECT * FROM changed")
        await connection.execute("ALTER TABLE changed DROP COLUMN a; ALTER TABLE changed ADD COLUMN c int")
        return found, dict(await connection.fetchrow("SELECT * FROM changed"))

    assert asyncio.run(run(server.dsn())) == asyncio.run(run(postgres))


SCRIPTS = [
    ["BEGIN", "SAVEPOINT a", "SET TIME ZONE 'Asia/Tokyo'", "DECLARE c CURSOR FOR SELECT 1", "SAVEPOINT b", "RELEASE b"]
    + ["ROLLBACK TO a", "SHOW timezone", "FETCH c", "ROLLBACK TO a", "COMMIT", "SHOW timezone"],
    ["INSERT INTO t VALUES (2, 2); INSERT INTO t VALUES (1, 1)"],
    ["INSERT INTO t VALUES (2, 2); COMMIT; INSERT INTO t VALUES (3, 3); SELECT 1 % 0"],
    ["INSERT INTO t VALUES (2, 2); SELEC"],
    ["BEGIN", "INSERT INTO t VALUES (2, 2)", "SELECT * FROM missing", "SELECT 1", "COMMIT"],
    ["BEGIN", "INSERT INTO t VALUES (2, 2)", "SAVEPOINT a", "INSERT INTO t VALUES (3, 3), (1, 1)", "SELECT 1"]
    + [
        "ROLLBACK TO a",
        "UPDATE t SET v = 5",
        "ROLLBACK TO SAVEPOINT a",
        "RELEASE a",
        "DELETE FROM t WHERE k = 1",
        "END",
    ],
    ["BEGIN", "ROLLBACK TO nothing", "ROLLBACK", "SAVEPOINT a", "COMMIT"],
    ["BEGIN READ ONLY", "DELETE FROM t", "ROLLBACK", "DELETE FROM t"],
    ["SET default_transaction_read_only = on", "DELETE FROM t", "RESET default_transaction_read_only", "TRUNCATE t"],
    ["BEGIN", "SET TIME ZONE 'Asia/Tokyo'", "ROLLBACK", "SHOW timezone"],
    ["BEGIN", "SET LOCAL application_name = 'x'", "SHOW application_name", "COMMIT", "SHOW application_name"],
    [
        "BEGIN",
        "DECLARE c CURSOR FOR SELECT * FROM generate_series(1, 3)",
        "FETCH 2 FROM c",
        "FETCH ALL FROM c",
        "FETCH c",
    ]
    + ["COMMIT", "FETCH c"],
    ["INSERT INTO t VALUES (2, NULL)", "INSERT INTO t VALUES (2, -1)", "SELECT nothing FROM t", "SELECT nothing()"],
    ["CREATE TABLE t (a int)", "SELECT 'x'::int", "SELECT k FROM t a, t b", "SELECT 300000::smallint", "SHOW nothing"],
    ["CREATE TABLE u AS SELECT * FROM t", "CREATE VIEW w AS SELECT 1 AS one", "DROP VIEW w", "ALTER TABLE u ADD x int"]
    + ["DROP TABLE u", "INSERT INTO t VALUES (2, 2) RETURNING k", "", "-- nothing", "DISCARD ALL"],
]


def test_statements_have_the_tags_the_errors_and_the_transactions_of_postgres(both):
    def outcome(connection, statement):
        try:
            cursor = connection.execute(statement, prepare=False)
            told = cursor.statusmessage, cursor.description and cursor.fetchall()
        except psycopg.Error as error:
            told = error.sqlstate
        return statement, told, connection.info.transaction_status

    start = "DROP TABLE IF EXISTS t; CREATE TABLE t (k int PRIMARY KEY, v int NOT NULL CHECK (v > 0));"
    start += "INSERT INTO t VALUES (1, 1)"
    for script in SCRIPTS:
        end = [] if "DISCARD ALL" in script else ["SELECT * FROM t ORDER BY k"]
        ours, theirs = ([outcome(connection, statement) for statement in [start, *script, *end]] for connection in both)
        assert ours == theirs
