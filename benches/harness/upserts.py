"""Upserts into orders, the scan after them, and single rows by key."""

import multiprocessing
import os
import random
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import pyarrow.feather
import pyarrow.parquet

import lakebed

from .bench import Bench, through_api
from .engines import TOTAL, Rows, able_to, as_text, timed
from .engines.lakebed import Shell
from .report import MEBIBYTE, Figure
from .worker import OwnMemory, Worker, memory_bytes

BATCHES, BATCH_ROWS, LOOK_UPS = 10, 10_000, 50


def prepare(bench: Bench, source: Path) -> tuple[list[Path], Rows, dict[int, str]]:
    """The batches, in which a fifth of the keys are new; the totals after them; and the prices of some keys."""
    oracle, folder = duckdb.connect(), bench.folder()
    oracle.execute(f"CREATE TABLE t AS SELECT o_orderkey, o_totalprice FROM '{source}'")
    batches = [folder / f"{number}.parquet" for number in range(BATCHES)]
    for number, batch in enumerate(batches):
        oracle.execute(f"""COPY (SELECT * REPLACE (
                CASE WHEN row_number() OVER () % 5 = 0 THEN {number + 1}::BIGINT * 10000000000 ELSE 0 END
                    + o_orderkey AS o_orderkey,
                (o_totalprice + {number + 1})::DECIMAL(15,2) AS o_totalprice)
            FROM (FROM '{source}' ORDER BY hash(o_orderkey, {number}) LIMIT {BATCH_ROWS})) TO '{batch}'""")
        oracle.execute(f"DELETE FROM t WHERE o_orderkey IN (SELECT o_orderkey FROM '{batch}')")
        oracle.execute(f"INSERT INTO t SELECT o_orderkey, o_totalprice FROM '{batch}'")
    prices = oracle.execute(f"FROM t ORDER BY hash(o_orderkey) LIMIT {LOOK_UPS}").fetchall()
    return batches, as_text(oracle.execute(TOTAL).fetchall()), {key: str(price) for key, price in prices}


def best_total(worker: Worker, rounds: int, expected: Rows | None) -> float:
    results = [worker.call("total") for _ in range(rounds)]
    if expected and any(rows != expected for _, rows in results):
        raise RuntimeError(f"{worker.name} gives {results[0][1]} after the upserts, and not {expected}")
    return float(min(seconds for seconds, _ in results))


def look_up(worker: Worker, prices: dict[int, str]) -> float:
    results = [worker.call("get", key) for key in prices]
    if [price for _, price in results] != list(prices.values()):
        raise RuntimeError(f"{worker.name} finds other rows by key")
    return float(median(seconds for seconds, _ in results))


def run(bench: Bench) -> None:
    upserts = [run_at(bench, scale) for scale in [bench.scale, 10 * bench.scale]]
    bench.report.score(
        "Upsert into ten times the rows", [upserts[1], replace(upserts[0], name="the smaller table")], 1.5
    )


