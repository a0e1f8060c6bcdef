import pytest

import lakebed


@pytest.fixture
def lake(tmp_path):
    with lakebed.open(tmp_path / "lake") as lake:
        lake.sql("SET auto_compaction = false")
        yield lake


@pytest.fixture
def users(lake):
    return lake.create_table("users", {"id": [1, 2, 3], "city": ["Oslo", "Lima", None]}, primary_key="id")
