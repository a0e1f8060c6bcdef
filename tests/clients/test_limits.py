"""Limits, clients that are slow or gone, and the server's end."""

import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pytest
from servers import ANN, ENDLESS, Server, embedded, eventually

MANY_ROWS = "SELECT id, repeat('x', 100) FROM range(100000000)"


def unread_request(server, sql):
    """A socket on which `sql` has been sent, and whose answer nobody reads."""
    client = socket.create_connection(("127.0.0.1", server.ports[0]))
    head = "POST /api/v1/sql HTTP/1.1\r\nHost: lake\r\nAuthorization: Basic YW5uOnNlY3JldA=="
    client.sendall(f"{head}\r\nContent-Length: {len(sql)}\r\n\r\n{sql}".encode())
    return client


def running(server, sql):
    return server.sql(f"SELECT count(*) FROM (SHOW JOBS) WHERE status = 'RUNNING' AND statement = $${sql}$$")[0][0]


def test_connections_and_uploads_have_limits(lake):
    with Server(lake, "--max-connections=2", "--max-upload=1KB") as server:
        with server.connect() as connection, server.connect():
            with pytest.raises(psycopg.OperationalError, match="2 connections already"):
                server.connect()
            with (
                pytest.raises(psycopg.Error, match="an upload may have"),
                connection.cursor().copy("COPY orders (id) FROM STDIN") as sink,
            ):
                sink.write("".join(f"{number}\n" for number in range(3, 1000)))
        assert server.request("PUT", "volumes/~/large", data=b"x" * 2000).status_code == 413
        assert (
            server.request("POST", "ingest/orders?format=csv", data=iter([b"id\n", b"7\n" * 1000])).status_code == 413
        )
        assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_an_idle_transaction_is_rolled_back_and_its_client_is_told(lake):
    with Server(lake, "--idle-transaction-timeout=1") as server, server.connect(autocommit=False) as connection:
        connection.execute("DELETE FROM orders WHERE id = 1")
        session = server.request("POST", "sessions").json()["session"]
        server.sql("BEGIN; DELETE FROM orders WHERE id = 2", ANN, session=session)
        eventually(
            lambda: "lakebed_http_sessions 0" in server.metrics() and 'protocol="postgres"} 0' in server.metrics()
        )
        assert server.post("COMMIT", session=session).status_code == 404
        with pytest.raises(psycopg.Error):
            connection.commit()
        assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_results_that_nobody_fetches_hold_up_nobody_and_are_given_up(lake):
    embedded(lake, "ALTER VCLUSTER default SET MAX_CONCURRENCY = 1")
    with Server(lake, "--result-timeout=5") as server, ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(unread_request(server, MANY_ROWS))
            stack.callback((connection := server.connect()).close)
            connection.pgconn.send_query(MANY_ROWS.encode())
        eventually(lambda: running(server, MANY_ROWS) == 4)
        assert server.sql("SELECT count(*) FROM orders", ANN) == [[2]]
        eventually(lambda: running(server, MANY_ROWS) == 0, 60)


def test_the_statement_of_a_client_that_has_gone_is_cancelled(server):
    psql = subprocess.Popen(["psql", server.dsn(), "-c", ENDLESS])
    with unread_request(server, ENDLESS):
        eventually(lambda: len(server.jobs("RUNNING")) == 2)
        psql.kill()
        psql.wait()
    eventually(lambda: len(server.jobs("CANCELLED")) == 2)


def test_bytes_of_no_protocol_end_only_their_own_connection(server):
    for port in server.ports:
        for garbage in [
            b"\xff" * 64,
            b"\0\0\0\x04",
            b"\0\0\0\x09\0\x03\0\0x",
            b"\0\0\0\x08\x04\xd2\x16\x2e",
            b"GET / HTTP/1.1\r\n\r\n",
        ]:
            with socket.create_connection(("127.0.0.1", port), timeout=20) as client, suppress(OSError):
                client.sendall(garbage)
                client.shutdown(socket.SHUT_WR)
                while client.recv(4096):
                    pass
    with server.connect() as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_sigterm_lets_running_statements_end(lake):
    embedded(
        lake,
        "CREATE VCLUSTER one MAX_CONCURRENCY = 1 QUERY_RUNTIME_LIMIT_IN_SECOND = 3;"
        "GRANT USE ON VCLUSTER one TO USER ann",
    )
    with Server(lake) as server, ThreadPoolExecutor() as pool:
        idle, writer = server.connect(autocommit=False), server.connect(options="-c vcluster=one")
        idle.execute("DELETE FROM orders")
        # The two writes wait behind this query until its limit ends it.
        blocker = pool.submit(server.post, ENDLESS, vcluster="one")
        eventually(lambda: server.jobs("RUNNING"))
        by_postgres = pool.submit(writer.execute, "INSERT INTO orders (id) VALUES (3)")
        by_http = pool.submit(server.post, "INSERT INTO orders (id) VALUES (4)", vcluster="one")
        eventually(lambda: 'queued_jobs{vcluster="one"} 2' in server.metrics())
        server.process.send_signal(signal.SIGTERM)
        assert "limits the run time" in blocker.result().text
        assert by_postgres.result().rowcount == by_http.result().json()["row_count"] == 1
        assert server.process.wait(30) == 0
    assert embedded(lake, "SELECT count(*) FROM orders")[1] == "4"
    assert embedded(lake, "SELECT count(*) FROM system.compute.jobs WHERE vcluster = 'one'")[1] == "3"


def test_a_statement_that_outlasts_the_shutdown_is_cancelled(lake):
    with Server(lake, "--shutdown-timeout=1") as server, ThreadPoolExecutor() as pool:
        answer = pool.submit(server.post, ENDLESS)
        eventually(lambda: server.jobs("RUNNING"))
        server.process.send_signal(signal.SIGTERM)
        assert "shutting down" in answer.result().text and server.process.wait(30) == 0
