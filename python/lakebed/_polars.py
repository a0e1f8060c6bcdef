"""A scan as a source of Polars' lazy frames."""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from . import _inputs, _native
from ._errors import InvalidError, UnsupportedError
from ._rows import steps, to_polars
from ._scan import Request

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_MAX_LISTED = 10_000


def lazy_frame(table: _native.Table, request: Request) -> pl.LazyFrame:
    schema = to_polars(request.source(table).reader(True).take(0)).schema

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        translation = _Translation(schema, list(request.params or ()))
        # The limit counts rows before the predicate.
        condition = translation.of(predicate) if predicate is not None and limit is None else None
        try:
            source = request.narrowed(columns, condition, translation.params).source(table)
        except (InvalidError, UnsupportedError):  # It is too deep, or compares with what a table cannot hold.
            source = request.narrowed(columns, None, request.params or ()).source(table)
        for held in steps(source, has_views=True):
            frame = to_polars(held)
            if limit is not None:
                frame, limit = frame.head(limit), max(0, limit - frame.height)
            yield frame if predicate is None else frame.filter(predicate)
            if limit == 0:
                return

    return register_io_source(frames, schema=schema)


class _Translation:
    """A SQL condition that accepts at least the rows of a predicate. Polars then applies the predicate itself."""

    def __init__(self, schema: pl.Schema, params: list[object]) -> None:
        self.schema, self.params = schema, params

    def of(self, predicate: pl.Expr) -> str | None:
        # Polars' JSON is not stable, so what is not recognized accepts all rows.
        try:
            return self._condition(json.loads(predicate.meta.serialize(format="json")), is_negated=False)
        except (pl.exceptions.PolarsError, ValueError, RecursionError):
            return None

    def _condition(self, node: Any, is_negated: bool) -> str:
        match node:
            case {"BinaryExpr": {"left": left, "op": "And" | "LogicalAnd" | "Or" | "LogicalOr" as op, "right": right}}:
                word = "AND" if op.endswith("And") != is_negated else "OR"
                return f"({self._condition(left, is_negated)} {word} {self._condition(right, is_negated)})"
            case {"Function": {"input": [inner], "function": {"Boolean": "Not"}}}:
                return self._condition(inner, not is_negated)
        test = self._test(node)
        return "TRUE" if test is None else f"({'NOT ' if is_negated else ''}({test}))"

    def _test(self, node: Any) -> str | None:
        match node:
            case {"Column": str(name)} if self.schema[name] == pl.Boolean:
                return _inputs.quoted(name)
            case {"BinaryExpr": {"left": {"Column": str(name)}, "op": str(op), "right": value}} if op in _COMPARISONS:
                given = self._given(name, self._constant(value))
                return given and f"{_inputs.quoted(name)} {_COMPARISONS[op]} {given}"
            case {"BinaryExpr": {"left": value, "op": str(op), "right": {"Column": str(name)}}} if op in _COMPARISONS:
                given = self._given(name, self._constant(value))
                return given and f"{given} {_COMPARISONS[op]} {_inputs.quoted(name)}"
            case {"Function": {"input": [{"Column": str(name)}, *others], "function": function}}:
                return self._call(name, function, [self._constant(other) for other in others])
        return None

    def _call(self, name: str, function: Any, arguments: list[pl.Series | None]) -> str | None:
        column = _inputs.quoted(name)
        match function, arguments:
            case {"Boolean": "IsNull" | "IsNotNull" as test}, []:
                return f"{column} IS {'' if test == 'IsNull' else 'NOT '}NULL"
            case {"Boolean": {"IsBetween": {"closed": str(closed)}}}, [_, _] if closed in _BOUNDS:
                low, high = (self._given(name, bound) for bound in arguments)
                return low and high and f"{column} {_BOUNDS[closed][0]} {low} AND {column} {_BOUNDS[closed][1]} {high}"
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [pl.Series(dtype=pl.List()) as lists] if lists.count():
                given = self._given(name, lists[0].drop_nulls())
                return given and f"{column} IN ({given})"
            case {"StringExpr": "StartsWith"}, [prefix]:
                given = self._given(name, prefix)
                return given and f"starts_with({column}, {given})"
        return None

    @staticmethod
    def _constant(node: Any) -> pl.Series | None:
        match node:
            case {"Literal": {"Scalar": _}}:
                return pl.select(pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")).to_series()
        return None

    def _given(self, name: str, values: pl.Series | None) -> str | None:
        """The placeholders of `values`, if they compare with the column here as they do in Polars."""
        if values is None or not 0 < len(values) <= _MAX_LISTED or values.has_nulls():
            return None
        ours, theirs = self.schema[name], values.dtype
        is_number = ours.is_integer() and theirs in (pl.Int8, pl.Int16, pl.Int32, pl.Int64)
        if ours.is_nested() or not (ours == theirs or is_number or (ours.is_decimal() and theirs.is_decimal())):
            return None
        first = len(self.params) + 1
        self.params.extend(values.to_arrow())
        return ", ".join(f"${number}" for number in range(first, len(self.params) + 1))
