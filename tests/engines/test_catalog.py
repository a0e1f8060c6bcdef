"""`lakebed serve` with PyIceberg and DuckDB as its clients."""

import http.client
import json
import stat
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
from lakes import TOKEN, Lake
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import BadRequestError, NamespaceNotEmptyError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.table.sorting import NullOrder
from pyiceberg.table.update.snapshot import ManageSnapshots
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import LongType, StringType

KEYED = pa.schema([pa.field("k", pa.int32(), nullable=False), pa.field("v", pa.string())])


def keyed(*rows):
    return pa.table(list(map(list, zip(*rows, strict=True))), KEYED)


def request(uri, method, path, body=None, **headers):
    headers = {"Authorization": f"Bearer {TOKEN}"} | headers
    connection = http.client.HTTPConnection(urlsplit(uri).netloc, timeout=60)
    connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_pyiceberg_creates_appends_overwrites_deletes_and_evolves(lake, uri):
    catalog = RestCatalog("lake", uri=uri, token=TOKEN)
    catalog.create_namespace("my db", {"owner": "tests"})
    table, name = catalog.create_table(("my db", "t"), KEYED), "`my db`.t"
    with pytest.raises(TableAlreadyExistsError):
        catalog.create_table(("my db", "t"), KEYED)
    table.append(keyed((1, "a"), (2, "b")))
    assert lake.rows(f"SELECT count(*) FROM {name}$files WHERE file_path LIKE '%/00000-%'") == ["1"]
    lake.sql(f"INSERT INTO {name} VALUES (3, 'c'), (4, 'd'); DELETE FROM {name} WHERE k = 3")
    table.refresh().delete("k = 1")
    table.overwrite(keyed((4, "new")), "k = 4")
    assert lake.rows(f"SELECT * FROM {name} ORDER BY k") == ["2 b", "4 new"]
    table.update_schema().add_column("w", StringType()).update_column("k", LongType()).rename_column("v", "x").commit()
    table.update_spec().add_field("k", BucketTransform(2)).commit()
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "two").commit()
    table.append(pa.Table.from_pylist([{"k": key, "w": "w"} for key in range(5, 9)], table.schema().as_arrow()))
    assert lake.rows(f"SELECT count(x), count(w) FROM {name} WHERE k IN (2, 6)") == ["1 1"]
    assert lake.rows(f"SELECT count(*) FROM {name} VERSION AS OF 'two'") == ["2"]
    with catalog.create_table_transaction("default.staged", KEYED) as transaction:
        transaction.append(keyed((7, "s")))
        assert catalog.list_tables("default") == []
    catalog.rename_table("default.staged", ("my db", "u"))
    assert lake.rows("SELECT * FROM `my db`.u") == ["7 s"]
    with pytest.raises(NamespaceNotEmptyError):
        catalog.drop_namespace("my db")
    catalog.drop_table(("my db", "u"))
    with pytest.raises(NoSuchTableError):
        catalog.load_table(("my db", "u"))
    lake.check()
    lake.sql(f"""ALTER TABLE {name} SET PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0);
        ALTER TABLE {name} DROP TAG two; INSERT INTO {name} SELECT * FROM {name}; OPTIMIZE {name}""")
    assert len(table.refresh().scan().to_arrow()) == 12
    lake.sql("VACUUM")
    assert not list(lake.path.glob(f"tables/{table.metadata.table_uuid.hex}/**/*00000-*"))
    assert len(table.refresh().scan().to_arrow()) == 12


def test_duckdb_reads_and_writes_through_the_catalog(lake, uri, duck):
    lake.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 0 AS v FROM range(10)")
    duck.execute(f"""ATTACH 'default' AS lake (TYPE iceberg, ENDPOINT '{uri}', TOKEN '{TOKEN}');
        INSERT INTO lake.default.t VALUES (10, 1);
        UPDATE lake.default.t SET v = 5 WHERE id = 3;
        DELETE FROM lake.default.t WHERE id < 2;
        CREATE TABLE lake.default.u AS FROM lake.default.t WHERE v > 0""")
    assert lake.rows("SELECT count(*), sum(v) FROM t") == ["9 6"]
    assert lake.rows("SELECT * FROM u ORDER BY id") == ["3 5", "10 1"]
    lake.check()


