"""Lakebed, through `lakebed sql` with its defaults."""

import csv
import os
import subprocess
import threading
from pathlib import Path
from queue import Queue

import pyarrow.parquet

from ..worker import memory_bytes
from . import TOTAL, Engine, Log, Rows, Setup, Tables, arrow


class Shell:
    """A running `lakebed sql`."""

    def __init__(self, lake: Path | str, *options: str) -> None:
        command = [os.environ["LAKEBED"], "sql", str(lake), "--format", "csv", "--timing", *options]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        self.lines: Queue[str] = Queue()
        threading.Thread(target=self._drain, daemon=True).start()
        self.run("SET result_cache = false")
        self.run("SET materialized_view_rewrite = false")

    def _drain(self) -> None:
        for line in self.process.stdout or []:
            self.lines.put(line)

    def send(self, sql: str) -> float:
        """The seconds from parsing to the last row or the durable commit."""
        assert self.process.stdin and self.process.stderr
        self.process.stdin.write(sql + ";\n")
        self.process.stdin.flush()
        said = ""
        for line in self.process.stderr:
            if line.startswith("time: "):
                return float(line.split()[1]) / 1000
            said += line
        raise RuntimeError(f"lakebed failed: {said}")

    def rows(self) -> Rows:
        """Those of the last statement."""
        self.send("SELECT 1 AS end_of_rows LIMIT 0")
        rows = list(csv.reader(iter(self.lines.get, "end_of_rows\n")))[1:]
        return [[value or None for value in row] or [None] for row in rows]

    def run(self, sql: str) -> tuple[float, Rows]:
        """The seconds of a statement, and its rows."""
        return self.send(sql), self.rows()

    def peak_bytes(self) -> int:
        return memory_bytes(self.process.pid, "VmHWM")

    def finish(self) -> None:
        """Ends the input, and waits for the session's upkeep."""
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def load_tables(lake: Path | str, data: Path, tables: list[str]) -> None:
    shell = Shell(lake)
    for table in tables:
        shell.run(f"CREATE TABLE {table} AS SELECT * FROM read_parquet('{data / table}.parquet')")
    shell.close()


def load_log(lake: Path, log: Log) -> None:
    shell = Shell(lake)
    layout = "PRIMARY KEY (id) PARTITIONED BY (days(time))"
    shell.run(f"CREATE TABLE hits {layout} AS SELECT * FROM read_parquet('{log.loaded}')")
    for batch in log.changes:
        shell.run(f"UPSERT INTO hits SELECT * FROM read_parquet('{batch}')")
    shell.finish()


class Adapter(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.shell = self._open(setup.scratch / "lake")

    def _open(self, lake: Path) -> Shell:
        return Shell(lake, "--threads", str(self.setup.threads))

    def version(self) -> str:
        return subprocess.check_output([os.environ["LAKEBED"], "--version"], text=True).split()[1]

    def pid(self) -> int:
        return self.shell.process.pid

    def prepare_queries(self, tables: Tables) -> None:
        load_tables(self.setup.scratch / "lake", Path(next(iter(tables.values()))[0]).parent, list(tables))

    def prepare_log(self, log: Log) -> None:
        load_log(self.setup.scratch / "lake", log)

    def files_of(self, tables: list[str]) -> Tables:
        """An export moves the rows of small tables into files."""
        for table in tables:
            self.shell.run(f"EXPORT TABLE {table} TO ICEBERG")
        paths = {table: self.shell.run(f"SELECT file_path FROM {table}$files")[1] for table in tables}
        return {table: [self.setup.scratch / "lake" / str(row[0]) for row in rows] for table, rows in paths.items()}

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        return self.shell.run(sql)

    def timed_load(self, source: Path, folder: Path) -> float:
        self.shell.close()
        self.shell = self._open(folder)
        return self.shell.run(f"CREATE TABLE t AS SELECT * FROM read_{source.suffix[1:]}('{source}')")[0]

    def load_keyed(self, source: Path) -> None:
        self.shell.run(f"CREATE TABLE t PRIMARY KEY (o_orderkey) AS SELECT * FROM read_parquet('{source}')")

    def upsert(self, batch: Path) -> float:
        return self.shell.run(f"UPSERT INTO t SELECT * FROM read_parquet('{batch}')")[0]

    def total(self) -> tuple[float, Rows]:
        return self.shell.run(TOTAL)

    def get(self, key: int) -> tuple[float, str]:
        seconds, rows = self.shell.run(f"SELECT * FROM t WHERE o_orderkey = {key}")
        return seconds, str(rows[0][3])

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        self.shell.run("CREATE TABLE t (id BIGINT, note STRING)")
        times = [self.shell.run(f"INSERT INTO t VALUES ({number}, 'one row')")[0] for number in range(count)]
        return times, int(self.shell.run("SELECT count(id) FROM t")[1][0][0] or 0)

    def _files(self) -> int:
        return int(self.shell.run("SELECT count(*) FROM t$files")[1][0][0] or 0)

    def load_in_pieces(self, source: Path, count: int) -> int:
        piece = self.setup.scratch / "piece.parquet"
        self.shell.run("SET auto_compaction = false")
        self.shell.run(f"CREATE TABLE t AS SELECT * FROM read_parquet('{source}') LIMIT 0")
        for rows in arrow.pieces(source, count):
            pyarrow.parquet.write_table(rows, piece)
            self.shell.run(f"COPY INTO t FROM '{piece}'")
        return self._files()

    def optimize(self) -> tuple[float, int]:
        return self.shell.run("OPTIMIZE t")[0], self._files()
