"""The ADBC driver manager, with Flight SQL's driver and with the embedded one."""

import os
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi as flight_sql
from adbc_driver_manager import dbapi
from pyarrow import flight
from servers import ENDLESS, TOKEN, embedded

LOGIN = {"username": "ann", "password": "secret"}
ROWS = pa.table(
    {
        "whole": [9007199254740993, None],
        "exact": pa.array([Decimal("1234567890123456789012345678.0123456789"), None], pa.decimal128(38, 10)),
        "text": ["é'\0", None],
        "raw": [b"\0\xff", None],
        "day": [date(1, 1, 1), None],
        "instant": pa.array([datetime(2024, 1, 1, 0, 0, 0, 1, UTC), None], pa.timestamp("us", "UTC")),
        "nested": [[{"a": "x", "b": [1.5]}], None],
    }
)


@pytest.fixture(params=["flight", "embedded"])
def connect(request, server):
    if request.param == "flight":
        return lambda **options: flight_sql.connect(server.flight_url, db_kwargs=LOGIN, **options)
    driver, lake = str(Path(os.environ["LAKEBED"]).with_name("liblakebed_adbc.so")), LOGIN | {"uri": str(server.lake)}
    return lambda **options: dbapi.connect(driver, entrypoint="AdbcDriverLakebedInit", db_kwargs=lake, **options)


def test_a_bulk_load_comes_back_exact_in_each_mode(connect):
    with connect(autocommit=True) as connection, connection.cursor() as cursor:
        for mode, count in [("create", 2), ("append", 4), ("create_append", 6), ("replace", 2)]:
            assert cursor.adbc_ingest("odd `name`", ROWS, mode=mode) == 2
            assert cursor.execute('SELECT count(*) FROM "odd `name`"').fetchall() == [(count,)]
        assert cursor.execute('FROM "odd `name`" ORDER BY whole').fetch_arrow_table().to_pylist() == ROWS.to_pylist()
        with pytest.raises(dbapi.Error, match="exists"):
            cursor.adbc_ingest("orders", ROWS)
        with pytest.raises(dbapi.Error, match="missing"):
            cursor.adbc_ingest("missing", ROWS, mode="append")
        many = pa.table({"id": range(3, 1_000_000)})
        with pytest.raises(dbapi.Error, match="duplicate"):
            cursor.adbc_ingest(
                "orders", pa.Table.from_batches([*many.to_batches(100_000), *many[:1].to_batches()]), mode="append"
            )
        cursor.adbc_ingest("numbers", many.to_reader(100_000), temporary=True)
        assert cursor.execute("FROM numbers ORDER BY id").fetch_arrow_table()["id"] == many["id"]
        assert cursor.execute("SELECT count(*) FROM orders").fetchall() == [(2,)]


def test_a_load_whose_source_breaks_or_that_would_round_changes_nothing(connect, server):
    def broken():
        yield pa.record_batch({"id": [70]})
        raise ValueError("the source has broken")

    with connect(autocommit=True) as connection:
        with connection.cursor() as cursor, pytest.raises(dbapi.Error, match="would lose"):
            cursor.adbc_ingest("orders", pa.table({"id": [7.5]}), mode="append")
        for mode in ["append", "replace"]:
            with connection.cursor() as cursor, pytest.raises(dbapi.Error):
                cursor.adbc_ingest(
                    "orders", pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), broken()), mode=mode
                )
    # A server that stops has finished all that it had begun.
    server.process.terminate()
    assert server.process.wait() == 0
    assert embedded(server.lake, "SELECT id FROM orders ORDER BY id") == ["id", "1", "2"]


