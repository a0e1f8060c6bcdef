"""Grants and models, from Python, and the manual's page on access."""

import pickle
import re
from pathlib import Path

import pyarrow as pa
import pytest

import lakebed

PAGE = Path(__file__).parents[2] / "docs/access.md"


def test_the_manual_takes_a_team_from_an_empty_folder_to_a_share(tmp_path, monkeypatch):
    """A comment after a statement is its one value, or a part of its error."""
    monkeypatch.chdir(tmp_path)
    checked = 0
    for folder, block in re.findall(r"^```sql\n-- lakebed sql (\w+)\n(.*?)^```", PAGE.read_text(), re.S | re.M):
        with lakebed.open(folder) as lake:
            for line in block.splitlines():
                statement, _, expected = (part.strip() for part in line.partition("--"))
                checked += bool(expected)
                if "permission denied" in expected:
                    with pytest.raises(lakebed.Error, match=expected):
                        lake.sql(statement)
                    continue
                result = lake.sql(statement)
                assert not expected or [str(value) for value in pa.table(result)[0].to_pylist()] == [expected]
    assert checked == 7


@pytest.fixture
def ann(lake, users, tmp_path):
    """She may insert into `users`, and `secret` is hidden from her."""
    lake.sql("CREATE TABLE secret (id INT); CREATE USER ann; GRANT INSERT ON users TO ann")
    with lakebed.open(tmp_path / "lake") as ann:
        ann.sql("SET SESSION AUTHORIZATION ann")
        yield ann


ROWS = {"id": [9], "city": ["Rome"]}
CALLS = {
    "scan": lambda table: table.scan().to_arrow(),
    "scan of a version": lambda table: table.scan(version=1).to_arrow(),
    "splits": lambda table: list(table.scan().splits()),
    "changes": lambda table: table.changes(0).to_arrow(),
    "history": lambda table: table.history(),
    "upsert": lambda table: table.upsert(ROWS),
    "overwrite": lambda table: table.overwrite(ROWS),
    "evolving": lambda table: table.append(ROWS | {"more": [1]}, schema_mode="merge"),
    "update": lambda table: table.update({"city": "'x'"}),
    "delete": lambda table: table.delete("true"),
    "delete by keys": lambda table: table.delete(keys={"id": [1]}),
    "optimize": lambda table: table.optimize(),
    "restore": lambda table: table.restore(1),
    "vacuum": lambda table: table.vacuum(),
    "tag": lambda table: table.create_tag("t"),
    "pickled": lambda table: pickle.loads(pickle.dumps(table)).scan().to_arrow(),
}


@pytest.mark.parametrize("call", CALLS)
def test_grants_bind_every_call_on_a_table(ann, users, call):
    table = ann.table("users")
    with pytest.raises(lakebed.PermissionDeniedError, match="permission denied"):
        CALLS[call](table)
    assert table.append(ROWS) == 1
    assert users.scan().to_arrow().num_rows == 4


def test_a_user_stays_bound_and_a_revocation_counts_at_once(ann, lake):
    with pytest.raises(lakebed.NotFoundError, match="does not exist, or permission denied"):
        ann.table("secret")
    with pytest.raises(lakebed.PermissionDeniedError):
        ann.create_table("mine", ROWS)
    with pytest.raises(lakebed.PermissionDeniedError), ann.transaction() as transaction:
        transaction.sql("FROM users")
    lake.sql("GRANT SELECT ON users TO ann")
    table = ann.table("users")
    assert table.scan().to_arrow().num_rows == 3
    lake.sql("REVOKE SELECT ON users FROM ann")
    with pytest.raises(lakebed.PermissionDeniedError):
        table.scan().to_arrow()


def test_a_model_keeps_its_files_and_takes_text_as_text(lake, users, tmp_path):
    folder, odd = tmp_path / "it's [here]", "a'; DROP TABLE users; --\\"
    folder.mkdir()
    (folder / "_weights *.bin").write_bytes(bytes(range(256)) * 40)
    model = lake.create_model(["churn `2`"], comment=odd)
    number = model.add_version(folder, metrics={odd: 1e-9}, properties={"note": odd}, trained_on={"users": 1})
    model.set_alias(odd, number)
    lake.model(["churn `2`"]).get(tmp_path / "out", odd)
    assert (tmp_path / "out/_weights *.bin").read_bytes() == bytes(range(256)) * 40
    [version] = pa.table(model.versions()).to_pylist()
    assert (version["metrics"], version["properties"]) == ([(odd, 1e-9)], [("note", odd)])
    assert version["trained_on"] == "default.default.users VERSION AS OF 1"
    with pytest.raises(lakebed.InvalidError, match="not a model"):
        lake.model("users")
