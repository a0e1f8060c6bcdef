"""Small tables whose columns share names, and whose values collide often."""

COLUMNS = {
    "a": {"id": "INT", "x": "INT", "y": "BIGINT", "s": "VARCHAR", "d": "DATE", "m": "DECIMAL(9,2)"},
    "b": {"id": "INT", "x": "SMALLINT", "s": "VARCHAR", "f": "DOUBLE PRECISION", "t": "TIMESTAMP", "b": "BOOLEAN"},
    "c": {"id": "BIGINT", "y": "INT", "s": "VARCHAR", "z": "TIMESTAMPTZ", "d": "DATE", "m": "DECIMAL(12,3)"},
    "e": {"id": "INT", "x": "BIGINT", "s": "VARCHAR", "t": "TIMESTAMP"},
}
# Lakebed alone gets these clauses, so that its scans prune in each of their ways.
LAYOUTS = {"a": " PARTITIONED BY (x)", "b": "", "c": " PARTITIONED BY (years(d))", "e": ""}
KINDS = {
    "INT": "int",
    "BIGINT": "int",
    "SMALLINT": "int",
    "VARCHAR": "text",
    "DATE": "date",
    "DECIMAL(9,2)": "decimal",
    "DECIMAL(12,3)": "decimal",
    "DOUBLE PRECISION": "double",
    "TIMESTAMP": "timestamp",
    "TIMESTAMPTZ": "instant",
    "BOOLEAN": "bool",
}
DAYS = ["0001-06-01", "1969-12-31", "2024-01-31", "2024-02-29", "2024-03-10", "2024-03-31", "2263-01-01", "9998-12-31"]
VALUES = {
    "int": ["0", "1", "1", "2", "2", "3", "4", "(-1)"],
    "decimal": ["0.0", "1.0", "1.50", "2.25", "(-0.75)", "2.00"],
    "double": [f"CAST({value} AS DOUBLE PRECISION)" for value in ["0", "1", "1.5", "2", "-2.25"]],
    "text": ["''", "'a'", "'a'", "'b'", "'ab'", "'B'", "'a_b'", "'é'"],
    "bool": ["TRUE", "FALSE"],
    "date": [f"DATE '{day}'" for day in DAYS],
    "timestamp": [f"TIMESTAMP '{day} {time}'" for day in DAYS for time in ["00:00:00", "13:45:10.5"]],
    "instant": [
        f"TIMESTAMPTZ '{time}+00'"
        for time in ["2023-12-31 23:30:00", "2024-02-29 00:00:00", "2024-03-09 07:30:00", "2024-03-30 23:00:00"]
    ],
}
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"]


def definition(table):
    return f"CREATE TABLE {table} ({', '.join(f'{name} {written}' for name, written in COLUMNS[table].items())})"


def inserts(random):
    """Statements that fill the tables. `e` stays empty, and the ids of a table differ."""
    for table in ["a", "b", "c"]:
        kinds = [KINDS[written] for written in COLUMNS[table].values()][1:]
        ids = random.sample(range(8), random.randint(4, 8))
        for part in [ids[::2], ids[1::2]]:
            rows = [
                [str(id), *("NULL" if random.random() < 0.2 else random.choice(VALUES[kind]) for kind in kinds)]
                for id in part
            ]
            yield f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(row)})" for row in rows)
