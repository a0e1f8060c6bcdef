"""Scans, and the splits into which they divide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, overload

from . import _inputs, _native
from ._address import Address
from ._errors import InvalidError
from ._rows import Rows

if TYPE_CHECKING:
    import polars


@dataclass(frozen=True)
class Request:
    """All that describes a scan."""

    # None for rows that a transaction may not have committed.
    address: Address | None
    name: list[str]
    version: int
    # The id of the branch and the version at which that last started, or None for the trunk.
    branch: tuple[str, int] | None
    columns: list[str] | None
    filter: str | None
    params: Sequence[object] | None
    time_zone: str

    def source(self, table: _native.Table) -> _native.Source:
        return table.scan(self.columns, self.filter, _inputs.parameters(self.params), self.time_zone)

    def narrowed(self, columns: list[str] | None, condition: str | None, params: Sequence[object]) -> Request:
        """`params` are all of them: those of the filter, and then those of `condition`."""
        both = f"({self.filter}\n) AND {condition}" if self.filter and condition else self.filter or condition
        return replace(self, columns=self.columns if columns is None else columns, filter=both, params=params)

    def portable(self) -> Request:
        if self.address is None:
            raise InvalidError("a scan that was made in a transaction cannot be pickled")
        return self


class Scan(Rows):
    """Columns and rows of a table at one version. They are read when they are asked for."""

    def __init__(self, table: _native.Table, request: Request) -> None:
        super().__init__(request.source(table))
        self._table, self._request = table, request

    @property
    def version(self) -> int:
        """The version of the lake that it reads."""
        return self._request.version

    def splits(self) -> list[Split]:
        """Parts that together have its rows. Each may be pickled, and read in another process."""
        return [Split(self._source, self._request, data, rows) for data, rows in self._source.splits()]

    @overload
    def to_polars(self, *, lazy: Literal[False] = False) -> polars.DataFrame: ...

    @overload
    def to_polars(self, *, lazy: Literal[True]) -> polars.LazyFrame: ...

    def to_polars(self, *, lazy: bool = False) -> polars.DataFrame | polars.LazyFrame:
        """All rows, as a Polars frame. A lazy one pushes its columns, filter and limit into the scan."""
        if not lazy:
            return super().to_polars()
        from . import _polars

        return _polars.lazy_frame(self._table, self._request)

    def __reduce__(self) -> tuple[object, ...]:
        return _scan, (self._request.portable(),)


class Split(Rows):
    """About a row group of a scan. Its pickle holds the lake's `storage_options`, and is for the same release."""

    def __init__(self, scan: _native.Source, request: Request, data: bytes, estimated_rows: int) -> None:
        super().__init__(scan.split(data))
        self._request, self._data, self._estimated_rows = request, data, estimated_rows

    @property
    def estimated_rows(self) -> int:
        """About how many rows it has before filtering."""
        return self._estimated_rows

    def __repr__(self) -> str:
        return f"<Split of {'.'.join(self._request.name)}, about {self._estimated_rows:,} rows>"

    def __reduce__(self) -> tuple[object, ...]:
        return _split, (self._request.portable(), self._data, self._estimated_rows)


def _scan(request: Request) -> Scan:
    assert request.address is not None
    return Scan(request.address.table(request.name, request.version, request.branch), request)


def _split(request: Request, data: bytes, estimated_rows: int) -> Split:
    return Split(_scan(request)._source, request, data, estimated_rows)
