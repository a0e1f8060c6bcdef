"""Checked bytes: frames, checksummed files, and the bitmaps in them."""

import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from failures import Failure, require

Json = Any
HEADER_BYTES = 12


@dataclass
class Cursor:
    data: bytes
    offset: int = 0

    def take(self, length: int) -> bytes:
        require(0 <= length <= len(self.data) - self.offset, "it ends too early")
        self.offset += length
        return self.data[self.offset - length : self.offset]

    def number(self, length: int) -> int:
        return int.from_bytes(self.take(length), "little")


@dataclass(frozen=True)
class Stored:
    """The entry of a data file or a key run, and where its bytes are: in a file, a record or a pack (TABLE-8)."""

    entry: Json
    path: str
    offset: int | None = None

    @staticmethod
    def at_location(entry: Json) -> "Stored":
        location = entry["location"]
        if "file" in location:
            return Stored(entry, location["file"])
        return Stored(entry, location["packed"]["path"], location["packed"]["offset"])

    @property
    def name(self) -> str:
        return self.path if self.offset is None else f"{self.entry['id']} in {self.path}"


@dataclass(frozen=True)
class Store:
    folder: Path

    def read(self, path: str) -> bytes:
        require(not {"", ".", ".."} & set(path.split("/")), "the path is not relative to the lake (LAKE-2)")
        return (self.folder / path).read_bytes()

    def has(self, path: str) -> bool:
        return (self.folder / path).exists()

    def newest(self, folder: str, suffix: str) -> int:
        """The greatest version among the names in a folder, or 0."""
        names = (path.stem for path in (self.folder / folder).glob(f"*.{suffix}"))
        return max((int(name) for name in names if re.fullmatch("[0-9]{20}", name)), default=0)

    def frame(self, path: str, kind: bytes) -> tuple[bytes, Cursor]:
        """The body of a frame, and a cursor at its attachment (LOG-1)."""
        data = self.read(path)
        require(zlib.crc32(data[:-4]).to_bytes(4, "little") == data[-4:], "the frame fails its checksum (LOG-1)")
        cursor = Cursor(data[:-4])
        magic, version, found, codec, length = struct.unpack("<4sHcBI", cursor.take(HEADER_BYTES))
        require(magic == b"LKBD", "it is no frame (LOG-1)")
        if version != 1 or codec > 1:
            raise Failure("unsupported", f"{path} has the format version {version} and the codec {codec}")
        require(found == kind, "it is another kind of frame (LOG-1)")
        body = cursor.take(length)
        return decompress(body) if codec else body, cursor

    def contents(self, stored: Stored) -> bytes:
        """All bytes of a data file or a key run (DATA-2, ICEBERG-5)."""
        data, size, sums = self.read(stored.path), stored.entry["size_bytes"], stored.entry["checksums"]
        if stored.offset is not None:
            data = data[stored.offset : stored.offset + size]
        require(len(data) == size, f"it has {len(data)} bytes and not {size} (DATA-2)")
        body, tail, step = data[: sums["tail_offset"]], data[sums["tail_offset"] :], sums["block_bytes"]
        if sums["tail_offset"] == size:
            tail = self.read(f"{stored.path}.sums")
        require(zlib.crc32(tail) == sums["tail_crc"], "its tail fails its checksum (DATA-2)")
        table = Cursor(tail)
        for start in range(0, len(body), step):
            require(zlib.crc32(body[start : start + step]) == table.number(4), "a block fails its checksum (DATA-2)")
        return data


def decompress(body: bytes) -> bytes:
    """A zstd frame. pyarrow must be told the content size, which is in the frame's header (RFC 8878, 3.1.1.1)."""
    import pyarrow as pa

    header = Cursor(body, 4)
    flags = header.number(1)
    is_single_segment = flags >> 5 & 1
    header.take(1 - is_single_segment + (0, 1, 2, 4)[flags & 3])
    width = (is_single_segment, 2, 4, 8)[flags >> 6]
    size = header.number(width) + (256 if width == 2 else 0)
    require(width and size <= 1024 * len(body), "its content size is absent or too great (LOG-1)")
    return bytes(pa.decompress(body, size, codec="zstd"))


def positions(bitmap: bytes) -> set[int]:
    """A 32-bit Roaring bitmap in the portable format (TABLE-9)."""
    cursor = Cursor(bitmap)
    cookie = cursor.number(4)
    has_runs = cookie & 0xFFFF == 12347
    require(has_runs or cookie == 12346, "its positions are no Roaring bitmap (TABLE-9)")
    count = (cookie >> 16) + 1 if has_runs else cursor.number(4)
    run_flags = cursor.number((count + 7) // 8) if has_runs else 0
    containers = [(cursor.number(2) << 16, cursor.number(2) + 1) for _ in range(count)]
    if not has_runs or count >= 4:
        cursor.take(4 * count)  # The containers' offsets.
    found: set[int] = set()
    for index, (high, size) in enumerate(containers):
        if run_flags >> index & 1:
            for _ in range(cursor.number(2)):
                start = high + cursor.number(2)
                found.update(range(start, start + cursor.number(2) + 1))
        elif size <= 4096:
            found.update(high + cursor.number(2) for _ in range(size))
        else:
            bits = cursor.take(8192)
            found.update(high + low for low in range(65536) if bits[low >> 3] >> (low & 7) & 1)
    return found
