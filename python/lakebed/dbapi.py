"""Lakebed for programs that expect DB-API 2.0 (PEP 249).

    with lakebed.connect("my-lake") as connection:
        rows = connection.execute("SELECT * FROM users WHERE id > ?", [1]).fetchall()

As in sqlite3, the first statement that writes begins a transaction, which lasts until `commit` or `rollback`.
"""

from __future__ import annotations

import datetime
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self, TypeAlias

import pyarrow as pa

from . import _errors, _lake, _native
from ._inputs import Parameters
from ._statement import Script

apilevel = "2.0"
# Threads may share the module, but not a connection.
threadsafety = 1
paramstyle = "qmark"

Row: TypeAlias = tuple[Any, ...]
# A column's name, type, display size, internal size, precision, scale, and whether it may be NULL.
Description: TypeAlias = tuple[str, str, None, None, int | None, int | None, bool]


class Warning(Exception):
    """PEP 249 asks for it. Lakebed's warnings go to the logger `lakebed`."""


class Error(Exception):
    """The base of all errors. Its `__cause__` is the `lakebed.Error`, if there is one."""


class InterfaceError(Error):
    """The connection or the cursor is closed."""


class DatabaseError(Error):
    """The base of the errors that the lake reports."""


class DataError(DatabaseError):
    """A value cannot be computed, or cannot become a Python object."""


class OperationalError(DatabaseError):
    """The store failed, memory ran out, or another transaction got in the way."""


class IntegrityError(DatabaseError):
    """A write would double a primary key, or break a constraint."""


class InternalError(DatabaseError):
    """Stored bytes are damaged."""


class ProgrammingError(DatabaseError):
    """The statement or its values are wrong."""


class NotSupportedError(DatabaseError):
    """This release cannot do it."""


_ERRORS: dict[type[Exception], type[Error]] = {
    _errors.InvalidError: ProgrammingError,
    _errors.NotFoundError: ProgrammingError,
    _errors.AlreadyExistsError: ProgrammingError,
    _errors.PermissionDeniedError: ProgrammingError,
    _errors.DuplicateKeyError: IntegrityError,
    _errors.UnsupportedError: NotSupportedError,
    _errors.CorruptError: InternalError,
}
# The lake has one kind of error for all that is invalid, which its message divides further.
_INVALID: dict[type[Error], re.Pattern[str]] = {
    IntegrityError: re.compile("NULL in a NOT NULL column|NULL in the primary key|breaks the constraint"),
    DataError: re.compile("division by zero|overflow|cannot convert '|does not fit|would lose"),
}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _errors.Error as error:
        kind = _ERRORS.get(type(error), OperationalError)
        if isinstance(error, _errors.InvalidError):
            kind = next((own for own, pattern in _INVALID.items() if pattern.search(str(error))), kind)
        raise kind(str(error)) from error


class _TypeObject:
    """Equal to the type codes that start with one of its prefixes. A type code is the name of an Arrow type."""

    def __init__(self, *prefixes: str) -> None:
        self._prefixes = prefixes

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other.startswith(self._prefixes))

    def __hash__(self) -> int:
        return hash(self._prefixes)


