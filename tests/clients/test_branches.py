"""Each protocol can name a branch when it connects."""

import psycopg
import pytest
from adbc_driver_flightsql import dbapi as flight_sql
from servers import embedded

import lakebed

DELETE = "DELETE FROM orders WHERE id = 1"


def by_http(server, branch):
    server.post(DELETE, branch=branch).raise_for_status()


def by_postgres(server, branch):
    with psycopg.connect(server.dsn(), options=f"-c branch={branch}") as connection:
        connection.execute(DELETE)
        connection.commit()
        # A pool sends this before it hands the connection on.
        connection.autocommit = True
        connection.execute("DISCARD ALL")
        assert connection.execute("SELECT current_branch()").fetchall() == [(branch,)]


def by_flight(server, branch):
    options = {"username": "ann", "password": "secret", "adbc.flight.sql.rpc.call_header.branch": branch}
    with (
        flight_sql.connect(server.flight_url, db_kwargs=options, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        cursor.executescript(DELETE)


def by_own_client(server, branch):
    connection = lakebed.connect(f"{server.url}?branch={branch}", user="ann", password="secret")
    connection.cursor().execute(DELETE)
    connection.commit()


@pytest.mark.parametrize("delete", [by_http, by_postgres, by_flight, by_own_client])
def test_a_client_writes_to_the_branch_that_it_names_or_nowhere(server, delete):
    server.sql("CREATE BRANCH draft")
    with pytest.raises(Exception, match="missing"):
        delete(server, "missing")
    delete(server, "draft")
    counts = "SELECT (SELECT count(*) FROM orders) AS main, (SELECT count(*) FROM orders AT BRANCH draft) AS draft"
    assert embedded(server.lake, counts) == ["main,draft", "2,1"]
