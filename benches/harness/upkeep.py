"""OPTIMIZE of many small files, and what many small upserts leave behind."""

import os
import random
from pathlib import Path

from .bench import Bench
from .commits import scaled
from .engines import TOTAL, able_to
from .engines.lakebed import Shell
from .report import MEBIBYTE, Figure

UPSERTED_ROWS = 10
KEEPS_NOTHING = "PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0)"


def run_optimize(bench: Bench) -> None:
    source, files, totals = bench.data(bench.scale) / "orders.parquet", scaled(bench, 1000), set()
    best: dict[str, tuple[float, int, int]] = {}
    for engine in bench.engines(able_to("optimize")) * bench.rounds:
        with bench.worker(engine) as worker:
            before = worker.call("load_in_pieces", source, files)
            os.sync()
            seconds, after = worker.call("optimize")
            result = (seconds, after, worker.peak_bytes())
            totals.add(str(worker.call("total")[1]))
            if before != files or len(totals) > 1:
                raise RuntimeError(f"{engine} had {before} files, and the totals are now {totals}")
            best[worker.label] = min(best.get(worker.label, result), result)
    table = [[name, f"{s:.2f}", str(after), str(peak // MEBIBYTE)] for name, (s, after, peak) in best.items()]
    title = f"OPTIMIZE of orders in {files:,} files"
    bench.report.table(title, ["engine", "seconds", "files after", "peak MiB"], table)
    bench.report.score(title, [Figure(name, s, peak) for name, (s, _, peak) in best.items()], 0.7)


def measure(bench: Bench, lake: Path) -> tuple[list[float], object]:
    """The data files, the best scan in milliseconds and the megabytes on disk; and the totals."""
    shell = Shell(lake, "--threads", str(bench.threads))
    files = int(shell.run("SELECT count(*) FROM t$files")[1][0][0] or 0)
    scans = [shell.run(TOTAL) for _ in range(10 * bench.rounds)]
    shell.close()
    size = sum(path.stat().st_size for path in lake.rglob("*") if path.is_file())
    return [files, 1000 * min(seconds for seconds, _ in scans), size / 1e6], scans[0][1]


def run_small_upserts(bench: Bench) -> None:
    source, count, table = bench.data(bench.scale) / "orders.parquet", scaled(bench, 20_000), []
    load = f"CREATE TABLE t PRIMARY KEY (o_orderkey) {{}} AS SELECT * FROM read_parquet('{source}')"
    for label, properties in [("defaults", ""), ("no retention, no grace", KEEPS_NOTHING)]:
        lake, fresh, rng = bench.folder(), bench.folder(), random.Random(1)
        shell = Shell(lake, "--threads", str(bench.threads))
        shell.run(load.format(properties))
        prices = {row[0]: row[1] for row in shell.run("SELECT o_orderkey, o_totalprice FROM t")[1]}
        keys = list(prices)
        for number in range(count):
            batch = rng.sample(keys, UPSERTED_ROWS)
            prices.update(dict.fromkeys(batch, f"{number}.00"))
            rows = (
                f"({key}, {number}, 'O', {number}, '1998-01-01', '5-LOW', 'Clerk', 0, 'row {key}')" for key in batch
            )
            shell.run("UPSERT INTO t VALUES " + ", ".join(rows))
        shell.finish()
        shell = Shell(fresh)
        shell.run(load.format(""))
        shell.finish()
        (now, totals), (loaded, _) = measure(bench, lake), measure(bench, fresh)
        cents = sum(int(str(price).replace(".", "")) for price in prices.values())
        if totals != [[str(len(prices)), f"{cents // 100}.{cents % 100:02}"]]:
            raise RuntimeError(f"the totals after the upserts are {totals}")
        ratios = (f"{now[i]:.1f} ({now[i] / loaded[i]:.2f})" for i in (1, 2))
        table.append([label, f"{now[0]:.0f}", *ratios])
    title = f"Orders after {count:,} upserts of {UPSERTED_ROWS} rows (ratios to a fresh load)"
    bench.report.table(title, ["table", "data files", "scan, ms", "MB on disk"], table)
