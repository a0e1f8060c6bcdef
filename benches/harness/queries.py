"""TPC-H queries: the best of several rounds, with the engines taking turns."""

import math
from contextlib import ExitStack

from .bench import Bench, print_table
from .engines import Rows
from .worker import MEBIBYTE

ENGINES = ["lakebed", "duckdb", "polars"]
REFERENCE = "duckdb"
# Lakebed rounds quotients to six places. Polars rounds each product to two, which adds up.
TOLERANCES = {"lakebed": (1e-12, 1e-6), "duckdb": (0.0, 0.0), "polars": (1e-5, 0.02)}


def same_value(found: str | None, expected: str | None, tolerance: tuple[float, float]) -> bool:
    if found == expected or found is None or expected is None:
        return found == expected
    try:
        return math.isclose(float(found), float(expected), rel_tol=tolerance[0], abs_tol=tolerance[1])
    except ValueError:
        return False


def check(engine: str, number: int, found: Rows, expected: Rows) -> None:
    if number == 11:
        # Its order leaves ties open.
        found, expected = (sorted(rows, key=lambda row: row[0] or "") for rows in (found, expected))
    if len(found) != len(expected):
        raise RuntimeError(f"{engine} gives {len(found)} rows for query {number}, and {REFERENCE} {len(expected)}")
    for ours, theirs in zip(found, expected, strict=True):
        if not all(same_value(a, b, TOLERANCES[engine]) for a, b in zip(ours, theirs, strict=True)):
            raise RuntimeError(f"{engine} gives {ours} in query {number}, and {REFERENCE} {theirs}")


def report_row(label: str, seconds: list[float]) -> list[str]:
    return [label, *(f"{1000 * time:.1f}" for time in seconds), f"{seconds[0] / min(seconds[1:]):.2f}"]


def run(bench: Bench, numbers: list[int]) -> None:
    with ExitStack() as stack:
        workers = [stack.enter_context(bench.worker(engine)) for engine in ENGINES]
        for worker in workers:
            worker.call("prepare_queries")
        best = {number: [math.inf] * len(workers) for number in numbers}
        for number, times in best.items():
            sql = bench.query_text(number)
            for _ in range(bench.rounds):
                results = [worker.call("query", number, sql) for worker in workers]
                for position, (seconds, rows) in enumerate(results):
                    check(ENGINES[position], number, rows, results[ENGINES.index(REFERENCE)][1])
                    times[position] = min(times[position], seconds)
        table = [report_row(f"Q{number}", times) for number, times in best.items()]
        table.append(report_row("sum", [sum(column) for column in zip(*best.values(), strict=True)]))
        table.append(["peak MiB", *(str(worker.peak_bytes() // MEBIBYTE) for worker in workers), ""])
        header = ["ms", *(f"{worker.name} {worker.version}" for worker in workers), "ratio to the faster peer"]
        print_table(f"TPC-H, scale {bench.scale:g}", header, table)
