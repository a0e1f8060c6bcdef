"""A lake in a bucket that is 30 ms away: queries with and without a cache, opening, and commits."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .bench import Bench, through_api
from .commits import scaled
from .engines import TABLES, Rows, Tables, timed
from .engines.lakebed import Shell, load_tables
from .queries import check, tpch
from .report import Figure
from .store import DELAY_MILLISECONDS, Store, Traffic, distant_store, environment

LAKE = "s3://bucket/lake"
READERS = ["polars", "duckdb_httpfs"]
DAYS = 365
SUM = "SELECT sum(id) FROM days"
WRITERS = 6
# Longer than a process trusts what it has seen of the log.
PAUSE_SECONDS = 0.15
ROUND_TRIP = Figure("a round trip", DELAY_MILLISECONDS / 1000)
KINDS = ["GET", "LIST", "PUT", "DELETE"]


@dataclass(frozen=True)
class Cost:
    """What one engine needed for some work, which it did `times` times."""

    label: str
    seconds: float
    traffic: Traffic
    peak_bytes: int | None = None
    times: int = 1

    def figure(self) -> Figure:
        return Figure(self.label, self.seconds / self.times, self.peak_bytes)

    def cells(self) -> list[str]:
        seconds, traffic = self.seconds / self.times, self.traffic
        counts = [f"{traffic.count(kind) / self.times:,.{0 if self.times == 1 else 2}f}" for kind in KINDS]
        sizes = [f"{size / self.times / 1000:,.1f}" for size in (traffic.received_bytes, traffic.sent_bytes)]
        return [self.label, f"{1000 * seconds:,.0f}", f"{seconds / ROUND_TRIP.value:,.2f}", *counts, *sizes]


class Workload:
    def __init__(self, bench: Bench, store: Store) -> None:
        self.bench, self.store = bench, store
        self.rows: list[list[str]] = []
        self.files: Tables = {}

    def best(self, work: str, measure: Callable[[], Cost]) -> Figure:
        """The best round of `measure`. Its requests go into the table, and into a file beside the data."""
        cost = min((measure() for _ in range(self.bench.rounds)), key=lambda cost: cost.seconds)
        self.rows.append([work, *cost.cells()])
        traces = self.bench.target / "bench" / "traces"
        traces.mkdir(exist_ok=True)
        (traces / f"{work}, {cost.label}.txt").write_text("\n".join(cost.traffic.requests) + "\n")
        return cost.figure()

    def shell(self, lake: Path | str, cache: Path | None = None) -> Shell:
        """A new process that has opened `lake`. Its cache on disk is empty, unless one is given."""
        with environment(LAKEBED_CACHE_DIR=str(cache or self.bench.folder())):
            return Shell(lake, "--threads", str(self.bench.threads))

    def prepare(self) -> None:
        bench = self.bench
        with environment(**self.store.nearby(bench.folder())):
            load_tables(LAKE, bench.data(bench.scale), TABLES)
            shell = Shell(LAKE)
            shell.run("SET auto_compaction = false")
            shell.run(
                "CREATE TABLE days PARTITIONED BY (day) PROPERTIES ('max_inline_size' = '0') AS SELECT "
                f"id, date_add(DATE '2025-01-01', id % {DAYS}) AS day FROM range({DAYS * scaled(bench, 1000)})"
            )
            # The peers read this table first, so that their clients are as ready as that of a lake that is open.
            shell.run("CREATE TABLE warm_up AS SELECT * FROM range(1)")
            for table in [*TABLES, "days", "warm_up"]:
                shell.run(f"EXPORT TABLE {table} TO ICEBERG")
                self.files[table] = [
                    f"{LAKE}/{path}" for (path,) in shell.run(f"SELECT file_path FROM {table}$files")[1]
                ]
            shell.finish()

    def ours(self, queries: dict[str, str], expected: dict[str, Rows], shell: Shell) -> Cost:
        """The time of `queries` in `shell`, which then ends. The harness's own statements are not counted."""
        seconds, requests, sizes = 0.0, [], [0, 0]
        for name, sql in queries.items():
            self.store.traffic()
            seconds += shell.send(sql)
            traffic = self.store.traffic()
            requests += traffic.requests
            sizes = [sizes[0] + traffic.sent_bytes, sizes[1] + traffic.received_bytes]
            check("lakebed", name, shell.rows(), expected[name])
        cost = Cost("lakebed", seconds, Traffic(requests, *sizes), shell.peak_bytes())
        shell.finish()
        return cost

    def theirs(self, engine: str, queries: dict[str, str], expected: dict[str, Rows]) -> Cost:
        with self.bench.worker(engine) as worker:
            worker.call("prepare_queries", self.files)
            worker.call("sum_of_ids", "warm_up")
            self.store.traffic()
            seconds = 0.0
            for name, sql in queries.items():
                spent, rows = worker.call("sum_of_ids", "days") if sql == SUM else worker.call("query", name, sql)
                check(engine, name, rows, expected[name], worker.tolerance)
                seconds += spent
            return Cost(worker.label, seconds, self.store.traffic(), worker.peak_bytes())

    def cold(self, work: str, queries: dict[str, str], expected: dict[str, Rows]) -> dict[str, Figure]:
        figures = {"lakebed": self.best(work, lambda: self.ours(queries, expected, self.shell(LAKE)))}
        for engine in self.bench.engines(READERS):
            figures[engine] = self.best(work, partial(self.theirs, engine, queries, expected))
        return figures

    def run_queries(self) -> None:
        bench, score = self.bench, self.bench.report.score
        suite, q6 = tpch(bench, bench.scale).queries, {"Q6": bench.query_text(6, bench.scale)}
        with bench.worker("duckdb") as reference:
            reference.call("prepare_queries", bench.tables(bench.scale))
            expected = {name: reference.call("query", name, sql)[1] for name, sql in (suite | q6).items()}
        expected["sum"] = [[str(sum(range(DAYS * scaled(bench, 1000))))]]
        for work, queries, target in [("Q6", q6, 1.0), (f"a sum over {DAYS} small files", {"sum": SUM}, 0.5)]:
            figures = self.cold(f"{work}, cold", queries, expected)
            score(f"Bucket: {work}, cold", [figures[name] for name in bench.engines(["lakebed", "polars"])], target)
        score("Bucket: TPC-H, cold", list(self.cold("TPC-H, cold", suite, expected).values()), 0.6)

        cache, local = bench.folder(), bench.folder()
        load_tables(local, bench.data(bench.scale), TABLES)
        self.ours(suite | q6, expected, self.shell(LAKE, cache))
        work = "TPC-H again, in a new process"
        again = self.best(work, lambda: self.ours(suite, expected, self.shell(LAKE, cache)))
        at_home = self.best("TPC-H on a local lake", lambda: self.ours(suite, expected, self.shell(local)))
        score(f"Bucket: {work}", [again, Figure("a local lake", at_home.value, at_home.peak_bytes)], 1.3)

        def cached() -> Cost:
            shell = self.shell(LAKE, cache)
            shell.run(q6["Q6"])
            return self.ours(q6, expected, shell)

        score("Bucket: Q6, cached", [self.best("Q6, cached", cached), ROUND_TRIP], 1.3)

    def new_lake(self, tables: list[str], rows: int = 0) -> str:
        lake = f"s3://bucket/{self.bench.folder().name}"
        with environment(**self.store.nearby(self.bench.folder())):
            shell = Shell(lake)
            shell.run("SET auto_compaction = false")
            for table in tables:
                shell.run(f"CREATE TABLE {table} (id BIGINT, note STRING)")
                insert(shell, table, rows)
            shell.finish()
        return lake

    def open_and_count(self, lake: str, commits: int) -> Cost:
        with environment(LAKEBED_CACHE_DIR=str(self.bench.folder())):
            self.store.traffic()
            [[seconds, rows]], peak = through_api("open", lake, 1)
        if rows != commits:
            raise RuntimeError(f"the table has {rows} rows after {commits} commits")
        return Cost("lakebed", seconds, self.store.traffic(), peak)

    def inserts(self, tables: list[str], count: int, pause: float = 0) -> Cost:
        """One process for each of `tables` inserts so many rows, one at a time."""
        lake = self.new_lake(sorted(set(tables)))
        shells = [self.shell(lake) for _ in tables]
        self.store.traffic()
        with ThreadPoolExecutor(len(shells)) as pool:
            work = partial(insert, count=count, pause=pause)
            elapsed, spent = timed(lambda: list(pool.map(work, shells, tables)))
        seconds = elapsed if len(shells) > 1 else spent[0]
        cost = Cost("lakebed", seconds, self.store.traffic(), shells[0].peak_bytes(), count * len(shells))
        for shell in shells:
            shell.close()
        shell = self.shell(lake)
        for table in set(tables):
            if shell.run(f"SELECT count(note) FROM {table}")[1] != [[str(count * tables.count(table))]]:
                raise RuntimeError(f"{table} has other rows than were committed")
        shell.close()
        return cost

    def delta(self, method: str, table: str, count: int, times: int) -> Cost:
        with self.bench.worker("deltars") as worker:
            self.store.traffic()
            seconds = worker.call(method, table, count)
            return Cost(worker.label, seconds, self.store.traffic(), worker.peak_bytes(), times)

    def run_commits(self) -> None:
        bench, score = self.bench, self.bench.report.score
        commits, work = scaled(bench, 55), "open and count"
        delta = f"s3://bucket/{bench.folder().name}"
        for _ in bench.engines(["deltars"]):
            with environment(**self.store.nearby(bench.folder())):
                self.delta("append_in_bucket", delta, commits, commits)
        opening = self.best(work, partial(self.open_and_count, self.new_lake(["t"], commits), commits))
        score(f"Bucket: {work}, after {commits} commits", [opening, ROUND_TRIP], 6)
        for _ in bench.engines(["deltars"]):
            self.best("open", partial(self.delta, "open_in_bucket", delta, commits, 1))
        many = scaled(bench, 2000)
        self.best(f"{work}, after {many:,} commits", partial(self.open_and_count, self.new_lake(["t"], many), many))

        count, work = scaled(bench, 128), "a one-row INSERT"
        score(f"Bucket: {work}", [self.best(work, partial(self.inserts, ["t"], count)), ROUND_TRIP], 2.4)
        self.best(f"{work} after a pause", partial(self.inserts, ["t"], scaled(bench, 20), PAUSE_SECONDS))
        for _ in bench.engines(["deltars"]):
            self.best(work, partial(self.delta, "append_in_bucket", delta, scaled(bench, 20), scaled(bench, 20)))

        count, work = scaled(bench, 50), f"each commit of {WRITERS} processes"
        own_tables = [f"t{number}" for number in range(WRITERS)]
        score(f"Bucket: {work}", [self.best(work, partial(self.inserts, own_tables, count)), ROUND_TRIP], 1.5)
        self.best(f"{work} to one table", partial(self.inserts, ["t"] * WRITERS, count))


def insert(shell: Shell, table: str, count: int, pause: float = 0) -> float:
    """The seconds that so many INSERTs of one row take, without the pauses before them."""
    seconds = 0.0
    for number in range(count):
        time.sleep(pause)
        seconds += shell.send(f"INSERT INTO {table} VALUES ({number}, 'one row')")
    return seconds


def run_part(bench: Bench, title: str, part: Callable[[Workload], None]) -> None:
    with distant_store(bench.folder()) as store:
        workload = Workload(bench, store)
        part(workload)
    header = ["work", "engine", "ms", "round trips", *KINDS, "kB read", "kB sent"]
    bench.report.table(f"{title}, {DELAY_MILLISECONDS} ms away", header, workload.rows)


def run_queries(bench: Bench) -> None:
    def part(workload: Workload) -> None:
        workload.prepare()
        workload.run_queries()

    run_part(bench, f"Queries at scale {bench.scale:g} in a bucket", part)


def run_commits(bench: Bench) -> None:
    run_part(bench, "Opening and committing in a bucket", Workload.run_commits)
