"""Changes of rows: against DuckDB, and from processes that race and are killed."""

import csv
import os
import random
import subprocess
import threading
import time

import duckdb
import pytest


def run(lake, script):
    done = lake.run("--format", "csv", input=script)
    assert done.returncode == 0, done.stderr
    return list(csv.reader(done.stdout.splitlines()))


def random_change(rng):
    def value():
        return rng.choice(["NULL", *map(str, range(8))])

    def condition(column):
        tests = [f"{column} < {value()}", f"{column} IS NULL", f"{column} NOT IN ({value()}, 3)", f"{column} % 2 = 0"]
        return f"({rng.choice(tests)} {rng.choice(['AND', 'OR'])} {rng.choice(tests)})"

    keys = rng.sample(range(30), rng.randint(1, 8))
    source = "(VALUES " + ", ".join(f"({key}, CAST({value()} AS INT))" for key in keys) + ") s(k, n)"
    clauses = [
        f"WHEN MATCHED AND {condition('s.n')} THEN DELETE",
        f"WHEN MATCHED AND {condition('t.a')} THEN UPDATE SET a = s.n, b = t.a",
        f"WHEN NOT MATCHED AND {condition('s.n')} THEN INSERT VALUES (s.k, s.n, {value()})",
        f"WHEN NOT MATCHED BY SOURCE AND {condition('t.b')} THEN UPDATE SET b = {value()}",
        f"WHEN NOT MATCHED BY SOURCE AND t.a = {value()} THEN DELETE",
    ]
    return rng.choice(
        [
            f"MERGE INTO t USING {source} ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.n, s.k % 5)",
            f"MERGE INTO t USING {source} ON t.k = s.k " + " ".join(rng.sample(clauses, rng.randint(1, 5))),
            f"MERGE INTO t USING {source} ON t.k = s.k " + " ".join(rng.sample(clauses[:3], rng.randint(1, 3))),
            f"UPDATE t SET a = b, b = a WHERE {condition('a')}",
            f"UPDATE t SET a = (SELECT max(u.a) FROM t u WHERE u.b = t.b) WHERE {condition('k')}",
            f"UPDATE t SET b = s.n FROM {source} WHERE t.k = s.k",
            f"DELETE FROM t WHERE {condition('a')} AND {condition('b')}",
            f"DELETE FROM t WHERE a = {value()} AND NOT EXISTS (SELECT 1 FROM t u WHERE u.k = t.k + 1)",
        ]
    )


