"""A table with every type, whose values call for every encoding that Lakebed writes."""

import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa


def every_type(rows=20_000):
    rng = random.Random(1)
    kinds = {
        "boolean": (pa.bool_(), lambda n: n % 2 == 0),
        "tinyint": (pa.int8(), lambda n: n % 256 - 128),
        "int": (pa.int32(), lambda n: n % 2**32 - 2**31),
        "bigint": (pa.int64(), lambda n: n - 2**63),
        "float": (pa.float32(), lambda n: n % 2**20 / 4),
        "double": (pa.float64(), lambda n: n / 7),
        "decimal9": (pa.decimal128(9, 2), lambda n: Decimal(n % 10**9).scaleb(-2)),
        "decimal18": (pa.decimal128(18, 4), lambda n: Decimal(-(n % 10**18)).scaleb(-4)),
        "decimal38": (pa.decimal128(38, 10), lambda n: Decimal(n).scaleb(-10)),
        "string": (pa.string(), lambda n: f"text é {n}"),
        "binary": (pa.binary(), lambda n: n.to_bytes(8)),
        "uuid": (pa.uuid(), lambda n: uuid.UUID(int=n * 2**64 + n).bytes),
        "date": (pa.date32(), lambda n: date(1900, 1, 1) + timedelta(n % 100_000)),
        "time": (pa.time64("us"), lambda n: time(n // 3600 % 24, n // 60 % 60, n % 60)),
        "timestamp": (pa.timestamp("us"), lambda n: datetime(1969, 1, 1) + timedelta(microseconds=n % 2**55)),
        "timestamptz": (
            pa.timestamp("us", "UTC"),
            lambda n: datetime(1969, 1, 1, tzinfo=UTC) + timedelta(0, 0, n % 2**55),
        ),
        "array": (pa.list_(pa.int64()), lambda n: [n % 100, None][: n % 3]),
        "map": (pa.map_(pa.string(), pa.float64()), lambda n: [("k", n % 9 / 2)][: n % 2]),
        "struct": (pa.struct({"a": pa.int32(), "b": pa.string()}), lambda n: {"a": n % 1000, "b": None}),
    }
    few = [rng.getrandbits(64) for _ in range(5)]
    shapes = {
        "few": lambda row: few[row // 100 % 5 if row < rows / 2 else rng.randrange(5)],
        "rising": lambda row: row * 3 + rng.randrange(3),
        "random": lambda row: rng.getrandbits(64),
    }
    columns = {"id": pa.array(range(rows))}
    for kind, (data_type, value) in kinds.items():
        for shape, number in shapes.items():
            values = [None if row < 3000 and row % 7 == 0 else value(number(row)) for row in range(rows)]
            columns[f"{kind}_{shape}"] = pa.array(values, data_type)
    return pa.table(columns)
