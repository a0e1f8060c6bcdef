"""Many clients read, write, cancel and disconnect at two servers of one lake, one of which is killed again and again.

It fails if an acknowledged write is lost, a refused one appears, a transaction is seen in part, a client gets an
unexpected error, or the memory or the open files of the server that stays keep growing.
"""

import argparse
import collections
import contextlib
import itertools
import os
import random
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psycopg
import pyarrow as pa
import requests
from adbc_driver_flightsql import dbapi as flight_sql
from servers import ENDLESS, GIVEN, Server, embedded

TABLES = """CREATE TABLE written (client INT, number INT, PRIMARY KEY (client, number));
    CREATE TABLE streamed (client INT, number INT);
    CREATE TABLE accounts PRIMARY KEY (id) AS SELECT id, 100 AS balance FROM range(1000);
    GRANT ROLE workspace_dev TO USER ann; GRANT ROLE workspace_dev TO USER bob"""
# A client waits about so long between its actions.
PAUSE_SECONDS = 2
# What a client is told when it has lost a race, has cancelled, or has lost its server.
EXPECTED = [
    "conflict",
    "cancel",
    "connection",
    "unavailable",
    "session has ended",
    "transaction has ended",
    "eof",
    "broken pipe",
]


class Client(threading.Thread):
    def __init__(self, number, servers, deadline):
        super().__init__(daemon=True)
        self.number, self.servers, self.deadline, self.random = number, servers, deadline, random.Random(number)
        self.user, self.numbers, self.sequence = ["ann", "bob"][number % 2], itertools.count(), 0
        self.attempted, self.acknowledged, self.done, self.faults = set(), set(), collections.Counter(), []
        self.connection = None

    def postgres(self, server):
        if self.connection is None or self.connection.closed or self.random.random() < 0.1:
            self.hang_up()
            self.connection = server.connect(self.user)
        return self.connection

    def hang_up(self):
        if self.connection is not None:
            self.connection.close()

    def flight(self, server):
        return flight_sql.connect(
            server.flight_url, db_kwargs={"username": self.user, "password": "secret"}, autocommit=True
        )

    @contextlib.contextmanager
    def new_row(self):
        row = (self.number, next(self.numbers))
        self.attempted.add(row)
        yield row
        self.acknowledged.add(row)

    def insert(self, server):
        with self.new_row() as row:
            self.postgres(server).execute("INSERT INTO written VALUES (%s, %s)", row)

    def load(self, server):
        with self.flight(server) as connection, connection.cursor() as cursor, self.new_row() as (client, number):
            cursor.adbc_ingest("written", pa.table({"client": [client], "number": [number]}), mode="append")

    def ingest(self, server):
        """A batch whose answer was lost is sent again the next time, to either server."""
        path = f"ingest/streamed?format=json&channel=c{self.number}&sequence={self.sequence}"
        answer = server.request(
            "POST", path, (self.user, "secret"), json={"client": self.number, "number": self.sequence}
        )
        assert answer.ok, answer.text
        self.sequence += 1

    def transfer(self, server):
        with self.postgres(server).transaction() as transaction:
            for account, change in zip(self.random.sample(range(1000), 2), [-7, 7], strict=True):
                transaction.connection.execute(
                    "UPDATE accounts SET balance = balance + %s WHERE id = %s", [change, account]
                )

    def read(self, server):
        least = len(self.acknowledged)
        query = (
            f"SELECT (SELECT sum(balance) FROM accounts), count(*) >= {least} FROM written WHERE client = {self.number}"
        )
        assert server.sql(query, (self.user, "secret")) == [[100_000, True]], "a wrong answer"

    def cancel(self, server):
        connection = self.postgres(server)
        connection.pgconn.send_query(ENDLESS.encode())
        time.sleep(0.2)
        if self.random.random() < 0.5:
            connection.cancel_safe()
        self.hang_up()

    def abandon_transaction(self, server):
        self.postgres(server).execute(f"BEGIN; INSERT INTO written VALUES ({self.number}, -1)")
        self.hang_up()

    def abandon_result(self, server):
        with self.flight(server) as connection, connection.cursor() as cursor:
            cursor.execute("FROM range(100000000)").fetchone()
        server.request("POST", "sql", (self.user, "secret"), data="FROM range(100000000)", stream=True).close()

    def run(self):
        weights = {self.insert: 20, self.load: 4, self.ingest: 20, self.transfer: 10, self.read: 30}
        weights |= {self.cancel: 1, self.abandon_transaction: 3, self.abandon_result: 1}
        while time.monotonic() < self.deadline:
            [action] = self.random.choices(list(weights), list(weights.values()))
            try:
                action(self.random.choice(self.servers))
                self.done[action.__name__] += 1
            except (psycopg.Error, flight_sql.Error, requests.RequestException, AssertionError, OSError) as error:
                self.done["failed"] += 1
                if not any(word in f"{type(error)} {error}".lower() for word in EXPECTED):
                    self.faults.append(f"{action.__name__}: {error}")
                self.hang_up()
            time.sleep(self.random.expovariate(1 / PAUSE_SECONDS))
        self.hang_up()


