"""TPC-H queries: the best of several rounds, with the engines taking turns."""

import math
from contextlib import ExitStack

from .bench import Bench, print_table, through_api
from .engines import TABLES, Rows
from .engines.lakebed import Shell, load_tables
from .worker import MEBIBYTE, OwnMemory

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


def run(bench: Bench) -> None:
    with ExitStack() as stack:
        workers = [stack.enter_context(bench.worker(engine)) for engine in ENGINES]
        for worker in workers:
            worker.call("prepare_queries")
        best = {number: [math.inf] * len(workers) for number in bench.queries}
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


def run_through_api(bench: Bench) -> None:
    """Query 6's filter and columns through `lakebed-table`, beside the query itself."""
    lake, sql = bench.folder(), bench.query_text(6)
    load_tables(lake, bench.data(bench.scale), ["lineitem"])
    shell = Shell(lake, "--threads", str(bench.threads))
    results = [shell.run(sql) for _ in range(5 * bench.rounds)]
    shell.close()
    seconds, revenue = min(through_api("q6", lake, bench.threads, 5 * bench.rounds))
    check("lakebed", 6, [[str(revenue)]], results[0][1])
    row = report_row("Q6", [seconds, min(seconds for seconds, _ in results)])
    print_table(f"The API beside SQL, scale {bench.scale:g}", ["ms", "lakebed-table", "SQL", "ratio"], [row])


def run_within_budget(bench: Bench) -> None:
    lake, scale, total = bench.folder(), bench.scale, 0.0
    load_tables(lake, bench.data(scale), TABLES)
    shell = Shell(lake, "--threads", str(bench.threads), "--memory-limit", "1GB")
    with bench.worker(REFERENCE) as reference, OwnMemory(shell.process.pid) as memory:
        reference.call("prepare_queries")
        for number in bench.queries:
            seconds, rows = shell.run(bench.query_text(number))
            check("lakebed", number, rows, reference.call("query", number, bench.query_text(number))[1])
            total += seconds
    shell.close()
    row = [f"{total:.1f}", str(memory.peak_bytes // MEBIBYTE)]
    print_table(f"TPC-H within 1 GiB, scale {scale:g}", ["seconds", "peak MiB, mapped files aside"], [row])
