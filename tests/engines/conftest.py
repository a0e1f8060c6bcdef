import os
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
from buckets import bucket_lake, minio, objects, proxy
from lakes import Lake

__all__ = ["bucket_lake", "minio", "objects", "proxy"]

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1", "NO_PROXY": "127.0.0.1,localhost"}


@pytest.fixture(autouse=True)
def settings_folder(tmp_path, monkeypatch):
    """Keeps the tests from the tokens, allowed secrets, caches and profiles of whoever runs them."""
    monkeypatch.setenv("LAKEBED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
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
