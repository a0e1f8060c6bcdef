import os

import pytest
from databases import Mysql, Postgres
from harness import SOURCES, Lake

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1", "NO_PROXY": "127.0.0.1,localhost"}
os.environ["no_proxy"] = os.environ["NO_PROXY"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Keeps the tests from the keys, caches and settings of whoever runs them."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("LAKEBED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lake(tmp_path, own_folder):
    return Lake(tmp_path / "lake")


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres.started() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with Mysql.started(False) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    if not (SOURCES / "mariadb").exists():
        pytest.skip("MariaDB comes from Debian's packages")
    with Mysql.started(True) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(params=["mysql", "mariadb"])
def mysql(request):
    return request.getfixturevalue(f"{request.param}_server").new_database()


@pytest.fixture(params=["postgres", "mysql", "mariadb"])
def database(request):
    return request.getfixturevalue(f"{request.param}_server").new_database()
