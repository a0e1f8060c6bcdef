"""The encoding of keys, and the entries of key runs."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from datums import Datum, float_bits
from failures import blaming, require
from storage import Cursor, Store, Stored

RUN_HEADER = b"LKBD\x01\x00K\x00"


class Entry(NamedTuple):
    key: bytes
    file_id: str
    position: int
    row_id: int | None  # None if it is the row's address.


def encode_key(datums: list[Datum]) -> bytes:
    """KEY-3."""
    key = b""
    for number, datum in enumerate(datums, 1):
        if isinstance(datum, bytes):
            key += datum if number == len(datums) else datum.replace(b"\x00", b"\x00\xff") + b"\x00\x00"
        elif isinstance(datum, float):
            bits = int.from_bytes(float_bits(datum), "big")
            key += (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8, "big")
        else:
            length = (max(datum, ~datum).bit_length() + 7) // 8
            key += bytes([0x80 + length if datum >= 0 else 0x7F - length])
            key += (datum % 256**length).to_bytes(length, "big")
    return key


def read_node(node: bytes) -> list[tuple[bytes, int, int, int]]:
    """The key, `a`, `b` and `c` of each entry (KEY-4)."""
    cursor = Cursor(node)
    count = cursor.number(4)
    require(1 <= count <= 128, f"a node has {count} entries (KEY-4)")
    prefix = cursor.take(cursor.number(4))

    def column() -> list[int]:
        base, step, width = cursor.number(8), cursor.number(8), cursor.number(1)
        return [(base + step * index + cursor.number(width)) % 2**64 for index in range(count)]

    ends, a, b, c = column(), column(), column(), column()
    keys = [prefix + cursor.take(end - start) for start, end in zip([0, *ends], ends, strict=False)]
    return list(zip(keys, a, b, c, strict=True))


def read_run(store: Store, run: Stored, wanted: bytes | None = None) -> list[Entry]:
    """The entries of a run, or those of one key, be they of live rows or not (KEY-4)."""
    with blaming(run.name):
        data = store.contents(run)
        require(data.startswith(RUN_HEADER), "it is no key run (KEY-4)")
        root_offset, root_length, files, height = struct.unpack("<4Q", data[-32:])
        tail = Cursor(data, len(data) - 32 - 16 * files)
        file_ids = [tail.take(16).hex() for _ in range(files)]

        def descend(offset: int, length: int, level: int, last: bytes | None) -> Iterator[Entry]:
            node = read_node(data[offset : offset + length])
            require(last in (None, node[-1][0]), "a node does not end with the key that its parent has (KEY-4)")
            for key, a, b, c in node:
                if level == 1 and wanted in (None, key):
                    yield Entry(key, file_ids[a], b, c - 1 if c else None)
                elif level > 1 and (wanted is None or wanted <= key):
                    yield from descend(a, b, level - 1, key)
                if wanted is not None and wanted < key:
                    return

        return list(descend(root_offset, root_length, height, None))
