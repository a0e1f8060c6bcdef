"""Spark, with two executor processes, and Flink."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow.parquet
import pytest
from histories import COLUMNS, build, condition, filters, keys_where, partition_fields
from lakes import TOKEN, Lake
from pyspark.sql import SparkSession

sys.path.append(str(Path(__file__).parents[1] / "interop"))
from sample import every_type


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return Lake(tmp_path_factory.mktemp("java") / "lake")


@pytest.fixture(scope="module")
def uri(lake):
    with lake.serve() as uri:
        yield uri


@pytest.fixture(scope="module")
def spark(lake, uri):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
    os.environ["SPARK_WORKER_DIR"] = str(lake.path.parent / "work")
    settings = {
        "driver.extraClassPath": os.environ["SPARK_JAR"],
        "executor.extraClassPath": os.environ["SPARK_JAR"],
        "driver.host": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "sql.shuffle.partitions": "2",
        "sql.session.timeZone": "UTC",
        "sql.warehouse.dir": str(lake.path.parent / "unused"),
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.lake.type": "rest",
        "sql.catalog.lake.uri": uri,
        "sql.catalog.lake.token": TOKEN,
        "sql.catalog.lake.cache-enabled": "false",
        "sql.catalog.own": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.own.type": "hadoop",
        "sql.catalog.own.warehouse": str(lake.path.parent / "warehouse"),
    }
    settings = {f"spark.{key}": value for key, value in settings.items()}
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    session.sql("USE lake.default")
    yield session
    session.stop()


def rows(spark, query):
    return [" ".join("" if value is None else str(value) for value in row) for row in spark.sql(query).collect()]


@pytest.mark.parametrize("version", [2, 3])
def test_spark_joins_inserts_and_merges_while_lakebed_commits(lake, spark, version):
    name, is_over, commits = f"orders{version}", threading.Event(), []
    # Iceberg fails a MERGE whose files are compacted under it.
    properties = f"'iceberg.format_version' = {version}, 'max_inline_size' = 0, 'target_file_size' = '1MB'"
    lake.sql(f"""CREATE TABLE {name} PRIMARY KEY (id) PARTITIONED BY (truncate(id, 1000)) PROPERTIES ({properties})
        AS SELECT id, id % 10 AS customer, 0 AS v FROM range(2000); DELETE FROM {name} WHERE id = 5;
        CREATE OR REPLACE TABLE customers AS SELECT id, 'c' || id AS name FROM range(10)""")

    def keep_committing():
        while not is_over.wait(0.2):
            lake.sql(f"UPSERT INTO {name} VALUES ({10_000 + len(commits)}, NULL, 0)")
            commits.append(1)

    identity = f"SELECT _row_id FROM {name} WHERE id = 7"
    ids = rows(spark, identity) if version == 3 else None
    writer = threading.Thread(target=keep_committing)
    writer.start()
    try:
        join = f"SELECT name, count(*) FROM {name} o JOIN customers c ON customer = c.id GROUP BY name ORDER BY name"
        assert rows(spark, join) == lake.rows(join)
        spark.sql(f"INSERT INTO {name} SELECT id, 1, 1 FROM range(2000, 3000, 1, 2)")
        spark.sql(f"""MERGE INTO {name} t USING (SELECT id FROM range(10)) s ON t.id = s.id AND t.id < 1000
            WHEN MATCHED AND s.id = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 100
            WHEN NOT MATCHED THEN INSERT (id, customer, v) VALUES (s.id, 0, 10000)""")
        with pytest.raises(Exception, match="id = 7"):
            spark.sql(f"INSERT INTO {name} VALUES (7, 0, 0)")
    finally:
        is_over.set()
        writer.join()
    total = f"SELECT count(*), sum(v) FROM {name}"
    assert rows(spark, total) == lake.rows(total) == [f"{2999 + len(commits)} 11800"]
    assert len(commits) > 3 and spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3
    assert version == 2 or rows(spark, identity) == ids
    lake.check()


def test_spark_creates_overwrites_and_replaces(lake, spark):
    spark.sql("CREATE TABLE made PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(6)")
    spark.sql("SELECT 10L AS id, 0L AS p").writeTo("made").overwritePartitions()
    spark.sql("ALTER TABLE made ADD COLUMN note STRING")
    spark.sql("DELETE FROM made WHERE id = 3")
    assert lake.rows("SELECT id, p, note FROM made ORDER BY id") == ["1 1 ", "5 1 ", "10 0 "]
    spark.sql("CREATE OR REPLACE TABLE made AS SELECT 4L AS id")
    assert lake.rows("SELECT * FROM made") == ["4"]
    lake.check()


@pytest.mark.parametrize("seed", range(2))
def test_spark_gets_our_rows_with_filters_on_every_type_and_transform(lake, spark, seed):
    # Spark has no TIME or UUID.
    name, columns = f"random{seed}", [column for column in COLUMNS if column not in ("tod", "u")]
    build(lake, name, seed, 2 + seed, columns, partition_fields(columns)[seed::2])
    conditions = [condition(*test) for test in filters(columns, seed)][seed::2]
    spelled = [text.replace("TIMESTAMP)", "TIMESTAMP_NTZ)").replace("TIMESTAMPTZ", "TIMESTAMP") for text in conditions]
    selects = [f"SELECT {place} AS place, k FROM {name} WHERE {text}" for place, text in enumerate(spelled)]
    found = spark.sql(" UNION ALL ".join(selects)).collect()
    for place, keys in enumerate(keys_where(lake, name, conditions)):
        assert sorted(row.k for row in found if row.place == place) == keys, conditions[place]
    evolved = f"SELECT k, old, n.y, n.x FROM {name} ORDER BY k"
    assert rows(spark, evolved) == lake.rows(evolved)


@pytest.mark.parametrize("left_out", [(), ("array_", "map_", "struct_")], ids=["by_row", "vectorized"])
def test_spark_reads_every_encoding(lake, spark, tmp_path, left_out):
    sample, source = every_type(), tmp_path / "sample.parquet"
    names = [name for name in sample.column_names if not name.startswith(("time_", "uuid_", *left_out))]
    pyarrow.parquet.write_table(sample.select(names), source)
    lake.sql(f"CREATE OR REPLACE TABLE sample AS SELECT * FROM read_parquet('{source}')")
    digest = "SELECT count(*), sum(crc32(to_json(struct(*)))) FROM "
    assert rows(spark, digest + "sample") == rows(spark, f"{digest} parquet.`{source}`")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_we_read_the_deletes_and_deletion_vectors_that_spark_wrote(lake, spark, version):
    modes = ", 'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'" if version > 1 else ""
    name, folder = f"own.db.v{version}", lake.path.parent / f"warehouse/db/v{version}"
    spark.sql(f"""CREATE TABLE {name} PARTITIONED BY (bucket(2, id), p)
        TBLPROPERTIES ('format-version' = '{version}'{modes})
        AS SELECT id, 'p' || id % 2 AS p, CAST(id AS INT) AS v FROM range(300)""")
    spark.sql(f"DELETE FROM {name} WHERE id % 7 = 0")
    spark.sql(f"ALTER TABLE {name} ALTER COLUMN v TYPE BIGINT")
    spark.sql(f"UPDATE {name} SET v = -v WHERE id % 5 = 0")
    for test in ["true", "id = 10 OR id = 14", "p = 'p1' AND v < 9"]:
        query = f"SELECT * FROM {{}} WHERE {test} ORDER BY id"
        assert lake.rows(query.format(f"read_iceberg('{folder}')")) == rows(spark, query.format(name))
    assert bool(list(folder.rglob("*.puffin"))) == (version == 3)
    assert "files_pruned=0," not in str(lake.sql(f"EXPLAIN SELECT * FROM read_iceberg('{folder}') WHERE id = 10"))


def test_dates_in_sparks_old_calendar_keep_their_day(lake, spark, tmp_path):
    days = ["0001-01-01", "0300-02-28", "1000-01-01", "1582-10-04", "1582-10-15", "2024-02-29"]
    values = ", ".join(f"(DATE '{day}', TIMESTAMP '{day} 10:30:00', array(DATE '{day}'))" for day in days)
    for kind in ["INT96", "TIMESTAMP_MICROS"]:
        spark.conf.set("spark.sql.parquet.outputTimestampType", kind)
        for setting in ["datetimeRebaseModeInWrite", "int96RebaseModeInWrite"]:
            spark.conf.set(f"spark.sql.parquet.{setting}", "LEGACY")
        spark.sql(f"SELECT * FROM VALUES {values} AS v(d, t, list)").write.parquet(str(tmp_path / kind))
        source = f"read_parquet('{tmp_path / kind}')"
        found = lake.rows(f"SELECT d, CAST(t AS DATE), hour(t), list[1] FROM {source} ORDER BY d")
        assert found == [f"{day} {day} 10 {day}" for day in days]
        assert lake.rows(f"SELECT count(*) FROM {source} WHERE d = DATE '0001-01-01'") == ["1"]


needs_flink = pytest.mark.skipif("FLINK_JARS" not in os.environ, reason="tests/engines/run was not given --flink")


def flink(uri, *statements):
    catalog = (
        f"CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'rest', 'uri' = '{uri}', 'token' = '{TOKEN}')"
    )
    command = ["java", "-cp", os.environ["FLINK_JARS"] + "/*", str(Path(__file__).parent / "flink/RunSql.java")]
    return subprocess.run([*command, catalog, *statements], capture_output=True, text=True, timeout=600)


@needs_flink
def test_flink_reads_and_appends(lake, uri):
    lake.sql("CREATE TABLE f PRIMARY KEY (id) AS SELECT * FROM range(5); DELETE FROM f WHERE id = 1")
    done = flink(
        uri,
        "INSERT INTO lake.`default`.f SELECT id + 10 FROM lake.`default`.f",
        "SELECT count(*), sum(id) FROM lake.`default`.f",
    )
    assert "row +I[8, 58]" in done.stdout, done.stderr
    assert lake.rows("SELECT count(*), sum(id) FROM f") == ["8 58"]


@needs_flink
def test_flinks_upserts_replace_rows_by_their_keys(lake, uri):
    lake.sql("""CREATE TABLE up (v STRING, id INT, shop STRING, PRIMARY KEY (shop, id)) PARTITIONED BY (shop);
        INSERT INTO up SELECT 'old', id % 3000, CASE WHEN id < 3000 THEN 'a' ELSE 'b' END FROM range(6000);
        INSERT INTO up VALUES ('inlined', 1, 'c'); CREATE TABLE STREAM changes_of_up ON TABLE up""")
    upsert = (
        "INSERT INTO lake.`default`.up /*+ OPTIONS('upsert-enabled' = 'true', 'write-parallelism' = '1') */ VALUES "
    )
    first, second = "('x', 1, 'a'), ('y', 1, 'c'), ('z', 1, 'd'), ('twice', 1, 'a')", "('again', 1, 'd')"
    done = flink(
        uri,
        upsert + first,
        upsert + second,
        "SELECT count(*) FROM lake.`default`.up",
    )
    assert "row +I[6002]" in done.stdout, done.stderr
    assert lake.rows("SELECT shop, v FROM up WHERE id = 1 ORDER BY shop") == ["a twice", "b old", "c y", "d again"]
    assert lake.rows("SELECT count(*) FROM changes_of_up WHERE __change_type = 'UPDATE_AFTER'") == ["2"]
    lake.check()
