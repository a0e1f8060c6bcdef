"""The examples of the manual's pages for clients."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("psycopg", "(3,)"),
        ("asyncpg", "3"),
        ("sqlalchemy", "3"),
        ("flight", "[[4]]"),
        ("lakebed", "(4,)"),
        ("adbc", "[[3]]"),
    ],
)
def test_the_python_runs(server, page, printed, capsys):
    built = str(Path(os.environ["LAKEBED"]).parent)
    exec(server.documented(page, "python").replace("target/release", built), {})
    assert capsys.readouterr().out.strip().endswith(printed)


def shell(script):
    done = subprocess.run(["bash", "-euc", script], text=True, capture_output=True)
    assert done.returncode == 0 and "ERROR" not in done.stderr, done.stderr
    return done.stdout


def test_psql(server):
    printed = " ".join(shell(server.documented("psql", "sh")).split())
    assert "default | orders | table" in printed and "amount | numeric(10,2)" in printed
    assert '"orders_pkey" PRIMARY KEY' in printed and printed.endswith("COPY 2 count(*) ---------- 2 (1 row)")


def test_curl(server):
    printed = shell(server.documented("http", "sh"))
    assert printed.startswith(server.documented("http", "json") + "\nid,state,amount\n2,open,\n")
    assert '{"row_count":1,"duplicate":false}\n{"sequence":0}\n{"files":[{"path":"today/ids.csv","size":3,' in printed
    assert printed.endswith("\nid\n")


def test_the_command_line(server):
    assert " 2 " in shell(server.documented("lakebed", "sh"))
