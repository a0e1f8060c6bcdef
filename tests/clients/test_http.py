"""The HTTP API."""

import gzip
import io
import re
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from openapi_spec_validator import validate
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from servers import ANN, TOKEN, Server

BOB = ("bob", "secret")
LATE = "SELECT id, CASE WHEN id = 999999 THEN error('too late') END AS e FROM range(1000000)"


def arrow_stream(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return sink.getvalue()


def test_values_are_exact_in_each_format(server):
    query = "SELECT 9007199254740993 a, -9007199254740991 a, 0.10 b, 0.1::DOUBLE c, [9007199254740993] d, '=1' e"
    assert server.sql(query) == [["9007199254740993", -9007199254740991, "0.10", 0.1, ["9007199254740993"], "=1"]]
    assert (
        server.post(query, format="csv").text.splitlines()[1]
        == "9007199254740993,-9007199254740991,0.10,0.1,[9007199254740993],'=1"
    )
    answer = server.request("POST", "sql", data=query, headers={"Accept": "application/vnd.apache.arrow.stream"})
    assert pa.ipc.open_stream(answer.content).read_all()[0].to_pylist() == [9007199254740993]
    body = '{"sql": "SELECT ?, ?, ?, ?, ?", "parameters": '
    body += '[9007199254740993, 0.1000000000000000000001, "\'; --", null, [1, 2.5]]}'
    rows = server.request("POST", "sql", data=body, headers={"Content-Type": "application/json"}).json()["rows"]
    assert rows == [["9007199254740993", "0.1000000000000000000001", "'; --", None, ["1.0", "2.5"]]]
    assert server.sql("SELECT 1 WHERE false") == []


@pytest.mark.parametrize(
    ("form", "read"), [("json", requests.Response.json), ("csv", None), ("arrow", pa.ipc.open_stream)]
)
def test_a_result_that_breaks_off_cannot_be_taken_as_whole(server, form, read):
    answer, received = server.request("POST", "sql", data=LATE, params={"format": form}, stream=True), b""
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        for piece in answer.iter_content(None):
            received += piece
    assert b"too late" in received[-200:]
    if form == "arrow":
        with pytest.raises(pa.ArrowInvalid):
            read(received).read_all()


def test_errors_have_a_status_and_a_sqlstate(server):
    for answer, status, sqlstate in [
        (server.post("SELEC"), 400, "42601"),
        (server.post(""), 400, "22023"),
        (server.post("FROM orders", BOB), 404, "42P01"),
        (server.post("CREATE USER eve"), 403, "42501"),
        (server.post("INSERT INTO orders (id) VALUES (1)"), 409, "23505"),
        (server.post("BEGIN; DELETE FROM orders"), 400, "22023"),
        (server.post("SELECT 1", shema="default"), 400, "22023"),
        (server.post("SELECT 1", None), 401, "42501"),
        (server.request("POST", "sql", json={"sql": "SELECT ?", "parameters": [1, 2]}), 400, "22023"),
        (server.request("POST", "sql", data=b"SELECT '\xff'"), 400, "22023"),
    ]:
        assert (answer.status_code, answer.json()["error"]["sqlstate"]) == (status, sqlstate), answer.text
    assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_a_session_keeps_its_transaction_and_is_only_its_users(server):
    session = server.request("POST", "sessions").json()["session"]
    assert server.post("BEGIN; DELETE FROM orders", session=session).headers["Lakebed-Transaction"] == "open"
    assert server.sql("SELECT count(*) FROM orders", ANN, session=session) == [[0]]
    assert server.post("COMMIT", BOB, session=session).status_code == 404
    assert server.request("DELETE", f"sessions/{session}", BOB).status_code == 404
    assert server.request("DELETE", f"sessions/{session}").status_code == 204
    assert server.post("COMMIT", session=session).status_code == 404
    assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_each_format_is_ingested_whole_or_not_at_all(server):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"id": [6], "state": ["é"]}), parquet)
    for form, body, headers in [
        ("json", '{"id": 3, "state": "é"}'.encode(), {}),
        ("json", gzip.compress('[{"state": "é", "id": 4}]'.encode()), {"Content-Encoding": "gzip"}),
        ("csv", "state;id\r\né;5\r\n".encode("utf-16"), {}),
        ("parquet", parquet.getvalue(), {}),
        ("arrow", arrow_stream(pa.table({"state": ["é"], "id": [7]})), {}),
    ]:
        answer = server.request("POST", f"ingest/orders?format={form}", data=body, headers=headers)
        assert answer.json() == {"row_count": 1, "duplicate": False}, form
    for query, body, status in [
        ("format=json", '{"id": 8}\n{"id": "nine"}', 400),
        ("format=json", '{"id": 8}\n{"id": 1}', 409),
        ("format=json", '{"id": 8, "typo": 1}', 400),
        ("format=json&chanel=a", '{"id": 8}', 400),
        ("format=json&channel=a", '{"id": 8}', 400),
        ("format=arrow", arrow_stream(pa.table({"id": [8, 9]}))[:-12], 400),
        ("format=arrow", b"\xff\xff\xff\xff\xff\xff\xff\x7f", 400),
        ("", '{"id": 8}', 400),
    ]:
        assert server.request("POST", f"ingest/orders?{query}", data=body).status_code == status, (query, body)
    assert server.request("POST", "ingest/orders?format=json", BOB, data='{"id": 8}').status_code == 404
    assert server.sql("SELECT count(*), count(*) FILTER (state = 'é') FROM orders") == [[7, 5]]


