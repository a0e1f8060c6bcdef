"""What users hand in: rows and parameters as Arrow, and names as SQL."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from . import _native
from ._errors import InvalidError
from ._objects import objects
from ._rows import Rows


class ArrowStream(Protocol):
    """Anything with Arrow's C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Names: TypeAlias = str | Sequence[str]
Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None


@contextmanager
def _converting(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, NotImplementedError, OverflowError) as error:
        raise InvalidError(f"{what} cannot be converted to Arrow: {error}") from error


def reader(data: Data, target: Callable[[], pa.Schema]) -> pa.RecordBatchReader:
    """The batches of `data`. Their code runs on the caller's thread, and its exceptions keep their types."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, Rows):
        return pa.RecordBatchReader.from_batches(data.schema, data.to_batches())
    if polars and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if polars and isinstance(data, polars.DataFrame) and polars.Object in data.dtypes:
        raise InvalidError("a column of Python objects cannot be stored")
    if pandas and isinstance(data, pandas.DataFrame):
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return _table(
            [(str(name), column) for name, column in (data.reset_index(named) if named else data).items()], target
        )
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    if isinstance(data, Mapping):
        return _table(list(data.items()), target)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        if any(row.keys() != data[0].keys() for row in data):
            raise InvalidError("all rows must have the same columns")
        return _table([(name, [row[name] for row in data]) for name in (data[0] if data else ())], target)
    raise TypeError(f"this {type(data).__name__} is no Arrow stream (as a scan is), dict of columns or list of dicts")


def _table(columns: list[tuple[str, Any]], target: Callable[[], pa.Schema]) -> pa.RecordBatchReader:
    def array(name: str, values: Any) -> pa.Array:
        if not isinstance(name, str):
            raise InvalidError(f"the name of a column is text, not {name!r}")
        if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__iter__"):
            raise InvalidError(f"column {name} needs a list of values; one row is written as [{{...}}]")
        with _converting(f"column {name}"):
            if isinstance(values, pa.Array | pa.ChunkedArray):
                return values
            # Typed columns say what they are. In pandas, NaN stands for NULL.
            if str(getattr(values, "dtype", "object")).lower() != "object":
                converted = pa.array(values)
                if getattr(converted.type, "extension_name", "") == "pandas.period":
                    raise TypeError("a period has no type here; use to_timestamp()")
                return converted
            return objects(list(values), lambda: _type_of(name, target()), is_pandas=hasattr(values, "iloc"))

    arrays = [array(name, values) for name, values in columns]
    with _converting("the data"):
        return pa.table(arrays, names=[name for name, _ in columns]).to_reader()


def _type_of(name: str, schema: pa.Schema) -> pa.DataType | None:
    return next((field.type for field in schema if field.name.lower() == name.lower()), None)


def numbered(text: str, params: Parameters) -> tuple[str, Sequence[object] | None]:
    """`text` with `$1`, `$2` and so on as its parameters, and their values in that order."""
    if params is None:
        return text, None
    text, names = _native.numbered(text)
    return text, in_order(names, params)


def in_order(names: Sequence[str], params: Parameters) -> Sequence[object] | None:
    """The values of the parameters that have these names, or that have numbers if there are no names."""
    if not isinstance(params, Mapping):
        if names and params:
            raise InvalidError(f"the parameters have names ({', '.join(names)}), so params must be a dict")
        return params
    if missing := [name for name in names if name not in params]:
        raise InvalidError(f"the parameter :{missing[0]} has no value")
    if unused := [name for name in params if name not in names]:
        raise InvalidError(f"a value is given for the parameter :{unused[0]}, which the SQL does not use")
    return [params[name] for name in names]


def frame(data: Data) -> pa.Table:
    """Rows for a query to read. Those that are Arrow already are not copied."""
    return reader(data, lambda: pa.schema([])).read_all()


def parameters(values: Sequence[object] | None) -> pa.RecordBatch | None:
    """One row, with a column for each value."""
    if values is not None and (isinstance(values, str | bytes) or not isinstance(values, Sequence)):
        raise TypeError(
            f"params must be a list of values, or a dict for parameters with names, not {type(values).__name__}"
        )
    with _converting("a parameter"):
        return pa.record_batch([_parameter(value) for value in values], names=[""] * len(values)) if values else None


def _parameter(value: Any) -> pa.Array:
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if isinstance(value, timedelta):
        # Python keeps -1 second as -1 day and 86,399 seconds, which is another span across a change of the clocks.
        sign, span = (-1, -value) if value < timedelta(0) else (1, value)
        nanos = (span.seconds * 10**6 + span.microseconds) * 1000 + getattr(span, "nanoseconds", 0)
        return pa.array([pa.MonthDayNano([0, sign * span.days, sign * nanos])])
    if value is getattr(sys.modules.get("pandas"), "NA", None):
        return pa.nulls(1)
    if getattr(value, "ndim", None) == 0:  # It is numpy's.
        return pa.array(value.reshape(1))
    return objects([value], lambda: None, is_pandas=False)


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def path(name: Names) -> list[str]:
    return name.split(".") if isinstance(name, str) else list(name)


def quoted(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def literal(value: str | int | float) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError(f"expected text or a number, not {type(value).__name__}")
    return "'" + (str(value).lower() if isinstance(value, bool) else str(value)).replace("'", "''") + "'"
