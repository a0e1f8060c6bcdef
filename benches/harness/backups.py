"""Backups and restores beside `cp -r`."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from .bench import Bench
from .engines.lakebed import Shell, load_tables
from .report import MEBIBYTE, Figure

TOTAL = "SELECT count(*), sum(l_extendedprice) FROM lineitem"


def seconds(*command: object) -> float:
    """The time of a command, and of making what it has written durable."""
    os.sync()
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    os.sync()
    return time.perf_counter() - start


def run_sql(lake: Path, sql: str) -> object:
    shell = Shell(lake)
    rows = shell.run(sql)[1]
    shell.finish()
    return rows


def one_round(bench: Bench, lake: Path) -> dict[str, float]:
    copy, backup, restored = (bench.folder() for _ in range(3))
    lakebed, threads = os.environ["LAKEBED"], f"--threads={bench.threads}"
    times = {"cp -r": seconds("cp", "-r", "--reflink=never", lake, copy)}
    times["first backup"] = seconds(lakebed, "backup", lake, backup, threads)
    run_sql(lake, "UPDATE lineitem SET l_extendedprice = l_extendedprice + 1 WHERE l_partkey % 1000 = 7")
    times["next backup"] = seconds(lakebed, "backup", lake, backup, threads)
    times["restore"] = seconds(lakebed, "restore", backup, restored, threads)
    if run_sql(restored, TOTAL) != run_sql(lake, TOTAL):
        raise RuntimeError("the restored lake differs from the original")
    for folder in (copy, backup, restored):
        shutil.rmtree(folder)
    return times


def run(bench: Bench) -> None:
    lake = bench.folder()
    load_tables(lake, bench.data(10 * bench.scale), ["lineitem", "orders"])
    size = sum(path.stat().st_size for path in lake.rglob("*") if path.is_file())
    rounds = [one_round(bench, lake) for _ in range(bench.rounds)]
    best = {name: min(times[name] for times in rounds) for name in rounds[0]}
    for name, target in {"first backup": 2, "next backup": 0.1, "restore": 2}.items():
        bench.report.score(name.capitalize(), [Figure("lakebed", best[name]), Figure("cp -r", best["cp -r"])], target)
    title = f"Copies of a lake of {size / MEBIBYTE:,.0f} MiB, s; the next backup follows an UPDATE of 0.1% of lineitem"
    bench.report.table(title, list(best), [[f"{time:.3g}" for time in best.values()]])
