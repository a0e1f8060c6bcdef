"""Hive Metastore 3 and 4, with files that Spark's Hive writers have made, locally and in HDFS."""

import itertools
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from harness import SOURCES, assert_same_rows, free_port, rows_of, server_folder
from hive_metastore import ThriftHiveMetastore, ttypes
from java import listens, serving
from pyiceberg.catalog.sql import SqlCatalog
from samples import sample
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport import TSocket, TTransport
from with_spark import spark_rows

HIVE = "org.apache.hadoop.hive."
FORMATS = {
    "PARQUET": (HIVE + "ql.io.parquet.MapredParquetInputFormat", HIVE + "ql.io.parquet.serde.ParquetHiveSerDe"),
    "ORC": (HIVE + "ql.io.orc.OrcInputFormat", HIVE + "ql.io.orc.OrcSerde"),
    "TEXTFILE": ("org.apache.hadoop.mapred.TextInputFormat", HIVE + "serde2.lazy.LazySimpleSerDe"),
}
COLUMNS = {
    "id": ("int", "id"),
    "tiny": ("tinyint", "id"),
    "flag": ("boolean", "id % 2 = 0"),
    "price": ("decimal(12,3)", "id / 8"),
    "ratio": ("double", "id / 3"),
    "name": ("string", "CASE WHEN id % 4 > 0 THEN concat('é,\"', id) END"),
    "raw": ("binary", "X'00ff'"),
    "born": ("date", "date_add(DATE '1990-01-01', CAST(id AS INT))"),
    "seen": ("timestamp", "timestamp_micros(1700000000123456 + id)"),
    "tags": ("array<string>", "slice(array('a', NULL), 1, CAST(id % 3 AS INT))"),
    "scores": ("map<string,array<int>>", "map('k', array(1, 2))"),
    "place": ("struct<city:string,zip:int>", "named_struct('city', 'c', 'zip', NULL)"),
}
NUMBERS = itertools.count()


class Metastore:
    def __init__(self, port, version):
        self.uri, self.version = f"thrift://127.0.0.1:{port}", version
        transport = TTransport.TBufferedTransport(TSocket.TSocket("127.0.0.1", port))
        transport.open()
        self.client = ThriftHiveMetastore.Client(TBinaryProtocol(transport))

    def storage(self, columns, location, stored_as, serde=None):
        input_format, library = FORMATS[stored_as]
        fields = [ttypes.FieldSchema(name, kind) for name, kind in columns.items()]
        serde = ttypes.SerDeInfo(serializationLib=library, parameters=serde or {})
        return ttypes.StorageDescriptor(
            fields, str(location), input_format, input_format, serdeInfo=serde, parameters={}
        )

    def create(self, columns, location, stored_as, keys=None, serde=None, **parameters):
        """Makes an external table in `default`, and returns its name."""
        name, keys = f"t{next(NUMBERS)}", [ttypes.FieldSchema(*key) for key in (keys or {}).items()]
        storage, parameters = self.storage(columns, location, stored_as, serde), {"EXTERNAL": "TRUE"} | parameters
        self.client.create_table(
            ttypes.Table(
                name, "default", sd=storage, partitionKeys=keys, parameters=parameters, tableType="EXTERNAL_TABLE"
            )
        )
        return name

    def add_partition(self, table, values, *storage):
        self.client.add_partition(ttypes.Partition(values, "default", table, sd=self.storage(*storage), parameters={}))


@pytest.fixture(scope="module", params=[3, 4])
def metastore(request):
    with server_folder() as folder:
        port = free_port()
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "metastore.schema.verification": "false",
            "metastore.warehouse.dir": folder,
            "metastore.thrift.port": port,
            "metastore.expression.proxy": HIVE + "metastore.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": HIVE + "metastore.events.EventCleanerTask",
            "metastore.task.threads.remote": HIVE + "metastore.events.EventCleanerTask",
            "metastore.metastore.event.db.notification.api.auth": "false",
            "metastore.transactional.event.listeners": "org.apache.hive.hcatalog.listener.DbNotificationListener"
            * (request.param == 3),
        }
        entries = "".join(
            f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items()
        )
        (folder / "metastore-site.xml").write_text(f"<configuration>{entries}</configuration>")
        command = [
            "java",
            "-XX:TieredStopAtLevel=1",
            "--add-opens=java.base/java.net=ALL-UNNAMED",
            "-cp",
            f"{folder}:{SOURCES}/hive{request.param}/*",
        ]
        with serving([*command, HIVE + "metastore.HiveMetaStore", "-p", str(port)], folder, listens(port)):
            started = Metastore(port, request.param)
            # The server creates the table that numbers its events when it is first asked for that number.
            started.client.get_current_notificationEventId()
            yield started


