"""What scripts and people rely on in `lakebed sql`."""

import json
import os
import pty
import re
import resource
import select
import signal
import subprocess
import time

VALUES = """SELECT NULL AS "n", '' AS e, 'a,"b"' AS q, true AS b, 1.50 AS d,
    TIMESTAMP '2024-01-15 10:30:00' AS t, [1] AS l"""


def test_formats(lake):
    assert (
        lake.run("--format", "csv", "-c", VALUES).stdout
        == 'n,e,q,b,d,t,l\n,"","a,""b""",true,1.50,2024-01-15 10:30:00,[1]\n'
    )
    row = {"n": None, "e": "", "q": 'a,"b"', "b": True, "d": 1.5, "t": "2024-01-15 10:30:00", "l": [1]}
    assert json.loads(lake.run("--format", "json", "-c", f"{VALUES} FROM range(2)").stdout) == [row, row]
    assert json.loads(lake.run("--format", "json", "-c", f"{VALUES} LIMIT 0").stdout) == []
    assert lake.run("-c", "SELECT '語' AS a, 10 AS number").stdout.splitlines()[3] == "| 語 |     10 |"


def test_only_rows_go_to_standard_output_and_a_script_stops_at_its_first_error(lake, tmp_path):
    (tmp_path / "f.sql").write_text("SELECT * FROM t; SELECT 1/0; SELECT 2")
    done = lake.run(
        "--format",
        "csv",
        "--timing",
        "-c",
        "CREATE TABLE t (a INT)",
        "-c",
        "INSERT INTO t VALUES (1)",
        "-f",
        tmp_path / "f.sql",
    )
    assert (done.returncode, done.stdout) == (1, "a\n1\n")
    timing = r"time: \d+\.\d{3} ms\n"
    assert re.fullmatch(
        f"table t created\n{timing}1 row inserted\n{timing}{timing}error: division by zero.*\n", done.stderr
    )
    assert [
        lake.run(*wrong).returncode for wrong in [["--format", "xml"], ["--threads", "0"], ["--memory-limit", "x"]]
    ] == [2, 2, 2]


def test_a_script_that_ends_inside_a_transaction_fails(lake):
    lake.rows("CREATE TABLE t (x INT)")
    script = "BEGIN; INSERT INTO t VALUES (1);"
    for done in [lake.run(input=script), lake.run("-c", script)]:
        assert done.returncode == 1 and "COMMIT" in done.stderr
    assert lake.rows(f"{script} ROLLBACK; SELECT * FROM t") == []


def test_csv_output_marks_formulas_as_text(lake):
    done = lake.run("--format", "csv", "-c", "SELECT '=1+1' AS `=A1`, '-5' AS b")
    assert done.stdout == "'=A1,b\n'=1+1,-5\n"


def test_a_statement_runs_when_its_semicolon_arrives(lake):
    with subprocess.Popen(lake.command("--format", "jsonl"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"SELECT 1 AS a;")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == b'{"a":1}\n'


def test_processes_that_race_to_create_and_fill_a_lake_lose_nothing(lake):
    def script(writer):
        return "SET auto_compaction = false; CREATE TABLE IF NOT EXISTS t (id INT);" + "".join(
            f"INSERT INTO t VALUES ({20 * writer + n});" for n in range(20)
        )

    writers = [
        subprocess.Popen(lake.command("-c", script(writer)), stderr=subprocess.PIPE, text=True) for writer in range(6)
    ]
    for writer in writers:
        assert writer.communicate()[1].count("1 row inserted") == 20
    assert [row["id"] for row in lake.rows("SELECT id FROM t ORDER BY id")] == list(range(120))
    history = lake.rows("DESC HISTORY t")
    assert [row["version"] for row in history] == list(range(len(history), 0, -1))
    assert [row["operation"] for row in history].count("INSERT") == 120


def test_a_write_that_the_system_refuses_commits_nothing(lake):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = lake.run("-c", "CREATE TABLE t AS SELECT random() AS x FROM range(50000)", preexec_fn=limit_file_size)
    assert done.returncode == 1 and "File too large" in done.stderr
    assert lake.rows("SHOW TABLES") == [] and not list(lake.path.rglob("*.parquet"))


def test_the_shell_takes_several_lines_shows_progress_cancels_and_remembers(lake, tmp_path):
    pid, terminal = pty.fork()
    if pid == 0:
        command = lake.command("--format", "csv")
        os.execve(command[0], command, os.environ | {"HOME": str(tmp_path), "TERM": "xterm"})

    def answers(keys, expected):
        os.write(terminal, keys.encode())
        seen, deadline = "", time.monotonic() + 60
        while not re.search(expected, seen, re.DOTALL):
            assert time.monotonic() < deadline, seen
            if select.select([terminal], [], [], 1)[0]:
                seen += os.read(terminal, 4096).decode(errors="replace")

    answers("", "lakebed> ")
    answers("SELECT 6 *\r", r"\.\.\.> ")
    answers("7;\r", "42.*lakebed> ")
    answers("\x1b[A\r", "42.*lakebed> ")
    answers("SELECT max(id) FROM range(100000000000000);\r", r"\d+%")
    answers("\x03", "error: cancelled.*lakebed> ")
    os.write(terminal, b"exit\r")
    assert os.waitpid(pid, 0)[1] == 0
    assert "range(100000000000000)" in (tmp_path / ".lakebed_history").read_text()
