"""MinIO on loopback, behind a relay that delays every request and counts them."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .bench import helper_command

DELAY_MILLISECONDS = 30
USER, PASSWORD = "dummy-user", "dummy-password"


@dataclass(frozen=True)
class Traffic:
    """What went through the relay."""

    requests: list[str]
    """Each as `milliseconds method path`."""
    sent_bytes: int
    received_bytes: int

    def count(self, kind: str) -> int:
        """The requests of a kind: GET (with HEAD), LIST, PUT or DELETE."""

        def kind_of(request: str) -> str:
            _, method, path = request.split()
            return "LIST" if "list-type=" in path else "DELETE" if "?delete" in path else KINDS.get(method, method)

        return sum(kind_of(request) == kind for request in self.requests)


KINDS = {"HEAD": "GET", "POST": "PUT"}


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """The processes that are started within it have these variables."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Store:
    """It has one bucket, `bucket`. Processes reach it through the relay, unless they start within `nearby`."""

    def __init__(self, address: str, relay: subprocess.Popen[str]) -> None:
        self.address, self.relay = address, relay

    def nearby(self, cache: Path) -> dict[str, str]:
        """The variables of a process that prepares a workload, and is not delayed."""
        return {"AWS_ENDPOINT_URL": f"http://{self.address}", "LAKEBED_CACHE_DIR": str(cache)}

    def traffic(self) -> Traffic:
        """What has gone through the relay since the last call."""
        assert self.relay.stdin and self.relay.stdout
        print(file=self.relay.stdin, flush=True)
        requests = []
        while not (line := self.relay.stdout.readline().strip()).startswith("bytes "):
            if not line:
                raise RuntimeError("the relay has ended")
            requests.append(line)
        return Traffic(requests, *map(int, line.split()[1:]))


@contextmanager
def running(command: list[str], **variables: str) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.kill()


def await_health(address: str) -> None:
    for _ in range(300):
        try:
            urllib.request.urlopen(f"http://{address}/minio/health/cluster", timeout=5).close()
            return
        except OSError:
            time.sleep(0.2)
    raise RuntimeError("MinIO did not start")


@contextmanager
def distant_store(folder: Path) -> Iterator[Store]:
    (folder / "data/bucket").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        "ROOT_USER": USER,
        "ROOT_PASSWORD": PASSWORD,
        "BROWSER": "off",
        "UPDATE": "off",
        "CALLHOME_ENABLE": "off",
    }
    minio = ["minio", "server", "--quiet", "--address", address, str(folder / "data")]
    with (
        running(minio, HOME=str(folder), **{f"MINIO_{key}": value for key, value in settings.items()}),
        running(helper_command("relay", address, DELAY_MILLISECONDS)) as relay,
    ):
        assert relay.stdout
        await_health(address)
        with environment(
            AWS_ENDPOINT_URL=f"http://{relay.stdout.readline().strip()}",
            AWS_ACCESS_KEY_ID=USER,
            AWS_SECRET_ACCESS_KEY=PASSWORD,
            AWS_REGION="us-east-1",
            AWS_ALLOW_HTTP="true",
            AWS_EC2_METADATA_DISABLED="true",
            LAKEBED_CACHE_DIR=str(folder / "cache"),
        ):
            yield Store(address, relay)
