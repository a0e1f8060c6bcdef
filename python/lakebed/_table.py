"""A table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from . import _inputs, _native
from ._errors import InvalidError
from ._inputs import Data, Names
from ._rows import Result, Rows
from ._scan import Request, Scan

if TYPE_CHECKING:
    from ._lake import Connection

# An append hands over its batches in steps of about this size.
_WRITE_ROWS, _WRITE_BYTES = 1 << 20, 16 << 20
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Table:
    """The table of one name. Each call sees its newest version; each write commits whole or not at all.

    Rows go in as anything with Arrow's C stream interface (pyarrow, Polars, pandas, DuckDB, a scan), a dict
    of columns or a list of dicts. Columns are matched by name, and a pandas index counts if it has one.
    """

    def __init__(self, connection: Connection, path: list[str]) -> None:
        self._connection, self._path = connection, path

    @property
    def name(self) -> str:
        """`catalog.schema.table`."""
        return ".".join(self._path)

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self.scan().schema

    @property
    def primary_key(self) -> list[str]:
        """The columns of the primary key, if it has one."""
        return self._now().primary_key

    @property
    def version(self) -> int:
        """The newest version of the lake. Versions count the commits to all its tables."""
        return self._now().version

    def append(self, data: Data) -> int:
        """Adds rows, within the memory limit however many they are, and returns their number."""
        batches, user = self._reader(data), self._user()
        with user._session() as session:
            writer = session.writer(self._path)
        # The session is free meanwhile, as the source of the rows may need it.
        with closing(writer):
            pending, rows, size = [], 0, 0
            for batch in batches:
                for start in range(0, batch.num_rows, _WRITE_ROWS):
                    pending.append(batch.slice(start, _WRITE_ROWS))
                    rows, size = rows + pending[-1].num_rows, size + batch.get_total_buffer_size()
                    if rows >= _WRITE_ROWS or size >= _WRITE_BYTES:
                        writer.write(pa.Table.from_batches(pending))
                        pending, rows, size = [], 0, 0
            writer.write(pa.Table.from_batches(pending, batches.schema))
            with user._session() as session:
                return session.append(writer)

    def upsert(self, data: Data) -> int:
        """Inserts rows, each in place of any with its primary key, and returns the number given.

        Of several with one key the last wins. Columns that are left out keep their values. All of `data`
        is held in memory, so that the write can be tried again after a conflict.
        """
        rows = self._reader(data).read_all()
        with self._user()._session() as session:
            return session.upsert(self._path, rows)

    def delete(
        self, filter: str | None = None, params: Sequence[object] | None = None, *, keys: Data | None = None
    ) -> int:
        """Deletes the rows for which a SQL condition is true, or those with these keys, and returns their number."""
        if (filter is None) == (keys is None) or (keys is not None and params is not None):
            raise TypeError("delete takes either a filter or keys; the filter 'true' deletes all rows")
        if keys is None:
            return self._execute(
                f"DELETE FROM {_inputs.quoted(*self._path)} WHERE {_condition(filter)}", params
            ).row_count
        rows = self._reader(keys).read_all()
        with self._user()._session() as session:
            return session.delete_keys(self._path, rows)

    def scan(
        self,
        columns: Names | None = None,
        filter: str | None = None,
        params: Sequence[object] | None = None,
        *,
        version: int | None = None,
        timestamp: datetime | str | None = None,
    ) -> Scan:
        """The rows for which the SQL condition `filter` is true, with `params` as `$1`, `$2` and so on.

        It reads the table as it is now, or as it was at `version` or `timestamp`. That is a datetime or
        ISO 8601 text; without a zone, a datetime is local time as in Python, and text is in SQL's `timezone`.
        """
        if version is not None and timestamp is not None:
            raise InvalidError("a scan takes a version or a timestamp, and not both")
        with self._user()._session() as session:
            table, zone = session.table(self._path, None), session.time_zone
            address = None if session.is_in_transaction else self._connection._lake()._address
            if version is not None:
                table = table.at_version(_version(version))
            if timestamp is not None:
                table = table.at_time(_micros(session, timestamp))
        selected = None if columns is None else _inputs.listed(columns)
        condition = None if filter is None else _condition(filter)
        row = _inputs.parameters(params)
        values = None if row is None else [column[0] for column in row.columns]
        return Scan(table, Request(address, table.name, table.version, selected, condition, values, zone))

    def changes(
        self,
        since: int,
        until: int | None = None,
        *,
        mode: Literal["standard", "original", "append_only"] = "standard",
        columns: Names | None = None,
    ) -> Rows:
        """The changes after the version `since`, up to `until` or now.

        The last columns are `__change_type`, `__commit_version` and `__commit_timestamp`. `standard` gives how
        each row differs between the two, `original` what each version did, and `append_only` the new rows.
        """
        table = self._now() if until is None else self._now().at_version(_version(until))
        source = table.changes(_version(since), mode, None if columns is None else _inputs.listed(columns))
        source.reader(False)  # This is the place to refuse a wrong version or column.
        return Rows(source)

    def history(self) -> Result:
        """The retained versions that changed it, oldest first.

        The columns are `version`, `timestamp`, `user`, `operation`, `rows_added`, `rows_removed` and `rows`.
        """
        return Result(self._now().history(), None)

    def optimize(self, filter: str | None = None, *, zorder_by: Names = ()) -> Result:
        """Packs small files and drops deleted rows, in the partitions that the SQL condition `filter` picks."""
        text = f"OPTIMIZE {_inputs.quoted(*self._path)}"
        if filter is not None:
            text += f" WHERE {_condition(filter)}\n"
        if zorder_by:
            text += f" ZORDER BY ({', '.join(map(_inputs.quoted, _inputs.listed(zorder_by)))})"
        return self._execute(text)

    def __reduce__(self) -> tuple[object, ...]:
        if self._user() is not self._connection._lake():
            raise InvalidError("a table cannot be pickled in a transaction, which other processes cannot join")
        return Table, (self._connection._lake(), self._path)

    def __repr__(self) -> str:
        return f"<Table {self.name}>"

    def _repr_html_(self) -> str | None:
        return self.scan()._repr_html_()

    def _user(self) -> Connection:
        return self._connection._current()

    def _reader(self, data: Data) -> pa.RecordBatchReader:
        return _inputs.reader(data, lambda: self.schema)

    def _now(self) -> _native.Table:
        with self._user()._session() as session:
            return session.table(self._path, None)

    def _execute(self, statement: str, params: Sequence[object] | None = None) -> Result:
        with self._user()._session() as session:
            return Result(*session.execute(statement, _inputs.parameters(params)))


def _condition(filter: object) -> str:
    if not isinstance(filter, str):
        raise TypeError(f"a filter is a SQL condition such as 'id > $1', not {type(filter).__name__}")
    return filter


def _version(version: int) -> int:
    if not 0 <= version < 1 << 63:
        raise InvalidError(f"{version} is no version")
    return version


def _micros(session: _native.Session, timestamp: datetime | str) -> int:
    if isinstance(timestamp, datetime):
        return (datetime.astimezone(timestamp, UTC) - _EPOCH) // timedelta(microseconds=1)
    if not isinstance(timestamp, str):
        raise TypeError(f"a timestamp is a datetime or text, not {type(timestamp).__name__}")
    held, _ = session.execute("SELECT CAST($1 AS TIMESTAMPTZ)", _inputs.parameters([timestamp]))
    return int(pa.table(held)[0][0].value)
