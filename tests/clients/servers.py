"""A Lakebed server and a PostgreSQL server, each on loopback."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import requests

TOKEN = "dummy-token"
MANUAL = Path(__file__).parents[2] / "docs/clients"
LIFETIME_SECONDS = int(os.environ.get("LAKEBED_TEST_SECONDS", 600))
ANN = ("ann", "secret")
# What the manual's pages take as given.
GIVEN = """
CREATE USER ann PASSWORD 'secret';
CREATE USER bob PASSWORD 'secret';
GRANT CREATE TABLE, CREATE VIEW ON SCHEMA default TO USER ann;
GRANT CREATE SCHEMA ON CATALOG default TO USER ann;
CREATE TABLE orders (id BIGINT PRIMARY KEY, state STRING COMMENT 'how far it is', amount DECIMAL(10, 2));
INSERT INTO orders VALUES (1, 'paid', 12.50), (2, 'open', NULL);
GRANT ALL ON TABLE orders TO USER ann;
"""
# It runs for hours.
ENDLESS = "SELECT sum(a.id * b.id % 7) FROM range(3000000) a, range(3000000) b"


def free_port():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        return taken.getsockname()[1]


def eventually(condition, seconds=30):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)
    return value


def embedded(lake, script):
    """Runs statements as the administrator, with no server, and returns the lines of their rows."""
    done = subprocess.run(
        [os.environ["LAKEBED"], "sql", lake, "--format", "csv"], input=script, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


class Server:
    def __init__(self, lake, *arguments, ports=(0, 0, 0), token=TOKEN, lifetime_seconds=LIFETIME_SECONDS):
        self.lake, self.log = lake, tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        listeners = [f"--{kind}listen={port}" for kind, port in zip(["", "pg-", "flight-"], ports, strict=True)]
        command = [os.environ["LAKEBED"], "serve", lake, *listeners, *arguments]
        with open(self.log.name, "w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | {"LAKEBED_TOKEN": token})
        # A client that waits in vain would hang its test for ever.
        self.watchdog = threading.Timer(lifetime_seconds, self.process.kill)
        self.watchdog.daemon = True
        self.watchdog.start()
        eventually(lambda: re.search(r"on grpc.*\n", self.said()) or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.said()
        self.url, self.pg_url, self.flight_url = re.findall(r"listening on (\S+)", self.said())
        self.ports = [int(url.rsplit(":", 1)[1]) for url in [self.url, self.pg_url, self.flight_url]]

    def said(self):
        return Path(self.log.name).read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.watchdog.cancel()
        self.process.kill()
        self.process.wait()
        self.log.close()

    def dsn(self, user="ann", password="secret", database="default"):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.ports[1]}/{database}"

    def connect(self, user="ann", password="secret", database="default", autocommit=True, **options):
        return psycopg.connect(self.dsn(user, password, database), autocommit=autocommit, **options)

    def request(self, method, path, auth=ANN, **options):
        return requests.request(method, f"{self.url}/api/v1/{path}", auth=auth, timeout=120, **options)

    def post(self, sql, auth=ANN, **parameters):
        return self.request("POST", "sql", auth, data=sql.encode(), params=parameters)

    def sql(self, sql, auth=("token", TOKEN), **parameters):
        """The rows of the last statement, which by default runs with the server's own token."""
        answer = self.post(sql, auth, **parameters)
        assert answer.ok, answer.text
        return answer.json().get("rows")

    def metrics(self):
        return requests.get(f"{self.url}/metrics", auth=("token", TOKEN)).text

    def jobs(self, status):
        """The ids of the endless queries that have this status."""
        rows = self.post("SHOW JOBS", ("token", TOKEN)).json()
        jobs = [dict(zip((column["name"] for column in rows["columns"]), row, strict=True)) for row in rows["rows"]]
        return [job["job_id"] for job in jobs if job["status"] == status and ENDLESS in (job["statement"] or "")]

    def documented(self, page, language):
        """The blocks of a page of the manual, with this server's ports in them."""
        text = "".join(
            re.findall(rf"^```{language}\n(.*?)^```", (MANUAL / f"{page}.md").read_text(), re.DOTALL | re.MULTILINE)
        )
        ports = dict(zip(["8181", "5432", "8815"], map(str, self.ports), strict=True))
        return re.sub(r"\b(8181|5432|8815)\b", lambda port: ports[port[0]], text).strip()


@contextmanager
def postgres():
    """The URL of a new PostgreSQL server. It refuses to run as root, so it then runs as `nobody`."""
    folder, port, user = tempfile.mkdtemp(), free_port(), "nobody" if os.getuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    create = ["initdb", folder, "--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"]
    subprocess.run(create, user=user, cwd=folder, check=True, capture_output=True)
    command = ["postgres", "-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", "-c", "timezone=UTC"]
    process = subprocess.Popen(command, user=user, cwd=folder, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0)
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
    finally:
        process.send_signal(3)
        process.wait()
        shutil.rmtree(folder)
