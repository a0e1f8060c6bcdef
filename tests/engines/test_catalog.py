"""`lakebed serve` with PyIceberg and DuckDB as its clients, and external catalogs."""

import http.client
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest
from lakes import Lake
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import BadRequestError, NamespaceNotEmptyError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, StringType

KEYED = pa.schema([pa.field("k", pa.int32(), nullable=False), pa.field("v", pa.string())])


def keyed(*rows):
    return pa.table(list(map(list, zip(*rows, strict=True))), KEYED)


def request(uri, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(uri).netloc, timeout=60)
    connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_pyiceberg_creates_appends_overwrites_deletes_and_evolves(lake, uri):
    catalog = RestCatalog("lake", uri=uri)
    catalog.create_namespace("my db", {"owner": "tests"})
    table, name = catalog.create_table(("my db", "t"), KEYED), "`my db`.t"
    with pytest.raises(TableAlreadyExistsError):
        catalog.create_table(("my db", "t"), KEYED)
    table.append(keyed((1, "a"), (2, "b")))
    assert lake.rows(f"SELECT count(*) FROM {name}$files WHERE file_path LIKE '%/00000-%'") == ["1"]
    lake.sql(f"INSERT INTO {name} VALUES (3, 'c'), (4, 'd'); DELETE FROM {name} WHERE k = 3")
    table.refresh().delete("k = 1")
    table.overwrite(keyed((4, "new")), "k = 4")
    assert lake.rows(f"SELECT * FROM {name} ORDER BY k") == ["2 b", "4 new"]
    table.update_schema().add_column("w", StringType()).update_column("k", LongType()).rename_column("v", "x").commit()
    table.update_spec().add_field("k", BucketTransform(2)).commit()
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "two").commit()
    table.append(pa.Table.from_pylist([{"k": key, "w": "w"} for key in range(5, 9)], table.schema().as_arrow()))
    assert lake.rows(f"SELECT count(x), count(w) FROM {name} WHERE k IN (2, 6)") == ["1 1"]
    assert lake.rows(f"SELECT count(*) FROM {name} VERSION AS OF 'two'") == ["2"]
    with catalog.create_table_transaction("default.staged", KEYED) as transaction:
        transaction.append(keyed((7, "s")))
        assert catalog.list_tables("default") == []
    catalog.rename_table("default.staged", ("my db", "u"))
    assert lake.rows("SELECT * FROM `my db`.u") == ["7 s"]
    with pytest.raises(NamespaceNotEmptyError):
        catalog.drop_namespace("my db")
    catalog.drop_table(("my db", "u"))
    with pytest.raises(NoSuchTableError):
        catalog.load_table(("my db", "u"))
    lake.check()
    lake.sql(f"""ALTER TABLE {name} SET PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0);
        ALTER TABLE {name} DROP TAG two; INSERT INTO {name} SELECT * FROM {name}; OPTIMIZE {name}""")
    assert len(table.refresh().scan().to_arrow()) == 12
    lake.sql("VACUUM")
    assert not list(lake.path.glob(f"tables/{table.metadata.table_uuid.hex}/**/*00000-*"))
    assert len(table.refresh().scan().to_arrow()) == 12


def test_duckdb_reads_and_writes_through_the_catalog(lake, uri, duck):
    lake.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 0 AS v FROM range(10)")
    duck.execute(f"""ATTACH 'default' AS lake (TYPE iceberg, ENDPOINT '{uri}', AUTHORIZATION_TYPE 'none');
        INSERT INTO lake.default.t VALUES (10, 1);
        UPDATE lake.default.t SET v = 5 WHERE id = 3;
        DELETE FROM lake.default.t WHERE id < 2;
        CREATE TABLE lake.default.u AS FROM lake.default.t WHERE v > 0""")
    assert lake.rows("SELECT count(*), sum(v) FROM t") == ["9 6"]
    assert lake.rows("SELECT * FROM u ORDER BY id") == ["3 5", "10 1"]
    lake.check()


def test_a_write_that_breaks_a_rule_is_refused_whole(lake, uri, tmp_path):
    lake.sql("CREATE TABLE t (k INT PRIMARY KEY, v VARCHAR(3)); INSERT INTO t VALUES (1, 'a')")
    table = RestCatalog("lake", uri=uri).load_table("default.t")
    for rows, message in [
        ([(2, "b"), (1, "c")], "k = 1"),
        ([(2, "b"), (2, "c")], "k = 2"),
        ([(2, "long")], "column v"),
    ]:
        with pytest.raises(BadRequestError, match=message):
            table.append(keyed(*rows))
    table.transaction().set_properties({"write.data.path": f"file://{tmp_path}/elsewhere"}).commit_transaction()
    with pytest.raises(BadRequestError, match="only files under"):
        table.append(keyed((3, "c")))
    (tmp_path / "lake/tables" / table.metadata.table_uuid.hex / "link").symlink_to(tmp_path / "elsewhere")
    table.transaction().set_properties({"write.data.path": f"{table.location()}/link"}).commit_transaction()
    with pytest.raises(BadRequestError, match="is a link"):
        table.append(keyed((3, "c")))
    stale = {"requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 99}], "updates": []}
    assert request(uri, "POST", "/v1/namespaces/default/tables/t", stale)[0] == 409
    assert lake.rows("SELECT * FROM t") == ["1 a"]
    lake.check()


def test_requests_are_bounded_and_strangers_are_refused(lake, uri):
    assert request(uri, "POST", "/v1/namespaces", b"{")[0] == 400
    assert request(uri, "POST", "/v1/namespaces", b" " * (8 * 2**20 + 1))[0] == 413
    assert request(uri, "GET", "/v1/config", Host="lake.example")[0] == 403
    assert request(uri, "GET", "/v1/config", Origin="http://lake.example")[0] == 403
    status, _, said = lake.finish("serve", None, "--listen", "0.0.0.0:0")
    assert status == 1 and "LAKEBED_TOKEN" in said
    with Lake(lake.path, LAKEBED_TOKEN="sesame").serve() as guarded:
        tokens = ["", "sesam", "sesame!", "sesame"]
        statuses = [request(guarded, "GET", "/v1/config", Authorization=f"Bearer {token}")[0] for token in tokens]
    assert statuses == [401, 401, 401, 200]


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
