"""Python's values as Arrow arrays. Left to guess, pyarrow would cut or drop some of them."""

import functools
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any, TypeAlias

import pyarrow as pa

# Gives the type of the column, if there is one. It is only asked for nested values, since that costs a look-up.
Target: TypeAlias = Callable[[], pa.DataType | None]


def objects(values: list[Any], target: Target, is_pandas: bool) -> pa.Array:
    """An array that holds every value as it is. The table converts it, or says why it cannot."""
    kinds = set(map(type, values)) - {type(None)}
    if not any(issubclass(kind, Mapping | list | tuple | set) or kind.__name__ == "ndarray" for kind in kinds):
        return _flat(values, kinds, is_pandas)
    if all(value is None or (hasattr(value, "dtype") and value.dtype != object) for value in values):
        return pa.array(values, from_pandas=is_pandas)
    if is_pandas:
        values = [None if _is_missing(value) else value for value in values]
    present = [value for value in values if value is not None]
    if stray := [value for value in present if isinstance(value, str | bytes) or not hasattr(value, "__iter__")]:
        raise TypeError(f"{stray[0]!r} stands among lists or dicts")
    wanted = target()
    if wanted is not None and pa.types.is_map(wanted):
        return _maps(values, wanted, is_pandas)
    if wanted is not None and pa.types.is_struct(wanted):
        values = [_named(value, wanted) if isinstance(value, tuple) else value for value in values]
    is_mapping = {isinstance(value, Mapping) for value in values if value is not None}
    if len(is_mapping) > 1:
        raise TypeError("it has both lists and dicts")
    return _structs(values, wanted, is_pandas) if True in is_mapping else _lists(values, wanted, is_pandas)


def _is_missing(value: Any) -> bool:
    """Whether it is one of the values by which pandas marks a gap."""
    return type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)


def _flat(values: list[Any], kinds: set[type], is_pandas: bool) -> pa.Array:
    def has(wanted: Any) -> bool:
        return any(issubclass(kind, wanted) for kind in kinds)

    data_type = None
    if has(date | time | timedelta):
        values = [None if _is_missing(value) else value for value in values]
    if has(date | time | timedelta | bool) and len(kinds) > 1:
        numbers = (value for value in values if isinstance(value, int | float) and not isinstance(value, bool))
        if (number := next((value for value in numbers if not (is_pandas and value != value)), None)) is not None:
            raise TypeError(f"the number {number} stands among times or truth values")
    if has(datetime):
        values = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        if len({value.tzinfo is None for value in values if isinstance(value, datetime)}) > 1:
            raise ValueError("some of its times have a zone, and some have none")
        if precise := next((value for value in values if getattr(value, "nanosecond", 0)), None):
            data_type, is_pandas = pa.timestamp("ns", precise.tzinfo and "UTC"), True
    elif has(timedelta) and any(getattr(value, "nanoseconds", 0) for value in values):
        data_type, is_pandas = pa.duration("ns"), True
    elif has(time) and (zoned := next((value for value in values if getattr(value, "tzinfo", None)), None)):
        raise ValueError(f"a TIME has no zone, as {zoned} does")
    elif kinds == {int} and any(value and value.bit_length() > 63 and value != -(2**63) for value in values):
        values = [None if value is None else Decimal(value) for value in values]
    return pa.array(values, data_type, from_pandas=is_pandas)


def _named(row: tuple[Any, ...], wanted: pa.StructType) -> Mapping[str, Any]:
    """A named tuple goes by its names, and a plain one by position."""
    names = getattr(row, "_fields", [field.name for field in wanted])
    if len(names) != len(row):
        raise ValueError(f"{row!r} does not have the {len(names)} fields of its struct")
    return dict(zip(names, row, strict=True))


def _offsets(values: list[Any]) -> pa.Array:
    return pa.array([0, *accumulate(0 if value is None else len(value) for value in values)], pa.int32())


def _nulls(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _lists(values: list[Any], wanted: pa.DataType | None, is_pandas: bool) -> pa.Array:
    elements = list(chain.from_iterable(value for value in values if value is not None))
    elements_array = objects(elements, lambda: getattr(wanted, "value_type", None), is_pandas)
    return pa.ListArray.from_arrays(_offsets(values), elements_array, mask=_nulls(values))


def _maps(values: list[Any], wanted: pa.MapType, is_pandas: bool) -> pa.Array:
    """Each value is a dict or a list of pairs."""
    maps = (value.items() if isinstance(value, Mapping) else value for value in values if value is not None)
    pairs = [(pair["key"], pair["value"]) if isinstance(pair, Mapping) else pair for pair in chain.from_iterable(maps)]
    if stray := [pair for pair in pairs if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] is None]:
        raise ValueError(f"{stray[0]!r} is no pair of a key and a value")
    keys = objects([key for key, _ in pairs], lambda: wanted.key_type, is_pandas=False)
    items = objects([item for _, item in pairs], lambda: wanted.item_type, is_pandas)
    return pa.MapArray.from_arrays(
        _offsets(values), keys if pairs else pa.array([], wanted.key_type), items, mask=_nulls(values)
    )


def _structs(values: list[Any], wanted: pa.DataType | None, is_pandas: bool) -> pa.Array:
    names = list(dict.fromkeys(chain.from_iterable(value for value in values if value is not None)))
    if stray := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"the name of a field is text, not {stray[0]!r}")
    if not names:
        return pa.array([None if value is None else {} for value in values], pa.struct([]))
    fields = wanted if wanted is not None and pa.types.is_struct(wanted) else ()
    types = {field.name.lower(): field.type for field in fields}

    def part(name: str) -> pa.Array:
        column = [None if value is None else value.get(name) for value in values]
        return objects(column, functools.partial(types.get, name.lower()), is_pandas)

    return pa.StructArray.from_arrays([part(name) for name in names], names, mask=_nulls(values))
