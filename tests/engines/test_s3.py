"""A lake on a real S3 server."""

import os
import random
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from broker import free_address
from lakes import Lake
from proxy import Proxy
from pyiceberg.catalog.rest import RestCatalog

USER, PASSWORD = "dummy-user", "dummy-password"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/bucket").mkdir(parents=True)
    address = free_address()
    settings = {
        "ROOT_USER": USER,
        "ROOT_PASSWORD": PASSWORD,
        "BROWSER": "off",
        "UPDATE": "off",
        "CALLHOME_ENABLE": "off",
    }
    environment = os.environ | {"HOME": str(folder)} | {f"MINIO_{key}": value for key, value in settings.items()}
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, str(folder / "data")], env=environment
    )
    for _ in range(300):
        try:
            urllib.request.urlopen(f"http://{address}/minio/health/cluster", timeout=5)
            break
        except OSError:
            time.sleep(0.2)
    yield address
    server.kill()
    server.wait()


@pytest.fixture
def proxy(minio):
    with Proxy(minio) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def lake(proxy, tmp_path):
    return Lake(
        f"s3://bucket/lakes/{tmp_path.name}",
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{proxy.server_port}",
        AWS_ACCESS_KEY_ID=USER,
        AWS_SECRET_ACCESS_KEY=PASSWORD,
        AWS_REGION="us-east-1",
        LAKEBED_CACHE_DIR=str(tmp_path / "cache"),
        LAKEBED_CACHE_MB="2",
    )


def test_a_lake_loads_changes_compacts_vacuums_and_is_served(lake, proxy, minio, tmp_path):
    lake.sql("""CREATE TABLE t PRIMARY KEY (s) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0)
        AS SELECT id, md5(CAST(id AS STRING)) AS s, sha256(CAST(id AS STRING)) AS h FROM range(200000)""")
    assert sum("partNumber" in request for request in proxy.requests) >= 2
    lake.sql("""UPSERT INTO t (id, s) SELECT -1, md5(CAST(id AS STRING)) FROM range(300);
        DELETE FROM t WHERE id >= 1000; OPTIMIZE t; VACUUM""")
    assert lake.rows("SELECT count(h), sum(id) FROM t") == [f"1000 {sum(range(300, 1000)) - 300}"]
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 2 * 2**20
    with lake.serve() as uri:
        settings = {
            "endpoint": f"http://{minio}",
            "access-key-id": USER,
            "secret-access-key": PASSWORD,
            "region": "us-east-1",
        }
        catalog = RestCatalog("lake", uri=uri, **{f"s3.{key}": value for key, value in settings.items()})
        table = catalog.load_table("default.t")
        table.append(pa.Table.from_pylist([{"id": 5, "s": "new"}], table.schema().as_arrow()))
        assert len(table.scan().to_arrow()) == 1001
    local = Lake(tmp_path / "local", **lake.environment)
    assert local.rows(f"SELECT id FROM read_iceberg('{table.location()}') WHERE s = 'new'") == ["5"]
    lake.check()


def test_racing_writers_commit_each_row_once_through_lost_replies_and_vacuums(lake, proxy):
    lake.sql("CREATE TABLE log (writer INT, n INT); CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 0 AS v FROM range(4)")
    rng, faults = random.Random(1), []

    def fault(method, path):
        kind = (
            rng.choice(["lose request", "lose reply", "busy"])
            if rng.random() < (0.15 if method == "PUT" else 0.02)
            else None
        )
        faults.append((method, kind))
        return kind

    def write(writer):
        steps = [
            f"INSERT INTO log VALUES ({writer}, {n}); UPDATE t SET v = v + 1 WHERE id = {writer}" for n in range(20)
        ]
        lake.sql(";".join(steps[:10] + ["VACUUM"] * (writer == 0) + steps[10:]))

    proxy.fault = fault
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    proxy.fault = lambda method, path: None
    assert faults.count(("PUT", "lose reply")) > 3
    assert lake.rows("SELECT count(*), count(DISTINCT 100 * writer + n), (SELECT sum(v) FROM t) FROM log") == [
        "80 80 80"
    ]
    lake.check()


