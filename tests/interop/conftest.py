import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

BINARY = os.environ.get("LAKEBED") or str(Path(__file__).parents[2] / "target" / "debug" / "lakebed")


class Lake:
    def __init__(self, path):
        self.path = path

    def command(self, *arguments, verb="sql"):
        return [BINARY, verb, str(self.path), *arguments]

    def run(self, *arguments, **options):
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=600, **options)

    def rows(self, sql):
        done = self.run("--format", "jsonl", input=sql)
        assert done.returncode == 0, done.stderr
        return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]

    def files(self, table):
        """The Parquet files of a table. Rows that are inlined in the log have none."""
        listed = self.rows(f"SELECT file_path FROM {table}$files WHERE file_path IS NOT NULL")
        return [str(self.path / row["file_path"]) for row in listed]


@pytest.fixture(autouse=True)
def settings_folder(tmp_path, monkeypatch):
    """Keeps tokens and allowed secrets out of the home folder of whoever runs the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return tmp_path / "settings/lakebed"


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")