def test_an_upsert_keeps_the_columns_that_it_does_not_name(server):
    for content_type, body, status in [
        ("application/json", b'{"id": 1, "state": "a"}\n{"id": 2}', 400),
        ("application/json", b'{"id": 1, "State": null}\n{"state": "b", "id": 3}', 200),
        ("text/csv; charset=ISO-8859-15", b"id,state\n2,\xa4", 200),
    ]:
        answer = server.request("POST", "ingest/orders?mode=upsert", data=body, headers={"Content-Type": content_type})
        assert answer.status_code == status, answer.text
    assert server.sql("FROM orders ORDER BY id") == [[1, None, "12.50"], [2, "€", None], [3, "b", None]]


def test_a_numbered_batch_is_written_once_whichever_server_gets_it(server):
    server.sql("CREATE TABLE events (n INT)", ANN)

    def send(to, sequence, value=None):
        return to.request(
            "POST", f"ingest/events?format=json&channel=c&sequence={sequence}", json={"n": value or sequence}
        )

    with Server(server.lake) as second, ThreadPoolExecutor(4) as pool:
        for sequence in range(40):
            answers = pool.map(send, [server, second] * 2, [sequence] * 4)
            assert sorted(answer.json()["duplicate"] for answer in answers) == [False, True, True, True]
    assert [send(server, *batch).ok for batch in [(39,), (39, -1), (41,), (0,)]] == [True, False, False, False]
    assert server.request("GET", "ingest/events?channel=c").json() == {"sequence": 39}
    assert server.sql("SELECT n FROM events ORDER BY n") == [[n] for n in range(40)]


def test_files_need_their_privileges_and_stay_in_their_volume(server):
    server.sql(
        "CREATE VOLUME inbox; GRANT READ, WRITE ON VOLUME inbox TO USER ann; GRANT READ ON VOLUME inbox TO USER bob"
    )
    page = b"<script>alert(1)</script>" * 100_000
    assert server.request("PUT", "volumes/inbox/a b/é.html", data=page).status_code == 204
    answer = server.request("GET", "volumes/inbox/a b/é.html", BOB)
    assert answer.content == page and answer.headers["Content-Type"] == "application/octet-stream"
    for method, path, user, status in [
        ("PUT", "inbox/x", BOB, 403),
        ("DELETE", "inbox/a b/é.html", BOB, 403),
        ("PUT", "inbox/a b/é.html?overwrite=false", ANN, 400),
        ("PUT", "inbox/..%2F..%2Fx", ANN, 400),
        ("GET", "inbox/..%2Flog", ANN, 400),
        ("PUT", "~/own", ANN, 204),
        ("GET", "~/own", BOB, 404),
    ]:
        assert server.request(method, f"volumes/{path}", user, data=b"x").status_code == status, (method, path)
    assert [file["path"] for file in server.request("GET", "volumes/inbox/").json()["files"]] == ["a b/é.html"]


def test_the_description_is_valid_and_all_that_it_lists_needs_a_login(server):
    description = server.request("GET", "openapi.json", None).json()
    validate(description)
    for path, operations in description["paths"].items():
        for method in operations.keys() - {"parameters"}:
            url = server.url + re.sub(r"\{\w+\}", "x", path)
            assert requests.request(method, url).status_code == (
                200 if operations[method].get("security") == [] else 401
            ), url
            known = requests.request(method, url, auth=ANN)
            assert known.status_code != 405 and "no such path" not in known.text, url


def test_a_check_runs_nothing_and_binds_only_before_the_first_change(server):
    text = "SELECT id FROM orders; SELECT nope FROM orders; DELETE FROM orders; FROM made_later; SELECT (; -- end"

    def checked(auth=ANN, **parameters):
        return server.request("POST", "sql/check", auth, data=text, params=parameters).json()["statements"]

    bound = checked(bind="true")
    assert [statement["text"] for statement in bound] == text.split("; ")[:-1]
    assert ["error" in statement for statement in bound] == [False, True, False, False, True]
    assert [statement.get("only_reads") for statement in bound] == [True, True, False, True, None]
    assert bound[0]["columns"] == [{"name": "id", "type": "BIGINT"}]
    assert ["error" in statement for statement in checked()] == [False, False, False, False, True]
    assert "permission denied" in checked(BOB, bind="true")[0]["error"]["message"]
    assert server.sql("SELECT count(*) FROM orders") == [[2]]


def test_prometheus_reads_the_metrics(server):
    server.sql('CREATE VCLUSTER `a"b`; USE VCLUSTER `a"b`; SELECT 1')
    server.post("SELECT 1", ("ann", "wrong"))
    assert requests.get(f"{server.url}/metrics", auth=ANN).status_code == 403
    families = text_string_to_metric_families(requests.get(f"{server.url}/metrics", auth=("token", TOKEN)).text)
    samples = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert samples["lakebed_jobs_total", 'a"b', "SUCCEEDED"] == samples["lakebed_failed_logins_total",] == 1
    assert samples["lakebed_replicas", 'a"b'] == 1