def test_opening_a_small_commit_and_a_pruned_query_take_few_requests(lake, proxy):
    lake.sql("""CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 300 AS p FROM range(30000);
        CREATE TABLE wide AS SELECT id, id * id % 999983 AS a, md5(CAST(id AS STRING)) AS s FROM range(250000);
        VACUUM""")

    def requests(script):
        proxy.requests.clear()
        lake.sql(f"SET auto_compaction = false; {script}")
        return len(proxy.requests)

    opening = requests("")
    assert opening <= 8, proxy.requests
    assert requests("SELECT sum(id) FROM t WHERE p = 7") - opening <= 6, proxy.requests
    assert requests("SELECT sum(a), max(s) FROM wide") - opening <= 12, proxy.requests
    first = requests("INSERT INTO t VALUES (1, 1)")
    assert requests("INSERT INTO t VALUES (1, 1);" * 2) - first <= 8, proxy.requests


def test_a_store_that_ignores_conditional_puts_is_refused(lake, proxy):
    proxy.fault = lambda method, path: "ignore condition"
    assert "ignores conditional puts" in lake.error("CREATE TABLE t (x INT)")
    assert all("probe" in request for request in proxy.requests if request.startswith("PUT"))


def test_a_missing_bucket_and_wrong_credentials_are_named(lake):
    assert "NoSuchBucket" in Lake("s3://missing/lake", **lake.environment).error("SELECT 1")
    said = Lake(lake.path, **lake.environment | {"AWS_SECRET_ACCESS_KEY": "hunter2"}).error("SELECT 1")
    assert "SignatureDoesNotMatch" in said and "hunter2" not in said


def test_files_volumes_and_pipes_in_a_bucket(lake, tmp_path):
    folder = f"s3://bucket/files/{tmp_path.name}"
    (tmp_path / "a b.csv").write_text("id;price\n1;1,5\n")
    lake.sql(f"""CREATE TABLE t (id BIGINT, price DOUBLE); CREATE VOLUME own;
        CREATE EXTERNAL VOLUME v LOCATION '{folder}';
        PUT '{tmp_path}/a b.csv' TO VOLUME own; GET VOLUME own FILE 'a b.csv' TO '{folder}/in/';
        COPY INTO VOLUME v SUBDIRECTORY 'in/day=1' FROM (SELECT id, 2e0 AS price FROM range(2, 5))
          FILE_FORMAT = (TYPE = PARQUET);
        CREATE EXTERNAL TABLE x USING PARQUET LOCATION '{folder}/in/*/*.parquet';
        CREATE PIPE p AS COPY INTO t FROM VOLUME v PURGE = TRUE""")
    assert lake.rows("SELECT file FROM VOLUME v") == ["in/a b.csv", "in/day=1/part-00001.parquet"]
    assert lake.rows("SELECT sum(id), max(day) FROM x") == ["9 1"]
    pasted = f'''SELECT * FROM s3("uri" = "{lake.environment["AWS_ENDPOINT_URL"]}/{folder[5:]}/in/*.csv",
        "use_path_style" = "true", "s3.access_key" = "{USER}", "s3.secret_key" = "{PASSWORD}",
        "s3.region" = "us-east-1", "format" = "csv_with_names")'''
    assert Lake(tmp_path / "local").rows(pasted) == ["1 1.5"]
    parquet = f's3("uri" = "{folder}/in/*/*.parquet", "format" = "parquet")'
    lake.sql(f"COPY INTO '{folder}-out/a.json' FROM (SELECT id FROM {parquet})")
    assert lake.rows(f'''SELECT sum(id) FROM s3("uri" = "{folder}-out/a.json", "format" = "json")''') == ["9"]
    assert "stores no secret" in lake.error(f"CREATE VIEW w AS {pasted}")
    assert lake.finish("run", None, "--once")[0] == 0
    assert lake.rows("SELECT count(*), sum(price) FROM t") == ["4 7.5"]
    assert lake.rows("LIST VOLUME v") == []
