"""The harness's command line."""

import argparse
import os
import tempfile
from pathlib import Path

from . import loading, queries
from .bench import Bench


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description="Runs Lakebed beside its peers.")
    parser.add_argument(
        "--only", choices=["queries", "load", "memory"], action="append", help="a workload (default: all)"
    )
    parser.add_argument("--queries", type=int, nargs="+", default=range(1, 23), metavar="N", help="TPC-H queries (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="the TPC-H scale factor (default: 1)")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for every engine (default: all cores)")
    parser.add_argument("--rounds", type=int, default=3, help="the best of so many counts (default: 3)")
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.target / "bench") as scratch:
        bench = Bench(arguments.target, Path(scratch), arguments.scale, arguments.threads, arguments.rounds)
        workloads = {
            "queries": lambda: queries.run(bench, arguments.queries),
            "load": lambda: loading.run(bench),
            "memory": lambda: loading.run_within_budget(bench),
        }
        print(f"{bench.threads} threads, best of {bench.rounds}")
        for name in arguments.only or workloads:
            workloads[name]()


main()
