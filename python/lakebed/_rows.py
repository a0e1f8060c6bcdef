"""Rows on their way out."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from . import _display, _native

if TYPE_CHECKING:
    import pandas
    import polars

_STEP_BYTES = 8 << 20


def steps(source: _native.Source, has_views: bool) -> Iterator[_native.Held]:
    """One pass over `source`."""
    return taken(source.reader(has_views))


def taken(reader: _native.Reader) -> Iterator[_native.Held]:
    """The rows of `reader`, in steps that start small, as a consumer may want only the first rows."""
    size = 1
    while (held := reader.take(size)).rows:
        yield held
        size = min(_STEP_BYTES, max(size * 4, 1 << 18))


def to_polars(held: _native.Held) -> polars.DataFrame:
    import polars

    return polars.DataFrame(polars.from_arrow(pa.table(held), rechunk=False))


class Rows:
    """Rows that can be read any number of times, and are the same each time.

    They have Arrow's C stream interface, so DuckDB, Polars and pyarrow take them as they are.
    """

    def __init__(self, source: _native.Source) -> None:
        self._source = source
        self._count: int | None = None

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return pa.table(self._source.reader(False).take(0)).schema

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._source.stream()

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, a few at a time."""
        for held in steps(self._source, has_views=False):
            yield from pa.RecordBatchReader.from_stream(held)

    def to_arrow(self) -> pa.Table:
        """All rows, as a pyarrow table."""
        return pa.table(self._source.reader(False).take(sys.maxsize))

    def to_polars(self) -> polars.DataFrame:
        """All rows, as a Polars frame."""
        return to_polars(self._source.reader(True).take(sys.maxsize))

    def to_pandas(self) -> pandas.DataFrame:
        """All rows, as a pandas frame. Integers and booleans with NULLs get nullable types, and stay exact."""
        import pandas

        def nullable(arrow: pa.DataType) -> object:
            name = "boolean" if pa.types.is_boolean(arrow) else str(arrow).replace("uint", "UInt").replace("int", "Int")
            return pandas.api.types.pandas_dtype(name)

        table = self.to_arrow()
        frame = table.to_pandas(integer_object_nulls=True)
        for position, column in enumerate(table.columns):
            if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
                frame.isetitem(position, column.to_pandas(types_mapper=nullable))
        return frame

    def _head(self) -> pa.Table:
        head: list[pa.RecordBatch] = []
        for batch in self.to_batches():
            head.append(batch)
            if sum(map(len, head)) > _display.SHOWN_ROWS:
                break
        return pa.Table.from_batches(head, self.schema)

    def __repr__(self) -> str:
        return _display.as_text(self._head(), self._count)

    def _repr_html_(self) -> str | None:
        return _display.as_html(self._head(), self._count)


class Result(Rows):
    """What a statement gave. A query's rows are in memory; other statements have no columns."""

    def __init__(self, held: _native.Held, done: tuple[str, int] | None) -> None:
        super().__init__(_native.Source.held(held))
        self._count, self._done = held.rows, done

    @property
    def row_count(self) -> int:
        """The rows of a query, or those that the statement inserted, updated or deleted."""
        return self._done[1] if self._done else self._count or 0

    def __repr__(self) -> str:
        return self._done[0] if self._done else super().__repr__()

    def _repr_html_(self) -> str | None:
        return None if self._done else super()._repr_html_()
