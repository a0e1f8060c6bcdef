"""Polars' streaming engine on Parquet files."""

import polars as pl

from . import Engine, Rows, Tables, as_text, polars_weblog, timed
from .polars_queries import Queries


class Adapter(Engine):
    # It rounds each product of decimals to two places, which adds up.
    tolerance = (1e-5, 0.02)

    def version(self) -> str:
        return str(pl.__version__)

    def prepare_queries(self, tables: Tables) -> None:
        self.tables = tables

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        if "hits" in self.tables:
            plan = polars_weblog.queries(pl.scan_parquet(list(map(str, self.tables["hits"]))))[name]
        else:
            plan = getattr(Queries(self.tables, self.setup.scale), name.lower())()
        seconds, frame = timed(lambda: plan.collect(engine="streaming"))
        return seconds, as_text(frame.rows())

    def sum_of_ids(self, table: str) -> tuple[float, Rows]:
        plan = pl.scan_parquet(list(map(str, self.tables[table]))).select(pl.col("id").sum())
        seconds, frame = timed(lambda: plan.collect(engine="streaming"))
        return seconds, as_text(frame.rows())
