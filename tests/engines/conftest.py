import os
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
from lakes import Lake

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1", "NO_PROXY": "127.0.0.1,localhost"}


@pytest.fixture(autouse=True)
def settings_folder(tmp_path, monkeypatch):
    """Keeps tokens and allowed secrets out of the home folder of whoever runs the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return tmp_path / "settings/lakebed"


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture
def uri(lake):
    with lake.serve() as uri:
        yield uri


@pytest.fixture
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ["avro", "httpfs", "iceberg"]:
        connection.execute(f"LOAD '{next(Path(str(files('duckdb_extension_' + name))).rglob('*.duckdb_extension'))}'")
    return connection.execute("SET TimeZone = 'UTC'")
