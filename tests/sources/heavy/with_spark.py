"""Spark, which writes Delta and Hive tables and is the oracle for their rows."""

import os
import sys

import pytest
from harness import SOURCES, rows_of
from pyspark.sql import SparkSession


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_HOSTNAME": "localhost"}
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.driver.extraClassPath": f"{SOURCES}/delta/*",
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder} -XX:TieredStopAtLevel=1",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    }
    session = SparkSession.builder.config(map=settings).enableHiveSupport().getOrCreate()
    yield session
    session.stop()


def spark_rows(spark, query):
    return rows_of(spark.sql(query).toArrow())
