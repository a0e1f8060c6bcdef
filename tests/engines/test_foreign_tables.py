"""Valid Iceberg tables with uncommon metadata, which PyIceberg writes."""

from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import IdentityTransform


@pytest.fixture
def create(tmp_path):
    catalog = SqlCatalog("theirs", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("db")

    def create(rows, partitioned_by=(), **properties):
        table = catalog.create_table("db.t", rows.schema, properties=properties)
        for column in partitioned_by:
            table.update_spec().add_field(column, IdentityTransform()).commit()
        table.append(rows)
        return table

    return create


def source(table):
    return f"read_iceberg('{table.metadata_location}')"


@pytest.mark.parametrize(
    ("value", "data_type", "literal"),
    [
        (Decimal("-1.25"), pa.decimal128(9, 2), "-1.25"),
        (b"\xff\x00", pa.binary(2), "X'ff00'"),
    ],
)
def test_two_partition_columns_may_have_one_fixed_type(lake, create, value, data_type, literal):
    column = pa.array([value, None], data_type)
    table = create(pa.table({"id": [1, 2], "a": column, "b": column}), ["a", "b"])
    assert lake.rows(f"SELECT id FROM {source(table)} WHERE b = {literal}") == ["1"]


def test_metadata_may_lie_apart_from_the_table(lake, create, tmp_path):
    table = create(pa.table({"id": [1]}), **{"write.metadata.path": f"file://{tmp_path}/apart/metadata"})
    assert lake.rows(f"SELECT id FROM {source(table)}") == ["1"]


def test_names_may_differ_in_letter_case_alone(lake, create):
    assert lake.rows(f"SELECT X, x FROM {source(create(pa.table({'x': [1], 'X': [2]})))}") == ["2 1"]


def test_a_branch_has_the_columns_of_its_table(lake, create, tmp_path):
    table = create(pa.table({"before": [1]}))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "draft").commit()
    table.update_schema().rename_column("before", "after").commit()
    lake.sql(f"CREATE CATALOG w PROPERTIES ('type' = 'iceberg', 'warehouse' = '{tmp_path}/warehouse')")
    assert lake.sql("SELECT * FROM w.db.t VERSION AS OF 'draft'") == [["after"], ["1"]]
