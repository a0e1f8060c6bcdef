"""What users hand in: rows and parameters as Arrow, and names as SQL."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from ._errors import InvalidError


class ArrowStream(Protocol):
    """Anything with Arrow's C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Names: TypeAlias = str | Sequence[str]


@contextmanager
def _converting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        raise InvalidError(f"{what} cannot be converted to Arrow: {error}") from error


def reader(data: Data) -> pa.RecordBatchReader:
    """The batches of `data`. Their code runs on the caller's thread, and its exceptions keep their types."""
    if isinstance(data, pa.RecordBatchReader):
        return data
    with _converting("the data"):
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame):
            named = [name for name in data.index.names if name is not None]
            return pa.Table.from_pandas(data.reset_index(named) if named else data, preserve_index=False).to_reader()
        if hasattr(data, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(data)
        if isinstance(data, Mapping):
            if texts := [name for name, values in data.items() if isinstance(values, str | bytes | Mapping | set)]:
                raise InvalidError(f"column {texts[0]} needs a list of values; one row is written as [{{...}}]")
            return pa.table(dict(data)).to_reader()
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            if any(row.keys() != data[0].keys() for row in data):
                raise InvalidError("all rows must have the same columns")
            return pa.Table.from_pylist(data).to_reader()
    raise TypeError(f"expected an Arrow stream, a dict of columns or a list of dicts, not {type(data).__name__}")


def parameters(values: Sequence[object] | None) -> pa.RecordBatch | None:
    """One row, with a column for each value."""
    if values is not None and (isinstance(values, str | bytes) or not isinstance(values, Sequence)):
        raise TypeError(f"params must be a list of the values of $1, $2 and so on, not {type(values).__name__}")
    with _converting("a parameter"):
        return pa.record_batch([_column(value) for value in values], names=[""] * len(values)) if values else None


def _column(value: Any) -> pa.Array:
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if isinstance(value, int) and value.bit_length() > 63:
        return pa.array([Decimal(value)])
    # pyarrow would cut a pandas Timestamp at microseconds.
    if getattr(value, "nanosecond", 0):
        return pa.array([value], pa.timestamp("ns", value.tzinfo), from_pandas=True)
    return pa.array([value])


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def path(name: Names) -> list[str]:
    return name.split(".") if isinstance(name, str) else list(name)


def quoted(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
