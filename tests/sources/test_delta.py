"""Delta tables that delta-rs writes and reads. Those with deletion vectors and column mapping are in heavy/."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from harness import assert_same_rows, rows_of
from samples import sample
from unity import TOKEN, unity


def expected(version=None):
    return rows_of(DeltaTable("t", version=version).to_pyarrow_table())


@pytest.fixture
def table():
    for start in range(0, 300, 100):
        write_deltalake("t", sample(range(start, start + 100)), partition_by=["region"], mode="append")
    return DeltaTable("t")


def test_each_version_has_the_rows_that_delta_gives(lake, table):
    table.delete("id < 20")
    table.create_checkpoint()
    table.update({"number": "number * 2"}, predicate="id > 250")
    write_deltalake("t", sample([999]).append_column("more", pa.array([1])), mode="append", schema_mode="merge")
    DeltaTable("t").optimize.compact()
    lake.sql("CREATE EXTERNAL TABLE e USING DELTA LOCATION 't'")
    for version in range(DeltaTable("t").version() + 1):
        assert_same_rows(lake.rows(f"FROM read_delta('t', version => {version})"), expected(version))
        assert_same_rows(lake.rows(f"FROM e VERSION AS OF {version}"), expected(version))
    for version in range(4):
        Path(f"t/_delta_log/{version:020}.json").unlink()
    assert_same_rows(lake.rows("FROM delta_scan('t/')"), expected())
    assert "no longer has the commit" in lake.error("FROM read_delta('t', version => 1)")
    assert "has no version 99" in lake.error("FROM read_delta('t', version => 99)")


def test_a_time_picks_the_last_version_before_it(lake, table):
    for version in range(3):
        os.utime(f"t/_delta_log/{version:020}.json", (0, 1_700_000_000 + 60 * version))
    count = "SELECT count(*) FROM read_delta('t', timestamp => '2023-11-14 {}+00')"
    assert [lake.value(count.format(time)) for time in ["22:13:20", "22:15:19", "23:00:00"]] == [100, 200, 300]
    assert "is that old" in lake.error(count.format("22:13:19"))


def test_pruning_loses_no_row(lake, table):
    lake.sql("CREATE TABLE own AS FROM read_delta('t')")
    for column in ["id", "region", "number", "price", "ratio", "name", "day", "instant", "clock"]:
        for row in [0, 99, 100, 101, 298, 299]:
            value = lake.value(f"SELECT {column} FROM own WHERE id = {row}")
            for test in [f"{column} {sign} $1" for sign in ["=", ">=", "<=", ">"]] if value is not None else []:
                counts = (
                    lake.session.sql(f"SELECT count(*) FROM {own} WHERE {test}", [value])
                    for own in ["own", "read_delta('t')"]
                )
                assert len({count.to_arrow()[0][0] for count in counts}) == 1, (test, value)
    assert "files_read=1, files_pruned=8" in lake.plan("FROM read_delta('t') WHERE region IS NULL AND id > 250")


def test_what_cannot_be_read_is_named(lake, table):
    def with_commit(action):
        Path(f"t/_delta_log/{3:020}.json").write_text(action if isinstance(action, str) else json.dumps(action))
        return lake.error("FROM read_delta('t')")

    assert "the Delta feature catalogManaged" in with_commit(
        {"protocol": {"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]}}
    )
    assert "truncated or damaged" in with_commit('{"add": {"path": "x') and "truncated or damaged" in with_commit("")
    schema = json.loads(table.schema().to_json())
    schema["fields"].append({"name": "v", "type": "variant", "nullable": True, "metadata": {}})
    metadata = {"schemaString": json.dumps(schema), "partitionColumns": ["region"]}
    assert "column v: the type variant" in with_commit({"metaData": metadata})
    assert lake.value("SELECT count(id) FROM read_delta('t')") == 300
    shutil.rmtree("t/region=north")
    assert "region=north" in lake.error("SELECT sum(id) FROM read_delta('t')")
    assert "there is no Delta table" in lake.error("FROM read_delta('nowhere')")
    assert "read it with read_delta" in lake.error("FROM read_parquet('t')")


def test_unity_catalog_leads_to_its_delta_tables(lake, table):
    place = {"storage_location": Path("t").absolute().as_uri()}
    tables = {
        "orders": place,
        "masked": place | {"columns": [{"mask": {}}]},
        "view": {"data_source_format": None, "table_type": "VIEW"},
    }
    with unity(tables) as uri:
        lake.sql(f"CREATE CATALOG u PROPERTIES (type = 'unity', uri = '{uri}', catalog = 'main', token = '{TOKEN}')")
        assert sorted(lake.column("SHOW TABLES IN u.sales")) == sorted(tables)
        assert_same_rows(lake.rows("FROM u.Sales.Orders VERSION AS OF 1"), expected(1))
        assert "column mask" in lake.error("FROM u.sales.masked") and "VIEW" in lake.error("FROM u.sales.view")
        lake.sql("CREATE SYNC s FROM CATALOG u TABLES (orders) INTO SCHEMA b", "REFRESH SYNC s")
        assert_same_rows(lake.rows("FROM b.orders"), expected())
        lake.sql("ALTER CATALOG u SET PROPERTIES (token = 'dummy-other')")
        assert "dummy" not in lake.error("FROM u.sales.orders") and b"dummy" not in lake.stored_bytes()
