"""Loading lineitem from Parquet or CSV into a new table: time, size and memory."""

import shutil
from pathlib import Path

import duckdb

from .bench import Bench
from .engines import able_to
from .engines.lakebed import Shell
from .report import MEBIBYTE, Figure

BUDGET_MEBIBYTES = 256
LAYOUTS = [
    "",
    "PARTITIONED BY (months(l_shipdate)) CLUSTERED BY (l_orderkey) INTO 16 BUCKETS",
    "PARTITIONED BY (years(l_shipdate)) SORTED BY (l_shipdate)",
]


def fingerprint(files: list[Path]) -> object:
    """The count and a checksum of all rows, by a reader that is none of the writers."""
    query = "SELECT count(*), sum(hash(rows)) FROM read_parquet(?, hive_partitioning = false) AS rows"
    return duckdb.execute(query, [[str(file) for file in files]]).fetchall()


def check(engine: str, folder: Path, expected: object) -> None:
    if fingerprint(list(folder.rglob("*.parquet"))) != expected:
        raise RuntimeError(f"the rows that {engine} wrote differ from the source")


def size_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def run(bench: Bench) -> None:
    source = bench.data(bench.scale) / "lineitem.parquet"
    expected = fingerprint([source])
    best: dict[str, tuple[float, int, int]] = {}
    for engine in bench.engines(["lakebed", *able_to("load")]) * bench.rounds:
        folder = bench.folder()
        with bench.worker(engine) as worker:
            result = (worker.call("timed_load", source, folder), size_bytes(folder), worker.peak_bytes())
            label = worker.label
        check(engine, folder, expected)
        shutil.rmtree(folder)
        best[label] = min(best.get(label, result), result)
    table = [[label, f"{s:.2f}", f"{size / 1e6:.1f}", str(peak // MEBIBYTE)] for label, (s, size, peak) in best.items()]
    bench.report.score("Loading lineitem", [Figure(name, s, peak) for name, (s, _, peak) in best.items()], 0.7)
    bench.report.score("The size of its files", [Figure(name, one[1] / 1e6) for name, one in best.items()], 1.1, "MB")
    bench.report.table(
        f"Loading lineitem, scale {bench.scale:g}", ["engine", "seconds", "MB of data files", "peak MiB"], table
    )


def run_within_budget(bench: Bench) -> None:
    table = []
    for scale in [bench.scale, 10 * bench.scale]:
        source = bench.data(scale) / "lineitem.parquet"
        expected = fingerprint([source])
        for layout in LAYOUTS:
            folder = bench.folder()
            shell = Shell(folder, "--threads", str(bench.threads), "--memory-limit", f"{BUDGET_MEBIBYTES}MB")
            seconds, _ = shell.run(f"CREATE TABLE t {layout} AS SELECT * FROM read_parquet('{source}')")
            peak = shell.peak_bytes()
            shell.close()
            check("lakebed", folder, expected)
            table.append(
                [
                    layout or "plain",
                    f"{scale:g}",
                    f"{seconds:.1f}",
                    f"{size_bytes(folder) / 1e6:.0f}",
                    str(peak // MEBIBYTE),
                ]
            )
            shutil.rmtree(folder)
    bench.report.table(
        f"Loading within {BUDGET_MEBIBYTES} MiB", ["table", "scale", "seconds", "MB of data files", "peak MiB"], table
    )


def run_from_csv(bench: Bench) -> None:
    """Both engines find the types by themselves. The longer file is the same rows ten times over."""
    source, text, longer = (
        bench.data(bench.scale) / "lineitem.parquet",
        bench.scratch / "a.csv",
        bench.scratch / "b.csv",
    )
    duckdb.execute(f"COPY (FROM '{source}') TO '{text}'")
    with longer.open("wb") as out:
        for turn in range(10):
            with text.open("rb") as rows:
                out.write(rows.readline()[: None if turn == 0 else 0])
                shutil.copyfileobj(rows, out)
    expected, table = duckdb.execute(f"SELECT count(*), sum(hash(rows)) FROM '{text}' AS rows").fetchall(), []
    for engine, file, times in [("lakebed", text, 1), ("ducklake", text, 1), ("lakebed", longer, 10)]:
        results = []
        for _ in range(bench.rounds if times == 1 else 1):
            folder = bench.folder()
            with bench.worker(engine) as worker:
                results.append((worker.call("timed_load", file, folder), worker.peak_bytes()))
            check(engine, folder, [tuple(times * number for number in expected[0])])
            shutil.rmtree(folder)
        seconds, peak = min(results)
        table.append([engine, f"{file.stat().st_size / 1e6:.0f}", f"{seconds:.2f}", str(peak // MEBIBYTE)])
    bench.report.table(
        f"Loading lineitem from CSV, scale {bench.scale:g}", ["engine", "MB of text", "seconds", "peak MiB"], table
    )
