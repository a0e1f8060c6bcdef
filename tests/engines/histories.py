"""Tables of every type with random histories, and filters on them."""

import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

LONG = "a" * 63 + "é"
INSTANTS = [(1969, 12, 31, 23, 59, 59, 999999), (1970, 1, 1), (2024, 1, 15, 10, 30, 0, 500), (1931, 7, 4, 12)]
# Each column's type, its transforms beside identity, and its values.
COLUMNS = {
    "b": ("BOOLEAN", [], [False, True]),
    "tiny": ("TINYINT", ["bucket(3, {})"], [-128, 0, 7]),
    "i": ("INT", ["bucket(3, {})", "truncate({}, 10)"], [-11, -1, 0, 34, 2**31 - 1]),
    "big": ("BIGINT", ["bucket(5, {})", "truncate({}, 1000)"], [-(2**62), 34, 10**18 - 1]),
    "f": ("FLOAT", [], [-1.5, 0.0, 2.25]),
    "d": ("DOUBLE", [], [-1e300, 0.0, 0.1]),
    "dec": ("DECIMAL(9,2)", ["bucket(3, {})", "truncate({}, 50)"], [Decimal(x) for x in ["-0.05", "14.20", "10.65"]]),
    "wide": ("DECIMAL(38,0)", ["bucket(3, {})"], [Decimal(10**18 - 1), Decimal(-(10**25))]),
    "s": ("STRING", ["bucket(4, {})", "truncate({}, 2)"], ["", "a/b", "イロハ", LONG + "x", LONG + "y"]),
    "bin": ("BINARY", ["bucket(3, {})"], [b"a", b"ab", b"b" * 70]),
    "u": ("UUID", ["bucket(3, {})"], [UUID(int=1), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")]),
    "day": ("DATE", ["years({})", "months({})", "days({})", "bucket(3, {})"], [date(*at[:3]) for at in INSTANTS]),
    "tod": ("TIME", ["bucket(3, {})"], [time(0), time(22, 31, 8, 500)]),
    "ts": ("TIMESTAMP", ["years({})", "days({})", "hours({})", "bucket(3, {})"], [datetime(*at) for at in INSTANTS]),
    "tz": ("TIMESTAMPTZ", ["months({})", "hours({})"], [datetime(*at, tzinfo=UTC) for at in INSTANTS]),
}
OPERATORS = ["=", "<", ">="]


def literal(column, value):
    text = value.decode() if isinstance(value, bytes) else value
    return f"CAST({'NULL' if value is None else repr(str(text))} AS {COLUMNS[column][0]})"


def partition_fields(columns):
    return columns + [form.format(column) for column in columns for form in COLUMNS[column][1]]


def build(lake, name, seed, version, columns, fields):
    """Makes a table that goes through each of the partition `fields`, and exports it now and then."""
    rng, is_keyed = random.Random(seed), seed % 2 == 0
    layout = ["", "CLUSTERED BY (k) INTO 2 BUCKETS", "CLUSTERED BY (k, i) SORTED BY (i DESC) INTO 2 BUCKETS"][seed % 3]
    definitions = ", ".join(f"{column} {COLUMNS[column][0]}" for column in columns)
    script = [
        f"CREATE TABLE {name} (k INT {'PRIMARY KEY' if is_keyed else ''}, {definitions}, old INT, n STRUCT<x: INT>) "
        f"{layout} {'ENGINE = iceberg' if seed % 4 < 2 else ''} PROPERTIES ('iceberg.format_version' = '{version}')"
    ]
    changes = [
        f"ALTER TABLE {name} DROP COLUMN old, ADD COLUMN old INT {'DEFAULT 7' if version == 3 else ''}",
        f"ALTER TABLE {name} RENAME COLUMN n.x TO y, ADD COLUMN n.x STRING",
        f"ALTER TABLE {name} ALTER COLUMN k TYPE BIGINT",
    ]
    for step, field in enumerate(fields):
        keys = rng.sample(range(60), 8) if is_keyed else range(8 * step, 8 * step + 8)
        values = ([literal(column, rng.choice([None, *COLUMNS[column][2]])) for column in columns] for _ in keys)
        rows = ", ".join(f"({key}, {', '.join(row)}, {key})" for key, row in zip(keys, values, strict=True))
        script += [
            f"ALTER TABLE {name} SET PARTITIONED BY ({field})",
            f"{'UPSERT' if is_keyed else 'INSERT'} INTO {name} (k, {', '.join(columns)}, old) VALUES {rows}",
            f"UPDATE {name} SET n = named_struct('x', k) WHERE k % 7 = {step}" if step < 2 else "",
            f"DELETE FROM {name} WHERE k % 13 = {rng.randrange(13)}",
            f"OPTIMIZE {name}" if step == 1 else changes.pop() if changes and step > 1 else "",
            f"EXPORT TABLE {name} TO ICEBERG" if rng.random() < 0.3 else "",
        ]
    lake.sql(";\n".join(filter(None, script)))


def filters(columns, seed):
    """Each as a column, an operator and a value, which is None for IS NULL."""
    rng = random.Random(seed)
    picks = [(column, operator) for column in columns for operator in OPERATORS[: 1 if column in ("b", "u") else 3]]
    compared = [(column, operator, rng.choice(COLUMNS[column][2])) for column, operator in picks]
    return compared + [(column, "IS", None) for column in columns]


def condition(column, operator, value):
    return f"{column} IS NULL" if value is None else f"{column} {operator} {literal(column, value)}"


def keys_where(lake, source, conditions):
    """The keys that Lakebed finds for each condition."""
    found = []
    for row in lake.sql(";".join(f"SELECT k FROM {source} WHERE {condition} ORDER BY k" for condition in conditions)):
        found.append([]) if row == ["k"] else found[-1].append(int(row[0]))
    return found
