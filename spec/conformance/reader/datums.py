"""Datums, their text (TABLE-5), and the partition values that follow from them (TABLE-6, TABLE-7)."""

import math
import struct
from datetime import date, timedelta

from storage import Json

Datum = int | float | bytes
NAN = bytes.fromhex("7ff8000000000000")
MASK = 0xFFFFFFFF
HOUR_MICROS = 3_600_000_000


def parse(text: str) -> Datum:
    match text[:2]:
        case "i:":
            return int(text[2:])
        case "f:":
            return float(struct.unpack(">d", bytes.fromhex(text[2:]))[0])
        case "s:":
            return text[2:].encode()
        case "x:":
            return bytes.fromhex(text[2:])
    raise ValueError(f"{text!r} is no datum (TABLE-5)")


def float_bits(value: float) -> bytes:
    """Big-endian, with one NaN and one zero."""
    return NAN if math.isnan(value) else struct.pack(">d", value + 0.0)


def normal(datum: Datum | None) -> str | None:
    """The normal form, in which equal datums have equal texts."""
    if isinstance(datum, bytes):
        try:
            return f"s:{datum.decode()}"
        except UnicodeDecodeError:
            return f"x:{datum.hex()}"
    if isinstance(datum, float):
        return f"f:{float_bits(datum).hex()}"
    return None if datum is None else f"i:{datum}"


def transform(how: Json, value: Datum | None, kind: str) -> Datum | None:
    """TABLE-6. `kind` is that of the source column, as `rows.kind_of` gives it."""
    if value is None or how == "identity":
        return value
    match how, value:
        case {"bucket": count}, _:
            return bucket(count, [(value, kind)])
        case {"truncate": int(width)}, int(number):
            return number - number % width
        case {"truncate": int(width)}, bytes(data):
            return data.decode()[:width].encode() if kind == "text" else data[:width]
        case "hour", int(number) if kind != "date":
            return micros(number, kind) // HOUR_MICROS
        case "day" | "month" | "year", int(number):
            days = number if kind == "date" else micros(number, kind) // (24 * HOUR_MICROS)
            return {"day": days, "month": months(days), "year": months(days) // 12}[how]
    raise ValueError(f"the transform {how} does not apply to {normal(value)} (TABLE-6)")


def micros(number: int, kind: str) -> int:
    return number // 1000 if kind == "nanos" else number


def months(days: int) -> int:
    """Whole months since 1970. The calendar repeats after 400 years, which keeps any date within Python's range."""
    eras, rest = divmod(days, 146_097)
    day = date(1970, 1, 1) + timedelta(rest)
    return (400 * eras + day.year - 1970) * 12 + day.month - 1


def bucket(count: int, sources: list[tuple[Datum | None, str]]) -> int:
    """TABLE-7, over the value and the kind of each source."""
    combined = 0
    for value, kind in sources:
        combined = 31 * combined + (0 if value is None else murmur3(hashed_bytes(value, kind)))
    return (combined & 0x7FFFFFFF) % count


def hashed_bytes(value: Datum, kind: str) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, float) or kind == "boolean":
        raise ValueError("booleans and floats have no hash (TABLE-7)")
    if kind == "decimal":
        return value.to_bytes(max(value, ~value).bit_length() // 8 + 1, "big", signed=True)
    return micros(value, kind).to_bytes(8, "little", signed=True)


def murmur3(data: bytes) -> int:
    """MurmurHash3 (x86, 32 bits) with seed 0."""

    def rotate(word: int, bits: int) -> int:
        return (word << bits | word >> 32 - bits) & MASK

    state = 0
    for start in range(0, len(data), 4):
        block = data[start : start + 4]
        state ^= rotate(int.from_bytes(block, "little") * 0xCC9E2D51 & MASK, 15) * 0x1B873593 & MASK
        if len(block) == 4:
            state = rotate(state, 13) * 5 + 0xE6546B64 & MASK
    state ^= len(data)
    state = (state ^ state >> 16) * 0x85EBCA6B & MASK
    state = (state ^ state >> 13) * 0xC2B2AE35 & MASK
    return state ^ state >> 16
