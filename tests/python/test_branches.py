"""Branches through `Lake.create_branch` and `Lake.branch`."""

import pickle

import pyarrow as pa
import pytest

import lakebed


def rows(result):
    return [tuple(row.values()) for row in pa.table(result).to_pylist()]


@pytest.fixture
def branch(lake):
    lake.sql("CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT); INSERT INTO t VALUES (1, 1), (2, 2)")
    return lake.create_branch("it's `odd`")


def test_a_branch_is_written_compared_merged_and_dropped(lake, branch):
    branch.table("t").upsert(pa.table({"k": [2, 3], "v": [20, 30]}))
    lake.sql("UPDATE t SET v = 9")
    assert rows(lake.sql("FROM t ORDER BY k")) == [(1, 9), (2, 9)]
    assert sorted(rows(branch.diff("t"))) == [
        (2, 2, "UPDATE_BEFORE", True),
        (2, 20, "UPDATE_AFTER", True),
        (3, 30, "INSERT", False),
    ]
    with pytest.raises(lakebed.Error, match="k = 2"):
        branch.merge()
    with pytest.raises(lakebed.InvalidError, match="keep_branch"):
        branch.merge(on_conflict="ours")
    branch.merge(on_conflict="keep_branch")
    assert rows(lake.sql("FROM t ORDER BY k")) == [(1, 9), (2, 20), (3, 30)]
    assert branch.diff().row_count == 0
    branch.drop()
    with pytest.raises(lakebed.NotFoundError):
        lake.branch(branch.name)


def test_a_pickled_branch_and_its_scan_stay_on_the_branch(lake, branch):
    branch.sql("DELETE FROM t WHERE k = 1")
    scan = branch.table("t").scan()
    for copy in [scan, *scan.splits()]:
        assert pickle.loads(pickle.dumps(copy)).to_arrow()["k"].to_pylist() == [2]
    pickle.loads(pickle.dumps(branch)).sql("DELETE FROM t")
    assert rows(lake.sql("SELECT count(*) FROM t")) == [(2,)]
    assert rows(branch.sql("SELECT count(*) FROM t")) == [(0,)]


def test_a_handle_whose_branch_is_gone_writes_nothing_to_the_trunk(lake, branch):
    table = branch.table("t")
    lake.branch(branch.name).drop()
    for _ in range(2):
        for write in [lambda: table.delete("k = 1"), lambda: branch.sql("DELETE FROM t")]:
            with pytest.raises(lakebed.NotFoundError, match="branch"):
                write()
    assert rows(lake.sql("SELECT count(*) FROM t")) == [(2,)]


def test_a_branch_starts_from_a_schema_at_an_earlier_version(lake):
    lake.sql("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS n; UPDATE s.t SET n = 2")
    assert rows(lake.create_branch("past", schema="s", version=2).sql("FROM s.t")) == [(1,)]
    assert rows(lake.create_branch("past", exist_ok=True).sql("FROM s.t")) == [(1,)]
