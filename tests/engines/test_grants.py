"""The Iceberg catalog under the grants of its users, and the credentials that it gives them for a bucket."""

import pyarrow as pa
import pytest
from pyarrow.fs import FileSelector, S3FileSystem
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError, NoSuchTableError
from pyiceberg.types import LongType

GIVEN = """CREATE USER ann; CREATE SCHEMA vault; CREATE TABLE vault.salaries AS SELECT 1 AS id;
    CREATE TABLE t AS SELECT * FROM range(5000); CREATE TABLE other AS SELECT * FROM range(5000)"""
ROW = pa.table({"id": [-1]})


def token_of_ann(lake):
    lake.sql(GIVEN)
    return lake.rows("CREATE TOKEN engine FOR USER ann")[0]


def test_each_request_needs_the_privilege_that_its_statement_would(lake, uri):
    catalog = RestCatalog("lake", uri=uri, token=token_of_ann(lake))
    assert catalog.list_namespaces() == [("default",)] and catalog.list_tables("default") == []
    with pytest.raises(NoSuchTableError):
        catalog.load_table("default.t")
    with pytest.raises(NoSuchNamespaceError):
        catalog.list_tables("vault")

    def table():
        return catalog.load_table("default.t")

    def change(key):
        return table().transaction().set_properties({key: "7"}).commit_transaction()

    def tag():
        return table().manage_snapshots().create_tag(table().current_snapshot().snapshot_id, "kept").commit()

    lake.sql("GRANT READ METADATA ON TABLE t TO USER ann")
    for grant, attempt in [
        ("SELECT ON TABLE t", table),
        ("INSERT ON TABLE t", lambda: table().append(ROW)),
        ("DELETE ON TABLE t", lambda: table().delete("id = 7")),
        ("DELETE ON TABLE t", lambda: table().delete()),
        ("ALTER ON TABLE t", lambda: table().update_schema().add_column("more", LongType()).commit()),
        ("ALTER ON TABLE t", lambda: change("note")),
        ("ALTER ON TABLE t", tag),
        ("CREATE TABLE ON SCHEMA default", lambda: catalog.create_table("default.made", ROW.schema)),
        (
            "CREATE TABLE ON SCHEMA default",
            lambda: catalog.create_table_transaction("default.staged", ROW.schema).commit_transaction(),
        ),
        ("CREATE SCHEMA ON CATALOG default", lambda: catalog.create_namespace("own")),
        ("ALTER ON SCHEMA default", lambda: catalog.update_namespace_properties("default", updates={"a": "b"})),
        ("DROP ON TABLE t", lambda: catalog.drop_table("default.t")),
    ]:
        with pytest.raises(ForbiddenError, match="permission denied"):
            attempt()
        lake.sql(f"GRANT {grant} TO USER ann")
        attempt()
        if not grant.startswith(("SELECT", "INSERT", "DROP")):
            lake.sql(f"REVOKE {grant} FROM USER ann")
    # What a user has made is theirs.
    catalog.rename_table("default.made", "own.moved")
    catalog.load_table("default.staged").append(ROW)
    assert lake.rows("SELECT DISTINCT h.user FROM (DESC HISTORY staged) h") == ["ann"]
    lake.sql("GRANT SELECT ON TABLE other TO USER ann")
    with pytest.raises(ForbiddenError):
        catalog.rename_table("default.other", "own.taken")
    assert int(lake.rows("SELECT count(*) FROM system.access.audit WHERE event = 'refusal'")[0]) >= 15
    lake.check()


def test_an_engine_gets_credentials_for_its_table_alone(bucket_lake, minio, objects, duck):
    bucket_lake.environment["AWS_ENDPOINT_URL"] = f"http://{minio}"
    token = token_of_ann(bucket_lake)
    bucket_lake.sql("GRANT SELECT ON TABLE t TO USER ann")
    with bucket_lake.serve() as uri:
        catalog = RestCatalog("lake", uri=uri, token=token)

        def reach():
            given = catalog.load_table("default.t").io.properties
            keys = {"access_key": given["s3.access-key-id"], "secret_key": given["s3.secret-access-key"]}
            return S3FileSystem(
                **keys,
                session_token=given["s3.session-token"],
                endpoint_override=given["s3.endpoint"],
                region="us-east-1",
            )

        table = catalog.load_table("default.t")
        assert len(table.scan().to_arrow()) == 5000
        folder = table.location().removeprefix("s3://")
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            reach().open_output_stream(f"{folder}/data/new-file.parquet").close()
        bucket_lake.sql("GRANT INSERT ON TABLE t TO USER ann")
        catalog.load_table("default.t").append(ROW)
        duck.execute(f"ATTACH 'default' AS lake (TYPE iceberg, ENDPOINT '{uri}', TOKEN '{token}')")
        assert duck.execute(
            "INSERT INTO lake.default.t VALUES (-2); SELECT count(*) FROM lake.default.t"
        ).fetchall() == [(5002,)]

        writer, root = reach(), str(bucket_lake.path).removeprefix("s3://")
        files = [file.path for file in objects.get_file_info(FileSelector(root, recursive=True)) if file.is_file]
        for path in files:
            if not path.startswith(folder):
                with pytest.raises(OSError, match="ACCESS_DENIED"):
                    writer.open_input_file(path).read()
            # Only an engine's own files have several dashes in their names.
            if path.rsplit("/", 1)[1].count("-") < 3 or path.endswith(".sums"):
                with pytest.raises(OSError, match="ACCESS_DENIED"):
                    writer.open_output_stream(path).close()
            with pytest.raises(OSError, match="ACCESS_DENIED"):
                writer.delete_file(path)
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            writer.get_file_info(FileSelector(f"{root}/tables"))
    assert len(files) > 20 and bucket_lake.rows("SELECT count(*) FROM t") == ["5002"]
    bucket_lake.check()


def test_another_lake_reads_with_the_credentials_that_the_catalog_gives(bucket_lake, minio, lake):
    bucket_lake.environment["AWS_ENDPOINT_URL"] = f"http://{minio}"
    token = token_of_ann(bucket_lake)
    bucket_lake.sql("GRANT SELECT ON TABLE t TO USER ann")
    # The reader has no keys and no endpoint of its own.
    assert not any(name.startswith(("AWS_ACCESS", "AWS_ENDPOINT")) for name in lake.environment)
    with bucket_lake.serve() as uri:
        lake.sql(f"CREATE CONNECTION c TYPE iceberg uri = '{uri}' token = '{token}'")
        assert lake.rows("CREATE EXTERNAL CATALOG x USING CONNECTION c; SELECT count(*) FROM x.default.t") == ["5000"]
