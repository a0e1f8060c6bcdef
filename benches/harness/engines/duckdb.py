"""DuckDB on the generator's Parquet files, with its metadata cache."""

import time

import duckdb

from . import TABLES, Engine, Rows, as_text


class Adapter(Engine):
    def version(self) -> str:
        return str(duckdb.__version__)

    def prepare_queries(self) -> None:
        self.connection = duckdb.connect(config={"threads": self.setup.threads, "autoinstall_known_extensions": False})
        self.connection.execute(f"SET parquet_metadata_cache = true; SET temp_directory = '{self.setup.scratch}'")
        for table in TABLES:
            self.connection.execute(f"CREATE VIEW {table} AS FROM '{self.setup.data / table}.parquet'")

    def query(self, number: int, sql: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        table = self.connection.sql(sql).to_arrow_table()
        seconds = time.perf_counter() - start
        return seconds, as_text(list(zip(*(column.to_pylist() for column in table.columns), strict=True)))
