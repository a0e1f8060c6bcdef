"""The secrets of connections, and the key that is kept outside the lake."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

SECRET = "dummy-secret-0123456789"
CREATION = f"CREATE CONNECTION c TYPE s3 endpoint = 'http://127.0.0.1:1' access_key = 'dummy' secret_key = '{SECRET}'"


def error(lake, sql, **variables):
    done = lake.run(input=sql, env=os.environ | variables)
    assert done.returncode == 1, done.stdout
    return done.stderr


def test_no_file_report_or_error_has_a_secret(lake, settings_folder):
    lake.rows(f"{CREATION}; CREATE EXTERNAL VOLUME v LOCATION 's3://bucket/in' USING CONNECTION c")
    reports = ["SHOW CONNECTIONS", "DESC CONNECTION c", "SHOW CREATE VOLUME v", "FROM system.access.audit"]
    told = [str(lake.rows(report)) for report in reports]
    mistakes = [
        CREATION,
        CREATION.replace("secret_key =", "secret_key"),
        CREATION.replace("secret_key", "secret_kye").replace(" c ", " d "),
        CREATION.replace("CONNECTION", "CONECTION"),
        CREATION.removesuffix("'"),
        f"EXPLAIN {CREATION}",
    ]
    told += [error(lake, mistake) for mistake in mistakes]
    told += [path.read_bytes().decode("latin-1") for path in lake.path.rglob("*") if path.is_file()]
    assert [text for text in told if SECRET in text] == []
    assert (settings_folder / "secret-key").stat().st_mode & 0o777 == 0o600


def test_a_secret_needs_its_key_and_is_bound_to_its_destination(lake, settings_folder, tmp_path):
    lake.rows(CREATION)
    reading = "FROM read_csv('s3://bucket/a.csv', connection => 'c')"
    assert "copy that file" in error(lake, reading, XDG_CONFIG_HOME=str(tmp_path / "another machine"))
    assert "under another key" in error(lake, reading, LAKEBED_SECRET_KEY="x" * 40)
    assert "state access_key and secret_key again" in error(
        lake, "ALTER CONNECTION c SET endpoint = 'http://127.0.0.1:2'"
    )


@pytest.mark.parametrize("reply", ["<Error><Message>Expired</Message><Token-0>{}</Token-0></Error>", "Expired: {}"])
def test_a_store_that_repeats_the_request_gives_no_secret_away(lake, reply):
    class Repeating(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(400)
            self.end_headers()
            self.wfile.write(reply.format(self.headers).encode())

    with HTTPServer(("127.0.0.1", 0), Repeating) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        creation = CREATION.replace(":1'", f":{server.server_port}'").replace("'dummy'", f"'{SECRET}-id'")
        lake.rows(f"{creation} session_token = '{SECRET}-token' region = 'here'")
        said = error(lake, "FROM read_csv('s3://bucket/*.csv', connection => 'c')")
        server.shutdown()
    assert "Expired" in said
    assert SECRET not in said
