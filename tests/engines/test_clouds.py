"""A lake in the stores of other clouds: OSS and COS on a mock, and Azure and Google on their emulators."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from functools import partial
from urllib.parse import unquote

import pytest
from broker import free_address
from buckets import await_server
from lakes import Lake
from proxy import Proxy, Reply
from vendors import Vendor

VARIABLES = {"oss": ["OSS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_SECRET"], "cos": ["COS_SECRET_ID", "COS_SECRET_KEY"]}
ACCOUNT, ACCOUNT_KEY = "dummyaccount", base64.b64encode(b"dummy-key").decode()


@contextlib.contextmanager
def mocked(name):
    with Proxy(None).running() as server:
        server.inspect = Vendor(name, "dummy-id")
        environment = dict.fromkeys(VARIABLES[name], "dummy-id") | {f"{name.upper()}_ENDPOINT": server.url}
        # Amazon's settings must stay out of it.
        environment |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_SESSION_TOKEN": "private"}
        yield Lake(f"{name}://bucket/lake", **environment), server.inspect
        assert "private" not in server.header_values


@contextlib.contextmanager
def emulator(variable, arguments, **environment):
    if variable not in os.environ:
        pytest.skip("tests/engines/run --clouds adds the emulators")
    address = free_address()
    host, port = address.split(":")
    command = [os.environ[variable], *(argument.format(host=host, port=port) for argument in arguments.split())]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment) as server:
        try:
            for _ in range(300):
                with contextlib.suppress(OSError), socket.create_connection((host, port)):
                    break
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            server.kill()


@contextlib.contextmanager
def azure():
    arguments = "--blobHost {host} --blobPort {port} --inMemoryPersistence --disableTelemetry --skipApiVersionCheck"
    with emulator("AZURITE", arguments, AZURITE_ACCOUNTS=f"{ACCOUNT}:{ACCOUNT_KEY}") as url:
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = [
            "PUT",
            *[""] * 11,
            *map(":".join, headers.items()),
            f"/{ACCOUNT}/{ACCOUNT}/bucket",
            "restype:container",
        ]
        signature = base64.b64encode(hmac.digest(b"dummy-key", "\n".join(lines).encode(), hashlib.sha256)).decode()
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
        create = urllib.request.Request(f"{url}/{ACCOUNT}/bucket?restype=container", headers=headers, method="PUT")
        urllib.request.urlopen(create).close()
        settings = {"ACCOUNT_NAME": ACCOUNT, "ACCOUNT_KEY": ACCOUNT_KEY, "USE_EMULATOR": "true"}
        settings = {f"AZURE_STORAGE_{key}": value for key, value in settings.items()}
        yield Lake("az://bucket/lake", AZURITE_BLOB_STORAGE_URL=url, **settings), None


def upload_by_json(url, method, path, headers, body):
    """The emulator lacks the PUT of Google's XML API, so it gets the same upload, and condition, through the other."""
    if method != "PUT":
        return None
    about = json.dumps({"name": unquote(path).removeprefix("/bucket/")}).encode()
    parts = b"".join(b"--part\r\nContent-Type: text/plain\r\n\r\n%s\r\n" % part for part in (about, body)) + b"--part--"
    generation = {name.lower(): value for name, value in headers.items()}.get("x-goog-if-generation-match")
    query = "uploadType=multipart" + (f"&ifGenerationMatch={generation}" if generation else "")
    kind = {"Content-Type": "multipart/related; boundary=part"}
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{url}/upload/storage/v1/b/bucket/o?{query}", parts, kind)
        ) as reply:
            stored = json.load(reply)
    except urllib.error.HTTPError as refusal:
        return Reply(refusal.code)
    return Reply(200, headers={"ETag": stored["etag"], "x-goog-generation": stored["generation"]})


@contextlib.contextmanager
def google():
    arguments = "-backend memory -scheme http -host {host} -port {port} -public-host 127.0.0.1"
    with emulator("FAKE_GCS", arguments) as url, Proxy(url.removeprefix("http://")).running() as front:
        await_server(f"{url}/_internal/healthcheck")
        kind = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(f"{url}/storage/v1/b", b'{"name": "bucket"}', kind)).close()
        front.inspect = partial(upload_by_json, url)
        yield Lake("gs://bucket/lake", GOOGLE_BASE_URL=front.url, GOOGLE_BEARER_TOKEN="dummy-token"), None


STORES = {"oss": lambda: mocked("oss"), "cos": lambda: mocked("cos"), "azure": azure, "google": google}


@pytest.mark.parametrize("store", STORES)
def test_racing_writers_load_change_compact_and_vacuum_a_lake(store):
    with STORES[store]() as (lake, _):
        lake.sql("""CREATE TABLE log (writer INT, n INT);
            CREATE TABLE t PRIMARY KEY (id) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0)
            AS SELECT id, 0 AS v, md5(CAST(id AS STRING)) AS s FROM range(100000)""")

        def write(writer):
            lake.sql(
                "".join(
                    f"INSERT INTO log VALUES ({writer}, {n}); UPDATE t SET v = v + 1 WHERE id = 7;" for n in range(8)
                )
            )

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, range(3)))
        lake.sql("DELETE FROM t WHERE id >= 50000; OPTIMIZE t; VACUUM; INSERT INTO log VALUES (9, 9)")
        assert lake.rows("SELECT count(*), count(DISTINCT 10 * writer + n) FROM log") == ["25 25"]
        assert lake.rows("SELECT count(s), sum(v) FROM t") == ["50000 24"]
        lake.sql(f"COPY INTO '{lake.path}-out/a.csv' FROM (SELECT id FROM t WHERE id < 4)")
        assert lake.rows(f"SELECT sum(id) FROM read_csv('{lake.path}-out/')") == ["6"]
        lake.check()


@pytest.mark.parametrize("name", VARIABLES)
def test_a_bucket_with_versioning_is_refused_before_any_commit(name):
    with mocked(name) as (lake, vendor):
        vendor.is_versioned = True
        assert "never had versioning" in lake.error("CREATE TABLE t (x INT)")
        assert [*vendor.objects] == ["lake/.probe.draft"]


def test_a_listing_that_is_cut_short_is_not_taken_for_the_end_of_the_log():
    with mocked("cos") as (lake, vendor):
        lake.sql("CREATE TABLE t (x INT);" + "INSERT INTO t VALUES (1);" * 5)
        vendor.knows_second_listing = False
        assert "ListObjectsV2" in lake.error("SELECT count(*) FROM t")


def test_half_of_a_pair_of_keys_and_a_missing_region_are_named():
    assert "OSS_REGION" in Lake("oss://bucket/lake").error("SELECT 1")
    half = {"COS_ENDPOINT": f"http://{free_address()}", "COS_SECRET_ID": "dummy-id"}
    assert "COS_SECRET_KEY" in Lake("cos://bucket/lake", **half).error("SELECT 1")
