"""The shell, on a pseudo-terminal."""

import os
import re
import subprocess

import pexpect
import pytest
from conftest import BINARY


class Shell:
    def __init__(self, folder):
        environment = os.environ | {"HOME": str(folder), "TERM": "xterm"}
        self.process = pexpect.spawn(
            BINARY, ["sql"], cwd=folder, env=environment, encoding="utf-8", dimensions=(24, 60), timeout=60
        )
        self.wait()

    def wait(self):
        """Waits until the line editor takes input again, which it announces by turning bracketed paste on."""
        self.process.expect_exact("\x1b[?2004h")

    def enter(self, keys):
        """What the shell prints for a line, without the echo."""
        self.process.send(keys + "\r")
        self.process.expect_exact("\x1b[?2004l")
        self.echo = self.process.before
        self.wait()
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.process.before).strip()


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    shell.enter("CREATE TABLE invoices AS SELECT id, id * 2 AS doubled_amount FROM range(100);")
    yield shell
    shell.process.close(force=True)


def test_tab_completes_keywords_functions_tables_and_columns(shell):
    shell.enter(".mode csv")
    assert shell.enter("SELEC\t array_to_str\t([1, 2], '-') AS x;").split() == ["x", "1-2"]
    assert shell.enter("FROM invo\t SELECT max(doubled_\t) AS x;").split() == ["x", "198"]
    assert re.search(r"\x1b\[[0-9;]+mSELECT", shell.echo)


def test_the_history_keeps_no_password(shell, tmp_path):
    shell.enter("CREATE USER ann")
    shell.enter("PASSWORD 'correct horse';")
    shell.enter("SELECT 'remembered';")
    kept = "".join(path.read_text() for path in tmp_path.rglob("*history*") if path.is_file())
    assert "remembered" in kept
    assert "correct horse" not in kept


def test_a_large_result_is_shortened_and_says_so(shell):
    shown = shell.enter("SELECT *, repeat('wide', 50) AS text FROM invoices ORDER BY id;").splitlines()
    assert len(shown) < 50
    assert max(map(len, shown)) <= 60
    assert "100 rows" in "".join(shown)


def test_commands_list_describe_explain_and_time(shell):
    assert "invoices" in shell.enter(".tables")
    assert "doubled" in shell.enter("\\d invoices")
    assert "lpad(" in shell.enter(".help lpad")
    assert "WHEN MATCHED" in shell.enter(".help merge")
    assert "no command .nothing" in shell.enter(".nothing")
    shell.enter(".timer on")
    assert "time: " in shell.enter("SELECT 1;")


def test_files_are_read_and_written_whole_and_never_replaced(shell, tmp_path):
    (tmp_path / "script.sql").write_text("DELETE FROM invoices WHERE id > 79;")
    shell.enter(".read script.sql")
    shell.enter(".once out.csv")
    shell.enter("SELECT id FROM invoices ORDER BY id;")
    assert "exists already" in shell.enter(".output out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["id", *map(str, range(80))]


def test_one_command_queries_a_file_and_leaves_nothing(tmp_path):
    (tmp_path / "orders.csv").write_text("id\n1\n2\n")
    command = [BINARY, "sql", "--format", "csv", "-c", "SELECT sum(id) AS total FROM 'orders.csv'"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split() == ["total", "3"]
    assert [path.name for path in tmp_path.iterdir()] == ["orders.csv"]


def test_an_error_sends_no_control_character_to_the_terminal(lake):
    assert "\x1b" not in lake.run("-c", "SELECT CAST('\x1b[2J' AS INT)").stderr


def test_a_query_in_the_place_of_the_lake_makes_no_folder(tmp_path):
    done = subprocess.run([BINARY, "sql", "select 1"], cwd=tmp_path, input="", capture_output=True, text=True)
    assert "write -c before a statement" in done.stderr
    assert list(tmp_path.iterdir()) == []
