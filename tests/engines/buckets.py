"""A real S3 server, and lakes that reach it through a proxy."""

import os
import subprocess
import time
import urllib.request

import pytest
from broker import free_address
from lakes import Lake
from proxy import Proxy, Reply
from pyarrow.fs import S3FileSystem

USER, PASSWORD = "dummy-user", "dummy-password"


def await_server(url):
    for _ in range(300):
        try:
            urllib.request.urlopen(url, timeout=5).close()
            return
        except OSError:
            time.sleep(0.2)
    raise AssertionError(f"{url} does not answer")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/bucket").mkdir(parents=True)
    address = free_address()
    settings = {
        "ROOT_USER": USER,
        "ROOT_PASSWORD": PASSWORD,
        "BROWSER": "off",
        "UPDATE": "off",
        "CALLHOME_ENABLE": "off",
    }
    environment = os.environ | {"HOME": str(folder)} | {f"MINIO_{key}": value for key, value in settings.items()}
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, str(folder / "data")], env=environment
    )
    await_server(f"http://{address}/minio/health/cluster")
    yield address
    server.kill()
    server.wait()


@pytest.fixture
def proxy(minio):
    with Proxy(minio).running() as proxy:
        yield proxy


@pytest.fixture
def bucket_lake(proxy, tmp_path):
    return Lake(
        f"s3://bucket/lakes/{tmp_path.name}",
        AWS_ENDPOINT_URL=proxy.url,
        AWS_ACCESS_KEY_ID=USER,
        AWS_SECRET_ACCESS_KEY=PASSWORD,
        AWS_REGION="us-east-1",
        LAKEBED_CACHE_DIR=str(tmp_path / "cache"),
        LAKEBED_CACHE_MB="2",
    )


@pytest.fixture
def objects(minio):
    return S3FileSystem(access_key=USER, secret_key=PASSWORD, endpoint_override=f"http://{minio}", region="us-east-1")


def put_object(objects, url, contents):
    with objects.open_output_stream(url.removeprefix("s3://")) as stream:
        stream.write(contents)


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())


def is_commit(method, path):
    return method == "PUT" and path.endswith(".commit")
