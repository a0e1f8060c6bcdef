"""How the CPU time grows when the work is ten times the size."""

import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .bench import Bench
from .engines.lakebed import Shell
from .report import Figure

BATCH_ROWS = 10_000
TARGET = 15

# The statements that set a case up, and those that are timed.
Script = tuple[list[str], list[str]]


def upserts(key: str, key_type: str, number: str) -> Callable[[int], Script]:
    def script(batches: int) -> Script:
        upsert = f"UPSERT INTO t SELECT {key.format(number)}, id FROM range({BATCH_ROWS})"
        table = f"CREATE TABLE t (k {key_type} PRIMARY KEY, v BIGINT)"
        return [table], [upsert.format(first=batch * BATCH_ROWS) for batch in range(batches)]

    return script


def tables(count: int) -> Script:
    def statements(table: int) -> Iterator[str]:
        yield f"CREATE TABLE t{table} (id BIGINT, note STRING)"
        yield f"INSERT INTO t{table} VALUES (1, 'one row')"

    return [], [statement for table in range(count) for statement in statements(table)]


def window(call: str, frame: str) -> Callable[[int], Script]:
    def script(rows: int) -> Script:
        over = f"{call} OVER (ORDER BY id {frame.format(width=rows // 10)})"
        table = f"CREATE TABLE t AS SELECT id, (id * 7919) % 10007 AS x FROM range({rows})"
        return [table], [f"SELECT sum(y) FROM (SELECT {over} AS y FROM t) frames"]

    return script


def wide(statement: str) -> Callable[[int], Script]:
    def script(columns: int) -> Script:
        values = ", ".join(f"id + {column} AS c{column}" for column in range(columns))
        return [f"CREATE TABLE {name} AS SELECT id, {values} FROM range(100)" for name in "ts"], [statement]

    return script


def repeated(head: str, part: str, separator: str, tail: str) -> Callable[[int], Script]:
    def script(count: int) -> Script:
        parts = separator.join(part.format(n=number, last=number - 1) for number in range(1, count + 1))
        return ["CREATE TABLE t AS SELECT id, id % 7 AS x FROM range(1000)"], [head + parts + tail]

    return script


HASHED = "md5(CAST({} AS STRING))"
# What makes a key of a number, and its type.
KEYS = {
    "integers in order": ("{}", "BIGINT"),
    "random UUIDs": (f"CAST({HASHED} AS UUID)", "UUID"),
    "random texts": (HASHED, "STRING"),
}
# The numbers of the keys in a batch.
NEW = "{first} + id"
PARTLY_OLD = "if(id % 5 = 0, (id * 7919) % ({first} + 1), {first} + id)"
MERGE = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
# Each case with its smaller size.
CASES: dict[str, tuple[int, Callable[[int], Script]]] = {
    **{f"batches of new {name}": (30, upserts(*key, NEW)) for name, key in KEYS.items()},
    **{f"batches of {name}, a fifth old": (30, upserts(*key, PARTLY_OLD)) for name, key in KEYS.items()},
    "tables created and filled": (500, tables),
    "rows of a running median": (100_000, window("median(x)", "")),
    "rows of stddev over a tenth of them": (100_000, window("stddev(x)", "ROWS {width} PRECEDING")),
    "rows of count(DISTINCT) over a tenth of them": (100_000, window("count(DISTINCT x)", "ROWS {width} PRECEDING")),
    "columns of a MERGE": (200, wide(MERGE)),
    "columns of a join": (200, wide("SELECT * FROM t JOIN s USING (id)")),
    "windows": (20, repeated("SELECT ", "sum(x) OVER (ORDER BY id + {n})", ", ", " FROM t")),
    "scalar subqueries": (20, repeated("SELECT ", "(SELECT max(id) + {n} FROM t u WHERE u.x = t.x)", ", ", " FROM t")),
    "joins in a chain": (60, repeated("SELECT count(*) FROM t t0 ", "JOIN t t{n} ON t{n}.id = t{last}.id", " ", "")),
}


def cpu_seconds(pid: int) -> float:
    """That of all threads of a process. It needs Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_seconds_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(lake: Path, script: Script, threads: int) -> float:
    shell, (setup, timed) = Shell(lake, "--threads", str(threads)), script
    for statement in setup:
        shell.run(statement)
    start = cpu_seconds(shell.process.pid)
    for statement in timed:
        shell.run(statement)
    seconds, ended = cpu_seconds(shell.process.pid), cpu_seconds_of_ended_children()
    shell.finish()
    # Writes pay for the compaction that they leave behind.
    return (seconds if timed[0].startswith("SELECT") else cpu_seconds_of_ended_children() - ended) - start


def run(bench: Bench) -> None:
    table, figures = [], {}
    for name, (size, script) in CASES.items():
        size = max(1, int(size * min(bench.scale, 1)))
        small, large = (
            min(measure(bench.folder(), script(count), bench.threads) for _ in range(bench.rounds))
            for count in (size, 10 * size)
        )
        table.append([name, f"{size:,}", f"{1000 * small:,.1f}", f"{1000 * large:,.1f}", f"{large / small:.1f}"])
        figures[name] = [Figure("lakebed", large), Figure("a tenth of the size", small)]
    bench.report.table("Growth", ["number of", "size", "CPU ms", "at ten times the size", "ratio"], table)
    worst = max(figures, key=lambda name: figures[name][0].value / figures[name][1].value)
    bench.report.score(f"Growth, the worst: {worst}", figures[worst], TARGET)
    ratios = {name: large.value / small.value for name, (large, small) in figures.items() if "batches of new" in name}
    integers, *others = ratios.values()
    growths = [Figure("lakebed", max(others)), Figure("integer keys", integers)]
    bench.report.score("Growth of upserts of new random keys", growths, 1.1, "times")