def run_at(bench: Bench, scale: float) -> Figure:
    source, table = bench.data(scale) / "orders.parquet", []
    batches, totals, prices = prepare(bench, source)
    upserts, befores, afters, look_ups = (list[Figure]() for _ in range(4))
    for engine in bench.engines(able_to("upsert")):
        with bench.worker(engine) as worker:
            worker.call("load_keyed", source)
            os.sync()
            rounds = 5 * bench.rounds
            before = best_total(worker, rounds, None)
            times = [median(worker.call("upsert", batch) for batch in batches), before]
            times.append(best_total(worker, rounds, totals))
            times += [look_up(worker, prices)] if engine in able_to("get") else []
            for figures, seconds in zip([upserts, befores, afters, look_ups], times, strict=False):
                figures.append(worker.figure(seconds))
            cells = [f"{1000 * seconds:,.2f}" for seconds in times] + [""]
            table.append([worker.label, *cells[:4], str(worker.peak_bytes() // MEBIBYTE)])
    header, size = ["ms", "upsert", "scan before", "scan after", "row by key", "peak MiB"], f"at scale {scale:g}"
    bench.report.table(f"Upserts of {BATCH_ROWS:,} rows into orders {size}", header, table)
    bench.report.score(f"Upsert {size}", upserts, 0.5)
    if scale > bench.scale:
        bench.report.score("The scan after those", afters, 0.5)
        bench.report.score("The scan after those", [afters[0], replace(befores[0], name="our scan before")], 1.1)
        bench.report.score("A row by key", look_ups, 0.5)
    return upserts[0]


def upsert_files(path: Path, threads: int, files: list[Path]) -> tuple[list[float], int]:
    """The time of each upsert from memory, and the peak memory of this process."""
    tables = [pyarrow.feather.read_table(file) for file in files]
    with lakebed.open(path, threads=threads) as lake:
        times = [timed(partial(lake.table("t").upsert, table))[0] for table in tables]
    return times, memory_bytes(os.getpid(), "VmHWM")


def run_from_python(bench: Bench) -> None:
    source, loaded = bench.data(bench.scale) / "orders.parquet", bench.folder()
    batches, totals, _ = prepare(bench, source)
    with lakebed.open(loaded) as lake:
        lake.sql(f"CREATE TABLE t PRIMARY KEY (o_orderkey) AS SELECT * FROM read_parquet('{source}')")
    files = [batch.with_suffix(".arrow") for batch in batches]
    for batch, file in zip(batches, files, strict=True):
        pyarrow.feather.write_feather(pyarrow.parquet.read_table(batch), file, compression="uncompressed")

    def from_rust(path: Path) -> tuple[list[float], int]:
        rounds, peak = through_api("upserts", path, bench.threads, *files)
        return [seconds for (seconds,) in rounds], peak

    def from_python(path: Path) -> tuple[list[float], int]:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            return process.apply(upsert_files, (path, bench.threads, files))

    times, peaks = {"lakebed": list[float](), "from Rust": list[float]()}, {}
    for _ in range(3 * bench.rounds):
        for name, upsert in zip(times, [from_python, from_rust], strict=True):
            path = Path(shutil.copytree(loaded, bench.folder() / "lake"))
            os.sync()
            seconds, peaks[name] = upsert(path)
            times[name] += seconds
            if as_text(lakebed.open(path).sql(TOTAL).to_polars().rows()) != totals:
                raise RuntimeError("the upserts left other rows")
            shutil.rmtree(path)
    bench.report.score("Upsert from Python", [Figure(name, median(times[name]), peaks[name]) for name in times], 1.2)


def run_from_cold_start(bench: Bench) -> None:
    lake, rows = bench.folder(), int(100_000_000 * bench.scale)
    shell = Shell(lake)
    shell.run(f"CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 0 AS v, 'row ' || id % 1000 AS s FROM range({rows})")
    shell.close()
    keys, batch = random.Random(1).sample(range(rows), BATCH_ROWS), bench.folder() / "batch.parquet"
    duckdb.execute(f"COPY (SELECT unnest(?) AS id, 1 AS v, 'new' AS s) TO '{batch}'", [keys])
    shell = Shell(lake, "--threads", str(bench.threads))
    with OwnMemory(shell.process.pid) as memory:
        seconds, _ = shell.run(f"UPSERT INTO t SELECT * FROM read_parquet('{batch}')")
        memory.sample()
    if shell.run("SELECT count(*), sum(v) FROM t")[1] != [[str(rows), str(BATCH_ROWS)]]:
        raise RuntimeError("the upsert left other rows")
    shell.close()
    row = [f"{1000 * seconds:.1f}", str(memory.peak_bytes // MEBIBYTE)]
    bench.report.table(
        f"{BATCH_ROWS:,} rows into {rows:,}, in a new process", ["ms", "peak MiB, mapped files aside"], [row]
    )
