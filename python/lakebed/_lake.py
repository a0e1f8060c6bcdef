"""A lake and its transactions."""

from __future__ import annotations

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from . import _inputs, _native
from ._address import Address
from ._errors import AlreadyExistsError, InvalidError, NotFoundError
from ._inputs import Data, Names, Parameters
from ._model import Model
from ._rows import Result
from ._statement import Script
from ._table import Table

if TYPE_CHECKING:
    from ._branch import Branch

# What SET has made of each setting, and under None what USE has chosen.
Choices = dict[str | None, list[str]]
# The `with` blocks that this thread or task is in.
_entered: ContextVar[tuple[Transaction, ...]] = ContextVar("lakebed", default=())


def open(
    path: str | os.PathLike[str],
    *,
    create: bool = True,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    user: str | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> Lake:
    """Opens the lake in a folder or at `s3://bucket/prefix`, after creating it if it is missing.

    `threads` is one for each core, and `memory_limit` (bytes, or such as "2GB") three fifths of the memory,
    unless given. `user` is the name that commits record. `storage_options`, such as `aws_endpoint`, take the
    place of the environment.
    """
    location = os.fsdecode(path)
    if location and "://" not in location:
        location = os.path.join(os.getcwd(), os.path.expanduser(location))
    if threads is not None and not 1 <= threads <= 1024:
        raise InvalidError(f"threads must be a number from 1 to 1024, not {threads}")
    limit = None if memory_limit is None else str(memory_limit)
    return Lake(Address(location, threads or 0, limit, user, tuple((storage_options or {}).items())), create)


class Connection(ABC):
    """What a lake and a transaction both do."""

    def sql(self, text: str, params: Parameters = None, *, tables: Mapping[str, Data] | None = None) -> Result:
        """Runs a statement at once. `params` is a list for `?` or for `$1`, `$2` and so on, or a dict for `:name`.

        Several, divided by `;`, run until one fails, and give the result of the last. They share the
        parameters, each of which one of them must use. `tables` are frames that this call reads by their names.
        """
        script = Script(text)
        with self._script_session(tables) as (session, check):
            return script.run(session, params, check)

    def stream(
        self, text: str, params: Parameters = None, *, tables: Mapping[str, Data] | None = None
    ) -> pa.RecordBatchReader:
        """Like `sql`, for a query whose rows are computed as they are read.

        They can be read once, and need not fit memory.
        """
        script = Script(text)
        with self._script_session(tables) as (session, check):
            reader, _ = script.stream(session, params, check)
        if reader is None:
            raise InvalidError("the statement ran, and gives no rows")
        return reader

    def prepare(self, text: str) -> Statement:
        """A statement whose syntax is checked now, to be run with different parameters."""
        return Statement(self, text)

    def executemany(self, text: str, rows: Iterable[Parameters]) -> int:
        """Runs a statement for each of `rows`, all in one commit, and returns the number of rows that it changed."""
        return self.prepare(text).executemany(rows)

    def register(self, name: str, data: Data) -> None:
        """Lets SQL read a pyarrow, Polars or pandas frame as the table `name`. Nothing is written to the lake.

        The name hides a table that has it, until `unregister`. It is known to this process only.
        """
        self._set_frame(name, _inputs.frame(data))

    def unregister(self, name: str) -> None:
        """Forgets the frame that was registered as `name`."""
        if name.lower() not in self._lake()._frames:
            raise NotFoundError(f"no frame is registered as {name}")
        self._set_frame(name, None)

    def _set_frame(self, name: str, frame: pa.Table | None) -> None:
        lake = self._lake()
        with self._session() as session:
            for each in (session, lake._root):
                _name_frame(each, name, frame)
        lake._frames.pop(name.lower(), None)
        if frame is not None:
            lake._frames[name.lower()] = frame

    @contextmanager
    def _script_session(
        self, tables: Mapping[str, Data] | None
    ) -> Iterator[tuple[_native.Session, Callable[[str], None]]]:
        """A session that knows `tables`, and the check that each statement of a script must pass."""
        frames = {name: _inputs.frame(data) for name, data in (tables or {}).items()}
        with self._session() as session:
            was_in_transaction = session.is_in_transaction

            def check(_: str) -> None:
                if was_in_transaction and not session.is_in_transaction:
                    raise _ended()

            try:
                for name, frame in frames.items():
                    session.register(name, frame)
                yield session, check
            finally:
                for name in frames:
                    _name_frame(session, name, self._lake()._frames.get(name.lower()))
            if session.is_in_transaction and not was_in_transaction:
                raise InvalidError(
                    "BEGIN has no COMMIT in this text, and is rolled back; use `with lake.transaction()`"
                )

    def table(self, name: Names) -> Table:
        """The table `[[catalog.]schema.]table`. For a part with a dot in it, give a list of the parts."""
        with self._session() as session:
            return Table(self, session.table(_inputs.path(name), None).name)

    def model(self, name: Names) -> Model:
        """The model `[[catalog.]schema.]model`."""
        path = _inputs.path(name)
        self.sql(f"DESC MODEL {_inputs.quoted(*path)}")
        return Model(self, path)

    def create_model(self, name: Names, *, comment: str | None = None, exist_ok: bool = False) -> Model:
        """Creates a model with no version yet. With `exist_ok`, a model of that name is returned as it is."""
        described = "" if comment is None else f"COMMENT {_inputs.literal(comment)}"
        self.sql(
            f"CREATE MODEL {'IF NOT EXISTS' if exist_ok else ''} {_inputs.quoted(*_inputs.path(name))} {described}"
        )
        return self.model(name)

    def create_table(
        self,
        name: Names,
        data: Data | None = None,
        *,
        schema: pa.Schema | None = None,
        primary_key: Names = (),
        partition_by: Names = (),
        cluster_by: Names = (),
        buckets: int | None = None,
        sort_by: Names = (),
        properties: Mapping[str, str | int | float] | None = None,
        comment: str | None = None,
        exist_ok: bool = False,
    ) -> Table:
        """Creates a table, in one commit with the rows of `data`. Its columns are those of `schema`, or of `data`.

        `partition_by` takes columns and transforms such as `days(at)`, and `sort_by` columns and such as
        `at DESC`. With `exist_ok`, a table of that name is returned as it is, and `data` is not written.
        """
        if isinstance(data, pa.Schema) and schema is None:
            data, schema = None, data
        batches = None if data is None else _inputs.reader(data, lambda: pa.schema(schema or []))
        if schema is None and batches is None:
            raise TypeError("create_table needs data or a schema")
        columns = pa.schema(schema) if batches is None or schema is not None else batches.schema

        if not columns.names:
            raise InvalidError("a table needs a column; where the data has none, give a schema")

        def clause(words: str, parts: Names) -> str:
            terms = [_inputs.quoted(part) if part in columns.names else part for part in _inputs.listed(parts)]
            return f"{words} ({', '.join(terms)})" if terms else ""

        pairs = [f"{_inputs.literal(key)} = {_inputs.literal(value)}" for key, value in (properties or {}).items()]
        parts = [
            f"CREATE TABLE {_inputs.quoted(*_inputs.path(name))}",
            f"({', '.join(_native.column_definitions(pa.RecordBatchReader.from_batches(columns, [])))})",
            clause("PRIMARY KEY", primary_key),
            clause("PARTITIONED BY", partition_by),
            clause("CLUSTERED BY", cluster_by),
            clause("SORTED BY", sort_by),
            "" if buckets is None else f"INTO {buckets:d} BUCKETS",
            "" if comment is None else f"COMMENT {_inputs.literal(comment)}",
            f"PROPERTIES ({', '.join(pairs)})" if pairs else "",
        ]
        try:
            with self._atomically() as transaction:
                transaction.sql(" ".join(parts))
                try:
                    if batches is not None:
                        transaction.table(name).append(batches)
                except BaseException:
                    transaction.sql(f"DROP TABLE {_inputs.quoted(*_inputs.path(name))}")
                    raise
        except AlreadyExistsError:
            if not exist_ok:
                raise
        return self.table(name)

    @contextmanager
    def _atomically(self) -> Iterator[Transaction]:
        current = self._current()
        if isinstance(current, Transaction):
            yield current
        else:
            with self._lake().transaction() as own:
                yield own

    @abstractmethod
    def _lake(self) -> Lake: ...

    @abstractmethod
    def _current(self) -> Connection:
        """The transaction that work through this belongs to, or else the lake."""

    @abstractmethod
    def _session(self) -> AbstractContextManager[_native.Session]:
        """A session that no other thread uses meanwhile."""


class Statement:
    """A prepared statement. It always sees the newest tables, and a query keeps its plan until they change."""

    def __init__(self, connection: Connection, text: str) -> None:
        self._connection, self._script = connection, Script(text)
        for statement in self._script.statements:
            _native.writes(statement)  # This parses it.

    def execute(self, params: Parameters = None) -> Result:
        """Runs it once."""
        with self._connection._current()._script_session(None) as (session, check):
            return self._script.run(session, params, check)

    def executemany(self, rows: Iterable[Parameters]) -> int:
        """Runs it for each of `rows`, all in one commit, and returns the number of rows that it changed."""
        with self._connection._atomically() as transaction, transaction._script_session(None) as (session, check):
            return self._script.run_many(session, rows, check)


class Lake(Connection):
    """An open lake. Threads may share it, and any number of processes may have it open. See `lakebed.open`.

    It compacts what it writes on a thread of its own. `close`, the end of a `with` block and the end of the
    program wait for that.
    """

    def __init__(
        self,
        address: Address,
        create: bool = False,
        choices: Choices | None = None,
        session: _native.Session | None = None,
    ) -> None:
        self._address, self._choices = address, choices or {}
        self._frames: dict[str, pa.Table] = {}
        self._open(create, session)

    @property
    def path(self) -> str:
        """Where it is."""
        return self._address.path

    def transaction(self) -> Transaction:
        """For `with`: the block's writes are one commit at its end, or none if it raises."""
        return Transaction(self)

    def branch(self, name: str) -> Branch:
        """A handle that reads and writes the branch `name`. This one stays where it is."""
        from ._branch import Branch  # It is a kind of Lake, and so cannot be imported before this class.

        branch = Branch(name, self._address, dict(self._choices), self._fork())
        branch.sql(f"USE BRANCH {_inputs.quoted(name)}")
        return branch

    def create_branch(
        self,
        name: str,
        *,
        catalog: str | None = None,
        schema: Names | None = None,
        version: int | None = None,
        exist_ok: bool = False,
    ) -> Branch:
        """Creates a branch of `schema`, of `catalog`, or else of the current catalog. No data is copied.

        With `version`, its tables are as they were then. With `exist_ok`, a branch of that name is returned as it is.
        """
        path = ([] if catalog is None else [catalog]) + ([] if schema is None else _inputs.path(schema))
        parts = [
            f"CREATE BRANCH {'IF NOT EXISTS' if exist_ok else ''} {_inputs.quoted(name)}",
            f"OF {'CATALOG' if schema is None else 'SCHEMA'} {_inputs.quoted(*path)}" if path else "",
            "" if version is None else f"VERSION AS OF {version:d}",
        ]
        self.sql(" ".join(parts))
        return self.branch(name)

    def close(self) -> None:
        """Waits for compaction. Afterwards only results and scans that were made before can be used."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Lake {self.path}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Lake, (self._address, False, self._choices)

    def _open(self, create: bool, session: _native.Session | None = None) -> None:
        self._root, self._process = session or self._address.open(create), os.getpid()
        self._close = weakref.finalize(self, self._root.close)
        for setting, values in self._choices.items():
            self._root.choose(setting, values)
        for name, frame in self._frames.items():
            self._root.register(name, frame)

    def _join(self, fork: _native.Session) -> None:
        for setting, values in fork.leave():
            self._choices[setting and setting.lower()] = values
            if self._close.alive:
                self._root.choose(setting, values)

    def _fork(self) -> _native.Session:
        if self._process != os.getpid() and self._close.alive:
            self._open(create=False)
        return self._root.fork()

    def _lake(self) -> Lake:
        return self

    def _current(self) -> Connection:
        # A task that began in a block stays with its transaction after a failure, and so commits no part of it.
        return next((own for own in _entered.get() if own._owner is self and not own._has_committed), self)

    @contextmanager
    def _session(self) -> Iterator[_native.Session]:
        if (current := self._current()) is not self:
            with current._session() as session:
                yield session
            return
        session = self._fork()
        try:
            yield session
        finally:
            self._join(session)


class Transaction(Connection):
    """Reads one version with its own writes, and commits them together. See `Lake.transaction`.

    Within its block, the lake and the lake's tables work in it too. Other threads do so only through this
    object. The commit raises `ConflictError` if another has changed the same rows; then run the block again.
    """

    def __init__(self, lake: Lake) -> None:
        self._owner, self._lock = lake, threading.RLock()
        self._is_entered = self._has_committed = False

    def __enter__(self) -> Self:
        if hasattr(self, "_own"):
            raise InvalidError("a transaction is used once; call `lake.transaction()` again")
        if (current := self._owner._current()) is not self._owner:
            with current._session():
                raise InvalidError("a transaction is open already")
        self._own = self._owner._fork()
        self._own.execute("BEGIN", None)
        self._is_entered = True
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        _entered.set(tuple(other for other in _entered.get() if other is not self))
        with self._lock:
            self._is_entered = False
            try:
                if failure is None and self._own.is_in_transaction:
                    self._own.execute("COMMIT", None)
                    self._has_committed = True
            finally:
                self._owner._join(self._own)

    def _lake(self) -> Lake:
        return self._owner

    def _current(self) -> Connection:
        # After a failure, a thread that still writes to its tables must not commit a part of the work.
        return self._owner._current() if self._has_committed else self

    @contextmanager
    def _session(self) -> Iterator[_native.Session]:
        with self._lock:
            if not self._is_entered or not self._own.is_in_transaction:
                raise _ended()
            yield self._own


def _name_frame(session: _native.Session, name: str, frame: pa.Table | None) -> None:
    if frame is None:
        session.unregister(name)
    else:
        session.register(name, frame)


def _ended() -> InvalidError:
    return InvalidError("the transaction is not open: it lasts from `with` until its block ends, or until ROLLBACK")
