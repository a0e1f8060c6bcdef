"""What more threads bring: two beside one, and an estimate for many more than the machine has."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


def pinned(shell: Shell, cores: slice) -> Shell:
    """The thread that gives a statement works beside the pool, so the threads alone set no limit."""
    for thread in Path(f"/proc/{shell.process.pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), sorted(os.sched_getaffinity(0))[cores])
    return shell


def side_by_side(shells: list[Shell], sql: str) -> float:
    """The time for each run of `sql` while all `shells` run it, and share nothing but the machine."""
    with ThreadPoolExecutor(len(shells)) as pool:
        return 1 / sum(1 / seconds for seconds, _ in pool.map(lambda shell: shell.run(sql), shells))


def measure(bench: Bench, title: str, lake: Path, statements: dict[str, str]) -> None:
    single, other, double, many = shells = [Shell(lake, "--threads", str(threads)) for threads in [1, 1, 2, MANY]]
    apart, rows = [pinned(single, slice(1)), pinned(other, slice(-1, None))], {}
    pinned(double, slice(2))
    for name, sql in statements.items():
        rounds = [(single.run(sql), double.run(sql), side_by_side(apart, sql)) for _ in range(bench.rounds)]
        ones, twos, pairs = zip(*rounds, strict=True)
        for _, found in [twos[0], many.run(sql)]:
            queries.check("lakebed with more threads", name, found, ones[0][1], (1e-9, 1e-9))
        estimate = min(with_a_core_each(partial(many.run, sql)) for _ in range(2))
        rows[name] = [min(run[0] for run in ones), min(run[0] for run in twos), min(pairs), estimate]
    sums = [sum(column) for column in zip(*rows.values(), strict=True)]
    table = [
        [name, f"{1000 * one:,.0f}", f"{one / two:.2f}", f"{one / pair:.2f}", f"{one / estimate:.0f}"]
        for name, (one, two, pair, estimate) in (rows | {"sum": sums} if len(rows) > 1 else rows).items()
    ]
    header = ["", "one, ms", "speed of two", "of two processes", f"of {MANY}, estimated"]
    bench.report.table(f"Threads: {title}", header, table)
    figures = [
        Figure("lakebed", sums[1], double.peak_bytes()),
        Figure("one thread", sums[0], single.peak_bytes()),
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
    source = f"SELECT * FROM read_parquet('{bench.data(bench.scale)}/lineitem.parquet')"
    shell = Shell(lake)
    shell.run(f"CREATE TABLE t PROPERTIES ('auto_compaction' = 'false') AS {source} LIMIT 0")
    shell.close()
    measure(bench, "loading lineitem", lake, {"load": f"INSERT INTO t {source}"})
