"""The types of each database: a declaration, our type, values in SQL, and how its own driver is asked for them."""

import collections
import datetime
import random
import struct
import uuid

Column = collections.namedtuple("Column", "declaration ours values oracle convert", defaults=["{}", None])
# `format` prints a value as PostgreSQL's own clients show it.
PRINTED = "CASE WHEN {0} IS DISTINCT FROM NULL THEN format('%s', {0}) END"
TEXTS = ["''", "'a'", "'A'", "'a '", "'ä'", "'it''s'", "'%_'", "'b'", "'ab'", "'NULL'", "'日本😀'"]


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def in_utc(moment):
    return moment.replace(tzinfo=datetime.UTC) if isinstance(moment, datetime.datetime) else None


def unless_zero(moment):
    """The driver gives a zero date as its text."""
    return None if isinstance(moment, str) else moment


POSTGRES_TYPES = (
    "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN cents AS numeric(9, 2); CREATE DOMAIN tags AS text[]"
)
POSTGRES = [
    Column("boolean", "BOOLEAN", ["true", "false"]),
    Column("smallint", "SMALLINT", ["-32768", "32767", "0"]),
    Column("integer", "INT", ["-2147483648", "2147483647", "1"]),
    Column("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    Column("oid", "BIGINT", ["4294967295", "1"]),
    Column("real", "FLOAT", ["1.1", "'-0'", "'NaN'", "'-Infinity'", "16777217", "1e-45"], "{}::float8"),
    Column("float8", "DOUBLE", ["0.1", "0.30000000000000004", "'-0'", "'NaN'", "'Infinity'", "5e-324"]),
    Column("numeric(10, 2)", "DECIMAL(10,2)", ["-99999999.99", "0", "0.01", "10000", "1.5"]),
    Column("numeric(38, 7)", "DECIMAL(38,7)", ["9" * 31 + ".9999999", "-0.0000001", "1e30"]),
    Column("numeric(3, -2)", "DECIMAL(5,0)", ["12345", "-100"]),
    Column("numeric", "DECIMAL(38,10)", ["1.50", "-123456789012345678.0123456789", "1e20"]),
    Column("cents", "DECIMAL(9,2)", ["1.25"]),
    Column("text", "STRING", [*TEXTS, "E'\\\\n\\t\\n'"]),
    Column('text COLLATE "und-x-icu"', "STRING", TEXTS),
    Column("varchar(9)", "STRING", TEXTS),
    Column("char(5)", "STRING", TEXTS, "{}::text"),
    Column("bytea", "BINARY", ["''", "'\\x00ff5c'", "'abc'"]),
    Column("uuid", "UUID", ["'00000000-0000-0000-0000-000000000001'", "'ffffffff-0000-4000-8000-000000000000'"]),
    Column("date", "DATE", ["'0001-01-01'", "'1969-12-31'", "'2024-02-29'", "'9999-12-31'"]),
    Column("time", "TIME", ["'00:00'", "'23:59:59.999999'", "'12:00:00.5'"]),
    Column("timestamp", "TIMESTAMP", ["'1582-10-10 01:02:03'", "'1969-12-31 23:59:59.999999'", "'2024-03-10 02:30'"]),
    Column("timestamptz", "TIMESTAMPTZ", ["'1900-01-01 00:00+05:21:10'", "'2024-11-03 01:30:00.123-04'"]),
    Column("mood", "STRING", ["'sad'", "'ok'"], PRINTED),
    Column("json", "STRING", ["'{\"a\":  1.10}'", "'null'"], PRINTED),
    Column("jsonb", "STRING", ['\'{"b": [1e2, 9007199254740993], "a": "é"}\''], PRINTED),
    Column("interval", "STRING", ["'1 year -2 days 03:04:05.6'"], PRINTED),
    Column("timetz", "STRING", ["'01:02+03'"], PRINTED),
    Column("inet", "STRING", ["'10.0.0.1'", "'::1/64'"], PRINTED),
    Column("macaddr", "STRING", ["'08:00:2b:01:02:03'"], PRINTED),
    Column("varbit", "STRING", ["B'0101'"], PRINTED),
    Column("integer[]", "ARRAY<INT>", ["'{}'", "'{1,NULL,-3}'"]),
    Column("tags", "ARRAY<STRING>", ["ARRAY['', 'NULL', NULL, 'a,b', '\"', '\\', ' {x} ']"]),
    Column("bytea[]", "ARRAY<BINARY>", ["ARRAY['\\x5c22'::bytea]"]),
    Column("timestamptz[]", "ARRAY<TIMESTAMPTZ>", ["ARRAY['2020-01-01 10:00+02'::timestamptz]"]),
    Column("mood[]", "ARRAY<STRING>", ["'{ok,sad}'"], "{}::text[]"),
]

CHOICE = random.Random(1)
DOUBLES = ", ".join(repr(CHOICE.uniform(-10, 10) * 10.0**exponent) for exponent in range(-20, 25))
MYSQL = [
    Column("tinyint", "TINYINT", ["-128", "127", "2"]),
    Column("tinyint unsigned", "SMALLINT", ["255", "0"]),
    Column("smallint unsigned", "INT", ["65535"]),
    Column("mediumint", "INT", ["-8388608", "8388607", "-1"]),
    Column("mediumint unsigned", "INT", ["16777215"]),
    Column("int", "INT", ["-2147483648", "2147483647", "1"]),
    Column("int unsigned", "BIGINT", ["4294967295"]),
    Column("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    Column("bigint unsigned", "DECIMAL(20,0)", ["18446744073709551615", "0", "9223372036854775808"]),
    Column("decimal(10, 2)", "DECIMAL(10,2)", ["-99999999.99", "0", "0.01", "-0.5", "1.5"]),
    Column("decimal(38, 19)", "DECIMAL(38,19)", ["9" * 19 + "." + "9" * 19, "-1000000000.000000001"]),
    Column("decimal(6, 1) zerofill", "DECIMAL(6,1)", ["0.5", "12"]),
    Column("float", "FLOAT", ["1.1", "16777217", "1.2345678"], "CAST({} AS DOUBLE)", single),
    Column("double", "DOUBLE", ["0.1", "0.30000000000000004", "-1.7976931348623157e308"]),
    Column("bit(1)", "BOOLEAN", ["0", "1"], "{} + 0", bool),
    Column("bit(12)", "BIGINT", ["4095", "256"], "{} + 0"),
    Column("bit(64)", "DECIMAL(20,0)", ["18446744073709551615"], "{} + 0"),
    Column("year", "SMALLINT", ["0", "1901", "2155"], "{} + 0"),
    Column("varchar(9)", "STRING", [*TEXTS, "'\\\\'"]),
    Column("varchar(300) CHARACTER SET latin1", "STRING", ["'é€'", "'a'", "'A'", "_latin1 X'81'"]),
    Column("varchar(9) CHARACTER SET utf16", "STRING", ["'😀a'"]),
    Column("varchar(9) CHARACTER SET gbk", "STRING", ["'日本'"]),
    Column("char(100)", "STRING", TEXTS),
    Column("mediumtext", "STRING", [*TEXTS, "repeat('xy', 40000)"]),
    Column("binary(4)", "BINARY", ["X'6100'", "''", "X'ff000001'"]),
    Column("varbinary(4)", "BINARY", ["X'6100'", "X'61'", "X'6120'"]),
    Column("blob", "BINARY", ["X'00ff'", "''"]),
    Column("date", "DATE", ["'1000-01-01'", "'2024-02-29'", "'9999-12-31'", "'0000-00-00'"], convert=unless_zero),
    Column(
        "datetime", "TIMESTAMP", ["'2024-03-10 02:30'", "'0000-00-00'", "'1969-12-31 23:59:59'"], convert=unless_zero
    ),
    Column("datetime(6)", "TIMESTAMP", ["'9999-12-31 23:59:59.999999'", "'2024-03-10 02:30:00.5'"]),
    Column(
        "timestamp(3) NULL", "TIMESTAMPTZ", ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'", "0"], convert=in_utc
    ),
    Column(
        "time(2)", "TIME", ["'00:00:00'", "'23:59:59.99'"], convert=lambda span: (datetime.datetime.min + span).time()
    ),
    Column("enum('a', 'it''s', 'b,\\\\c', 'é')", "STRING", ["'a'", "'it''s'", "3", "4", "'other'"]),
    Column("set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i')", "STRING", ["''", "'i,a'", "'b'"]),
    Column(
        "json",
        "STRING",
        [
            '\'{"bb": [1, 2.50, 1e15, 1e14, 1e-15, 1e-16, -0.0, 18446744073709551615],'
            ' "c": {"": null}, "a": "é\\\\n"}\'',
            f"'[{DOUBLES}]'",
            "JSON_ARRAY(1.50, -0.05, TRUE, DATE '2020-01-02', TIMESTAMP '2020-01-02 03:04:05.5', TIME '-01:02:03')",
            "JSON_OBJECT('large', repeat('x', 70000))",
        ],
    ),
]
MARIADB = [
    Column("uuid", "UUID", ["'123e4567-e89b-12d3-a456-426614174000'"], convert=uuid.UUID),
    Column("inet6", "STRING", ["'2001:db8::'", "'::ffff:10.0.0.1'"]),
    Column("inet4", "STRING", ["'10.0.0.0'"]),
]


def columns_of(database):
    if database.is_postgres:
        return POSTGRES
    return MYSQL + (MARIADB if database.server.is_mariadb else [])


def create_table(database, name):
    """Creates a table with the key `id`, and a column `c0`, `c1`, … of each type."""
    if database.is_postgres:
        database.run(POSTGRES_TYPES)
    declarations = (f"c{place} {column.declaration}" for place, column in enumerate(columns_of(database)))
    database.run(f"CREATE TABLE {name} (id int PRIMARY KEY, {', '.join(declarations)})")


def insert_all_values(database, name, first_id=0):
    """Inserts rows that have each value of each column, and NULL."""
    columns = columns_of(database)
    for row in range(max(len(column.values) for column in columns) + 1):
        values = ([*column.values, "NULL"][row % (len(column.values) + 1)] for column in columns)
        database.run(f"INSERT INTO {name} VALUES ({first_id + row}, {', '.join(values)})")


def expected_rows(database, name):
    """The rows of such a table, as the database's own driver gives them."""
    columns = columns_of(database)
    selected = ", ".join(column.oracle.format(f"c{place}") for place, column in enumerate(columns))

    def converted(column, value):
        return column.convert(value) if column.convert and value is not None else value

    rows = database.run(f"SELECT id, {selected} FROM {name}")
    return [(key, *map(converted, columns, values)) for key, *values in rows]
