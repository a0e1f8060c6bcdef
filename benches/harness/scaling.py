"""What more threads bring: two beside one, and an estimate for many more than the machine has."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import queries, weblog
from .bench import Bench
from .engines import TABLES
from .engines.lakebed import Shell, load_log, load_tables
from .report import Figure

MANY = 64


def runnable_threads() -> int:
    """Of the whole machine, which must be idle otherwise, and without the one that asks."""
    return int(Path("/proc/loadavg").read_bytes().split()[3].split(b"/")[0]) - 1


def with_a_core_each(work: Callable[[], object]) -> float:
    """The time that `work` would take if each of its threads had a core.

    While n threads share c cores, n cores would be n/c times as fast. A serial stage, a contended lock and work
    that grows with the threads all show. The limits of memory bandwidth and of shared cache lines do not.
    """
    cores, seconds = len(os.sched_getaffinity(0)), 0.0
    thread, last = threading.Thread(target=work), time.perf_counter()
    thread.start()
    while thread.is_alive():
        time.sleep(0.0005)
        now = time.perf_counter()
        seconds, last = seconds + (now - last) * cores / min(max(runnable_threads(), cores), max(MANY, cores)), now
    return seconds


def measure(bench: Bench, title: str, lake: Path, statements: dict[str, str]) -> None:
    shells, rows = [Shell(lake, "--threads", str(threads)) for threads in [1, 2, MANY]], {}
    # The thread that gives a statement works beside the pool.
    for shell, cores in zip(shells, [1, 2], strict=False):
        for thread in Path(f"/proc/{shell.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), sorted(os.sched_getaffinity(0))[:cores])
    for name, sql in statements.items():
        rounds = [[shell.run(sql) for shell in shells[:2]] for _ in range(bench.rounds)]
        for _, found in [rounds[0][1], shells[2].run(sql)]:
            queries.check("lakebed with more threads", name, found, rounds[0][0][1], (1e-9, 1e-9))
        one, two = (min(results[place][0] for results in rounds) for place in (0, 1))
        rows[name] = [one, two, min(with_a_core_each(partial(shells[2].run, sql)) for _ in range(2))]
    sums = [sum(column) for column in zip(*rows.values(), strict=True)]
    table = [
        [name, f"{1000 * one:,.0f}", f"{one / two:.2f}", f"{one / many:.0f}"]
        for name, (one, two, many) in (rows | {"sum": sums} if len(rows) > 1 else rows).items()
    ]
    bench.report.table(f"Threads: {title}", ["", "one, ms", "speed of two", f"of {MANY}, estimated"], table)
    figures = [
        Figure("lakebed", sums[1], shells[1].peak_bytes()),
        Figure("one thread", sums[0], shells[0].peak_bytes()),
    ]
    bench.report.score(f"Two threads: {title}", figures, 1 / 1.8)
    for shell in shells:
        shell.close()


def run(bench: Bench) -> None:
    lake, scale = bench.folder(), 10 * bench.scale
    load_tables(lake, bench.data(scale), TABLES)
    suite = queries.tpch(bench, scale)
    measure(bench, suite.title, lake, suite.queries)
    load_log(lake, weblog.generate(bench))
    measure(bench, "the web log", lake, weblog.QUERIES)
    load = f"CREATE OR REPLACE TABLE t AS SELECT * FROM read_parquet('{bench.data(bench.scale)}/lineitem.parquet')"
    measure(bench, "loading lineitem", lake, {"load": load})
