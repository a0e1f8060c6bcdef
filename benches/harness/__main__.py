"""The harness's command line."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import (
    access,
    backups,
    bandwidth,
    branches,
    bucket,
    commits,
    growth,
    idle,
    limit,
    loading,
    planning,
    queries,
    refresh,
    scaling,
    server,
    shapes,
    syncs,
    tpcds,
    upkeep,
    upserts,
    weblog,
)
from .bench import Bench
from .publish import publish
from .report import scoreboard

WORKLOADS: dict[str, Callable[[Bench], None]] = {
    "queries": queries.run,
    "queries-large": queries.run_large,
    "weblog": weblog.run,
    "tpcds": tpcds.run,
    "shapes": shapes.run,
    "planning": planning.run,
    "access": access.run,
    "server": server.run,
    "syncs": syncs.run,
    "idle": idle.run,
    "growth": growth.run,
    "query-api": queries.run_through_api,
    "query-memory": queries.run_within_budget,
    "limit": limit.run,
    "load": loading.run,
    "load-csv": loading.run_from_csv,
    "load-memory": loading.run_within_budget,
    "upsert": upserts.run,
    "upsert-python": upserts.run_from_python,
    "upsert-memory": upserts.run_from_cold_start,
    "commit": commits.run,
    "commit-api": commits.run_through_api,
    "commit-processes": commits.run_from_processes,
    "history": commits.run_history,
    "files": commits.run_files,
    "bucket-queries": bucket.run_queries,
    "bucket-commits": bucket.run_commits,
    "optimize": upkeep.run_optimize,
    "small-upserts": upkeep.run_small_upserts,
    "refresh": refresh.run,
    "branches": branches.run,
    "backups": backups.run,
    "threads": scaling.run,
    "bandwidth": bandwidth.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description="Runs Lakebed beside its peers.")
    parser.add_argument("--only", choices=WORKLOADS, nargs="+", action="extend", help="workloads (default: all)")
    parser.add_argument(
        "--queries", type=int, nargs="+", default=range(1, 23), metavar="N", help="TPC-H queries (default: all)"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="of TPC-H; some workloads take ten times it (default: 1)"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for every engine (default: all cores)")
    parser.add_argument("--rounds", type=int, default=3, help="the best of so many counts (default: 3)")
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="engines to run beside (default: all)")
    parser.add_argument("--bucket", metavar="URL", help="where commit-processes leaves its lakes (default: a folder)")
    parser.add_argument("--publish", action="store_true", help="write the results into docs/results.md and .svg")
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    given = parser.parse_args()
    print(f"{given.threads} threads, best of {given.rounds}")
    for name in given.only or WORKLOADS:
        with tempfile.TemporaryDirectory(dir=given.target / "bench") as scratch:
            settings = (given.scale, given.threads, given.rounds, given.queries, given.peers, given.bucket)
            bench = Bench(given.target, Path(scratch), *settings)
            WORKLOADS[name](bench)
        if bench.report.scores:
            print("\n" + scoreboard(bench.report.scores), end="", flush=True)
        if given.publish:
            publish(name, bench.report, given.threads, list(WORKLOADS))


main()
