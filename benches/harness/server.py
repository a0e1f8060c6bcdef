"""The server beside PostgreSQL: look-ups from many clients, a large result, and a short query in a full cluster."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet
from adbc_driver_flightsql import dbapi

from .bench import Bench
from .engines.lakebed import load_tables
from .report import Figure

CLIENTS = 16
SECONDS = 5
LONG_QUERIES = 12
SHORT_QUERIES = 40
LOGIN = "ann:dummy-password"
# The result cache would answer what is repeated.
UNCACHED = "options=-c%20result_cache%3Dfalse"
COPY_LINEITEM = "COPY lineitem TO STDOUT (FORMAT binary)"
LINEITEM = """CREATE TABLE lineitem (l_orderkey bigint, l_partkey bigint, l_suppkey bigint, l_linenumber int,
    l_quantity numeric(15, 2), l_extendedprice numeric(15, 2), l_discount numeric(15, 2), l_tax numeric(15, 2),
    l_returnflag text, l_linestatus text, l_shipdate date, l_commitdate date, l_receiptdate date,
    l_shipinstruct text, l_shipmode text, l_comment text)"""


def psql(url: str, *statements: str) -> list[str]:
    return ["psql", "-X", "--quiet", "--set=ON_ERROR_STOP=1", url, *(f"--command={text}" for text in statements)]


def execute(url: str, *statements: str) -> None:
    subprocess.run(psql(url, *statements), check=True, stdout=subprocess.DEVNULL)


@contextmanager
def postgres(*settings: str) -> Iterator[str]:
    """The URL of a new PostgreSQL server, whose buffers hold all data. As root, it must run as `nobody`."""
    folder, user = tempfile.mkdtemp(), "nobody" if os.getuid() == 0 else None
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    if user:
        shutil.chown(folder, user)
    create = ["initdb", folder, "--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"]
    subprocess.run(create, user=user, cwd=folder, check=True, capture_output=True)
    command = ["postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "shared_buffers=2GB"]
    command += [f"--{setting}" for setting in settings]
    process = subprocess.Popen(command, user=user, cwd=folder, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None and subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", port]).returncode:
            time.sleep(0.1)
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
    finally:
        process.send_signal(signal.SIGQUIT)
        process.wait()
        shutil.rmtree(folder)


@contextmanager
def lakebed(bench: Bench) -> Iterator[tuple[str, str]]:
    """The URLs of a server that has lineitem, by PostgreSQL's protocol and by Flight SQL."""
    lake, binary = bench.folder(), os.environ["LAKEBED"]
    load_tables(lake, bench.data(bench.scale), ["lineitem"])
    setup = f"CREATE VCLUSTER shared VCLUSTER_SIZE = {bench.threads};"
    for user in ["ann", "bob"]:
        setup += f"CREATE USER {user} PASSWORD 'dummy-password'; GRANT ROLE workspace_dev TO USER {user};"
        setup += f"GRANT USE ON VCLUSTER shared TO USER {user};"
    subprocess.run([binary, "sql", lake, "-c", setup], check=True, capture_output=True)
    command = [
        binary,
        "serve",
        str(lake),
        "--listen=0",
        "--pg-listen=0",
        "--flight-listen=0",
        f"--threads={bench.threads}",
    ]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"LAKEBED_TOKEN": "dummy"})
    try:
        assert process.stderr
        _, by_postgres, by_flight = (process.stderr.readline().split()[-1] for _ in range(3))
        yield f"{by_postgres.replace('//', f'//{LOGIN}@')}/default?{UNCACHED}", by_flight
    finally:
        process.kill()
        process.wait()


def pgbench(url: str, script: Path, *options: str) -> float:
    """The seconds from one statement's end to the next one's, over all clients."""
    said = subprocess.check_output(["pgbench", "--no-vacuum", f"--file={script}", *options, url], text=True)
    return 1 / float(re.findall(r"tps = ([\d.]+)", said)[0])


