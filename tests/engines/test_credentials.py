"""Credentials for S3 as people have them. MinIO checks every signature, and gives the sessions of assumed roles."""

import hashlib
import json
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from buckets import PASSWORD, USER, put_object, s3_error
from lakes import Lake
from proxy import Proxy, Reply

KEYS = f"aws_access_key_id = {USER}\naws_secret_access_key = {PASSWORD}\n"


@pytest.fixture
def files(tmp_path):
    """Writes the two files of profiles."""

    def write(config="", credentials=""):
        (tmp_path / "aws-config").write_text(config)
        (tmp_path / "aws-credentials").write_text(credentials)

    return write


@pytest.fixture
def lake(proxy, tmp_path):
    """Every service of AWS is at the proxy, and the environment has no keys."""
    return Lake(f"s3://bucket/lakes/{tmp_path.name}", AWS_ENDPOINT_URL=proxy.url, HOME=str(tmp_path))


def works(lake):
    return lake.rows("CREATE OR REPLACE TABLE t AS SELECT 5 AS x; SELECT x FROM t") == ["5"]


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_the_default_profile_and_a_named_one_with_its_region_and_endpoint(lake, proxy, files):
    files(credentials=f"[default]\n{KEYS}")
    assert works(lake)
    config = f"[profile work]\nregion = eu-north-1\nendpoint_url = {proxy.url}\n"
    files(config, f"[default]\naws_access_key_id = wrong\naws_secret_access_key = wrong\n[work]\n{KEYS}")
    assert works(Lake(lake.path, AWS_PROFILE="work"))
    assert any("/eu-north-1/s3/" in value for value in proxy.header_values)


def test_a_profile_that_is_missing_or_malformed_is_named(lake, proxy, files):
    files(credentials=f"[default]\n{KEYS}")
    assert "no AWS profile wrok" in Lake(lake.path, **lake.environment, AWS_PROFILE="wrok").error("SELECT 1")
    files(credentials="[default\naws_secret_access_key = hunter2\n")
    said = lake.error("SELECT 1")
    assert "aws-credentials" in said and "hunter2" not in said and proxy.requests == []


def test_keys_in_the_environment_go_before_a_profile(lake, files):
    files(credentials="[default]\naws_access_key_id = wrong\naws_secret_access_key = wrong\n")
    assert works(Lake(lake.path, **lake.environment, AWS_ACCESS_KEY_ID=USER, AWS_SECRET_ACCESS_KEY=PASSWORD))


def test_an_assumed_role(lake, proxy, files):
    role = "arn:aws:iam::123456789012:role/lake"
    files(f"[default]\nrole_arn = {role}\nsource_profile = base\nregion = us-east-1\n", f"[base]\n{KEYS}")
    signers = set()

    def note_signer(method, path, headers, body):
        headers = {name.lower(): value for name, value in headers.items()}
        if path.startswith("/bucket"):
            signers.add((USER in headers["authorization"], "x-amz-security-token" in headers))

    proxy.inspect = note_signer
    assert works(lake) and signers == {(False, True)}


def test_a_session_of_single_sign_on(lake, minio, files, tmp_path):
    start = "https://portal.example/start"
    profile = "sso_account_id = 123456789012\nsso_role_name = Reader\nsso_session = work\n"
    files(f"[default]\n{profile}[sso-session work]\nsso_start_url = {start}\nsso_region = us-east-1\n")

    def portal(method, path, headers, body):
        if "dummy-token" not in headers.values() or "role_name=Reader" not in path:
            return Reply(401, b"{}")
        keys = {"accessKeyId": USER, "secretAccessKey": PASSWORD, "expiration": int(time.time() + 3600) * 1000}
        return Reply(200, json.dumps({"roleCredentials": keys}).encode())

    with Proxy(minio).running() as server:
        server.inspect = portal
        lake.environment["AWS_ENDPOINT_URL_SSO"] = server.url
        assert "no credentials" in lake.error("SELECT 1")
        cached = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(b'work').hexdigest()}.json"
        cached.parent.mkdir(parents=True)
        cached.write_text(json.dumps({"accessToken": "dummy-token", "expiresAt": in_seconds(3600)}))
        assert works(lake)


