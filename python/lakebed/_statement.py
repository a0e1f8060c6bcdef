"""Statements whose text is ready to run, once or for many rows of parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import islice

import pyarrow as pa

from . import _inputs, _native
from ._errors import InvalidError
from ._inputs import Parameters
from ._objects import objects
from ._rows import Result, taken

# An INSERT of nothing but parameters, whose rows can go in together.
_PLAIN_INSERT = re.compile(r"(?is)\s*(INSERT\s+INTO\s[^';]*?)\bVALUES\s*\(((?:\s*\$\d+\s*,?)+)\)\s*")
_ROWS = "$parameters"
_ROWS_PER_INSERT = 100_000


class Script:
    """The statements of a text, whose parameters have numbers."""

    def __init__(self, text: str) -> None:
        self._text, self._names = _native.numbered(text)
        self.statements = _native.statements(self._text, 0)
        self._checked_count: int | None = None
        if not self.statements:
            raise InvalidError("the text has no statement")

    def values(self, params: Parameters) -> Sequence[object]:
        values = _inputs.in_order(self._names, params)
        if isinstance(values, Sequence) and not isinstance(values, str | bytes) and len(values) != self._checked_count:
            _native.statements(self._text, len(values))
            self._checked_count = len(values)
        return () if values is None else values

    def run(self, session: _native.Session, params: Parameters, before: Callable[[str], None]) -> Result:
        """Runs all statements, and calls `before` with each."""
        row = self._all_but_last(session, params, before)
        return Result(*session.execute(self.statements[-1], row, is_in_script=True))

    def stream(
        self, session: _native.Session, params: Parameters, before: Callable[[str], None]
    ) -> tuple[pa.RecordBatchReader | None, int]:
        """Like `run`. It gives the last statement's rows as they are computed, or else the number that it changed."""
        reader, count = session.stream(self.statements[-1], self._all_but_last(session, params, before))
        if reader is None:
            return None, count

        def batches() -> Iterator[pa.RecordBatch]:
            with closing(reader):
                for held in taken(reader):
                    yield from pa.RecordBatchReader.from_stream(held)

        return pa.RecordBatchReader.from_batches(pa.table(reader.take(0)).schema, batches()), count

    def run_many(self, session: _native.Session, rows: Iterable[Parameters], before: Callable[[str], None]) -> int:
        """Runs the statements for each of `rows`, and returns the number of rows that they changed."""
        count, remaining = 0, iter(rows)
        while chunk := list(islice(remaining, _ROWS_PER_INSERT)):
            inserted = self._insert_together(session, chunk, before)
            count += sum(self.run(session, row, before).row_count for row in chunk) if inserted is None else inserted
        return count

    def _all_but_last(
        self, session: _native.Session, params: Parameters, before: Callable[[str], None]
    ) -> pa.RecordBatch | None:
        row = _inputs.parameters(self.values(params))
        for statement in self.statements[:-1]:
            before(statement)
            session.execute(statement, row, is_in_script=True)
        before(self.statements[-1])
        return row

    def _insert_together(
        self, session: _native.Session, chunk: list[Parameters], before: Callable[[str], None]
    ) -> int | None:
        """Runs a plain INSERT once for all rows, unless the values of one parameter are of several kinds."""
        plain = _PLAIN_INSERT.fullmatch(self.statements[0]) if len(self.statements) == 1 else None
        if plain is None:
            return None
        positions = [int(number) - 1 for number in re.findall(r"\d+", plain[2])]
        width = max(positions) + 1
        rows = [_inputs.in_order(self._names, params) for params in chunk]
        if set(positions) != set(range(width)) or any(
            not isinstance(row, list | tuple) or len(row) != width for row in rows
        ):
            return None
        columns = [list(column) for column in zip(*rows, strict=True)]
        kinds = [{type(value) for value in column} - {type(None)} for column in columns]
        if any(
            len(kind) > 1 or any(own.__module__ not in ("builtins", "datetime", "decimal") for own in kind)
            for kind in kinds
        ):
            return None
        # One column of decimals has one scale, which would show where they become text.
        if any(
            len({value.as_tuple().exponent for value in column if isinstance(value, Decimal)}) > 1 for column in columns
        ):
            return None
        try:
            arrays = [objects(column, lambda: None, is_pandas=False) for column in columns]
        except (ValueError, TypeError, OverflowError):
            return None
        if any(pa.types.is_duration(array.type) for array in arrays):
            return None
        before(self.statements[0])
        session.register(
            _ROWS, pa.table([arrays[position] for position in positions], [f"c{n}" for n, _ in enumerate(positions)])
        )
        try:
            return Result(*session.execute(f"{plain[1]} SELECT * FROM `{_ROWS}`", None)).row_count
        finally:
            session.unregister(_ROWS)
