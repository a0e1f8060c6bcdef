"""Holds a sync to its source under random workloads with changes of schema, while runners and the source are killed.

`LAKEBED_SYNC_SEEDS=0..20` runs more seeds than the usual one.
"""

import contextlib
import itertools
import os
import random
import threading
import time

import pytest
from columns import columns_of, create_table, expected_rows
from harness import assert_same_rows, eventually

SEEDS = range(*map(int, os.environ.get("LAKEBED_SYNC_SEEDS", "0..1").split("..")))
SECONDS, ACCOUNTS, BALANCE = 20, 3000, 100


class Workload(threading.Thread):
    """Each transaction moves money from one table to another, so their sum shows whether it is seen whole."""

    def __init__(self, database, seed, alters):
        super().__init__()
        self.database, self.random, self.alters = database, random.Random(seed), alters
        self.is_over, self.numbers, self.commits = threading.Event(), itertools.count(), 0

    def transaction(self):
        choice, columns = self.random, columns_of(self.database)
        key, amount, place = choice.randrange(40), choice.randrange(9), choice.randrange(len(columns))
        values = ", ".join(choice.choice([*column.values, "NULL"]) for column in columns)
        large = "md5(random()::text)" if self.database.is_postgres else "md5(rand())"
        large = f"(SELECT string_agg({large}, '') FROM generate_series(1, 200))" if self.database.is_postgres else large
        changes = [
            f"INSERT INTO typed VALUES ({key}, {values})",
            f"UPDATE typed SET c{place} = {choice.choice(columns[place].values)} WHERE id % 7 = {key % 7}",
            f"UPDATE typed SET id = {choice.randrange(40)} WHERE id = {key}",
            f"DELETE FROM typed WHERE id = {key}",
            f"INSERT INTO moving (id, n, large) VALUES ({key}, {amount}, {large})",
            f"UPDATE moving SET n = n + 1 WHERE id % 3 = {key % 3}",
            f"UPDATE moving SET id = {choice.randrange(40)} WHERE id = {key}",
            f"DELETE FROM moving WHERE id = {key}",
        ]
        return [
            "BEGIN",
            f"UPDATE savings SET balance = balance - {amount} WHERE id = {choice.randint(1, ACCOUNTS)}",
            *choice.sample(changes, 2),
            f"UPDATE checking SET balance = balance + {amount} WHERE id = {choice.randint(1, ACCOUNTS)}",
            "COMMIT" if choice.random() < 0.9 else "ROLLBACK",
        ]

    def alteration(self):
        number, is_postgres = next(self.numbers), self.database.is_postgres
        retype = "ALTER COLUMN {} TYPE {}" if is_postgres else "MODIFY {} {}"
        drop_key = "DROP CONSTRAINT moving_pkey" if is_postgres else "DROP PRIMARY KEY"
        return self.random.choice(
            [
                [
                    f"ALTER TABLE moving ADD a{number} int DEFAULT {number}",
                    f"UPDATE moving SET a{number} = id WHERE id < 9",
                ],
                [f"ALTER TABLE moving DROP COLUMN a{self.random.randrange(number + 1)}"],
                [
                    "ALTER TABLE moving "
                    + retype.format("n", self.random.choice(["int NOT NULL"[: 3 if is_postgres else None], "bigint"]))
                ],
                ["ALTER TABLE savings " + retype.format("balance", f"decimal({10 + number % 20}, 0)")],
                [f"ALTER TABLE moving {drop_key}, ADD PRIMARY KEY ({self.random.choice(['id', 'id, n'])})"],
                ["TRUNCATE moving"],
                [f"CREATE TABLE new{number} (id int PRIMARY KEY)", f"INSERT INTO new{number} VALUES ({number})"],
            ]
        )

    def run(self):
        last_altered = time.monotonic()
        while not self.is_over.is_set():
            # The source refuses a duplicate key, and is killed now and then.
            with contextlib.suppress(self.database.server.errors), self.database.cursor() as cursor:
                while not self.is_over.wait(0.005):
                    is_due = self.alters and time.monotonic() - last_altered > self.random.uniform(1, 6)
                    last_altered = time.monotonic() if is_due else last_altered
                    for statement in self.alteration() if is_due else self.transaction():
                        cursor.execute(statement)
                    self.commits += 1
            time.sleep(0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sync_equals_its_source_after_a_random_workload(lake, database, seed):
    create_table(database, "typed")
    database.run("CREATE TABLE moving (id int PRIMARY KEY, n int NOT NULL, large text)")
    for name in ["savings", "checking"]:
        database.run(f"CREATE TABLE {name} (id int PRIMARY KEY, balance decimal(9, 0))")
        database.run(f"INSERT INTO {name} SELECT i, {BALANCE} FROM {database.numbers(ACCOUNTS)}")
    lake.sql(database.catalog(), "CREATE SYNC s FROM CATALOG x INTO SCHEMA b COPY_PART_SIZE = '24 KB'")
    workloads = [Workload(database, 2 * seed + alters, alters) for alters in (False, True)]
    choice, states, deadline = random.Random(seed), set(), time.monotonic() + SECONDS
    kill_source_at = deadline - choice.uniform(0.2, 0.8) * SECONDS

    def observe():
        assert lake.sync()["state"] != "PAUSED", lake.sync()["error_message"]
        if "savings" in lake.column("SHOW TABLES IN b"):
            [sums] = lake.rows("SELECT (SELECT sum(balance) FROM b.savings), (SELECT sum(balance) FROM b.checking)")
            assert sum(sums) == 2 * ACCOUNTS * BALANCE, "a transaction was seen in part"
            states.add(sums)

    for workload in workloads:
        workload.start()
    try:
        while time.monotonic() < deadline:
            with lake.running(), lake.running() if choice.random() < 0.3 else contextlib.nullcontext():
                kill_runner_at = time.monotonic() + choice.choice([0.3, 0.6, 1, 4])
                eventually(lambda: observe() or time.monotonic() > kill_runner_at)  # noqa: B023
                if time.monotonic() > kill_source_at:
                    database.server.kill()
                    database.server.start()
                    kill_source_at = float("inf")
        with lake.running():
            eventually(lambda: observe() or len(states) > 3, 120)
    finally:
        for workload in workloads:
            workload.is_over.set()
            workload.join()
    lake.sql("REFRESH SYNC s")
    assert all(workload.commits > 20 for workload in workloads)
    assert_same_rows(lake.rows("FROM b.typed"), expected_rows(database, "typed"))
    tables = lake.column(f"SHOW TABLES IN x.{database.schema}")
    assert sorted(lake.column("SHOW TABLES IN b")) == sorted(tables)
    for name in set(tables) - {"typed"}:
        assert_same_rows(lake.rows(f"FROM b.{name}"), database.run(f"SELECT * FROM {name}"))
    lake.command("check")