def test_a_write_that_breaks_a_rule_is_refused_whole(lake, uri, tmp_path):
    lake.sql("CREATE TABLE t (k INT PRIMARY KEY, v VARCHAR(3)); INSERT INTO t VALUES (1, 'a')")
    table = RestCatalog("lake", uri=uri, token=TOKEN).load_table("default.t")
    for rows, message in [
        ([(2, "b"), (1, "c")], "k = 1"),
        ([(2, "b"), (2, "c")], "k = 2"),
        ([(2, "long")], "column v"),
    ]:
        with pytest.raises(BadRequestError, match=message):
            table.append(keyed(*rows))
    table.transaction().set_properties({"write.data.path": f"file://{tmp_path}/elsewhere"}).commit_transaction()
    with pytest.raises(BadRequestError, match="only files under"):
        table.append(keyed((3, "c")))
    (tmp_path / "lake/tables" / table.metadata.table_uuid.hex / "link").symlink_to(tmp_path / "elsewhere")
    table.transaction().set_properties({"write.data.path": f"{table.location()}/link"}).commit_transaction()
    with pytest.raises(BadRequestError, match="is a link"):
        table.append(keyed((3, "c")))
    stale = {"requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 99}], "updates": []}
    assert request(uri, "POST", "/v1/namespaces/default/tables/t", stale)[0] == 409
    assert lake.rows("SELECT * FROM t") == ["1 a"]
    lake.check()


def test_constraints_hold_for_the_commits_of_other_engines(lake, uri):
    lake.sql("CREATE TABLE t (k SERIAL, x INT CHECK (x > 0), twice INT AS (x * 2), v STRING)")
    lake.sql("ALTER TABLE t ALTER COLUMN v SET NOT NULL")
    table = RestCatalog("lake", uri=uri, token=TOKEN).load_table("default.t")

    def append(**row):
        table.refresh().append(pa.Table.from_pylist([{"k": 7, "x": 1, "v": "a"} | row], table.schema().as_arrow()))

    for row, cause in [({"x": 0}, "t_x_check"), ({"twice": 3}, "generated as"), ({"v": None}, "NOT NULL")]:
        with pytest.raises(BadRequestError, match=cause):
            append(**row)
    append()
    lake.sql("INSERT INTO t (x, v) VALUES (2, 'b')")
    assert lake.rows("SELECT * FROM t ORDER BY k") == ["7 1 2 a", "8 2 4 b"]


def test_requests_are_bounded_and_strangers_are_refused(lake, uri):
    assert request(uri, "POST", "/v1/namespaces", b"{")[0] == 400
    assert request(uri, "POST", "/v1/namespaces", b" " * (8 * 2**20 + 1))[0] == 413
    status, _, said = lake.finish("serve", None, "--listen", "0.0.0.0:0")
    assert status == 1 and "needs TLS" in said
    with Lake(lake.path, LAKEBED_TOKEN="sesame").serve() as guarded:
        tokens = ["", "sesam", "sesame!", "sesame"]
        statuses = [request(guarded, "GET", "/v1/config", Authorization=f"Bearer {token}")[0] for token in tokens]
    assert statuses == [401, 401, 401, 200]


def test_a_server_without_a_token_makes_one_that_only_its_owner_can_read(lake):
    server = lake.start("serve", "--listen", "127.0.0.1:0", umask=0)
    try:
        uri = server.stderr.readline().split()[-1]
        path = Path(server.stderr.readline().split()[-1])
        assert stat.S_IMODE(path.stat().st_mode) == 0o600 and lake.path not in path.parents
        assert request(uri, "GET", "/v1/namespaces", Authorization="")[0] == 401
        assert RestCatalog("lake", uri=uri, token=path.read_text()).list_namespaces() == [("default",)]
    finally:
        server.kill()
        server.wait()


def test_tags_properties_and_field_names_keep_their_spelling(lake, uri):
    properties = {"myJob.lastRun": "5", "iceberg.other.engine": "x"}
    table = RestCatalog("lake", uri=uri, token=TOKEN).create_table("default.t", KEYED, properties=properties)
    table.append(keyed((1, "a")))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "Q1-Close").commit()
    table.update_spec().add_field("v", IdentityTransform()).add_field("k", BucketTransform(2), "Shard").commit()
    table.update_sort_order().asc("k", IdentityTransform(), NullOrder.NULLS_FIRST).commit()
    table.append(keyed((2, "b")))
    again = {
        "requirements": [{"type": "assert-ref-snapshot-id", "ref": "Q1-Close", "snapshot-id": None}],
        "updates": [{"action": "set-snapshot-ref", "ref-name": "Q1-Close", "type": "tag", "snapshot-id": first}],
    }
    assert request(uri, "POST", "/v1/namespaces/default/tables/t", again)[0] == 409
    assert table.refresh().snapshot_by_name("Q1-Close").snapshot_id == first
    assert properties.items() <= table.properties.items()
    assert [field.name for field in table.spec().fields] == ["v", "Shard"]
    assert lake.rows("SELECT * FROM t VERSION AS OF 'Q1-Close'") == ["1 a"]


def test_one_commit_may_append_twice_and_tag_to_a_partition_of_any_name(lake, uri):
    lake.sql("CREATE TABLE t (id BIGINT, `größe` STRING) PARTITIONED BY (`größe`)")
    table = RestCatalog("lake", uri=uri, token=TOKEN).load_table("default.t")
    with table.transaction() as transaction:
        for number in [1, 2]:
            transaction.append(pa.table({"id": [number], "größe": ["M"]}), snapshot_properties={f"step{number}": "x"})
        ManageSnapshots(transaction).create_tag(transaction.table_metadata.current_snapshot_id, "both").commit()
    assert lake.rows("SELECT * FROM t VERSION AS OF 'both' ORDER BY id") == ["1 M", "2 M"]
    assert {"step1", "step2"} <= table.refresh().snapshot_by_name("both").summary.additional_properties.keys()
    assert len(table.scan(row_filter="id = 2").to_arrow()) == 1


def test_refusals_have_the_statuses_of_the_protocol(lake, uri):
    lake.sql("CREATE TABLE t (x INT); CREATE TABLE u (x INT)")
    source, destination = ({"namespace": ["default"], "name": name} for name in "tu")
    schema = {"type": "struct", "fields": [{"id": 1, "name": "x", "required": False, "type": "int"}]}
    create = {"requirements": [{"type": "assert-create"}], "updates": [{"action": "add-schema", "schema": schema}]}
    for status, method, path, body in [
        (404, "GET", "config?warehouse=missing", None),
        (404, "HEAD", "namespaces/default/tables/missing", None),
        (404, "POST", "namespaces/missing/tables/t", create),
        (409, "POST", "namespaces/default/tables/t", create),
        (409, "POST", "namespaces", {"namespace": ["default"]}),
        (409, "POST", "tables/rename", {"source": source, "destination": destination}),
        (422, "POST", "namespaces/default/properties", {"removals": ["a"], "updates": {"a": "b"}}),
        (400, "POST", "namespaces/default/tables/t", {"requirements": [{"type": "assert-luck"}], "updates": []}),
    ]:
        assert request(uri, method, f"/v1/{path}", body)[0] == status, path