@pytest.fixture
def hive(lake, metastore):
    uris = f"thrift://127.0.0.1:{free_port()},{metastore.uri}"
    lake.sql(f"CREATE CATALOG x PROPERTIES (type = 'hms', 'hive.metastore.uris' = '{uris}')", "USE x.default")
    return metastore


@pytest.fixture(scope="module")
def written(spark, tmp_path_factory):
    """For each format, the folder of a table that Spark has written, and the rows that it reads from that."""
    declarations = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    values = ", ".join(f"CAST({value} AS {kind})" for kind, value in COLUMNS.values())
    tables = {}
    for stored_as in FORMATS:
        folder = tmp_path_factory.mktemp(stored_as)
        spark.sql(f"CREATE TABLE {stored_as}_rows ({declarations}) STORED AS {stored_as} LOCATION '{folder}'")
        spark.sql(f"INSERT INTO {stored_as}_rows SELECT {values} FROM range(20)")
        columns = ", ".join("CAST(seen AS TIMESTAMP_NTZ)" if name == "seen" else name for name in COLUMNS)
        tables[stored_as] = folder, spark_rows(spark, f"SELECT {columns} FROM {stored_as}_rows")
    return tables


def test_partitions_in_each_format_are_read_and_pruned(lake, hive, written, tmp_path):
    columns = {name: kind for name, (kind, _) in COLUMNS.items()}
    table, expected = hive.create(columns, tmp_path / "t", "PARQUET", {"region": "string", "year": "int"}), []
    for stored_as, region, year in [("PARQUET", "a/b=%", 2023), ("ORC", "c", 2024), ("TEXTFILE", None, 2024)]:
        folder, rows = written[stored_as]
        hive.add_partition(table, [region or "__HIVE_DEFAULT_PARTITION__", str(year)], columns, folder, stored_as)
        expected += [(*row, region, year) for row in rows]
    assert_same_rows(lake.rows(f"FROM {table}"), expected)
    for condition, pruned in [("region = 'a/b=%'", 2), ("year > 2023", 1), ("region IS NULL", 2), ("year = 1", 3)]:
        assert f"partitions_pruned={pruned}" in lake.plan(f"FROM {table} WHERE {condition}")
        assert lake.value(f"SELECT count(*) FROM {table} WHERE {condition}") == 20 * (3 - pruned)
    lake.sql(f"CREATE TABLE default.default.own ADOPT {table}")
    assert_same_rows(lake.rows("FROM default.default.own"), expected)


def test_text_is_read_as_hive_reads_it(lake, hive, spark, tmp_path):
    lines = [
        "1,a\\,b,1.005,x|y,2024-01-02",
        "2.9,\\N,-1.004,,2024-02-29,extra",
        "x,,1e1",
        "",
        " 4,b\\\\,999.995,\\N,today\r",
    ]
    (tmp_path / "t").mkdir()
    (tmp_path / "t/rows.txt").write_text("\n".join(lines))
    (tmp_path / "t/_SUCCESS").write_text("hidden")
    columns, name = (
        {"n": "int", "s": "string", "d": "decimal(5,2)", "a": "array<string>", "day": "date"},
        f"text{hive.version}",
    )
    delimited = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\\\' COLLECTION ITEMS TERMINATED BY '|'"
    spark.sql(f"CREATE TABLE {name} ({', '.join(map(' '.join, columns.items()))}) {delimited} LOCATION '{tmp_path}/t'")
    serde = {"field.delim": ",", "escape.delim": "\\", "collection.delim": "|"}
    table = hive.create(columns, tmp_path / "t", "TEXTFILE", serde=serde)
    assert_same_rows(lake.rows(f"FROM {table}"), spark_rows(spark, f"SELECT * FROM {name}"))
    table = hive.create(
        columns,
        tmp_path / "t",
        "TEXTFILE",
        serde=serde,
        **{"skip.header.line.count": "1", "skip.footer.line.count": "3"},
    )
    assert lake.value(f"SELECT n FROM {table}") == 2


