"""A lake, and what all servers of these tests share."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import lakebed

SOURCES = Path(os.environ["SOURCES"])
# Most servers refuse to run as root.
SERVER_USER = "nobody" if os.getuid() == 0 else None


def free_port():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        return taken.getsockname()[1]


def eventually(condition, seconds=60):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)
    return value


def succeeds(attempt):
    try:
        attempt()
    except Exception:
        return False
    return True


@contextlib.contextmanager
def server_folder():
    folder = Path(tempfile.mkdtemp())
    if SERVER_USER:
        shutil.chown(folder, SERVER_USER)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def comparable(value):
    """A value in a form that is equal only for the same value, NaN and the sign of a zero included."""
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, list | tuple):
        return tuple(comparable(part) for part in value)
    if isinstance(value, dict):
        return tuple((key, comparable(part)) for key, part in value.items())
    return bytes(value) if isinstance(value, memoryview) else value


def assert_same_rows(found, expected):
    """The rows may come in any order."""
    found, expected = ([comparable(row) for row in rows] for rows in (found, expected))
    missing, extra = set(expected) - set(found), set(found) - set(expected)
    assert not missing and not extra, f"missing {str(list(missing)[:2])[:1500]}, extra {str(list(extra)[:2])[:1500]}"
    assert len(found) == len(expected)


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Lake:
    """A lake, through the Python package, and through the command line for whatever runs unattended."""

    def __init__(self, path):
        self.path, self.session = path, lakebed.open(path)

    def sql(self, *statements):
        for statement in statements:
            result = self.session.sql(statement)
        return result

    def rows(self, query):
        return rows_of(self.sql(query).to_arrow())

    def column(self, query):
        return [row[0] for row in self.rows(query)]

    def value(self, query):
        [value] = self.column(query)
        return value

    def types(self, table):
        return {name: data_type for name, data_type, *_ in self.rows(f"DESC {table}")}

    def plan(self, query):
        return "\n".join(self.column(f"EXPLAIN {query}"))

    def error(self, statement):
        with pytest.raises(lakebed.Error) as raised:
            self.sql(statement)
        return str(raised.value)

    def sync(self, name="s"):
        return next(row for row in self.sql("SHOW SYNCS").to_arrow().to_pylist() if row["name"] == name)

    def command(self, verb, *arguments, script=None, status=0):
        """What the command line prints."""
        command = [os.environ["LAKEBED"], verb, self.path, *arguments]
        done = subprocess.run(command, input=script, text=True, capture_output=True, timeout=600)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def says(self, script, status=0):
        return self.command("sql", "--format", "csv", script=script, status=status)

    @contextlib.contextmanager
    def running(self):
        """A runner, which is killed at the end."""
        with open(Path(self.path).parent / "runner.log", "a") as log:
            process = subprocess.Popen([os.environ["LAKEBED"], "run", self.path], stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in Path(self.path).rglob("*") if path.is_file())
