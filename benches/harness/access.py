"""What grants cost: the statements of a user under 10,000 grants, beside the administrator's."""

from pathlib import Path
from statistics import median

from .bench import Bench
from .engines.lakebed import Shell
from .report import Figure

GRANTS = 10_000
ROLES = 50
REPEATS = 300
STATEMENTS = {
    "a look-up by key": "SELECT x FROM orders WHERE id = {number}",
    "a join through a view": "SELECT count(*) FROM large JOIN t0 USING (x) WHERE large.id > {number}",
    "an INSERT of one row": "INSERT INTO t1 VALUES ({number})",
}


def grant_much(lake: Path, grants: int) -> None:
    """Gives `ann` so many grants, through a chain of roles. Each table has two for each role."""
    shell = Shell(lake)
    tables = [f"t{number}" for number in range(max(2, grants // (2 * ROLES)))]
    shell.run("CREATE TABLE orders PRIMARY KEY (id) AS SELECT id, id % 100 AS x FROM range(10000)")
    shell.run("CREATE VIEW large AS FROM orders WHERE x > 50")
    for table in tables:
        shell.run(f"CREATE TABLE {table} AS SELECT id AS x FROM range(100)")
    shell.run("CREATE USER ann")
    shell.run("GRANT SELECT ON orders, large TO ann")
    for role in range(ROLES):
        shell.run(f"CREATE ROLE r{role}")
        shell.run(f"GRANT ROLE r{role} TO " + (f"ROLE r{role - 1}" if role else "USER ann"))
        shell.run(f"GRANT SELECT, INSERT ON {', '.join(tables)} TO ROLE r{role}")
    shell.finish()


def run(bench: Bench) -> None:
    lake, grants = bench.folder(), int(GRANTS * min(1, bench.scale))
    grant_much(lake, grants)
    shells = {"a user": Shell(lake), "the administrator": Shell(lake)}
    shells["a user"].run("SET SESSION AUTHORIZATION ann")
    figures: dict[str, list[Figure]] = {}
    for name, statement in STATEMENTS.items():
        times: dict[str, list[float]] = {who: [] for who in shells}
        for number in range(max(2, int(REPEATS * min(1, bench.scale))) * bench.rounds):
            # They take turns at going first, so neither always finds the other's work in the processor's caches.
            order = list(shells)[:: 1 if number % 2 else -1]
            answers = [shells[who].run(statement.format(number=number)) for who in order]
            if answers[0][1] != answers[1][1]:
                raise RuntimeError(f"the user and the administrator got other rows for {name}")
            for who, (seconds, _) in zip(order, answers, strict=True):
                times[who].append(seconds)
        figures[name] = [Figure(who, median(seconds)) for who, seconds in times.items()]
    for shell in shells.values():
        shell.close()
    rows = [[name, *(f"{1000 * figure.value:.3f}" for figure in pair)] for name, pair in figures.items()]
    bench.report.table(f"Under {grants:,} grants", ["statement", "a user, ms", "the administrator, ms"], rows)
    slowest = max(figures, key=lambda name: figures[name][0].value / figures[name][1].value)
    bench.report.score(f"Under {grants:,} grants, the costliest: {slowest}", figures[slowest], 1.05)
