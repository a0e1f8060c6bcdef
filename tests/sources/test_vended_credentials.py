"""A scan that outlasts the credentials which its catalog has given out.

MinIO's credentials last at least 15 minutes, so the store here is a mock. `tests/engines` has the test with MinIO.
"""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyarrow.fs import LocalFileSystem
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from unity import TOKEN, json_server, unity

LIFETIME_SECONDS = 2
ENTRY = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"


class Store(BaseHTTPRequestHandler):
    """S3 over the folder `bucket`. It takes a session token only until that expires, and gives metadata slowly."""

    def do_GET(self):
        if time.time() > self.server.expiries.get(self.headers["x-amz-security-token"], 0):
            return self.reply(400, b"<Error><Code>ExpiredToken</Code><Message>expired</Message></Error>")
        if prefix := re.search(r"prefix=([^&]*)", self.path):
            files = Path("bucket", unquote(prefix[1])).iterdir()
            entries = "".join(ENTRY.format(file.relative_to("bucket"), file.stat().st_size) for file in files)
            return self.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        contents = Path(unquote(self.path[1:])).read_bytes()
        if not self.path.endswith(".parquet"):
            self.server.meanwhile()
            time.sleep(LIFETIME_SECONDS + 0.1)
        first, last = re.match(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "bytes=0-").groups()
        start = int(first) if first else max(0, len(contents) - int(last))
        part = contents[start : int(last) + 1 if first and last else None]
        span = f"bytes {start}-{start + len(part) - 1}/{len(contents)}"
        return self.reply(206 if self.headers["Range"] else 200, part, span)

    do_HEAD = do_GET

    def reply(self, status, body, span=""):
        self.send_response(status)
        headers = {"Content-Length": len(body), "Content-Range": span, "ETag": '"1"'}
        for name, value in (headers | {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.expiries, server.meanwhile, server.url = {}, lambda: None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def vend(store):
    """A new session token, and the millisecond at which it expires."""
    token = f"token-{len(store.expiries)}"
    store.expiries[token] = time.time() + LIFETIME_SECONDS
    return token, int(store.expiries[token] * 1000)


def test_an_iceberg_scan_renews_its_credentials_and_stays_at_its_version(lake, store, monkeypatch):
    # PyIceberg writes `s3://bucket/key` to the folder `bucket`.
    monkeypatch.setattr(PyArrowFileIO, "_initialize_fs", lambda *_: LocalFileSystem())
    for folder in ["data", "metadata"]:
        Path("bucket/n/t", folder).mkdir(parents=True)
    catalog = SqlCatalog("c", uri="sqlite:///catalog.db", warehouse="s3://bucket")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", pa.schema({"id": pa.int64()}), location="s3://bucket/n/t")
    table.append(pa.table({"id": [1, 2]}))
    versions = [json.loads(table.metadata.model_dump_json())]
    table.append(pa.table({"id": [3]}))
    store.meanwhile = lambda: versions.append(json.loads(table.metadata.model_dump_json()))

    def answer(request, path, *_):
        if path == "/v1/config":
            return 200, {}
        assert request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        token, expiry = vend(store)
        keys = {"s3.access-key-id": "dummy", "s3.secret-access-key": "dummy", "s3.session-token": token}
        own = {"prefix": "s3://bucket/n/t", "config": keys | {"s3.session-token-expires-at-ms": str(expiry)}}
        wider = {"prefix": "s3://bucket", "config": keys | {"s3.session-token": "other"}}
        return 200, {
            "metadata": versions[-1],
            "config": {"s3.endpoint": store.url},
            "storage-credentials": [own, wider],
        }

    with json_server(answer) as uri:
        lake.sql(f"CREATE CATALOG x PROPERTIES (type = 'iceberg', uri = '{uri}')")
        assert lake.value("SELECT sum(id) FROM x.n.t") == 3
    assert len(store.expiries) > 2


def test_a_scan_through_unity_catalog_renews_its_credentials(lake, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    write_deltalake("bucket/t", pa.table({"id": [1, 2]}))

    def credentials(_):
        token, expiry = vend(store)
        keys = {"access_key_id": "dummy", "secret_access_key": "dummy", "session_token": token}
        return {"aws_temp_credentials": keys, "expiration_time": expiry}

    with unity({"t": {"storage_location": "s3://bucket/t"}}, credentials) as uri:
        lake.sql(f"CREATE CATALOG u PROPERTIES (type = 'unity', uri = '{uri}', catalog = 'main', token = '{TOKEN}')")
        assert "3" in lake.says("SELECT sum(id) FROM u.sales.t")
    assert len(store.expiries) > 1
