"""One adapter for each engine. Each module has a class `Adapter`, and runs in a process of its own."""

import ast
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]

Rows = list[list[str | None]]
"""Result rows, with each value as text."""
Tables = dict[str, Sequence[Path | str]]
"""The Parquet files of each table, as paths or URLs."""


@dataclass(frozen=True)
class Log:
    """The web log, whose table is `hits`."""

    loaded: Path
    changes: list[Path]
    days: list[Path]
    """Its rows with the changes, in a file for each day."""


@dataclass(frozen=True)
class Setup:
    """What every engine is given."""

    scratch: Path
    """An empty folder of the engine's own."""
    threads: int
    scale: float


class Engine:
    """An engine overrides the methods of the work that it takes part in."""

    tolerance = (1e-12, 1e-6)
    """How far its numbers may be from DuckDB's: relatively, or absolutely."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def version(self) -> str:
        raise NotImplementedError

    def pid(self) -> int:
        """The process that does the work."""
        return os.getpid()

    def prepare_queries(self, tables: Tables) -> None:
        """Untimed work before the first query."""
        raise NotImplementedError

    def prepare_log(self, log: Log) -> None:
        """The same for the web log. An engine without upserts gets their outcome."""
        self.prepare_queries({"hits": log.days})

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        """The seconds that a query takes, and its rows."""
        raise NotImplementedError

    def sum_of_ids(self, table: str) -> tuple[float, Rows]:
        """The same for the sum of a table's column `id`."""
        raise NotImplementedError

    def load(self, source: Path, folder: Path) -> None:
        """Makes a new table in `folder` of the Parquet or CSV file `source`."""
        raise NotImplementedError

    def timed_load(self, source: Path, folder: Path) -> float:
        return timed(lambda: self.load(source, folder))[0]

    def load_keyed(self, source: Path) -> None:
        """Makes a table of `source`, which has the columns of orders, with the key `o_orderkey`."""
        raise NotImplementedError

    def upsert(self, batch: Path) -> float:
        """The seconds that an upsert of a Parquet file's rows into that table takes."""
        raise NotImplementedError

    def total(self) -> tuple[float, Rows]:
        """The seconds that its count and its sum of `o_totalprice` take, and those."""
        raise NotImplementedError

    def get(self, key: int) -> tuple[float, str]:
        """The seconds that reading one whole row of it takes, and its `o_totalprice`."""
        raise NotImplementedError

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        """The seconds of each of so many one-row commits to a new table, and its rows afterwards."""
        raise NotImplementedError

    def append_in_bucket(self, url: str, count: int) -> float:
        """The seconds of so many one-row commits to the table at `url`, which is made if there is none."""
        raise NotImplementedError

    def open_in_bucket(self, url: str, count: int) -> float:
        """The seconds that opening it takes, after so many such commits."""
        raise NotImplementedError

    def load_in_pieces(self, source: Path, count: int) -> int:
        """Makes a table of `source`, which has the columns of orders, in so many files. Returns their number."""
        raise NotImplementedError

    def optimize(self) -> tuple[float, int]:
        """The seconds that compacting it takes, and its files afterwards."""
        raise NotImplementedError


def able_to(method: str) -> list[str]:
    """The engines whose adapters have `method`, ours first. They are not imported: some need their own Python."""

    def has_it(module: Path) -> bool:
        adapters = (node for node in ast.parse(module.read_text()).body if getattr(node, "name", "") == "Adapter")
        return any(
            getattr(node, "name", "") == method for adapter in adapters for node in ast.iter_child_nodes(adapter)
        )

    names = [module.stem for module in Path(__file__).parent.glob("*.py") if has_it(module)]
    return sorted(names, key=lambda name: (name != "lakebed", name))


TOTAL = "SELECT count(*), sum(o_totalprice) FROM t"
T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def time_each(work: Callable[[int], object], count: int) -> list[float]:
    return [timed(partial(work, number))[0] for number in range(count)]


def as_text(rows: list[tuple[object, ...]]) -> Rows:
    return [[None if value is None else str(value) for value in row] for row in rows]
