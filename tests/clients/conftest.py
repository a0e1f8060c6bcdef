import os
import shutil

import pytest
import servers
from servers import GIVEN, Server, embedded

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1", "NO_PROXY": "127.0.0.1,localhost"}
os.environ |= {
    "no_proxy": "127.0.0.1,localhost",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Keeps the tests from the tokens and settings of whoever runs them."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.delenv("LAKEBED_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lake(tmp_path):
    embedded(tmp_path / "lake", GIVEN)
    yield tmp_path / "lake"
    shutil.rmtree(tmp_path / "lake")


@pytest.fixture
def server(lake):
    with Server(lake) as server:
        yield server
        assert server.process.poll() in (None, 0), server.said()


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as url:
        yield url
