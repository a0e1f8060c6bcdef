"""What the workloads share: data, workers and the report's tables."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .engines import Setup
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

    def worker(self, engine: str) -> Worker:
        return Worker(
            engine, Setup(self.data(self.scale), self.folder(), self.threads, self.scale), self.target / "bench"
        )

    def query_text(self, number: int) -> str:
        return subprocess.check_output(helper_command("query", number, self.scale), text=True)


def helper_command(*arguments: object) -> list[str]:
    return [str(Path(os.environ["LAKEBED"]).with_name("lakebed-bench")), *map(str, arguments)]


def through_api(*arguments: object) -> list[list[float]]:
    """The numbers that `lakebed-bench` prints for each round of a workload."""
    lines = subprocess.check_output(helper_command(*arguments), text=True).splitlines()
    return [[float(word) for word in line.split()] for line in lines]


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """Prints Markdown."""
    widths = [max(len(row[column]) for row in [header, *rows]) for column in range(len(header))]
    print(f"\n### {title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |", flush=True)