STRING = _TypeObject("string", "large_string")
BINARY = _TypeObject("binary", "large_binary", "fixed_size_binary")
NUMBER = _TypeObject("int", "uint", "float", "double", "decimal", "bool")
DATETIME = _TypeObject("date", "time", "duration", "month_day_nano")
ROWID = _TypeObject()

Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = datetime.date.fromtimestamp, datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day so many seconds after 1970 began."""
    return TimestampFromTicks(ticks).time()


def connect(path: str | os.PathLike[str] | _lake.Lake, *, autocommit: bool = False, **options: Any) -> Connection:
    """A connection to a lake, which is opened with the `options` of `lakebed.open` unless it is open already.

    For the URL of a server, the options are `user` and `password`, or `token`.
    With `autocommit`, each statement commits by itself, and is tried again after a conflict.
    """
    with _translated():
        if isinstance(path, _lake.Lake):
            return Connection(path._fork(), autocommit, None)
        if isinstance(path, str) and path.lower().startswith(("http://", "https://")):
            return Connection(_session_on_server(path, **options), autocommit, None)
        lake = _lake.open(path, **options)
        return Connection(lake._fork(), autocommit, lake)


def _session_on_server(
    url: str, *, user: str | None = None, password: str | None = None, token: str | None = None
) -> _native.Session:
    return _native.Session.on_server(url, user, password, token)


class Connection:
    """A session with settings and a transaction of its own. A `with` block commits unless it raises, and closes it."""

    def __init__(self, session: _native.Session, autocommit: bool, own_lake: _lake.Lake | None) -> None:
        self.autocommit = autocommit
        self._session, self._own_lake, self._is_closed = session, own_lake, False

    def cursor(self) -> Cursor:
        """A new cursor."""
        self._check_open()
        return Cursor(self)

    def execute(self, operation: str, parameters: Parameters = None) -> Cursor:
        """Runs a statement on a new cursor."""
        return self.cursor().execute(operation, parameters)

    def executemany(self, operation: str, rows: Iterable[Parameters]) -> Cursor:
        """Runs a statement for each of `rows` on a new cursor."""
        return self.cursor().executemany(operation, rows)

    def commit(self) -> None:
        """Commits what has been written. After `OperationalError` for a conflict, run the transaction again."""
        self._end("COMMIT")

    def rollback(self) -> None:
        """Undoes what has been written since the last commit."""
        self._end("ROLLBACK")

    def close(self) -> None:
        """Closes it. What has not been committed is undone."""
        if self._is_closed:
            return
        if self._session.is_in_transaction:
            logging.getLogger("lakebed").warning("a connection was closed without commit(), so its writes are undone")
        self._is_closed = True
        self._session.close()
        if self._own_lake is not None:
            self._own_lake.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not self._is_closed:
                self._end("COMMIT" if failure is None else "ROLLBACK")
        finally:
            self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the connection is closed")

    def _end(self, verb: str) -> None:
        self._check_open()
        with _translated():
            if self._session.is_in_transaction:
                self._session.execute(verb, None)

    def _begin_before(self, statement: str) -> None:
        if not self.autocommit and not self._session.is_in_transaction and _native.writes(statement):
            self._session.execute("BEGIN", None)


class Cursor:
    """Runs statements, and gives their rows as they are computed."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._is_closed = False
        self._reset()

    def _reset(self) -> None:
        self.description: list[Description] | None = None
        self.rowcount = -1
        self._schema: pa.Schema | None = None
        self._batches: Iterator[pa.RecordBatch] = iter(())
        # The batch that rows are being fetched from, and those of its rows that are left.
        self._batch: pa.RecordBatch | None = None
        self._rows: list[Row] = []

    def execute(self, operation: str, parameters: Parameters = None) -> Self:
        """Runs a statement, with a list for `?` or `$1`, or a dict for `:name`."""
        self._check_open()
        self._reset()
        with _translated():
            reader, count = Script(operation).stream(
                self.connection._session, parameters, self.connection._begin_before
            )
            if reader is None:
                self.rowcount = count
                return self
            self._schema, self._batches = reader.schema, iter(reader)
            # Most errors then come from this call, and not from a fetch.
            self._batch = next(self._batches, None)
        self.description = [
            (
                field.name,
                str(field.type),
                None,
                None,
                getattr(field.type, "precision", None),
                getattr(field.type, "scale", None),
                field.nullable,
            )
            for field in reader.schema
        ]
        return self

    def executemany(self, operation: str, rows: Iterable[Parameters]) -> Self:
        """Runs a statement for each of `rows`."""
        self._check_open()
        self._reset()
        with _translated():
            self.rowcount = Script(operation).run_many(self.connection._session, rows, self.connection._begin_before)
        return self

    def fetchone(self) -> Row | None:
        """The next row, if there is one."""
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next rows, of which there are at most `size` or `arraysize`."""
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        """The rows that are left."""
        return list(self)

    def fetch_arrow_table(self) -> pa.Table:
        """The rows that are left, as a pyarrow table."""
        self._check_has_rows()
        if self._batch is not None and self._rows:
            self._batch = self._batch.slice(self._batch.num_rows - len(self._rows))
        head, self._batch, self._rows = [] if self._batch is None else [self._batch], None, []
        with _translated():
            return pa.Table.from_batches([*head, *self._batches], self._schema)

    def close(self) -> None:
        """Closes it, and stops a query whose rows are not all fetched."""
        count, self._is_closed = self.rowcount, True
        self._reset()
        self.rowcount = count

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, since values bring their own types."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, since values are fetched whole."""

    def __iter__(self) -> Self:
        self._check_has_rows()
        return self

    def __next__(self) -> Row:
        while not self._rows:
            self._check_has_rows()
            with _translated():
                self._batch = next(self._batches, None) if self._batch is None else self._batch
            if self._batch is None:
                raise StopIteration
            try:
                self._rows = list(zip(*(column.to_pylist() for column in self._batch.columns), strict=True))[::-1]
            except (ValueError, OverflowError) as error:
                raise DataError(f"a value cannot become a Python object: {error}") from error
            if not self._rows:
                self._batch = None
        row = self._rows.pop()
        if not self._rows:
            self._batch = None
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        self.connection._check_open()
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def _check_has_rows(self) -> None:
        self._check_open()
        if self._schema is None:
            raise ProgrammingError("the last statement gave no rows")
