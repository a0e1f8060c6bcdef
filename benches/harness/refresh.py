"""Incremental refreshes beside our own full ones."""

from .bench import Bench
from .engines.lakebed import Shell, load_tables
from .report import Figure

JOINED = "FROM lineitem JOIN orders ON l_orderkey = o_orderkey"
REVENUE = "l_extendedprice * (1 - l_discount)"
QUERIES = {
    "aggregate, 4 groups": f"""SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity,
        sum({REVENUE}) AS revenue, avg(l_discount) AS discount, count(*) AS lines FROM lineitem GROUP BY 1, 2""",
    "aggregate by supplier": f"SELECT l_suppkey, sum({REVENUE}) AS revenue, count(*) AS lines FROM lineitem GROUP BY 1",
    "join and aggregate": f"SELECT o_orderdate, o_orderpriority, sum({REVENUE}) AS revenue {JOINED} GROUP BY 1, 2",
    "join, every row": f"SELECT l_orderkey, l_linenumber, o_orderdate, {REVENUE} AS revenue {JOINED}",
}


def check(shell: Shell, query: str) -> None:
    columns = [row[0] for row in shell.run("DESC d")[1]]
    digest = f"SELECT count(*), sum(ascii(md5(concat_ws('|', {', '.join(map(str, columns))})))) FROM "
    if shell.run(digest + "d")[1] != shell.run(digest + f"({query})")[1]:
        raise RuntimeError(f"the refreshed table differs from {query}")


def run(bench: Bench) -> None:
    lake, table, scale = bench.folder(), [], 10 * bench.scale
    load_tables(lake, bench.data(scale), ["lineitem", "orders"])
    shell = Shell(lake, "--threads", str(bench.threads))
    last_key = int(shell.run("SELECT max(l_orderkey) FROM lineitem")[1][0][0] or 0)
    changes = [f"l_orderkey > {last_key * 999 // 1000}", "l_partkey % 1000 = 7"]
    for label, query in QUERIES.items():
        full = min(shell.run(f"CREATE OR REPLACE DYNAMIC TABLE d AS {query}")[0] for _ in range(bench.rounds))
        row = [label, f"{1000 * full:.0f}"]
        for change in changes:
            times = []
            for _ in range(bench.rounds):
                shell.run(f"UPDATE lineitem SET l_extendedprice = l_extendedprice + 1 WHERE {change}")
                times.append(shell.run("REFRESH DYNAMIC TABLE d")[0])
                if shell.run("SHOW DYNAMIC TABLE REFRESH HISTORY LIMIT 1")[1][0][5] != "INCREMENTAL":
                    raise RuntimeError(f"the refresh was not incremental: {query}")
            row.append(f"{1000 * min(times):.0f} ({min(times) / full:.3f})")
            if change == changes[0]:
                figures = [Figure("lakebed", min(times), shell.peak_bytes()), Figure("a full one", full)]
                bench.report.score(f"Refresh: {label}", figures, 0.3 if "join" in label else 0.1)
        check(shell, query)
        # The next query starts from the table as it was loaded.
        shell.run("RESTORE TABLE lineitem TO VERSION AS OF 1")
        table.append(row)
    shell.close()
    title = f"Refresh after an UPDATE of 0.1% of lineitem, scale {scale:g}, ms (ratio to a full refresh)"
    bench.report.table(title, ["query", "full", "newest rows", "scattered rows"], table)
