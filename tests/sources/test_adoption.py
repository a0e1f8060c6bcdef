"""CREATE TABLE … ADOPT, of what pyarrow, delta-rs and PyIceberg have written."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from harness import assert_same_rows, rows_of
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.transforms import DayTransform
from samples import fingerprint, sample


def adopt(lake, location, expected):
    """Adopts a source, and holds the new table to `expected` once that source is gone. It returns the message."""
    before = fingerprint("source")
    said = lake.says(f"CREATE TABLE t ADOPT FROM '{location}' PROPERTIES (data_retention_days = 0)")
    columns = ", ".join(expected.column_names)
    exported = StaticTable.from_metadata(lake.value("EXPORT TABLE t TO ICEBERG")).scan().to_arrow()
    assert_same_rows(rows_of(exported.select(expected.column_names)), rows_of(expected))
    lake.sql(
        "CREATE TABLE gone CLONE t", "DELETE FROM gone WHERE id % 2 = 0", "OPTIMIZE gone", "DROP TABLE gone", "VACUUM"
    )
    assert fingerprint("source") == before
    shutil.move("source", "moved")
    assert_same_rows(lake.rows(f"SELECT {columns} FROM t"), rows_of(expected))
    lake.command("check")
    return said


def pages_of(path):
    """The bytes of a Parquet file before its footer."""
    contents = Path(path).read_bytes()
    return contents[: -8 - int.from_bytes(contents[-8:-4], "little")]


def test_the_pages_of_a_folder_are_copied_as_they_are(lake):
    Path("source").mkdir()
    first, second, third = (sample(range(start, start + 50)) for start in (0, 50, 100))
    pq.write_table(first, "source/a.parquet", compression="gzip", row_group_size=20, write_page_index=True)
    pq.write_table(second.select(second.column_names[::-1]), "source/b.parquet")
    pq.write_table(third, "source/int96.parquet", use_deprecated_int96_timestamps=True)
    pq.write_table(first.slice(0, 0), "source/empty.parquet")
    assert "2 files copied, 2 rewritten" in adopt(lake, "source", pa.concat_tables([first, second, third]))
    ours = {pages_of(path) for path in Path(lake.path).rglob("data/*.parquet")}
    assert {pages_of("moved/a.parquet"), pages_of("moved/b.parquet")} <= ours
    assert "files_pruned=2" in lake.plan("FROM t WHERE id = 60")
    lake.sql(
        "ALTER TABLE t RENAME COLUMN number TO other",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "UPDATE t SET other = 1 WHERE id = 1",
    )
    assert lake.column("SELECT other FROM t WHERE id IN (1, 2) ORDER BY id") == [1, -2]


def test_folders_of_partitions_stay_partitions(lake):
    rows = sample(range(90))
    pq.write_to_dataset(rows, "source", partition_cols=["region", "day"])
    adopt(lake, "source", rows)
    assert "PARTITIONED BY (region, day)" in lake.value("SHOW CREATE TABLE t")


@pytest.mark.parametrize("partitions", [[], ["region"]])
def test_a_delta_table_comes_without_its_deleted_rows(lake, partitions):
    for start in (0, 60):
        write_deltalake("source", sample(range(start, start + 60)), partition_by=partitions, mode="append")
    DeltaTable("source").delete("id < 9")
    said = adopt(lake, "source", DeltaTable("source").to_pyarrow_table())
    assert ("0 rewritten" in said) == (not partitions) == ("PARTITIONED" not in lake.value("SHOW CREATE TABLE t"))


def test_an_iceberg_table_keeps_its_files_and_its_hidden_partitions(lake, tmp_path):
    catalog = SqlCatalog("c", uri="sqlite:///catalog.db", warehouse=(tmp_path / "source").as_uri())
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", sample([0]).schema)
    table.append(sample([1, 2]))
    with table.update_spec() as spec:
        spec.add_field("instant", DayTransform())
    table.append(sample(range(3, 50)))
    with table.update_schema() as schema:
        schema.rename_column("name", "title")
    assert "2 files copied, 1 rewritten" in adopt(lake, table.metadata_location, table.scan().to_arrow())
    assert "days(instant)" in lake.value("SHOW CREATE TABLE t")
    ours = set(fingerprint(lake.path).values())
    assert sum(digest in ours for path, digest in fingerprint("moved").items() if path.suffix == ".parquet") == 2


def test_files_whose_types_conflict_are_refused_with_advice_that_works(lake):
    Path("source").mkdir()
    pq.write_table(pa.table({"n": [1]}), "source/a.parquet")
    pq.write_table(pa.table({"n": ["2"]}), "source/b.parquet")
    assert "the option columns of read_parquet" in lake.error("CREATE TABLE t ADOPT 'source'")
    lake.sql("CREATE TABLE t AS FROM read_parquet('source/*.parquet', columns => 'n BIGINT')")
    assert lake.column("FROM t ORDER BY n") == [1, 2]


def test_a_source_that_cannot_be_adopted_leaves_nothing(lake):
    Path("source").mkdir()
    pq.write_table(sample(range(500)), "source/a.parquet")
    damaged = bytearray(Path("source/a.parquet").read_bytes())
    damaged[4:400] = bytes(396)
    Path("source/b.parquet").write_bytes(damaged)
    assert "b.parquet" in lake.error("CREATE TABLE t ADOPT 'source'")
    assert "no file matches" in lake.error("CREATE TABLE t ADOPT 'nowhere'")
    assert lake.column("SHOW TABLES") == [] and not list(Path(lake.path).rglob("data/*"))
