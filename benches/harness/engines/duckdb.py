"""DuckDB on Parquet files, with its metadata cache."""

import duckdb

from . import Engine, Rows, Tables, arrow, timed


class Adapter(Engine):
    def version(self) -> str:
        return str(duckdb.__version__)

    def prepare_queries(self, tables: Tables) -> None:
        self.connection = duckdb.connect(config={"threads": self.setup.threads, "autoinstall_known_extensions": False})
        self.connection.execute(f"SET parquet_metadata_cache = true; SET temp_directory = '{self.setup.scratch}'")
        for table, files in tables.items():
            self.connection.execute(f"CREATE VIEW {table} AS FROM read_parquet({list(map(str, files))})")

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        seconds, table = timed(lambda: self.connection.sql(sql).to_arrow_table())
        return seconds, arrow.rows(table)
