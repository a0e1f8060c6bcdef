"""What the workloads share: data, workers and the report."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .engines import TABLES, Setup, Tables
from .report import Report
from .worker import Worker


@dataclass(frozen=True)
class Bench:
    target: Path
    scratch: Path
    scale: float
    threads: int
    rounds: int
    queries: list[int]
    peers: list[str] | None
    bucket: str | None
    report: Report = field(default_factory=Report)

    def engines(self, able: list[str]) -> list[str]:
        return [name for name in able if self.peers is None or name in ["lakebed", *self.peers]]

    def data(self, scale: float) -> Path:
        """The folder of the generator's zstd Parquet files, which are kept for the next run."""
        folder = self.target / "bench" / f"tpch-{scale:g}"
        if not folder.exists():
            draft = self.folder()
            generator = str(Path(sys.executable).with_name("tpchgen-cli"))
            options = ["--scale-factor", f"{scale:g}", "--compression", "ZSTD(1)", "--output-dir", str(draft)]
            subprocess.run([generator, "parquet", *options], check=True, capture_output=True)
            draft.rename(folder)
        return folder

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def tables(self, scale: float) -> Tables:
        return {table: [self.data(scale) / f"{table}.parquet"] for table in TABLES}

    def worker(self, engine: str, scale: float | None = None) -> Worker:
        return Worker(engine, Setup(self.folder(), self.threads, scale or self.scale), self.target / "bench")

    @contextmanager
    def workers(self, engines: list[str], scale: float) -> Iterator[list[Worker]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.worker(engine, scale)) for engine in engines]

    def query_text(self, number: int, scale: float) -> str:
        return subprocess.check_output(helper_command("query", number, scale), text=True)


def helper_command(*arguments: object) -> list[str]:
    return [str(Path(os.environ["LAKEBED"]).with_name("lakebed-bench")), *map(str, arguments)]


def through_api(*arguments: object) -> tuple[list[list[float]], int]:
    """The numbers that `lakebed-bench` prints for each round of a workload, and its peak memory."""
    *lines, peak = subprocess.check_output(helper_command(*arguments), text=True).splitlines()
    return [[float(word) for word in line.split()] for line in lines], int(peak)
