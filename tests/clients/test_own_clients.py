"""`lakebed sql URL` and `lakebed.connect(URL)` do what they do on a folder."""

import os
import signal
import subprocess
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from servers import ENDLESS, TOKEN, Server, eventually

import lakebed


def sql(location, *arguments):
    done = subprocess.run([os.environ["LAKEBED"], "sql", location, *arguments], text=True, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def test_a_script_prints_the_same(tmp_path):
    Path("in/deep").mkdir(parents=True)
    Path("in/a.csv").write_text("id\n1\n")
    Path("in/deep/b c.csv").write_text("id\n2\n")
    script = """
        CREATE SCHEMA s; USE s; SET time_zone = 'Asia/Tokyo';
        SELECT 9007199254740993, 1.50, TIMESTAMPTZ '2024-01-01 00:00:00Z', [{'a': X'00'}], INTERVAL 1 DAY, NULL, 'é';
        CREATE VOLUME v; CREATE TABLE t (id INT); PUT 'in' TO VOLUME v; COPY INTO t FROM VOLUME v;
        BEGIN; PUT 'in/a.csv' TO VOLUME v FILE 'undone.csv'; DELETE FROM t; ROLLBACK;
        GET VOLUME v TO 'OUT'; FROM t ORDER BY id; SELECT 1 % 0"""
    with Server(tmp_path / "served", token="") as server:
        remote = sql(server.url, "-c", script.replace("OUT", "remote"))
    assert remote == sql("folder", "-c", script.replace("OUT", "local")) and "division by zero" in remote[2]
    assert subprocess.run(["diff", "-r", "in", "remote"]).returncode == 0


def test_ctrl_c_cancels_the_statement_on_the_server(server):
    command = [os.environ["LAKEBED"], "sql", server.url.replace("//", "//ann:secret@"), "-c", ENDLESS]
    client = subprocess.Popen(command, text=True, stderr=subprocess.PIPE)
    eventually(lambda: server.jobs("RUNNING"))
    client.send_signal(signal.SIGINT)
    assert "cancelled" in client.communicate()[1] and server.jobs("CANCELLED")


def test_python_gets_the_same_values_errors_and_transactions(server):
    values = [2**62, Decimal("1.50"), "é", b"\0", date(2024, 1, 1), datetime(2024, 1, 1, 1), [1, None], None]
    for connection in [lakebed.connect(server.url, user="ann", password="secret"), lakebed.connect(server.lake)]:
        with connection:
            assert connection.execute(f"SELECT {', '.join('?' * len(values))}", values).fetchone() == tuple(values)
            assert (
                connection.executemany("INSERT INTO orders (id) VALUES (?)", [[n] for n in range(3, 1000)]).rowcount
                == 997
            )
            with pytest.raises(lakebed.dbapi.IntegrityError):
                connection.execute("INSERT INTO orders (id) VALUES (:id)", {"id": 1})
            rows = connection.execute("SELECT id FROM range(500000)")
            assert connection.execute("SELECT count(*) FROM orders").fetchone() == (999,)
            assert len(rows.fetchall()) == 500000 and server.sql("SELECT count(*) FROM orders") == [[2]]
            with pytest.raises(lakebed.dbapi.ProgrammingError, match="too late"):
                connection.execute(
                    "SELECT id, CASE WHEN id = 999999 THEN error('too late') END FROM range(1000000)"
                ).fetchall()
            connection.rollback()


def test_a_commit_fails_once_the_server_has_lost_the_transaction(lake):
    with Server(lake) as server:
        connection = lakebed.connect(server.url, token=TOKEN)
        connection.execute("DELETE FROM orders")
    with Server(lake, ports=server.ports) as restarted:
        for _ in range(2):
            with pytest.raises(lakebed.dbapi.Error):
                connection.commit()
        assert restarted.sql("SELECT count(*) FROM orders") == [[2]]
