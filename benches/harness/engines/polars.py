"""Polars' streaming engine on the generator's Parquet files."""

import time

import polars as pl

from . import Engine, Rows, as_text
from .polars_queries import Queries


class Adapter(Engine):
    def version(self) -> str:
        return str(pl.__version__)

    def query(self, number: int, sql: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        frame = getattr(Queries(self.setup), f"q{number}")().collect(engine="streaming")
        return time.perf_counter() - start, as_text(frame.rows())
