"""DuckLake with a DuckDB file as its catalog, writing zstd Parquet."""

from importlib.resources import files
from pathlib import Path

import duckdb

from . import Engine, Setup


class Adapter(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection = duckdb.connect(config={"threads": setup.threads, "autoinstall_known_extensions": False})
        extension = next(Path(str(files("duckdb_extension_ducklake"))).rglob("ducklake.duckdb_extension"))
        self.connection.execute(f"LOAD '{extension}'; SET enable_progress_bar = false")

    def version(self) -> str:
        return f"on DuckDB {duckdb.__version__}"

    def load(self, source: Path, folder: Path) -> None:
        self.connection.execute(f"ATTACH 'ducklake:{folder}/catalog.ducklake' AS lake (DATA_PATH '{folder}/data')")
        self.connection.execute("CALL lake.set_option('parquet_compression', 'zstd')")
        self.connection.execute(f"CREATE TABLE lake.t AS FROM '{source}'; DETACH lake")
