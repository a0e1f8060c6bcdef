"""Others' Iceberg catalogs and warehouses, with Lakebed as their client."""

import json
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from lakes import TOKEN, Lake
from proxy import Proxy, Reply


@pytest.fixture
def proxy(lake, uri):
    """It stands before a catalog with the tables `sales.t` and `other.t`."""
    lake.sql("CREATE SCHEMA sales; CREATE SCHEMA other; CREATE TABLE sales.t AS SELECT 7; CREATE TABLE other.t (x INT)")
    with Proxy(urlsplit(uri).netloc).running() as proxy:
        yield proxy


def creating_catalog(uri):
    return f"CREATE CATALOG c PROPERTIES ('type' = 'iceberg', 'uri' = '{uri}', 'token_env' = 'MY_TOKEN')"


@pytest.fixture
def reader(proxy, tmp_path):
    reader = Lake(tmp_path / "reader", MY_TOKEN=TOKEN)
    reader.sql(creating_catalog(proxy.url))
    return reader


def test_somebody_elses_lake_gets_no_secret_until_that_is_allowed(reader, proxy, tmp_path):
    reader.sql("CREATE VIEW innocent AS SELECT * FROM c.sales.t")
    visitor = Lake(reader.path, MY_TOKEN=TOKEN, XDG_CONFIG_HOME=str(tmp_path / "visitor"))
    proxy.requests.clear()
    for statement in ["SELECT * FROM innocent", "SHOW SCHEMAS IN c", "DESC c.sales.t", "SELECT * FROM c.sales.t"]:
        assert f"MY_TOKEN {proxy.url}" in visitor.error(statement)
    visitor.sql("SHOW CATALOGS; SHOW TABLES")
    for allowed in [f"OTHER_TOKEN {proxy.url}", f"MY_TOKEN {proxy.url}0"]:
        visitor.environment["LAKEBED_ALLOWED_SECRETS"] = allowed
        assert "not allowed" in visitor.error("SELECT * FROM innocent")
    assert proxy.requests == []
    visitor.environment["LAKEBED_ALLOWED_SECRETS"] = f"MY_TOKEN {proxy.url}"
    assert visitor.rows("SELECT * FROM innocent") == reader.rows("SELECT * FROM innocent") == ["7"]


@pytest.mark.parametrize(
    ("fault", "least_seconds"), [("lose request", 0), ("busy", 0), (Reply(429, headers={"Retry-After": "2"}), 2)]
)
def test_a_request_is_repeated_as_late_as_the_server_asks(reader, proxy, fault, least_seconds):
    times = []

    def fail_first_load(method, path):
        if path.endswith("/tables/t"):
            times.append(time.monotonic())
            return fault if len(times) == 1 else None

    proxy.fault = fail_first_load
    assert reader.rows("SELECT * FROM c.sales.t") == ["7"]
    assert times[1] - times[0] >= least_seconds


def test_a_failed_listing_is_an_error_and_a_query_needs_none(reader, proxy):
    proxy.fault = lambda method, path: Reply(500) if "parent=" in path else None
    assert "500" in reader.error("SHOW SCHEMAS IN c")
    proxy.requests.clear()
    assert reader.rows("SELECT * FROM c.sales.t") == ["7"]
    assert [request for request in proxy.requests if "namespaces" in request] == [
        "GET /v1/_default/namespaces/sales/tables/t"
    ]


def test_a_private_certificate_authority_is_trusted_once_it_is_named(proxy, tmp_path):
    def certify(name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certify("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("server", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    secure = Proxy(proxy.upstream)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure.running():
        reader = Lake(tmp_path / "reader", MY_TOKEN=TOKEN)
        reader.sql(creating_catalog(secure.url.replace("http", "https")))
        assert "certificate" in reader.error("SELECT * FROM c.sales.t")
        reader.environment["SSL_CERT_FILE"] = str(tmp_path / "authority.pem")
        assert reader.rows("SELECT * FROM c.sales.t") == ["7"]


class TokenServer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_known = (form["client_id"], form["client_secret"]) == (["me"], ["s&t"])
        self.send_response(200 if is_known else 401)
        self.end_headers()
        self.wfile.write(b'{"access_token": "sesame"}' if is_known else b"{}")


def test_an_external_rest_catalog_takes_a_token_or_oauth_and_shows_no_secret(lake, tmp_path):
    lake.sql("CREATE SCHEMA Sales; CREATE TABLE sales.T AS SELECT * FROM range(5); DELETE FROM sales.t WHERE id = 1")
    reader = Lake(tmp_path / "reader", TOKEN="sesame", WRONG="me:guess", CLIENT="me:s&t")
    with Lake(lake.path, LAKEBED_TOKEN="sesame").serve() as uri, HTTPServer(("127.0.0.1", 0), TokenServer) as tokens:
        threading.Thread(target=tokens.serve_forever, daemon=True).start()
        start = f"PROPERTIES ('type' = 'iceberg', 'uri' = '{uri}',"
        oauth = f"{start} 'oauth2_server_uri' = 'http://127.0.0.1:{tokens.server_port}', 'credential_env' ="
        reader.sql(f"""CREATE CATALOG a {start} 'token_env' = 'TOKEN'); CREATE CATALOG b {oauth} 'CLIENT');
            CREATE CATALOG c {start} 'token_env' = 'WRONG'); CREATE CATALOG d {oauth} 'WRONG')""")
        assert reader.rows("SELECT sum(id) FROM a.sales.t x JOIN b.SALES.t y USING (id) WHERE id < 4") == ["5"]
        lake.sql("CREATE SCHEMA `x.y`; CREATE TABLE `x.y`.t AS SELECT 7 AS id")
        assert reader.rows("SELECT * FROM a.`x.y`.t") == ["7"]
        errors = [reader.error(f"SHOW SCHEMAS IN {name}") for name in "cd"]
        tokens.shutdown()
    assert "refuses access" in errors[0] and "gives no token" in errors[1] and "guess" not in "".join(errors)
    assert not any(b"sesame" in path.read_bytes() for path in reader.path.rglob("*") if path.is_file())


def test_a_warehouse_shows_unsupported_columns_and_is_refreshed_on_request(lake, tmp_path):
    lake.sql("CREATE TABLE t ENGINE = iceberg AS SELECT 1 AS x")
    [source], folder = lake.path.glob("tables/*"), tmp_path / "warehouse/sales.db/t"
    shutil.copytree(source, folder)
    [path] = folder.glob("metadata/*.json")
    metadata = json.loads(path.read_text())
    metadata["schemas"][0]["fields"].append({"id": 9, "name": "shape", "required": False, "type": "geometry"})
    path.write_text(json.dumps(metadata))
    properties = f"'type' = 'iceberg', 'warehouse' = '{folder.parents[1]}', 'metadata_refresh_interval_sec' = 3600"
    lake.sql(f"CREATE EXTERNAL CATALOG w PROPERTIES ({properties}); INSERT INTO t VALUES (2)")
    assert lake.rows("DESC w.sales.t")[1].startswith("shape UNSUPPORTED")
    assert "column shape" in lake.error("SELECT * FROM w.sales.t")
    session = lake.start("sql", "--format", "jsonl")

    def total(before=""):
        session.stdin.write(f"{before} SELECT sum(x) AS x FROM w.sales.t;\n")
        session.stdin.flush()
        return json.loads(session.stdout.readline())["x"]

    assert total() == 1
    shutil.copytree(source, folder, dirs_exist_ok=True)
    assert (total(), total("REFRESH TABLE w.sales.t;")) == (1, 3)
    session.communicate("DROP CATALOG w")
    assert session.returncode == 0 and path.exists()
