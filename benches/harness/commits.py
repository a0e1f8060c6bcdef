"""Small commits, and what a long history or many files cost a new process."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median

from .bench import Bench, through_api
from .engines import able_to, timed
from .engines.lakebed import Shell
from .report import MEBIBYTE, Figure

FILES_PER_DAY = 100


def scaled(bench: Bench, count: int) -> int:
    return max(int(count * min(bench.scale, 1)), 10)


def summary(label: str, times: list[float]) -> list[str]:
    return [label, f"{1000 * median(times):.2f}", f"{1000 * mean(times):.2f}"]


def run(bench: Bench) -> None:
    count, best, peaks = scaled(bench, 300), dict[str, list[float]](), {}
    for engine in bench.engines(able_to("commit_rows")) * bench.rounds:
        with bench.worker(engine) as worker:
            times, rows = worker.call("commit_rows", count)
            if rows != count:
                raise RuntimeError(f"{engine} has {rows} rows after {count} commits")
            best[worker.label] = min(best.get(worker.label, times), times, key=median)
            peaks[worker.label] = worker.peak_bytes()
    table = [[*summary(label, times), str(peaks[label] // MEBIBYTE)] for label, times in best.items()]
    bench.report.table(f"{count} commits of one row", ["ms", "median", "mean", "peak MiB"], table)
    figures = [Figure(label, median(times), peaks[label]) for label, times in best.items()]
    bench.report.score("A durable row through SQL", figures, 0.7)


def run_through_api(bench: Bench) -> None:
    count = scaled(bench, 20_000)
    turns, peak = through_api("commits", bench.folder(), count)
    ours, disk = (list(column) for column in zip(*turns, strict=True))
    parts = [("first tenth", slice(count // 10)), ("last tenth", slice(-count // 10, None))]
    table = [
        summary(f"{name}, {part}", times[rounds])
        for part, rounds in parts
        for name, times in [("lakebed-table", ours), ("synced put", disk)]
    ]
    title = f"{count:,} commits of one row through the API, in turns with the disk"
    bench.report.table(title, ["ms", "median", "mean"], table)
    figures = [Figure("lakebed", median(ours), peak), Figure("the disk's synced put", median(disk))]
    bench.report.score("A durable row through the API", figures, 1.3)
    runs = [[through_api("commit-rate", bench.folder(), count, n) for n in [16, 1]] for _ in range(bench.rounds)]
    bests = [min(own) for own in zip(*runs, strict=True)]
    figures = [Figure("one thread", rounds[0][0] / count, peak) for rounds, peak in bests]
    bench.report.score("Time for each commit from 16 threads", figures, 1 / 8)


def insert_rows(shell: Shell, count: int) -> None:
    for number in range(count):
        shell.run(f"INSERT INTO t VALUES ({number}, 'one row')")


def run_from_processes(bench: Bench) -> None:
    count, rates = scaled(bench, 200), {}
    for processes in [1, 2, 4, 8]:
        folder = bench.folder()
        shells = [Shell(f"{bench.bucket}/{folder.name}" if bench.bucket else folder) for _ in range(processes)]
        shells[0].run("CREATE TABLE t (id BIGINT, note STRING)")
        with ThreadPoolExecutor(processes) as pool:
            start = time.perf_counter()
            list(pool.map(partial(insert_rows, count=count), shells))
            rates[f"{processes} at once"] = f"{processes * count / (time.perf_counter() - start):.0f}"
        if shells[0].run("SELECT count(id) FROM t")[1] != [[str(processes * count)]]:
            raise RuntimeError("the table has other rows than were committed")
        for shell in shells:
            shell.close()
    bench.report.table(
        f"Commits in a second from processes, to {bench.bucket or 'a folder'}", [*rates], [[*rates.values()]]
    )


def first_query(bench: Bench, lake: Path, sql: str, expected: int) -> tuple[float, int]:
    """The best time of a statement that is the first of its process to use the table, and the peak memory."""
    results = []
    for _ in range(5 * bench.rounds):
        shell = Shell(lake, "--threads", str(bench.threads))
        shell.run("SELECT count(*) FROM range(1) WHERE id = 0")
        results.append(shell.run(sql))
        peak = shell.peak_bytes()
        shell.close()
    if any(rows != [[str(expected)]] for _, rows in results):
        raise RuntimeError(f"{sql} gives {results[0][1]}, and not {expected}")
    return min(seconds for seconds, _ in results), peak


def whole_process(lake: Path, expected: int) -> float:
    command = [os.environ["LAKEBED"], "sql", str(lake), "--format", "csv", "-c", "SELECT count(*) FROM t"]
    seconds, output = timed(lambda: subprocess.check_output(command, text=True))
    if int(output.split()[-1]) != expected:
        raise RuntimeError(f"the table has {output} rows, and not {expected}")
    return seconds


def report(label: str, seconds: list[float]) -> list[str]:
    return [label, *(f"{1000 * each:.2f}" for each in seconds), f"{seconds[1] / seconds[0]:.2f}"]


def run_history(bench: Bench) -> None:
    counts, opening, counting, peaks = [scaled(bench, 100), scaled(bench, 20_000)], [], [], []
    for count in counts:
        lake = bench.folder()
        through_api("commit-rate", lake, count, 1)
        rounds, peak = through_api("open", lake, 10 * bench.rounds)
        seconds, rows = min(rounds)
        if rows != count:
            raise RuntimeError(f"the table has {rows} rows after {count} commits")
        opening.append(seconds)
        peaks.append(peak)
        counting.append(min(whole_process(lake, count) for _ in range(10 * bench.rounds)))
    table = [report("open and count through the API", opening), report("a `lakebed sql` that counts", counting)]
    figures = [Figure("lakebed", opening[1], peaks[1]), Figure(f"after {counts[0]:,}", opening[0], peaks[0])]
    bench.report.score(f"Open and count after {counts[1]:,} commits", figures, 2)
    bench.report.table("A long history", ["ms", *(f"{count:,} commits" for count in counts), "ratio"], table)


def run_files(bench: Bench) -> None:
    all_days, times = [10, scaled(bench, 1000)], []
    for days in all_days:
        lake, rows = bench.folder(), 2000
        shell = Shell(lake)
        shell.run(
            "CREATE TABLE t (ts TIMESTAMP, id BIGINT) PARTITIONED BY (days(ts)) "
            f"CLUSTERED BY (id) INTO {FILES_PER_DAY} BUCKETS PROPERTIES ('max_inline_size' = '0')"
        )
        for first in range(0, days, 10):
            shell.run(
                f"INSERT INTO t SELECT date_add(DATE '2024-01-01', id DIV {rows}), id % {rows} "
                f"FROM range({first * rows}, {(first + 10) * rows})"
            )
        shell.close()
        query = "SELECT sum(id) FROM t WHERE ts >= '2024-01-05' AND ts < '2024-01-06'"
        times.append(first_query(bench, lake, query, sum(range(rows))))
    few, many = (f"{days * FILES_PER_DAY:,} files" for days in all_days)
    bench.report.score(
        f"A first query of one day among {many}", [Figure("lakebed", *times[1]), Figure(few, *times[0])], 3
    )