def test_iceberg_tables_and_what_is_refused(lake, hive, tmp_path):
    catalog = SqlCatalog("c", uri="sqlite:///catalog.db", warehouse=(tmp_path / "warehouse").as_uri())
    catalog.create_namespace("n")
    own = catalog.create_table("n.t", sample([0]).schema)
    own.append(sample(range(9)))
    table = hive.create(
        {"id": "bigint"}, own.location(), "PARQUET", table_type="ICEBERG", metadata_location=own.metadata_location
    )
    assert_same_rows(lake.rows(f"FROM {table}"), rows_of(sample(range(9))))
    table = hive.create({"id": "bigint", "u": "uniontype<int,string>"}, tmp_path / "empty", "PARQUET")
    assert lake.types(table) == {"id": "BIGINT", "u": "UNSUPPORTED"} and lake.rows(f"SELECT id FROM {table}") == []
    assert "does not exist" in lake.error("FROM missing")


def test_the_event_log_refreshes_what_is_remembered(lake, hive, written, tmp_path):
    lake.sql("ALTER CATALOG x SET PROPERTIES (metadata_refresh_interval_sec = 3600)")
    table = hive.create({"id": "int"}, tmp_path / "t", "PARQUET", {"year": "int"})
    count = f"SELECT count(*) FROM {table}"
    assert lake.value(count) == 0
    hive.add_partition(table, ["1"], {"id": "int"}, written["PARQUET"][0], "PARQUET")
    # Only the server of version 3 is set up to keep events.
    assert lake.value(count) == (20 if hive.version == 3 else 0)
    lake.sql(f"REFRESH TABLE {table}")
    assert lake.value(count) == 20
    if hive.version == 3:
        other = hive.create({"id": "int"}, tmp_path / "u", "PARQUET")
        assert other in lake.column("SHOW TABLES")


def test_orc_files_are_read_by_themselves(lake):
    rows = sample(range(3000)).drop_columns(["clock"])
    pyarrow.orc.write_table(rows, "rows.orc", compression="zstd")
    assert_same_rows(lake.rows("FROM read_orc('*.orc')"), rows_of(rows))
    Path("cut.orc").write_bytes(Path("rows.orc").read_bytes()[:-9])
    assert "cut.orc" in lake.error("FROM 'cut.orc'")


@pytest.fixture(scope="module")
def hdfs():
    with server_folder() as folder:
        (folder / "given/parquet").mkdir(parents=True)
        pq.write_table(pa.table({"id": range(500_000)}), folder / "given/parquet/a.parquet", compression="none")
        (folder / "given/rows.csv").write_text("a,b\n1,x\n")
        port = free_port()
        command = [
            "java",
            "-cp",
            f"{SOURCES}/hdfs/*",
            Path(__file__).with_name("Hdfs.java"),
            str(port),
            folder / "given",
        ]
        with serving(command, folder, (folder / "ready").stat):
            yield f"hdfs://127.0.0.1:{port}"


def test_hdfs_is_read_by_its_function_and_through_hive(lake, hive, hdfs):
    total = sum(range(500_000))
    assert (
        lake.value(f"""SELECT sum(id) FROM hdfs("uri" = "{hdfs}/data/parquet/*.parquet", "format" = "parquet")""")
        == total
    )
    pairs = (
        f'"uri" = "/data/rows.csv", "fs.defaultFS" = "{hdfs}", "hadoop.username" = "ann", "format" = "csv_with_names"'
    )
    assert lake.rows(f"SELECT * FROM hdfs({pairs})") == [(1, "x")]
    assert "no file matches" in lake.error(f"FROM read_parquet('{hdfs}/nowhere')")
    assert "writing to" in lake.error(f"COPY (SELECT 1) TO '{hdfs}/out.csv'")
    table = hive.create({"id": "bigint"}, f"{hdfs}/data/parquet", "PARQUET")
    assert lake.value(f"SELECT sum(id) FROM {table}") == total
