import pytest

import lakebed


@pytest.fixture(autouse=True)
def settings_folder(tmp_path, monkeypatch):
    """Keeps tokens and allowed secrets out of the home folder of whoever runs the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return tmp_path / "settings/lakebed"


@pytest.fixture
def lake(tmp_path):
    with lakebed.open(tmp_path / "lake") as lake:
        lake.sql("SET auto_compaction = false")
        yield lake


@pytest.fixture
def users(lake):
    return lake.create_table("users", {"id": [1, 2, 3], "city": ["Oslo", "Lima", None]}, primary_key="id")
