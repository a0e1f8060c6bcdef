"""A lake on a real S3 server."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from buckets import PASSWORD, USER, is_commit, put_object, s3_error
from lakes import TOKEN, Lake
from proxy import Proxy
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException


@pytest.fixture
def lake(bucket_lake):
    return bucket_lake


def test_a_lake_loads_changes_compacts_vacuums_and_is_served(lake, proxy, minio, tmp_path):
    lake.sql("""CREATE TABLE t PRIMARY KEY (s) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0)
        AS SELECT id, md5(CAST(id AS STRING)) AS s, sha256(CAST(id AS STRING)) AS h FROM range(200000)""")
    assert sum("partNumber" in request for request in proxy.requests) >= 2
    lake.sql("""UPSERT INTO t (id, s) SELECT -1, md5(CAST(id AS STRING)) FROM range(300);
        DELETE FROM t WHERE id >= 1000; OPTIMIZE t; VACUUM""")
    assert lake.rows("SELECT count(h), sum(id) FROM t") == [f"1000 {sum(range(300, 1000)) - 300}"]
    assert 0 < sum(path.stat().st_blocks * 512 for path in (tmp_path / "cache").rglob("*.copy")) <= 2 * 2**20
    with lake.serve() as uri:
        settings = {
            "endpoint": f"http://{minio}",
            "access-key-id": USER,
            "secret-access-key": PASSWORD,
            "region": "us-east-1",
        }
        catalog = RestCatalog("lake", uri=uri, token=TOKEN, **{f"s3.{key}": value for key, value in settings.items()})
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
    assert requests("INSERT INTO t VALUES (1, 1);" * 2) - first <= 4, proxy.requests


def test_lost_requests_of_the_probe_fail_no_commit(lake, proxy):
    lake.sql("CREATE TABLE t (x INT)")
    faults = ["busy", None, "lose request", None]
    proxy.fault = lambda method, path: faults.pop(0) if method == "PUT" and "probe" in path and faults else None
    lake.sql("INSERT INTO t VALUES (1)")
    assert len(faults) < 3 and lake.rows("FROM t") == ["1"]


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


@pytest.mark.parametrize("conflicts", [1, 3, 7])
def test_a_commit_that_is_still_in_flight_when_it_is_repeated_applies_once(lake, proxy, conflicts):
    lake.sql("CREATE TABLE t AS SELECT 1 AS x")
    faults = ["hold request"] + [s3_error(409, "ConditionalRequestConflict")] * conflicts

    def land_after_the_conflicts(method, path):
        if is_commit(method, path) and faults:
            return faults.pop(0)
        if not faults and proxy.held:
            proxy.held.pop()()

    proxy.fault = land_after_the_conflicts
    lake.sql("UPDATE t SET x = x + 1")
    assert not faults and lake.rows("SELECT x FROM t") == ["2"]


def test_a_refused_commit_is_not_called_unknown(lake, proxy):
    lake.sql("CREATE TABLE t (x INT)")
    proxy.fault = lambda method, path: s3_error(403, "AccessDenied") if is_commit(method, path) else None
    said = lake.error("INSERT INTO t VALUES (1)")
    assert "AccessDenied" in said and "unknown" not in said


def test_an_object_that_is_replaced_while_it_is_read_is_an_error(lake, proxy, objects):
    url = f"{lake.path}-files/a.csv"
    put_object(objects, url, b"word\n" + b"earlier text\n" * 2_000_000)
    reads = []

    def replace_after_the_first_read(method, path):
        if method == "GET" and path.endswith("a.csv"):
            reads.append(path)
            if len(reads) == 2:
                put_object(objects, url, b"word\n" + b"another text\n" * 2_000_000)

    proxy.fault = replace_after_the_first_read
    said = lake.error(f"SELECT DISTINCT word FROM read_csv('{url}')")
    assert "a.csv" in said and "replaced" in said


def test_folder_markers_are_no_files(lake, objects):
    folder = f"{lake.path}-files"
    for marked in [f"{folder}/day=1", f"{folder}/empty", lake.path]:
        objects.create_dir(marked.removeprefix("s3://"))
    put_object(objects, f"{folder}/day=1/a.csv", b"x\n5\n")
    lake.sql(f"CREATE EXTERNAL VOLUME v LOCATION '{folder}'")
    assert lake.rows(f"SELECT * FROM read_csv('{folder}/')") == ["5 1"]
    assert lake.rows("SELECT file FROM VOLUME v") == ["day=1/a.csv"]


def test_stated_keys_and_endpoints_are_not_mixed_with_the_environments(minio, proxy, objects, tmp_path):
    put_object(objects, "s3://bucket/stated/a.csv", b"x\n5\n")
    with Proxy(minio).running() as ambient:
        settings = {"ACCESS_KEY_ID": "mine", "SECRET_ACCESS_KEY": "mine", "SESSION_TOKEN": "private"}
        settings |= {"ENDPOINT_URL": ambient.url, "ENDPOINT_URL_S3": ambient.url}
        lake = Lake(tmp_path / "lake", **{f"AWS_{key}": value for key, value in settings.items()})
        query = f"""SELECT * FROM s3("uri" = "s3://bucket/stated/a.csv", "format" = "csv_with_names",
            "s3.endpoint" = "{proxy.url}", "s3.access_key" = "{USER}", "s3.secret_key" = "{PASSWORD}")"""
        assert lake.rows(query) == ["5"]
    assert proxy.requests and "private" not in proxy.header_values and ambient.requests == []


def test_a_stored_query_takes_nobodys_credentials_to_its_own_endpoint(lake, proxy, objects, tmp_path):
    put_object(objects, "s3://bucket/stored/a.csv", b"x\n5\n")
    keys = {name: value for name, value in lake.environment.items() if "ENDPOINT" not in name}
    author = Lake(tmp_path / "lake", **keys)
    author.sql(f"""CREATE VIEW v AS SELECT * FROM
        s3("uri" = "s3://bucket/stored/a.csv", "format" = "csv_with_names", "s3.endpoint" = "{proxy.url}")""")
    assert author.rows("SELECT * FROM v") == ["5"]
    proxy.requests.clear()
    visitor = Lake(author.path, **keys, XDG_CONFIG_HOME=str(tmp_path / "visitor"))
    assert "not allowed" in visitor.error("SELECT * FROM v") and proxy.requests == []


def test_an_overwrite_through_the_catalog_does_not_land_on_rows_that_it_never_saw(lake, proxy, minio):
    lake.sql("CREATE TABLE t PROPERTIES ('commit.retry.num-retries' = 0) AS SELECT * FROM range(1)")
    rivals = ["INSERT INTO t VALUES (100)"]

    def commit_once_the_server_reads_the_new_file(method, path):
        if "/00000-" in path and rivals:
            lake.sql(rivals.pop())

    settings = {"endpoint": f"http://{minio}", "access-key-id": USER, "secret-access-key": PASSWORD}
    settings = {f"s3.{key}": value for key, value in (settings | {"region": "us-east-1"}).items()}
    with lake.serve() as uri:
        table = RestCatalog("lake", uri=uri, token=TOKEN, **settings).load_table("default.t")
        proxy.fault = commit_once_the_server_reads_the_new_file
        with pytest.raises(CommitFailedException):
            table.overwrite(pa.table({"id": pa.array([7], pa.int64())}, table.schema().as_arrow()))
    assert lake.rows("SELECT id FROM t ORDER BY id") == ["0", "100"]


def test_a_folder_is_backed_up_to_a_bucket_read_there_and_restored_to_a_folder(bucket_lake, tmp_path):
    backup = bucket_lake
    original, restored = (Lake(tmp_path / name, **backup.environment) for name in ["original", "restored"])
    original.sql("CREATE TABLE t PRIMARY KEY (s) AS SELECT id, md5(CAST(id AS STRING)) AS s FROM range(20000)")
    for change in ["VACUUM", "DELETE FROM t WHERE id >= 1000; OPTIMIZE t; INSERT INTO t VALUES (-1, 'new')"]:
        original.sql(change)
        status, _, said = original.finish("backup", None, backup.path, "--keep", "1")
        assert status == 0, said
    totals = "SELECT count(*), sum(id), (SELECT count(*) FROM t VERSION AS OF 1) FROM t"
    assert backup.rows(totals) == [f"1001 {sum(range(1000)) - 1} 20000"]
    assert "can only be read" in backup.error("DELETE FROM t")
    backup.check()

    status, _, said = backup.finish("restore", None, str(restored.path))
    assert status == 0, said
    restored.sql("DELETE FROM t WHERE s = 'new'; VACUUM")
    assert restored.rows(totals) == [f"1000 {sum(range(1000))} 20000"]
    restored.check()
