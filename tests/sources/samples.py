"""Rows of many types, for the formats that pyarrow and its users write."""

import datetime
import hashlib
from decimal import Decimal
from pathlib import Path

import pyarrow as pa


def sample(ids):
    """Each column but the first two is NULL in some rows."""
    start = datetime.datetime(2024, 1, 1, 0, 0, 0, 999)
    columns = {
        "number": (pa.int32(), lambda i: -i),
        "price": (pa.decimal128(20, 4), lambda i: Decimal(10**15 + i) + Decimal("0.0001")),
        "ratio": (pa.float64(), lambda i: float("nan") if i % 5 == 0 else i / 3),
        "name": (pa.string(), lambda i: "x" * 70 + str(i)),
        "raw": (pa.binary(), lambda i: bytes([i % 256, 0])),
        "day": (pa.date32(), lambda i: start.date() + datetime.timedelta(days=i % 3)),
        "instant": (pa.timestamp("us", "UTC"), lambda i: start + datetime.timedelta(seconds=i)),
        "clock": (pa.timestamp("us"), lambda i: start - datetime.timedelta(days=i)),
        "tags": (pa.list_(pa.string()), lambda i: ["a", None][: i % 3]),
        "scores": (pa.map_(pa.string(), pa.int64()), lambda i: [("k", i)]),
        "place": (pa.struct([("city", pa.string()), ("zip", pa.int32())]), lambda i: {"city": f"c{i}", "zip": None}),
    }
    regions = ["north", "a/b c=%d", None]
    table = {"id": pa.array(ids, pa.int64()), "region": pa.array([regions[i % 3] for i in ids], pa.string())}
    for place, (name, (data_type, value)) in enumerate(columns.items()):
        table[name] = pa.array([None if (i + place) % 7 == 0 else value(i) for i in ids], data_type)
    return pa.table(table)


def fingerprint(folder):
    """The names and the contents of all files beneath `folder`."""
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in Path(folder).rglob("*") if path.is_file()}
