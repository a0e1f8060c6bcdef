"""Checks that Spark's Iceberg reader finds the rows of our data files, in every encoding.

It needs Java, pyspark and Iceberg's Spark runtime, so it is run by hand: docs/testing.md says how.
"""

import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from conftest import Lake
from pyspark.sql import SparkSession
from sample import every_type


def main(runtime_jar, folder):
    settings = {
        "spark.jars": runtime_jar,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": f"{folder}/unused",
        "spark.sql.catalog.local": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.local.type": "hadoop",
        "spark.sql.catalog.local.warehouse": f"{folder}/warehouse",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    iceberg, lake, sample = spark._jvm.org.apache.iceberg, Lake(folder / "lake"), every_type()
    # Spark has no TIME or UUID, and Iceberg's vectorized reader takes only tables without nested columns.
    names = [name for name in sample.column_names if not name.startswith(("time_", "uuid_"))]
    flat = [name for name in names if not name.startswith(("array_", "map_", "struct_"))]
    for name, columns in [("flat", flat), ("nested", names)]:
        source = folder / f"{name}.parquet"
        pq.write_table(sample.select(columns), source)
        lake.rows(f"CREATE TABLE {name} AS SELECT * FROM read_parquet('{source}')")
        expected = spark.read.parquet(str(source))
        expected.limit(0).writeTo(f"local.db.{name}").create()
        table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, f"local.db.{name}")
        [path] = lake.files(name)
        file = iceberg.DataFiles.builder(table.spec()).withPath(path).withRecordCount(sample.num_rows)
        table.newAppend().appendFile(file.withFileSizeInBytes(Path(path).stat().st_size).build()).commit()
        for vectorized in ["true", "false"]:
            found = spark.read.option("vectorization-enabled", vectorized).table(f"local.db.{name}")
            assert found.orderBy("id").collect() == expected.orderBy("id").collect(), (name, vectorized)
            assert found.filter("id = 9000 AND double_random > 0").count() == 1
            print(f"{name}, vectorized={vectorized}: the same {found.count()} rows")


with tempfile.TemporaryDirectory() as scratch:
    main(sys.argv[1], Path(scratch))
