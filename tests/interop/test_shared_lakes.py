"""A definition in a lake that others write takes no file of whoever runs it, unless they have allowed it."""

import subprocess

import pytest


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE EXTERNAL VOLUME v LOCATION '{folder}'; CREATE TABLE t (word STRING);"
        "CREATE PIPE p FILE_SETTLE_SECONDS = 0 AS COPY INTO t FROM VOLUME v USING CSV PURGE = TRUE",
        "CREATE DYNAMIC TABLE t AS SELECT * FROM read_csv('{folder}/*.csv')",
        "CREATE EXTERNAL TABLE e USING CSV LOCATION '{folder}';"
        "CREATE VIEW v AS SELECT * FROM e; CREATE DYNAMIC TABLE t AS SELECT * FROM v",
    ],
    ids=["pipe", "function", "view"],
)
def test_local_files_go_into_a_shared_lake_only_where_allowed(lake, tmp_path, monkeypatch, settings_folder, definition):
    def take_files():
        is_pipe = "PIPE" in definition
        command = lake.command("--once", verb="run") if is_pipe else lake.command()
        return subprocess.run(command, input="REFRESH DYNAMIC TABLE t", capture_output=True, text=True, timeout=600)

    folder = tmp_path / "private"
    folder.mkdir()
    (folder / "a.csv").write_text("word\nplain\n")
    lake.rows("CREATE SCHEMA s")
    lake.path.chmod(0o777)
    lake.rows(definition.format(folder=folder))
    assert take_files().returncode == 0

    (folder / "b.csv").write_text("word\nsecret\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "somebody else"))
    refused = take_files()
    assert refused.returncode == 1
    assert "have not allowed" in refused.stdout + refused.stderr
    assert lake.rows("SELECT * FROM t") == [{"word": "plain"}]
    assert (folder / "b.csv").exists()

    monkeypatch.setenv("LAKEBED_ALLOWED_SECRETS", (settings_folder / "allowed-secrets").read_text().strip())
    if "PIPE" in definition:
        lake.rows("ALTER PIPE p SET PIPE_EXECUTION_PAUSED = false")
    assert take_files().returncode == 0
    assert lake.rows("SELECT * FROM t ORDER BY 1") == [{"word": "plain"}, {"word": "secret"}]
