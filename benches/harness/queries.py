"""TPC-H, and the way that any queries are raced: the best of several rounds, with the engines taking turns."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from .bench import Bench, through_api
from .engines import TABLES, Rows, Tables, able_to
from .engines.lakebed import Shell, load_tables
from .report import MEBIBYTE, Figure
from .worker import OwnMemory, Worker

REFERENCE = "duckdb"
# The targets name these, and the others take long at the larger scale.
MAIN_PEERS = ["duckdb", "polars"]


@dataclass(frozen=True)
class Suite:
    title: str
    queries: dict[str, str]
    tolerances: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For the queries that need more than the engine's own tolerance."""


def tables_in(folder: Path) -> Tables:
    return {file.stem: [file] for file in sorted(folder.glob("*.parquet"))}


def tpch(bench: Bench, scale: float) -> Suite:
    return Suite(
        f"TPC-H at scale {scale:g}", {f"Q{number}": bench.query_text(number, scale) for number in bench.queries}
    )


def same_value(found: str | None, expected: str | None, tolerance: tuple[float, float]) -> bool:
    if found == expected or not found or not expected:
        # CSV, through which our rows come, shows no difference between NULL and the empty string.
        return (found or None) == (expected or None)
    try:
        return math.isclose(float(found), float(expected), rel_tol=tolerance[0], abs_tol=tolerance[1])
    except ValueError:
        return False


def check(engine: str, query: str, found: Rows, expected: Rows, tolerance: tuple[float, float] = (1e-12, 1e-6)) -> None:
    if query == "Q11":
        # Its order leaves ties open.
        found, expected = (sorted(rows, key=lambda row: row[0] or "") for rows in (found, expected))
    if len(found) != len(expected):
        raise RuntimeError(f"{engine} gives {len(found)} rows for {query}, and {REFERENCE} {len(expected)}")
    for ours, theirs in zip(found, expected, strict=True):
        if not all(same_value(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)):
            raise RuntimeError(f"{engine} gives {ours} in {query}, and {REFERENCE} {theirs}")


@dataclass(frozen=True)
class Race:
    """For each query, a figure of each worker. Ours is the first."""

    figures: dict[str, list[Figure]]

    def among(self, places: list[int]) -> "Race":
        return Race({query: [figures[place] for place in places] for query, figures in self.figures.items()})

    def sums(self) -> list[Figure]:
        columns = zip(*self.figures.values(), strict=True)
        return [Figure(own[0].name, sum(figure.value for figure in own), own[0].peak_bytes) for own in columns]

    def score(self, bench: Bench, title: str, target: float, target_of_each: float | None = None) -> None:
        bench.report.score(f"{title}, all queries", self.sums(), target)
        if target_of_each:
            query = max(self.figures, key=lambda query: ratio(self.figures[query]))
            bench.report.score(f"{title}, the worst: {query}", self.figures[query], target_of_each)


def ratio(figures: list[Figure]) -> float:
    return figures[0].value / min(figure.value for figure in figures[1:])


def race(bench: Bench, suite: Suite, workers: list[Worker]) -> Race:
    reference = next((place for place, worker in enumerate(workers) if worker.name == REFERENCE), None)
    if reference is None:
        raise RuntimeError(f"{REFERENCE} must be among the peers, to check the answers")
    best = {query: [math.inf] * len(workers) for query in suite.queries}
    for query, times in best.items():
        for _ in range(bench.rounds):
            results = [worker.call("query", query, suite.queries[query]) for worker in workers]
            for place, (seconds, rows) in enumerate(results):
                tolerance = suite.tolerances.get(query, workers[place].tolerance)
                check(workers[place].name, query, rows, results[reference][1], tolerance)
                times[place] = min(times[place], seconds)
    outcome = Race({query: list(map(Worker.figure, workers, times)) for query, times in best.items()})
    table = [
        [query, *(f"{1000 * figure.value:,.1f}" for figure in figures), f"{ratio(figures):.2f}"]
        for query, figures in [*outcome.figures.items(), ("sum", outcome.sums())]
    ]
    table.append(["peak MiB", *(f"{worker.peak_bytes() // MEBIBYTE:,}" for worker in workers), ""])
    bench.report.table(suite.title, ["ms", *(worker.label for worker in workers), "ratio to the best"], table)
    return outcome


def run_at(bench: Bench, scale: float, engines: list[str]) -> None:
    suite, again = tpch(bench, scale), [name for name in engines if name in MAIN_PEERS]
    with bench.workers(engines + again, scale) as workers:
        for worker in workers[: len(engines)]:
            worker.call("prepare_queries", bench.tables(scale))
        for worker in workers[len(engines) :]:
            worker.call("prepare_queries", workers[0].call("files_of", TABLES))
            worker.label += " on our files"
        outcome = race(bench, suite, workers)
    outcome.among([*range(len(engines))]).score(bench, suite.title, 0.6, 1.2)
    outcome.among([0, *range(len(engines), len(workers))]).score(bench, suite.title, 0.9)


def run(bench: Bench) -> None:
    run_at(bench, bench.scale, bench.engines(able_to("query")))


def run_large(bench: Bench) -> None:
    run_at(bench, 10 * bench.scale, bench.engines(able_to("query") if bench.peers else ["lakebed", *MAIN_PEERS]))


def run_through_api(bench: Bench) -> None:
    """Query 6's filter and columns through `lakebed-table`, beside the query itself."""
    lake, sql = bench.folder(), bench.query_text(6, bench.scale)
    load_tables(lake, bench.data(bench.scale), ["lineitem"])
    shell = Shell(lake, "--threads", str(bench.threads))
    results = [shell.run(sql) for _ in range(5 * bench.rounds)]
    through_sql = Figure("our SQL", min(seconds for seconds, _ in results), shell.peak_bytes())
    shell.close()
    rounds, peak = through_api("q6", lake, bench.threads, 5 * bench.rounds)
    check("lakebed", "Q6", [[str(min(rounds)[1])]], results[0][1])
    bench.report.score("Q6 through lakebed-table", [Figure("lakebed", min(rounds)[0], peak), through_sql], 1.1)


def run_within_budget(bench: Bench) -> None:
    lake, scale, total = bench.folder(), 10 * bench.scale, 0.0
    load_tables(lake, bench.data(scale), TABLES)
    shell = Shell(lake, "--threads", str(bench.threads), "--memory-limit", "1GB")
    with bench.worker(REFERENCE) as reference, OwnMemory(shell.process.pid) as memory:
        reference.call("prepare_queries", bench.tables(scale))
        for query, sql in tpch(bench, scale).queries.items():
            seconds, rows = shell.run(sql)
            check("lakebed", query, rows, reference.call("query", query, sql)[1])
            total += seconds
    shell.close()
    row = [f"{total:.1f}", str(memory.peak_bytes // MEBIBYTE)]
    bench.report.table(f"TPC-H within 1 GiB, scale {scale:g}", ["seconds", "peak MiB, mapped files aside"], [row])
