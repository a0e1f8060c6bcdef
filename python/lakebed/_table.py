"""A table."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import TYPE_CHECKING, Literal, TypeAlias

import pyarrow as pa

from . import _inputs, _native
from ._errors import InvalidError, NotFoundError
from ._inputs import Data, Names, Parameters
from ._merge import Merger, assignments, enclosed
from ._rows import Result, Rows
from ._scan import Request, Scan

if TYPE_CHECKING:
    from ._lake import Connection

# An append hands over its batches in steps of about this size.
_WRITE_ROWS, _WRITE_BYTES = 1 << 20, 16 << 20
# An upsert holds a stream in memory up to this size.
_HELD_BYTES = 64 << 20
# The name under which a statement reads the caller's rows, which no table can have.
_SOURCE = "$source"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

SchemaMode: TypeAlias = Literal["merge"] | None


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

    def append(self, data: Data, *, schema_mode: SchemaMode = None) -> int:
        """Adds rows, within the memory limit however many they are, and returns their number.

        With `schema_mode="merge"`, the table gets the columns that it lacks, in the same commit.
        """
        batches = self._reader(data)
        with self._evolved(batches.schema, schema_mode):
            return self._append(batches)

    def _append(self, batches: pa.RecordBatchReader) -> int:
        user = self._user()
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

    def upsert(self, data: Data, *, schema_mode: SchemaMode = None) -> int:
        """Inserts rows, each in place of any with its primary key, and returns the number given.

        Of several with one key the last wins. Columns that are left out keep their values. A large stream goes
        through a temporary file, so that the write can be tried again after a conflict.
        """
        batches, head, size = self._reader(data), [], 0
        for batch in batches:
            head.append(batch)
            size += batch.nbytes
            if size > _HELD_BYTES and not isinstance(data, pa.Table):
                return self._upsert_through_file(batches.schema, chain(head, batches), schema_mode)
        with self._evolved(batches.schema, schema_mode), self._user()._session() as session:
            return session.upsert(self._path, pa.Table.from_batches(head, batches.schema))

    def _upsert_through_file(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], mode: SchemaMode) -> int:
        with tempfile.TemporaryDirectory(prefix="lakebed-") as folder:
            path = os.path.join(folder, "rows.arrows")
            with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            with self._evolved(schema, mode), self._user()._session() as session:
                return session.upsert_file(self._path, path)

    def overwrite(self, data: Data, overwrite_filter: str = "true", *, schema_mode: SchemaMode = None) -> int:
        """Replaces the rows for which a SQL condition is true, or all rows, and returns the number of new ones.

        The new rows must meet the condition too.
        """
        rows = self._whole(data)
        self._check_exact(rows)
        condition = enclosed(overwrite_filter)
        statement = f"INSERT INTO {self._quoted} BY NAME REPLACE WHERE {condition} SELECT * FROM `{_SOURCE}`"
        with self._evolved(rows.schema, schema_mode):
            return self._execute(statement, source=rows).row_count

    def update(
        self,
        updates: Mapping[str, str] | None = None,
        new_values: Mapping[str, object] | None = None,
        predicate: str | None = None,
        params: Parameters = None,
    ) -> int:
        """Sets columns in the rows for which the SQL condition `predicate` is true, and returns their number.

        `updates` gives SQL expressions, such as `{"price": "price * 2"}`, and `new_values` gives plain values.
        """
        if not updates and not new_values:
            raise TypeError("update needs updates or new_values")
        condition = "" if predicate is None else f" WHERE {enclosed(predicate)}"
        text, given = _inputs.numbered(assignments(updates or {}) + condition, () if params is None else params)
        values = list(given or ())
        if _native.parameter_count(text) > len(values):
            raise InvalidError(f"the parameter ${len(values) + 1} has no value")
        if new_values:
            self._check_exact(pa.table(_inputs.parameters(list(new_values.values()))).rename_columns(list(new_values)))
        plain = []
        for column, value in (new_values or {}).items():
            values.append(value)
            plain.append(f"{_inputs.quoted(column)} = ${len(values)}")
        separator = ", " if plain and updates else ""
        return self._execute(f"UPDATE {self._quoted} SET {', '.join(plain)}{separator}{text}", values).row_count

    def merge(
        self,
        source: Data,
        predicate: str,
        source_alias: str = "source",
        target_alias: str = "target",
        merge_schema: bool = False,
    ) -> Merger:
        """Starts a merge of `source`, whose rows match those for which the SQL condition `predicate` is true.

        Add clauses such as `when_matched_update_all()`, and then call `execute()`. With `merge_schema`, the table
        gets the columns that the clauses set and it lacks.
        """
        rows = self._whole(source)
        head = (
            f"MERGE {'WITH SCHEMA EVOLUTION ' if merge_schema else ''}"
            f"INTO {self._quoted} AS {_inputs.quoted(target_alias)} "
            f"USING `{_SOURCE}` AS {_inputs.quoted(source_alias)} ON {enclosed(predicate)}"
        )

        def run(clauses: str, copied: list[str]) -> dict[str, int]:
            self._check_exact(rows.select(copied))
            message = repr(self._execute(f"{head} {clauses}", source=rows))
            counts = re.findall(r"(\d+) (inserted|updated|deleted)", message)
            return {f"num_target_rows_{verb}": int(count) for count, verb in counts}

        return Merger(source_alias, target_alias, rows.schema.names, run)

    def delete(self, filter: str | None = None, params: Parameters = None, *, keys: Data | None = None) -> int:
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
        params: Parameters = None,
        *,
        version: int | None = None,
        timestamp: datetime | str | None = None,
        tag: str | None = None,
    ) -> Scan:
        """The rows for which the SQL condition `filter` is true, with `params` as in `Lake.sql`.

        It reads the table as it is now, or as it was at `version`, `tag` or `timestamp`. That is a datetime or
        ISO 8601 text; without a zone, a datetime is local time as in Python, and text is in SQL's `timezone`.
        """
        if [version, timestamp, tag].count(None) < 2:
            raise InvalidError("a scan takes a version or a timestamp or a tag, and not several")
        if tag is not None and (version := self.tags().get(tag.lower())) is None:
            raise NotFoundError(f"table {self.name} has no tag {tag}")
        with self._user()._session() as session:
            table, zone = session.table(self._path, None), session.time_zone
            address = None if session.is_in_transaction else self._connection._lake()._address
            if version is not None:
                table = table.at_version(_version(version))
            if timestamp is not None:
                table = table.at_time(_micros(session, timestamp))
        selected = None if columns is None else _inputs.listed(columns)
        condition, params = (
            (None, _inputs.in_order([], params)) if filter is None else _inputs.numbered(_condition(filter), params)
        )
        row = _inputs.parameters(params)
        values = None if row is None else [column[0] for column in row.columns]
        return Scan(table, Request(address, table.name, table.version, table.branch, selected, condition, values, zone))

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

    def restore(self, target: int | datetime | str) -> Result:
        """Gives it the rows and columns that it had at a version, a tag or a time, in a new version."""
        if isinstance(target, str):
            target = self.tags().get(target.lower(), target)
        if not isinstance(target, datetime | str):
            return self._execute(f"RESTORE TABLE {self._quoted} TO VERSION AS OF {_version(target):d}")
        with self._user()._session() as session:
            version = session.table(self._path, None).at_time(_micros(session, target)).version
        return self.restore(version)

    def vacuum(self, *, dry_run: bool = True) -> list[str]:
        """The files that no retained version needs, which are deleted unless it is a dry run.

        The table's property `data_retention_days` says which versions are retained.
        """
        paths: list[str] = self._execute(f"VACUUM {self._quoted} DRY RUN").to_arrow()["path"].to_pylist()
        if not dry_run:
            self._execute(f"VACUUM {self._quoted}")
        return paths

    def tags(self) -> dict[str, int]:
        """The version that each tag names."""
        return {
            row["tag"]: row["version"] for row in self._execute(f"SHOW TAGS ON {self._quoted}").to_arrow().to_pylist()
        }

    def create_tag(self, tag_name: str, version: int | None = None) -> None:
        """Names a version, or the newest, which is then kept until the tag is removed."""
        earlier = "" if version is None else f" VERSION AS OF {_version(version):d}"
        self._execute(f"ALTER TABLE {self._quoted} CREATE TAG {_inputs.quoted(tag_name)}{earlier}")

    def remove_tag(self, tag_name: str) -> None:
        """Removes a tag."""
        self._execute(f"ALTER TABLE {self._quoted} DROP TAG {_inputs.quoted(tag_name)}")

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

    @property
    def _quoted(self) -> str:
        return _inputs.quoted(*self._path)

    def _whole(self, data: Data) -> pa.Table:
        """All rows of `data`. An empty list, which has no columns, gets the table's."""
        rows = self._reader(data).read_all()
        return rows if rows.num_columns else self.schema.empty_table()

    def _check_exact(self, rows: pa.Table) -> None:
        """SQL rounds a value to its column, which `append` refuses to do."""
        with self._user()._session() as session:
            session.check_exact(self._path, rows)

    @contextmanager
    def _evolved(self, schema: pa.Schema, mode: SchemaMode) -> Iterator[None]:
        """With the mode "merge", the block is in one transaction with the addition of the columns that are missing."""
        if mode is None:
            yield
            return
        if mode != "merge":
            raise InvalidError(f"schema_mode must be 'merge' or None, not {mode!r}")
        with self._connection._atomically() as transaction:
            with transaction._session() as session:
                session.evolve(self._path, schema.empty_table())
            yield

    def _execute(self, statement: str, params: Parameters = None, source: pa.Table | None = None) -> Result:
        statement, values = _inputs.numbered(statement, params)
        with self._user()._script_session(None if source is None else {_SOURCE: source}) as (session, _):
            return Result(*session.execute(statement, _inputs.parameters(values)))


def _condition(filter: object) -> str:
    if not isinstance(filter, str):
        raise TypeError(f"a filter is a SQL condition such as 'id > $1', not {type(filter).__name__}")
    return filter


def _version(version: int) -> int:
    if not hasattr(version, "__index__"):
        raise TypeError(f"a version is an integer, not {version!r}")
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
