"""One adapter for each engine. Each module has a class `Adapter`, and runs in a process of its own."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]

Rows = list[list[str | None]]
"""Result rows, with each value as text."""


@dataclass(frozen=True)
class Setup:
    """What every engine is given."""

    data: Path
    """The generator's Parquet files, one for each table."""
    scratch: Path
    """An empty folder of the engine's own."""
    threads: int
    scale: float


class Engine:
    """An engine overrides the methods of the work that it takes part in."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def version(self) -> str:
        raise NotImplementedError

    def pid(self) -> int:
        """The process that does the work."""
        return os.getpid()

    def prepare_queries(self) -> None:
        """Untimed work before the first query."""

    def query(self, number: int, sql: str) -> tuple[float, Rows]:
        """The seconds that a TPC-H query takes, and its rows."""
        raise NotImplementedError

    def load(self, source: Path, folder: Path) -> None:
        """Makes a new table in `folder` of the Parquet file `source`."""
        raise NotImplementedError

    def timed_load(self, source: Path, folder: Path) -> float:
        start = time.perf_counter()
        self.load(source, folder)
        return time.perf_counter() - start


def as_text(rows: list[tuple[object, ...]]) -> Rows:
    return [[None if value is None else str(value) for value in row] for row in rows]