def test_credentials_are_renewed_during_a_statement(lake, proxy, files, objects, tmp_path):
    (tmp_path / "keys.py").write_text(f"""
import json, datetime
open({str(tmp_path / "calls")!r}, "a").write("x")
soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
print(json.dumps(dict(Version=1, AccessKeyId={USER!r}, SecretAccessKey={PASSWORD!r},
    Expiration=soon.strftime("%Y-%m-%dT%H:%M:%SZ"))))
""")
    files(f"[default]\ncredential_process = {sys.executable} {tmp_path / 'keys.py'}\n")
    put_object(objects, f"{lake.path}-files/a.csv", b"x\n5\n")
    calls = []

    def take_long_to_list(method, path):
        if "-files" in path:
            calls.append((tmp_path / "calls").stat().st_size)
            time.sleep(1.2 if len(calls) == 1 else 0)

    proxy.fault = take_long_to_list
    assert lake.rows(f"SELECT x FROM read_csv('{lake.path}-files/')") == ["5"] and calls[-1] > calls[0]


def test_without_credentials_a_public_bucket_is_read_and_a_private_one_says_why_not(lake, proxy, tmp_path):
    local = Lake(tmp_path / "local", **lake.environment)
    said = local.error("SELECT * FROM read_csv('s3://bucket/a.csv')")
    assert "no credentials" in said and "anonymous" in said

    def public_bucket(method, path, headers, body):
        if "authorization" in map(str.lower, headers):
            return s3_error(400, "InvalidRequest")
        about = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "Content-Length": "4"}
        return (
            Reply(200, b"", about)
            if method == "HEAD"
            else Reply(206, b"x\n5\n", about | {"Content-Range": "bytes 0-3/4"})
        )

    proxy.inspect = public_bucket
    assert local.rows("SELECT * FROM read_csv('s3://public/a.csv')") == ["5"]


@pytest.fixture
def container(minio):
    """A container's service of credentials, which has wrong ones."""
    with Proxy(minio).running() as server:
        keys = {"AccessKeyId": "other", "SecretAccessKey": "other", "Token": "other", "Expiration": in_seconds(3600)}
        server.inspect = lambda *request: Reply(200, json.dumps(keys).encode())
        yield server


@pytest.mark.parametrize(
    "stray",
    ["ACCESS_KEY_ID_PROD=x", "S3_SECRET_ACCESS_KEY=x", "SKIP_SIGNATURE=0", "SKIP_SIGNATURE=False", "ROLE_ARN=x"],
)
def test_a_named_profile_counts_whatever_else_is_in_the_environment(lake, files, container, stray):
    files(credentials=f"[work]\n{KEYS}")
    lake.environment |= dict(
        [f"AWS_{stray}".split("=")], AWS_PROFILE="work", AWS_CONTAINER_CREDENTIALS_FULL_URI=container.url
    )
    assert works(lake) and container.requests == []


@pytest.mark.parametrize(
    "profile", ["role_arn = arn:aws:iam::1:role/a\nsource_profile = work", f"{KEYS}aws_session_token = a\n  b"]
)
def test_a_broken_profile_is_named_and_no_other_identity_is_taken(lake, proxy, files, container, profile):
    files(f"[profile work]\n{profile}\n")
    lake.environment |= {"AWS_PROFILE": "work", "AWS_CONTAINER_CREDENTIALS_FULL_URI": container.url}
    assert "AWS profile work" in lake.error("SELECT 1") and container.requests == proxy.requests == []


def test_settings_as_people_save_them_work_or_are_named(bucket_lake, proxy):
    saved = {name: value + "\r" for name, value in bucket_lake.environment.items() if name.startswith("AWS_")}
    assert works(Lake(bucket_lake.path, **saved))
    for name, value in [
        ("AWS_ENDPOINT_URL", proxy.url.removeprefix("http://")),
        ("AWS_ENDPOINT_URL", proxy.url.replace("//", "//user:hunter2@")),
        ("AWS_SESSION_TOKEN", "hunter2\nhunter2"),
        ("LAKEBED_CACHE_MB", "1GB"),
    ]:
        said = Lake(bucket_lake.path, **bucket_lake.environment | {name: value}).error("SELECT 1")
        assert name in said and "hunter2" not in said and "panicked" not in said
