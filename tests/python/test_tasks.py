"""Tasks and alerts under real runners, with real scripts, a webhook and a mail server on loopback."""

import email
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

import lakebed

BINARY = os.environ.get("LAKEBED", str(Path(__file__).parents[2] / "target/debug/lakebed"))
ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE id % 7 = 8"


def rows(lake, sql):
    return [tuple(row.values()) for row in pa.table(lake.sql(sql)).to_pylist()]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rsplit(") ")[-1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def command(tmp_path):
    def run(verb, *arguments, **options):
        return subprocess.run([BINARY, verb, tmp_path / "lake", *arguments], capture_output=True, text=True, **options)

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a runner, which is killed at the end of the test."""
    runners = []

    def start(*arguments, verb="run", folder="lake"):
        runners.append(subprocess.Popen([BINARY, verb, tmp_path / folder, *arguments]))
        return runners[-1]

    yield start
    for runner in runners:
        runner.kill()
        runner.wait()


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            server.keys.append(self.headers["Idempotency-Key"])
            server.received += [body] if status == 200 else []
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses, server.keys = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hush"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_manuals_pipeline_publishes_only_checked_rows_and_reports_on_itself(tmp_path, start, webhook):
    page = (Path(__file__).parents[2] / "docs/pipeline.md").read_text()
    set_up, good, bad, look, mended = re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    environment = os.environ | {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}"}

    def shell(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=environment, text=True)

    shell(set_up.replace("https://hooks.example.com/orders", webhook.url))
    start(folder="shop"), start(folder="shop")
    with lakebed.open(tmp_path / "shop") as shop:
        shell(good)
        wait_for(lambda: rows(shop, "SELECT id FROM orders ORDER BY id") == [(1,), (2,)])
        shell(bad)
        wait_for(lambda: len(rows(shop, "FROM system.tasks.runs WHERE state = 'FAILED'")) >= 2 and webhook.received)
        assert f"```\n{webhook.received[0]['message']}\n```" in page
        assert rows(shop, "SELECT count(*) FROM orders") == [(2,)]
        assert "VERSION AS OF" in shell(look)
        shell(mended)
        wait_for(lambda: len(webhook.received) == 2)
        assert rows(shop, "SELECT count(*), sum(amount)::DOUBLE FROM orders") == [(4, 42.5)]
        shell(bad.replace("-3.00", "three").replace("tuesday", "wednesday"))
        wait_for(lambda: len(webhook.received) == 3)
        shop.sql("REMOVE VOLUME inbox FILE 'wednesday.csv'")
        wait_for(lambda: len(webhook.received) == 4)
    assert "wednesday.csv" in webhook.received[2]["message"]
    assert [(body["alert"].split(".")[-1], body["state"]) for body in webhook.received] == [
        (alert, state) for alert in ["not_published", "not_loaded"] for state in ["firing", "recovered"]
    ]


def test_a_delivery_that_fails_is_repeated_in_order_and_shows_no_secret(lake, start, webhook):
    webhook.statuses = [500, 302]
    lake.sql(f"""CREATE CONNECTION c TYPE webhook url = '{webhook.url}'; CREATE TASK t AS FROM later;
        CREATE ALERT a ON TASK t NOTIFY CONNECTION c""")
    start(), start()
    with pytest.raises(lakebed.Error, match="later"):
        lake.sql("EXECUTE TASK t")
    wait_for(lambda: webhook.keys)
    lake.sql("CREATE TABLE later (n INT); EXECUTE TASK t")
    events = "SELECT event, error FROM system.tasks.alerts WHERE event LIKE 'DELIVER%' ORDER BY time"
    wait_for(lambda: len(rows(lake, events)) == 4)
    assert [body["state"] for body in webhook.received] == ["firing", "recovered"]
    assert [key == webhook.keys[0] for key in webhook.keys] == [True, True, True, False]
    assert "500" in rows(lake, events)[0][1]
    assert "hush" not in str([rows(lake, sql) for sql in [events, "DESC CONNECTION c", "SHOW CREATE ALERT a"]])


def test_values_stay_text_in_each_form_of_message(lake, command, webhook):
    lake.sql("CREATE TABLE t AS SELECT '<!channel> @everyone ``` [a](b)' AS word")
    for form in ["slack", "discord", "teams"]:
        lake.sql(f"""CREATE CONNECTION {form} TYPE webhook url = '{webhook.url}' format = '{form}';
            CREATE ALERT {form} WHEN (FROM t) SCHEDULE = '1 second' NOTIFY CONNECTION {form}""")
    wait_for(lambda: command("run", "--once", check=True) and len(webhook.received) == 3)
    discord, slack, teams = sorted(webhook.received, key=lambda body: next(iter(body)))
    assert (
        list(slack) == ["text"] and not re.search(r"<|@e|\]\(", slack["text"]) and "&lt;!channel&gt;" in slack["text"]
    )
    assert discord["allowed_mentions"] == {"parse": []} and discord["content"].count("```") == 2
    last_line = teams["attachments"][0]["content"]["body"][-1]["inlines"]
    assert last_line == [{"type": "TextRun", "text": "word = '<!channel> @everyone ``` [a](b)'"}]


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
def test_mail_reaches_each_recipient_when_a_refresh_fails_and_recovers(lake, start):
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content)))
            return "250 OK"

    def authenticate(server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"lake", b"hush"))

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, received = free.getsockname()[1], []
    options = {"authenticator": authenticate, "auth_required": True, "auth_require_tls": False}
    server = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost", **options)
    server.start()
    try:
        lake.sql(f"""CREATE TABLE t (word STRING);
            CREATE DYNAMIC TABLE d REFRESH INTERVAL 1 SECOND AS SELECT word::INT AS n FROM t;
            CREATE CONNECTION c TYPE smtp host = '127.0.0.1' port = {port} user = 'lake' password = 'hush'
              sender = 'lake@example.com' recipients = 'a@example.com, b@example.com';
            CREATE ALERT a ON DYNAMIC TABLE d NOTIFY CONNECTION c""")
        start()
        lake.sql("INSERT INTO t VALUES (?)", ["x\r\n.\r\nBcc: c@example.com"])
        wait_for(lambda: received)
        lake.sql("DELETE FROM t")
        wait_for(lambda: len(received) == 2)
    finally:
        server.stop()
    assert [to for to, _ in received] == [["a@example.com", "b@example.com"]] * 2
    subjects = [f"Alert default.default.a {news}" for news in ["is firing", "has recovered"]]
    assert [mail["Subject"] for _, mail in received] == subjects


def test_a_script_is_its_owner_and_has_none_of_the_runners_variables(lake, command):
    lake.sql("""CREATE USER ann; CREATE TABLE secret (n INT);
        CREATE TABLE done (who STRING, at TIMESTAMPTZ, told STRING);
        GRANT CREATE TASK ON SCHEMA default TO ann; GRANT INSERT ON TABLE done TO ann;
        GRANT RUN SCRIPTS ON WORKSPACE default TO ann""")
    tasks = """SET SESSION AUTHORIZATION ann;
        CREATE TASK first SCHEDULE = '1 day' LANGUAGE PYTHON AS $$
            import os, lakebed
            with lakebed.connect(os.environ["LAKEBED_URL"]) as lake:
                told = os.environ["LAKEBED_SCHEDULED_TIME"]
                lake.execute("INSERT INTO done VALUES (current_user, scheduled_time(), ?)", [told])
        $$;
        CREATE TASK second AFTER first LANGUAGE SHELL AS $$ env; lakebed sql "$LAKEBED_URL" -c 'FROM secret' $$"""
    command("sql", "-c", tasks, check=True)
    backfill = ["--allow-scripts", "-c", "EXECUTE TASK first FROM '2026-05-01' TO '2026-05-01'"]
    said = command("sql", *backfill, env=os.environ | {"AWS_SECRET_ACCESS_KEY": "hush"}).stderr
    assert "task second has failed: the script has ended with exit status: 1" in said and "permission denied" in said
    assert rows(lake, "SELECT who, at = '2026-05-01', told FROM done") == [("ann", True, "2026-05-01T00:00:00+00:00")]
    [(log,)] = rows(lake, "SELECT log FROM system.tasks.runs WHERE name = 'second'")
    assert "LAKEBED_TASK=default.default.second" in log and "hush" not in log
    lake.sql("REVOKE RUN SCRIPTS ON WORKSPACE default FROM ann")
    assert "lacks RUN SCRIPTS" in command("sql", *backfill).stderr


def test_only_a_runner_with_leave_runs_a_script(lake, command, start, tmp_path):
    lake.sql(f"CREATE TASK t SCHEDULE = '1 second' LANGUAGE SHELL AS 'touch {tmp_path}/ran'; ALTER TASK t RESUME")
    assert "--allow-scripts" in wait_for(lambda: (said := command("run", "--once")).returncode and said.stderr)
    assert not (tmp_path / "ran").exists()
    lake.sql("ALTER TASK t SUSPEND; CREATE TASK ready SCHEDULE = '1 second' AS SELECT 1; ALTER TASK ready RESUME")
    start("--allow-scripts", "--listen=0", verb="serve")
    wait_for(lambda: rows(lake, "SHOW TASK HISTORY FOR ready"))
    lake.sql("EXECUTE TASK t")
    assert (tmp_path / "ran").exists()


def test_a_task_of_somebody_elses_lake_writes_no_file_of_this_machine(lake, command, tmp_path):
    lake.sql(f"CREATE TASK t AS COPY (SELECT 1) TO '{tmp_path}/out.csv'")
    stranger = os.environ | {"XDG_CONFIG_HOME": str(tmp_path / "stranger")}
    assert "--allow-scripts" in command("sql", "-c", "EXECUTE TASK t", env=stranger).stderr
    assert not (tmp_path / "out.csv").exists()
    command("sql", "-c", "EXECUTE TASK t", check=True)
    assert (tmp_path / "out.csv").exists()


def test_a_timeout_ends_a_statement_and_a_script_with_its_children_and_holds_up_no_other(lake, start, tmp_path):
    lake.sql(f"""CREATE TASK root SCHEDULE = '1 second' AS SELECT 1;
        CREATE TASK query AFTER root TIMEOUT = '4 seconds' AS {ENDLESS};
        CREATE TASK script AFTER root TIMEOUT = '4 seconds' LANGUAGE SHELL AS $$
            sleep 600 & echo $! > {tmp_path}/child
            setsid sleep 600 & echo $! >> {tmp_path}/child
            echo waiting; wait
        $$;
        CREATE TASK quick SCHEDULE = '1 second' AS SELECT 1""")
    lake.sql(";".join(f"ALTER TASK {name} RESUME" for name in ["query", "script", "root", "quick"]))
    start("--allow-scripts")
    wait_for(lambda: (tmp_path / "child").exists() and len((tmp_path / "child").read_text().split()) == 2)
    children = (tmp_path / "child").read_text().split()
    lake.sql("ALTER TASK root SET SCHEDULE = '1 day'")
    failed = "SELECT name, error, log FROM system.tasks.runs WHERE state = 'FAILED' ORDER BY name"
    wait_for(lambda: len(rows(lake, failed)) == 2)
    error = "it has timed out after 4 seconds"
    assert rows(lake, failed) == [("query", error, None), ("script", error, "waiting")]
    wait_for(lambda: not any(map(is_alive, children)))
    beside = """FROM system.tasks.runs q, system.tasks.runs s
        WHERE q.name = 'quick' AND s.name = 'query' AND q.end_time BETWEEN s.start_time AND s.end_time"""
    assert rows(lake, beside)


def test_a_query_that_takes_every_thread_holds_up_no_pipe_and_no_other_task(lake, start):
    lake.sql(f"""CREATE TASK slow SCHEDULE = '1 second' AS {ENDLESS}; ALTER TASK slow RESUME;
        CREATE TABLE t (n BIGINT); CREATE VOLUME v; CREATE PIPE p AS COPY INTO t FROM VOLUME v;
        CREATE TASK quick SCHEDULE = '1 second' WHEN EXISTS (FROM t) AS DELETE FROM t WHERE n % 2 = 0""")
    start()
    wait_for(lambda: rows(lake, "SHOW TASK HISTORY FOR slow WHERE state = 'SKIPPED'"))
    lake.sql("ALTER TASK quick RESUME; COPY INTO VOLUME v FILE 'a.csv' FROM (SELECT id AS n FROM range(100000))")
    wait_for(lambda: rows(lake, "SELECT count(*) FROM t") == [(50_000,)])
    assert rows(lake, "SELECT attempt FROM system.tasks.runs WHERE name = 'slow' AND state = 'RUNNING'") == [(1,)]


def test_a_runner_takes_over_from_a_dead_one_and_not_from_a_slow_one(lake, start, tmp_path):
    for name, seconds in [("slow", 20), ("orphan", 600)]:
        lake.sql(f"""CREATE TASK {name} SCHEDULE = '1 second' LANGUAGE SHELL AS $$
            [ $LAKEBED_ATTEMPT = 2 ] || {{ sleep {seconds} & echo $! > {tmp_path}/{name}.child; wait; }} $$""")

    def begin(name):
        lake.sql(f"ALTER TASK {name} RESUME")
        wait_for(lambda: (tmp_path / f"{name}.child").exists() and (tmp_path / f"{name}.child").read_text())
        lake.sql(f"ALTER TASK {name} UNSET SCHEDULE")

    first = start("--allow-scripts")
    begin("orphan")
    first.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_alive(int((tmp_path / "orphan.child").read_text())))
    start("--allow-scripts"), start("--allow-scripts")
    begin("slow")
    attempts = "SELECT name, state, attempt FROM system.tasks.runs WHERE state <> 'SKIPPED' ORDER BY name, attempt"
    expected = [("orphan", "FAILED", 1), ("orphan", "SUCCEEDED", 2), ("slow", "SUCCEEDED", 1)]
    wait_for(lambda: rows(lake, attempts) == expected)


def test_ctrl_c_cancels_the_run_that_execute_task_waits_for(lake, start):
    lake.sql(f"CREATE TASK a AS {ENDLESS}; CREATE TASK b AFTER a AS SELECT 1")
    session, states = start("-c", "EXECUTE TASK a", verb="sql"), "SELECT last_state FROM (SHOW TASKS)"
    wait_for(lambda: rows(lake, states) == [("RUNNING",), ("WAITING",)])
    session.send_signal(signal.SIGINT)
    assert session.wait(60) != 0
    assert rows(lake, states) == [("CANCELLED",), ("CANCELLED",)]
