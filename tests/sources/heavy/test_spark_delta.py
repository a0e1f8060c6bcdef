"""Delta tables with the features that only Spark writes."""

import datetime
import json

import pytest
from harness import assert_same_rows
from with_spark import spark_rows

ROWS = """SELECT CAST(id AS INT) AS id, CASE id % 3 WHEN 0 THEN 'a b/%' WHEN 1 THEN 'c' END AS part,
    CAST(id / 8 AS FLOAT) AS f,
    named_struct('x', id, 'y', array(named_struct('z', id))) AS s, map('k', named_struct('v', id)) AS m,
    timestamp_micros(id * 999) AS at FROM range({}, {})"""


@pytest.mark.parametrize("mapping, checkpoints", [("name", "classic"), ("id", "v2")])
def test_deletion_vectors_column_mapping_and_time_travel(lake, spark, tmp_path, mapping, checkpoints):
    table = f"delta.`{tmp_path}/t`"
    properties = {"columnMapping.mode": mapping, "checkpointPolicy": checkpoints, "checkpointInterval": "4"}
    properties |= dict.fromkeys(["enableDeletionVectors", "enableTypeWidening", "enableInCommitTimestamps"], "true")
    listed = ", ".join(f"'delta.{key}' = '{value}'" for key, value in properties.items())
    spark.conf.set("spark.databricks.delta.checkpoint.partSize", "3")
    statements = [
        f"CREATE TABLE {table} USING delta PARTITIONED BY (part) TBLPROPERTIES ({listed}) AS {ROWS.format(0, 900)}",
        f"DELETE FROM {table} WHERE id % 10 = 0",
        f"ALTER TABLE {table} RENAME COLUMN s.x TO w",
        f"ALTER TABLE {table} DROP COLUMN m",
        f"ALTER TABLE {table} ADD COLUMN m INT",
        f"UPDATE {table} SET m = 1 WHERE id < 50",
        f"ALTER TABLE {table} RENAME COLUMN part TO region",
        f"ALTER TABLE {table} ALTER COLUMN id TYPE DECIMAL(15, 2)",
        f"ALTER TABLE {table} ALTER COLUMN f TYPE DOUBLE",
    ]
    for statement in statements:
        spark.sql(statement)
    for version in [0, 1, 4, 5, 8]:
        expected = spark_rows(spark, f"SELECT * FROM {table} VERSION AS OF {version}")
        assert_same_rows(lake.rows(f"FROM read_delta('t', version => {version})"), expected)
    assert "deletion_vectors=3" in lake.plan("FROM read_delta('t')")
    for condition in ["id = 899", "region = 'a b/%' AND m = 1", "f > 112.3", "at > '1970-01-01 00:00:00.898'"]:
        count = f"SELECT count(*) FROM {{}} WHERE {condition}"
        assert lake.rows(count.format("read_delta('t')")) == spark_rows(spark, count.format(table)) != [(0,)]

    first_line = (tmp_path / f"t/_delta_log/{1:020}.json").read_text().splitlines()[0]
    deleted = datetime.datetime.fromtimestamp(
        json.loads(first_line)["commitInfo"]["inCommitTimestamp"] / 1000, datetime.UTC
    )
    for moment, count in [(deleted, 810), (deleted - datetime.timedelta(milliseconds=1), 900)]:
        assert lake.value(f"SELECT count(*) FROM read_delta('t', timestamp => '{moment}')") == count

    lake.sql("CREATE TABLE own ADOPT 't'")
    assert_same_rows(lake.rows("FROM own"), expected)
    for vector in (tmp_path / "t").rglob("deletion_vector_*.bin"):
        vector.write_bytes(bytes(byte ^ (place % 16 == 15) for place, byte in enumerate(vector.read_bytes())))
    assert "deletion vector" in lake.error("FROM read_delta('t')")