def test_transactions_and_parameters(connect, server):
    count = "SELECT count(*) FROM orders WHERE id > ?"
    with connect() as connection, connection.cursor() as cursor:
        for end, committed in [(connection.rollback, 2), (connection.commit, 4)]:
            cursor.executemany("INSERT INTO orders (id, state) VALUES (?, ?)", [(3, "a"), (4, None)])
            assert cursor.rowcount == 2 and cursor.execute(count, [0]).fetchall() == [(4,)]
            assert server.sql("SELECT count(*) FROM orders") == [[2]]
            end()
            assert cursor.execute(count, [0]).fetchall() == [(committed,)]
        cursor.executemany(
            "UPDATE orders SET amount = ? WHERE id = ?", [(Decimal("1.25"), 3), (Decimal("2.50"), 4), (0, 9)]
        )
        assert cursor.rowcount == 2
        server.sql("UPDATE orders SET amount = 7 WHERE id = 3")
        with pytest.raises(dbapi.Error, match="conflict"):
            connection.commit()
    with connect() as connection, connection.cursor() as cursor:
        cursor.execute("DELETE FROM orders")
        connection.rollback()
        assert cursor.execute("SELECT sum(amount) FROM orders").fetchall() == [(Decimal("19.50"),)]
        assert cursor.adbc_prepare("FROM orders WHERE id = ? AND state = ?").types == [pa.int64(), pa.string()]
        assert cursor.adbc_execute_schema("SELECT amount FROM orders").types == [pa.decimal128(10, 2)]


def test_metadata_has_just_what_the_user_may_see(connect, server):
    server.sql(
        "CREATE TABLE hidden (a INT); CREATE SCHEMA vault; CREATE SCHEMA open;"
        "GRANT CREATE TABLE ON SCHEMA open TO USER ann"
    )
    with connect(autocommit=True) as connection:
        assert connection.adbc_get_info()["vendor_name"] == "Lakebed"
        assert connection.adbc_get_table_types() == ["TABLE", "VIEW"]
        assert connection.adbc_get_table_schema("orders").names == ["id", "state", "amount"]
        [catalog] = connection.adbc_get_objects().read_all().to_pylist()
        tables = {schema["db_schema_name"]: schema["db_schema_tables"] for schema in catalog["catalog_db_schemas"]}
        assert "vault" not in tables and [table["table_name"] for table in tables["default"]] == ["orders"]
        assert [column["column_name"] for column in tables["default"][0]["table_columns"]] == ["id", "state", "amount"]
        connection.adbc_current_db_schema = "open"
        assert connection.adbc_current_db_schema == "open"
        with connection.cursor() as cursor:
            assert cursor.execute("SELECT current_schema()").fetchall() == [("open",)]


def test_a_late_error_is_no_short_result(connect):
    late = "SELECT id, CASE WHEN id = 2999999 THEN error('too late') END FROM range(3000000)"
    with (
        connect(autocommit=True) as connection,
        connection.cursor() as cursor,
        pytest.raises(Exception, match="too late"),
    ):
        cursor.execute(late).fetch_arrow_table()


def test_a_query_can_be_cancelled(connect):
    with connect(autocommit=True) as connection, connection.cursor() as cursor:
        has_ended = threading.Event()

        def cancel():
            while not has_ended.wait(0.2):
                cursor.adbc_cancel()

        canceller = threading.Thread(target=cancel)
        canceller.start()
        with pytest.raises(Exception, match="(?i)cancel"):
            cursor.execute(ENDLESS).fetchall()
        has_ended.set()
        canceller.join()


def test_a_bearer_token_has_transactions_but_no_settings_that_would_be_lost(server):
    token = {"adbc.flight.sql.authorization_header": f"Bearer {TOKEN}"}
    with (
        flight_sql.connect(server.flight_url, db_kwargs=token, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        assert cursor.execute("SELECT current_user").fetchall() == [("lakebed",)]
        with pytest.raises(dbapi.Error, match="has no session"):
            cursor.execute("USE SCHEMA default")
    with flight_sql.connect(server.flight_url, db_kwargs=token) as connection, connection.cursor() as cursor:
        for _ in range(2):
            cursor.execute("DELETE FROM orders")
            connection.rollback()
    assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_a_ticket_is_only_its_users_and_only_for_once(server):
    with (
        flight_sql.connect(server.flight_url, db_kwargs=LOGIN, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        [partition], _ = cursor.adbc_execute_partitions("FROM orders")
        ticket, client = flight.FlightInfo.deserialize(partition).endpoints[0].ticket, flight.connect(server.flight_url)
        ann, bob = (
            flight.FlightCallOptions(headers=[client.authenticate_basic_token(user, "secret")])
            for user in ["ann", "bob"]
        )
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.do_get(ticket).read_all()
        with pytest.raises(pa.ArrowKeyError):
            client.do_get(ticket, bob).read_all()
        assert client.do_get(ticket, ann).read_all().num_rows == 2
        with pytest.raises(pa.ArrowKeyError):
            client.do_get(ticket, ann).read_all()
