"""How long statements take to plan: everyday ones, and those whose plans could grow much faster than their text."""

import random
from collections.abc import Callable
from functools import partial
from statistics import median

import lakebed

from .bench import Bench
from .engines import TABLES, timed
from .engines.lakebed import Shell, load_tables
from .report import Figure

LIMIT_SECONDS = 1.0
LOOK_UPS = 1000


def nested(depth: int, core: str, wrap: Callable[[int, str], str]) -> str:
    for level in range(depth, 0, -1):
        core = wrap(level, core)
    return core


def chained(length: int, step: str) -> str:
    steps = "".join(f", c{level} AS ({step.format(last=f'c{level - 1}')})" for level in range(1, length + 1))
    return f"WITH c0 AS (SELECT id, x FROM t){steps} SELECT sum(x) FROM c{length} WHERE x > 0"


def exists(level: int, inner: str) -> str:
    return f"EXISTS (SELECT 1 FROM t t{level} WHERE t{level}.id = t0.id AND t{level}.x <= t{level - 1}.x AND {inner})"


STATEMENTS = {
    "25 chained CTEs that use a column four times": chained(25, "SELECT if(x > 3, x - 1, x + x) AS x FROM {last}"),
    "25 chained CTEs that join the last with itself": chained(
        25, "SELECT id, a.x + b.x AS x FROM {last} a JOIN {last} b USING (id)"
    ),
    "30 nested EXISTS": f"SELECT count(*) FROM t t0 WHERE {nested(30, 'true', exists)}",
    "12 nested nullif": f"SELECT {nested(12, 'x', lambda level, inner: f'nullif({inner}, {level})')} FROM t",
    "a sum of 350 terms": f"SELECT {' + '.join(['x'] * 350)} FROM t",
    "a join of 100 tables": "SELECT count(*) FROM t t0 "
    + " ".join(f"JOIN t t{level} ON t{level}.id = t{level - 1}.id" for level in range(1, 100)),
}


def time_tpch(bench: Bench) -> list[list[str]]:
    lake = bench.folder()
    load_tables(lake, bench.data(bench.scale), list(TABLES))
    shell = Shell(lake)
    texts = [bench.query_text(number, bench.scale) for number in bench.queries]
    seconds = [min(shell.run(f"EXPLAIN {text}")[0] for _ in range(5 * bench.rounds)) for text in texts]
    shell.close()
    figures = {"median": median(seconds), "slowest": max(seconds)}
    return [[f"TPC-H, the {name}", f"{1000 * figure:.2f}"] for name, figure in figures.items()]


def time_look_ups(bench: Bench) -> list[list[str]]:
    rows, table = max(1, int(1_000_000 * bench.scale)), []
    with lakebed.open(bench.folder(), threads=bench.threads) as lake:
        lake.sql("SET result_cache = false")
        lake.sql(f"CREATE TABLE t PRIMARY KEY (id) AS SELECT id, id * 7 AS x, 'name ' || id AS name FROM range({rows})")
        for columns in ["x", "x, name"]:
            statement, times = lake.prepare(f"SELECT {columns} FROM t WHERE id = ?"), []
            for key in random.Random(1).choices(range(rows), k=LOOK_UPS):
                seconds, result = timed(partial(statement.execute, [key]))
                if result.to_arrow()["x"].to_pylist() != [7 * key]:
                    raise RuntimeError("a look-up found another row")
                times.append(seconds)
            table.append([f"a prepared look-up of `{columns}` by key, run from Python", f"{1000 * median(times):.2f}"])
    return table


def run(bench: Bench) -> None:
    shell = Shell(bench.folder())
    shell.run("CREATE TABLE t AS SELECT id, id % 7 AS x FROM range(20)")
    seconds = {
        name: min(shell.run(f"EXPLAIN {sql}")[0] for _ in range(bench.rounds)) for name, sql in STATEMENTS.items()
    }
    shell.close()
    table = [[name, f"{1000 * time:.1f}"] for name, time in seconds.items()]
    bench.report.table("Planning", ["statement", "ms"], time_tpch(bench) + time_look_ups(bench) + table)
    slowest = max(seconds, key=lambda name: seconds[name])
    figures = [Figure("lakebed", seconds[slowest]), Figure("one second", LIMIT_SECONDS)]
    bench.report.score(f"Planning, the slowest: {slowest}", figures, 0.25)