def footprint(server):
    """Its own memory in MiB, without the files that it has mapped, and its open files."""
    folder = Path(f"/proc/{server.process.pid}")
    kibibytes = (folder / "status").read_text().split("RssAnon:")[1].split()[0]
    return int(kibibytes) // 1024, len(os.listdir(folder / "fd"))


def mebibytes_on_disk(lake):
    # Files vanish while `du` walks the lake, which makes it complain.
    return int(subprocess.run(["du", "-sm", lake], capture_output=True, text=True).stdout.split()[0])


def soak(lake, clients, seconds):
    embedded(lake, GIVEN + TABLES)
    lifetime, deadline, samples, kills = seconds + 600, time.monotonic() + seconds, [], 0
    servers = [Server(lake, lifetime_seconds=lifetime) for _ in range(2)]
    clients = [Client(number, servers, deadline) for number in range(clients)]
    try:
        for client in clients:
            client.start()
        for tick in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(1)):
            time.sleep(1)
            samples.append(footprint(servers[0]))
            if tick % min(30, seconds // 4) == 0:
                servers[1].__exit__()
                servers[1], kills = Server(lake, ports=servers[1].ports, lifetime_seconds=lifetime), kills + 1
        for client in clients:
            client.join()
        written = {tuple(row) for row in servers[0].sql("FROM written")}
        streamed = collections.Counter(tuple(row) for row in servers[0].sql("FROM streamed"))
    finally:
        for server in servers:
            server.__exit__()
    sixths = [samples[len(samples) * part // 6 : len(samples) * (part + 1) // 6] for part in range(6)]
    memory, files = ([median(sample[kind] for sample in sixth) for sixth in sixths] for kind in range(2))
    print(f"{kills} kills;", dict(sum((client.done for client in clients), collections.Counter())))
    print(f"MiB in each sixth of the time: {memory}; open files: {files}")
    print(f"the lake has {mebibytes_on_disk(lake)} MiB")
    faults = collections.Counter(fault for client in clients for fault in client.faults)
    assert not faults, faults.most_common(10)
    assert (
        set().union(*(client.acknowledged for client in clients))
        <= written
        <= set().union(*(client.attempted for client in clients))
    )
    assert set(streamed.values()) == {1} and all(
        (own.number, n) in streamed for own in clients for n in range(own.sequence)
    )
    assert embedded(lake, "SELECT sum(balance) FROM accounts")[1] == "100000"
    subprocess.run([os.environ["LAKEBED"], "check", lake], check=True)
    # The caches and the allocator's arenas fill in the first sixth.
    assert max(memory[2:]) <= 1.1 * memory[1] + 32 and max(files[2:]) <= 1.1 * files[1] + 16


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=1800)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(Path(folder) / "lake", given.clients, given.seconds)
