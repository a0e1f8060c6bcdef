"""Creating and merging a branch of a large table beside one of a small table, and beside the changes themselves."""

from .bench import Bench
from .engines.lakebed import Shell
from .report import Figure

CHANGED_ROWS = 10_000
STEPS = ["CREATE BRANCH", "UPDATE on the branch", "branch_diff", "MERGE BRANCH"]


def total(shell: Shell) -> int:
    return int(shell.run("SELECT sum(o_shippriority) FROM orders")[1][0][0] or 0)


def one_round(shell: Shell, on_branch: str, on_main: str) -> list[float]:
    """The seconds of each of STEPS. Both sides update the rows that meet their condition."""
    update, before = "UPDATE orders SET o_shippriority = o_shippriority + 1 WHERE ", total(shell)
    changed = int(shell.run(f"SELECT count(*) FROM orders WHERE ({on_branch}) OR ({on_main})")[1][0][0] or 0)
    times = [shell.run("CREATE BRANCH b")[0]]
    shell.run(update + on_main)
    shell.run("USE BRANCH b")
    times.append(shell.run(update + on_branch)[0])
    shell.run("USE BRANCH main")
    times += [shell.run(sql)[0] for sql in ("FROM branch_diff('b')", "MERGE BRANCH b")]
    shell.run("DROP BRANCH b")
    if total(shell) != before + changed:
        raise RuntimeError("the merged table lacks a change, or has one twice")
    return times


def measure(bench: Bench, scale: float, key: str) -> dict[str, list[float]]:
    """The best times of STEPS for rows that lie together, and for rows that are scattered over the table."""
    shell = Shell(bench.folder(), "--threads", str(bench.threads))
    shell.run(f"CREATE TABLE orders {key} AS FROM read_parquet('{bench.data(scale) / 'orders.parquet'}')")
    rows = int(shell.run("SELECT count(*) FROM orders")[1][0][0] or 0)
    # A quarter of the numbers are keys. An odd step meets as many of those as of the others.
    count = max(1, round(CHANGED_ROWS * bench.scale))
    step = rows // count | 1
    places = {
        "together": [f"o_orderkey BETWEEN {side * 4 * count + 1} AND {(side + 1) * 4 * count}" for side in (0, 1)],
        "scattered": [f"o_orderkey % {step} = {side}" for side in (0, 1)],
    }
    best = {}
    for place, conditions in places.items():
        rounds = [one_round(shell, *conditions) for _ in range(bench.rounds)]
        best[place] = [min(times) for times in zip(*rounds, strict=True)]
    shell.close()
    return best


def run(bench: Bench) -> None:
    table, scales = [], [bench.scale, 10 * bench.scale]
    for label, key in {"by key": "PRIMARY KEY (o_orderkey)", "by row id": ""}.items():
        small, large = (measure(bench, scale, key) for scale in scales)
        for place in small:
            for scale, best in zip(scales, (small, large), strict=True):
                table.append([f"{label}, {place}", f"{scale:g}", *(f"{1000 * time:.3g}" for time in best[place])])
            figures = [Figure("lakebed", large[place][-1]), Figure("a tenth of the table", small[place][-1])]
            bench.report.score(f"MERGE BRANCH {label}, rows {place}", figures, 2)
    title = f"A branch of orders, where each side updates about {CHANGED_ROWS * bench.scale:,.0f} rows, ms"
    bench.report.table(title, ["rows are matched", "scale", *STEPS], table)
