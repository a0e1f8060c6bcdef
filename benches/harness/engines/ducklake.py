"""DuckLake with a DuckDB file as its catalog, writing zstd Parquet."""

from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import duckdb

from . import TOTAL, Engine, Rows, Setup, as_text, time_each, timed


class Adapter(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.connection = duckdb.connect(config={"threads": setup.threads, "autoinstall_known_extensions": False})
        extension = next(Path(str(files("duckdb_extension_ducklake"))).rglob("ducklake.duckdb_extension"))
        self.connection.execute(f"LOAD '{extension}'; SET enable_progress_bar = false")

    def version(self) -> str:
        return f"on DuckDB {duckdb.__version__}"

    def _attach(self, folder: Path) -> None:
        self.connection.execute(f"ATTACH 'ducklake:{folder}/catalog.ducklake' AS lake (DATA_PATH '{folder}/data')")
        self.connection.execute("CALL lake.set_option('parquet_compression', 'zstd')")

    def load(self, source: Path, folder: Path) -> None:
        self._attach(folder)
        self.connection.execute(f"CREATE TABLE lake.t AS FROM '{source}'; DETACH lake")

    def load_keyed(self, source: Path) -> None:
        self._attach(self.setup.scratch)
        self.connection.execute(f"SET parquet_metadata_cache = true; USE lake; CREATE TABLE t AS FROM '{source}'")

    def upsert(self, batch: Path) -> float:
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE batch AS FROM '{batch}'")
        merge = "MERGE INTO t USING batch USING (o_orderkey) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        return timed(lambda: self.connection.execute(merge))[0]

    def total(self) -> tuple[float, Rows]:
        return timed(lambda: as_text(self.connection.execute(TOTAL).fetchall()))

    def get(self, key: int) -> tuple[float, str]:
        return timed(lambda: str(self.connection.execute(f"FROM t WHERE o_orderkey = {key}").fetchall()[0][3]))

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        self._attach(self.setup.scratch)
        self.connection.execute("USE lake; CREATE TABLE t (id BIGINT, note TEXT)")
        times = time_each(lambda number: self.connection.execute(f"INSERT INTO t VALUES ({number}, 'one row')"), count)
        return times, len(self.connection.execute("FROM t").fetchall())

    def _files(self) -> int:
        return len(self.connection.execute("FROM ducklake_list_files('lake', 't')").fetchall())

    def load_in_pieces(self, source: Path, count: int) -> int:
        self._attach(self.setup.scratch)
        self.connection.execute(f"CREATE TEMP TABLE whole AS FROM '{source}'; USE lake")
        self.connection.execute("CREATE TABLE t AS FROM whole LIMIT 0")
        rows = self.connection.execute("SELECT count(*) FROM whole").fetchall()[0][0]
        for start, end in pairwise(rows * number // count for number in range(count + 1)):
            self.connection.execute(f"INSERT INTO t FROM whole WHERE rowid >= {start} AND rowid < {end}")
        return self._files()

    def optimize(self) -> tuple[float, int]:
        merge = "CALL ducklake_merge_adjacent_files('lake')"
        return timed(lambda: self.connection.execute(merge).fetchall())[0], self._files()
