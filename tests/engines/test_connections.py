"""Users who reach a real S3 server and an Iceberg catalog through connections."""

import pytest
from buckets import PASSWORD, USER, put_object
from lakes import TOKEN, Lake

AS_ANN = "SET SESSION AUTHORIZATION ann;"


@pytest.fixture
def folder(objects, tmp_path):
    folder = f"s3://bucket/outside/{tmp_path.name}"
    put_object(objects, f"{folder}/open/a.csv", b"id\n1\n")
    put_object(objects, f"{folder}/closed/b.csv", b"id\n2\n")
    return folder


def connection(name, proxy, keys=f"access_key = '{USER}' secret_key = '{PASSWORD}'"):
    return f"CREATE CONNECTION {name} TYPE s3 endpoint = '{proxy.url}' region = 'us-east-1' {keys};"


def test_a_volume_gives_its_folder_and_a_connection_all_that_its_keys_reach(lake, folder, proxy):
    lake.sql(f"""{connection("c", proxy)} CREATE EXTERNAL VOLUME v LOCATION '{folder}/open' USING CONNECTION c;
        CREATE USER ann; GRANT READ ON VOLUME v TO ann""")
    assert lake.rows(f"{AS_ANN} SELECT * FROM VOLUME v USING CSV") == ["1"]
    closed = f"{AS_ANN} FROM read_csv('{folder}/closed/b.csv', connection => 'c')"
    proxy.requests.clear()
    assert "permission denied" in lake.error(closed)
    assert "permission denied" in lake.error(f"{AS_ANN} COPY INTO VOLUME v FILE 'c.csv' FROM (SELECT 3)")
    lake.error(f"{AS_ANN} SELECT * FROM VOLUME v USING CSV FILE '../closed/b.csv'")
    assert proxy.requests == []
    lake.sql("GRANT USE ON CONNECTION c TO ann")
    assert lake.rows(closed) == ["2"]


def test_no_connection_has_the_credentials_of_the_process_or_leads_into_the_lake(bucket_lake, folder, proxy):
    lake = bucket_lake
    lake.sql(f"""{connection("keyed", proxy)} {connection("bare", proxy, "")} CREATE USER ann;
        GRANT USE ON CONNECTION keyed, bare TO ann;
        CREATE TABLE t PROPERTIES (max_inline_size = 0) AS SELECT 7 AS id""")
    assert lake.rows(f"FROM read_csv('{folder}/open/a.csv')") == ["1"]
    assert "permission denied" in lake.error(f"{AS_ANN} FROM read_csv('{folder}/open/a.csv')")
    assert "403" in lake.error(f"{AS_ANN} FROM read_csv('{folder}/open/a.csv', connection => 'bare')")
    [file] = lake.rows("SELECT file_path FROM t$files")
    for url in [f"{lake.path}/{file}", f"{lake.path[:-1]}*/**/*.parquet", f"{lake.path}/{file}".replace("s3:", "s3a:")]:
        lake.error(f"{AS_ANN} FROM read_parquet('{url}', connection => 'keyed')")


def test_grants_count_within_an_external_catalog(lake, uri, tmp_path):
    lake.sql("CREATE SCHEMA sales; CREATE TABLE sales.t AS SELECT 7; CREATE TABLE sales.margins AS SELECT 8")
    reader = Lake(tmp_path / "reader")
    reader.sql(f"""CREATE CATALOG CONNECTION rest TYPE iceberg uri = '{uri}' token = '{TOKEN}';
        CREATE EXTERNAL CATALOG c USING CONNECTION rest; CREATE USER ann; GRANT SELECT ON c.sales.t TO ann""")
    assert reader.rows(f"{AS_ANN} FROM c.sales.t") == ["7"]
    assert reader.rows(f"{AS_ANN} SHOW TABLES IN c.sales") == ["t"]
    hidden, missing = (reader.error(f"{AS_ANN} FROM c.sales.{name}") for name in ["margins", "nothing"])
    assert hidden.replace("margins", "nothing") == missing
    assert TOKEN not in str(reader.sql("SHOW CREATE CATALOG c; DESC CATALOG c"))