def look_ups(bench: Bench, urls: dict[str, str]) -> None:
    rows, script = max(1000, int(1_000_000 * bench.scale)), bench.folder() / "look-up.sql"
    script.write_text(f"\\set aid random(1, {rows})\nSELECT abalance FROM accounts WHERE aid = :aid;\n")
    create = "CREATE TABLE accounts (aid int PRIMARY KEY, bid int, abalance int, filler varchar(84))"
    fill = (
        f"INSERT INTO accounts SELECT n, n % 10, n % 9973, repeat(' ', 84) FROM generate_series(1, {rows}) numbers (n)"
    )
    for url in urls.values():
        execute(url, create, fill)
    execute(urls["PostgreSQL"], "VACUUM ANALYZE accounts")
    load, table = [f"--client={CLIENTS}", f"--time={max(1, int(SECONDS * min(1, bench.scale)))}"], []
    for protocol in ["simple", "extended", "prepared"]:
        rounds = [
            [pgbench(url, script, f"--protocol={protocol}", *load) for url in urls.values()]
            for _ in range(bench.rounds)
        ]
        figures = [Figure(name, min(times)) for name, times in zip(urls, zip(*rounds, strict=True), strict=True)]
        table.append([protocol, *(f"{1 / figure.value:,.0f}" for figure in figures)])
        bench.report.score(f"A look-up among those of {CLIENTS} clients, {protocol} protocol", figures, 2)
    bench.report.table(f"Look-ups by key in a second, from {CLIENTS} clients", ["pgbench's protocol", *urls], table)


def copy_lineitem(bench: Bench, from_url: str, to_url: str) -> int:
    """Gives PostgreSQL the rows of our server's lineitem, and returns how many there should be."""
    execute(to_url, LINEITEM)
    source = subprocess.Popen(psql(from_url, COPY_LINEITEM), stdout=subprocess.PIPE)
    subprocess.run(psql(to_url, "COPY lineitem FROM STDIN (FORMAT binary)"), stdin=source.stdout, check=True)
    source.wait()
    execute(to_url, "VACUUM ANALYZE lineitem")
    return int(pyarrow.parquet.read_metadata(bench.data(bench.scale) / "lineitem.parquet").num_rows)


def large_result(bench: Bench, urls: dict[str, str], flight_url: str) -> None:
    expected = copy_lineitem(bench, urls["Lakebed"], urls["PostgreSQL"])
    login = dict(zip(["username", "password"], LOGIN.split(":"), strict=True))

    def by_flight() -> None:
        with dbapi.connect(flight_url, db_kwargs=login, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute("SET result_cache = false")
            cursor.execute("SELECT * FROM lineitem")
            if sum(batch.num_rows for batch in cursor.fetch_record_batch()) != expected:
                raise RuntimeError("Flight SQL has not given all rows of lineitem")

    ways: dict[str, Callable[[], None]] = {
        "Lakebed, Flight SQL": by_flight,
        "PostgreSQL, binary COPY": lambda: execute(urls["PostgreSQL"], COPY_LINEITEM),
        "Lakebed, binary COPY": lambda: execute(urls["Lakebed"], COPY_LINEITEM),
    }
    figures = []
    for name, fetch in ways.items():
        times = []
        for _ in range(bench.rounds):
            start = time.perf_counter()
            fetch()
            times.append(time.perf_counter() - start)
        figures.append(Figure(name, min(times)))
    bench.report.table("All of lineitem to a client", ["way", "s"], [[own.name, f"{own.value:.3g}"] for own in figures])
    bench.report.score("lineitem to a client over Flight SQL", figures[:2], 0.2)


def short_query(bench: Bench, url: str) -> None:
    url, folder = f"{url}%20-c%20vcluster%3Dshared", bench.folder()
    (short := folder / "short.sql").write_text(bench.query_text(6, bench.scale))
    (long := folder / "long.sql").write_text(bench.query_text(1, bench.scale))

    def measure() -> float:
        return min(
            pgbench(url.replace("ann:", "bob:"), short, f"--transactions={SHORT_QUERIES}") for _ in range(bench.rounds)
        )

    alone = measure()
    crowd = ["pgbench", "--no-vacuum", f"--file={long}", f"--client={LONG_QUERIES}", "--time=3600", url]
    with subprocess.Popen(crowd, stdout=subprocess.DEVNULL) as others:
        time.sleep(1)
        crowded = measure()
        if others.poll() is not None:
            raise RuntimeError("the long queries have failed")
        others.kill()
    work = f"Q6 while another user's {LONG_QUERIES} clients fill the cluster with Q1"
    bench.report.score(work, [Figure("Lakebed", crowded), Figure("alone", alone)], max(3, 0.05 / alone))


def run(bench: Bench) -> None:
    with lakebed(bench) as (url, flight_url), postgres() as peer_url:
        urls = {"Lakebed": url, "PostgreSQL": peer_url}
        look_ups(bench, urls)
        large_result(bench, urls, flight_url)
        short_query(bench, url)