@pytest.mark.parametrize("layout", ["", "PRIMARY KEY (k)", "PRIMARY KEY (k) PARTITIONED BY (a)"])
def test_random_changes_leave_the_rows_that_duckdb_has(lake, layout):
    rng, reference = random.Random(len(layout)), duckdb.connect()
    reference.execute("CREATE TABLE t (k INT, a INT, b INT)")
    script, expected = [f"CREATE TABLE t (k INT, a INT, b INT) {layout}"], []
    for step in range(150):
        change, query = random_change(rng), f"SELECT {step} AS step, * FROM t ORDER BY k"
        script += [change, query]
        reference.execute(change)
        rows = reference.execute(query).fetchall()
        expected += [["step", "k", "a", "b"], *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    assert len(expected) > 1000
    assert run(lake, ";\n".join(script)) == expected


ACCOUNTS, START, SECONDS = 12, 1000, float(os.environ.get("LAKEBED_RACE_SECONDS", "15"))


def transfers(rng, writer):
    """Moves money, with a numbered entry in the journal, and upserts keys that others upsert too."""
    for _ in range(30):
        amount, (payer, payee) = rng.randint(1, 50), rng.sample(["checking", "savings"], 2)
        keys = ", ".join(f"({rng.randrange(60)}, {writer})" for _ in range(5))
        yield f"""UPSERT INTO seen VALUES {keys};
            BEGIN;
            UPDATE {payer} SET balance = balance - {amount} WHERE id = {rng.randrange(ACCOUNTS)};
            UPDATE {payee} SET balance = balance + {amount} WHERE id = {rng.randrange(ACCOUNTS)};
            INSERT INTO journal VALUES ({amount if payee == "savings" else -amount});
            COMMIT;"""


def test_eight_processes_never_double_a_key_or_lose_money_when_killed(lake):
    run(
        lake,
        f"""CREATE TABLE checking PRIMARY KEY (id) AS SELECT id, {START} AS balance FROM range({ACCOUNTS});
        CREATE TABLE savings PRIMARY KEY (id) AS SELECT * FROM checking;
        CREATE TABLE journal (amount INT);
        CREATE TABLE seen (k INT PRIMARY KEY, writer INT) PARTITIONED BY (writer)""",
    )
    deadline, acknowledged, kills, failures = time.monotonic() + SECONDS, [], [], []

    def work(writer):
        rng = random.Random(writer)
        while time.monotonic() < deadline:
            pipe, script = subprocess.PIPE, "".join(transfers(rng, writer))
            process = subprocess.Popen(lake.command(), stdin=pipe, stderr=pipe, text=True)
            try:
                said = process.communicate(script, timeout=rng.uniform(0.05, 1.5))[1]
            except subprocess.TimeoutExpired:
                process.kill()
                kills.append(writer)
                said = process.communicate()[1]
            lines = said.splitlines()
            acknowledged.append(lines.count("committed"))
            # Only an explicit transaction may lose a race.
            if process.returncode > 0 and not ("conflict on table" in lines[-1] and "table seen" not in lines[-1]):
                failures.append(said)

    threads = [threading.Thread(target=work, args=(writer,)) for writer in range(8)]
    for thread in threads:
        thread.start()
    audit = f"""SELECT (SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings),
        (SELECT sum(balance) FROM savings) - (SELECT coalesce(sum(amount), 0) FROM journal),
        (SELECT count(*) - count(DISTINCT k) FROM seen),
        (SELECT count(*) FROM seen) - (SELECT count(*) FROM seen WHERE k IN ({", ".join(map(str, range(60)))})),
        (SELECT count(*) FROM checking) + (SELECT count(*) FROM savings)"""
    is_running = True
    while is_running:
        is_running = any(thread.is_alive() for thread in threads)
        assert run(lake, audit)[1] == [str(2 * ACCOUNTS * START), str(ACCOUNTS * START), "0", "0", str(2 * ACCOUNTS)]
    assert not failures
    committed = int(run(lake, "SELECT count(*) FROM journal")[1][0])
    assert 0 < sum(acknowledged) <= committed <= sum(acknowledged) + len(kills)
    assert kills


def test_maintenance_that_is_killed_beside_writers_leaves_a_sound_lake(lake):
    run(
        lake,
        """CREATE TABLE t PRIMARY KEY (id) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = '30 seconds')
        AS SELECT id, 0 AS v FROM range(5000)""",
    )
    rng, acknowledged, kills = random.Random(1), 0, 0
    upkeep = ["OPTIMIZE t", "OPTIMIZE t ZORDER BY (v)", "VACUUM", "MAINTAIN", "CREATE OR REPLACE TABLE c CLONE t"]
    for _ in range(12):
        commands = [lake.command("-c", ";".join(rng.choices(upkeep, k=200))), lake.command(verb="run")]
        rivals = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
        updates = [f"UPDATE t SET v = v + 1 WHERE id % 50 = {rng.randrange(50)}" for _ in range(rng.randint(1, 12))]
        run(lake, ";".join(updates))
        acknowledged += 100 * len(updates)
        for rival in rivals:
            kills += rival.poll() is None
            rival.kill()
            assert "error" not in rival.communicate()[1]
        assert subprocess.run(lake.command(verb="check"), capture_output=True).returncode == 0
        assert run(lake, "SELECT count(*), sum(v) FROM t")[1] == ["5000", str(acknowledged)]
    assert kills > 12
    run(lake, "OPTIMIZE t")
    os.truncate(lake.files("t")[0], 10)
    damaged = subprocess.run(lake.command(verb="check"), capture_output=True, text=True)
    assert damaged.returncode == 1 and "table default.default.t" in damaged.stderr
