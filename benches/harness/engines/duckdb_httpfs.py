"""DuckDB on Parquet files in a bucket, with its caches. It is the newest release whose S3 extension conda-forge has."""

import os
import sys
from pathlib import Path

import duckdb

from . import Engine, Rows, Tables, as_text, timed


class Reader(Engine):
    def version(self) -> str:
        return str(duckdb.__version__)

    def prepare_queries(self, tables: Tables) -> None:
        self.tables = tables
        # conda-forge builds the extension itself, so it does not have DuckDB's signature.
        settings: dict[str, str | bool | int | float | list[str]] = {
            "threads": self.setup.threads,
            "autoinstall_known_extensions": False,
            "allow_unsigned_extensions": True,
        }
        self.connection = duckdb.connect(config=settings)
        self.connection.execute(f"LOAD '{next(Path(sys.prefix).rglob('httpfs.duckdb_extension'))}'")
        self.connection.execute("SET parquet_metadata_cache = true; SET enable_http_metadata_cache = true")
        self.connection.execute(
            "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
            [
                os.environ[f"AWS_{name}"].removeprefix("http://")
                for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"]
            ],
        )

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        # A view reads its files' footers when it is made, so that is a part of the first query that needs it.
        def run() -> list[tuple[object, ...]]:
            for table in [table for table in self.tables if table in sql]:
                files = list(map(str, self.tables.pop(table)))
                self.connection.execute(f"CREATE VIEW {table} AS FROM read_parquet({files})")
            return self.connection.sql(sql).fetchall()

        seconds, rows = timed(run)
        return seconds, as_text(rows)

    def sum_of_ids(self, table: str) -> tuple[float, Rows]:
        return self.query(table, f"SELECT sum(id) FROM {table}")


class Adapter(Reader):
    """It has no methods of its own, so that it takes part in no work on local files."""
