"""What the engines that take and give Arrow tables share."""

from itertools import pairwise
from pathlib import Path

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from . import Rows, as_text


def plain_schema(source: Path) -> pyarrow.Schema:
    """The schema of a Parquet file with ordinary strings, which all of them take."""
    schema = pyarrow.parquet.read_schema(source)
    return pyarrow.schema(
        field.with_type(pyarrow.string()) if field.type == "string_view" else field for field in schema
    )


def read(source: Path) -> pyarrow.Table:
    return pyarrow.parquet.read_table(source).cast(plain_schema(source)).combine_chunks()


def pieces(source: Path, count: int) -> list[pyarrow.Table]:
    whole = read(source)
    ends = [len(whole) * number // count for number in range(count + 1)]
    return [whole[start:end] for start, end in pairwise(ends)]


def rows(table: pyarrow.Table) -> Rows:
    return as_text(list(zip(*(column.to_pylist() for column in table.columns), strict=True)))


def one_row(number: int) -> pyarrow.Table:
    return pyarrow.table({"id": [number], "note": ["one row"]})


def count_and_sum(prices: pyarrow.Table) -> Rows:
    return as_text([(prices.num_rows, pyarrow.compute.sum(prices.column(0)).as_py())])
