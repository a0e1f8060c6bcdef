"""Servers that run on Java."""

import contextlib
import os
import signal
import socket
import subprocess

from harness import eventually, succeeds


@contextlib.contextmanager
def serving(command, folder, is_ready, **options):
    """Runs a server, from when it `is_ready` to the end of the block."""
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True, **options)
    try:
        eventually(lambda: process.poll() is not None or succeeds(is_ready), 400)
        assert process.poll() is None, (folder / "server.log").read_text()[-4000:]
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((folder / "server.log").read_text()[-20_000:])


def listens(port):
    return lambda: socket.create_connection(("127.0.0.1", port)).close()
