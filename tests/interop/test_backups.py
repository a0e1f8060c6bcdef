"""Backups, restores and repairs from a backup, through the command line."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import Lake

NO_HISTORY = "PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0)"
# Keys in no order, which need an index of their own.
KEYED = "CREATE TABLE t PRIMARY KEY (s) AS SELECT id, md5(CAST(id AS STRING)) AS s FROM range(40000)"


def attempt(lake, verb, *arguments):
    return subprocess.run(lake.command(*map(str, arguments), verb=verb), capture_output=True, text=True, timeout=600)


def succeed(lake, verb, *arguments):
    done = attempt(lake, verb, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def fail(lake, verb, *arguments):
    done = attempt(lake, verb, *arguments)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout + done.stderr


def values(lake, query):
    return [value for row in lake.rows(query) for value in row.values()]


def contents(lake):
    return {path: path.read_bytes() for path in lake.path.rglob("*") if path.is_file()}


def damage(path):
    stored = bytearray(path.read_bytes())
    stored[len(stored) // 2] ^= 0xFF
    path.write_bytes(stored)


@pytest.fixture
def backup(tmp_path):
    return Lake(tmp_path / "backup")


@pytest.fixture
def restored(tmp_path):
    return Lake(tmp_path / "restored")


def test_each_backup_is_one_version_while_others_write_compact_and_vacuum(lake, backup, restored):
    lake.rows(f"""CREATE TABLE entries (writer INT, note STRING) {NO_HISTORY};
        CREATE TABLE totals PRIMARY KEY (writer) {NO_HISTORY} AS SELECT id AS writer, 0 AS total FROM range(2)""")
    balance = "SELECT count(*) AS entered, (SELECT sum(total) FROM totals) AS counted FROM entries"
    stop = threading.Event()

    def repeat(script):
        while not stop.is_set():
            done = lake.run(input=script)
            # With no grace, a VACUUM may take the version that a statement reads.
            assert done.returncode == 0 or "expired" in done.stderr or "conflict" in done.stderr, done.stderr

    def write(writer, rows):
        return f"""BEGIN; INSERT INTO entries SELECT {writer}, md5(CAST(id AS STRING)) FROM range({rows});
            UPDATE totals SET total = total + {rows} WHERE writer = {writer}; COMMIT;"""

    seen = []
    with ThreadPoolExecutor(3) as pool:
        scripts = [write(0, 1), write(1, 5000), "OPTIMIZE entries; OPTIMIZE totals; VACUUM"]
        others = [pool.submit(repeat, script) for script in scripts]
        try:
            while len(set(seen)) < 8 and not any(other.done() for other in others):
                succeed(lake, "backup", backup.path, "--keep", 2)
                succeed(backup, "check")
                entered, counted = values(backup, balance)
                assert entered == counted
                seen.append(entered)
        finally:
            stop.set()
        for other in others:
            other.result()
    assert seen == sorted(seen)
    succeed(backup, "restore", restored.path)
    succeed(restored, "check")
    assert values(restored, balance) == [seen[-1]] * 2


def test_a_killed_backup_leaves_the_one_before_and_the_next_one_finishes(lake, backup):
    def copies():
        return len(list(backup.path.glob("tables/*/data/*.parquet")))

    lake.rows("CREATE TABLE t (s STRING, p BIGINT) PARTITIONED BY (p); INSERT INTO t VALUES ('', 0)")
    count = "SELECT count(*) FROM t"
    # A backup may end before the signal comes, and then there is another round.
    for _ in range(10):
        succeed(lake, "backup", backup.path)
        before, copied = values(backup, count), copies()
        lake.rows("""SET auto_compaction = false;
            INSERT INTO t SELECT md5(CAST(id AS STRING)), id % 40 FROM range(200000)""")
        with subprocess.Popen(lake.command(str(backup.path), "--keep", "1", verb="backup")) as process:
            while process.poll() is None and copies() == copied:
                pass
            process.kill()
        succeed(backup, "check")
        if values(backup, count) == before:
            break
        assert values(backup, count) == values(lake, count)
    else:
        pytest.fail("no backup was cut short")
    assert process.returncode == -signal.SIGKILL

    succeed(lake, "backup", backup.path)
    succeed(backup, "check")
    assert values(backup, count) == [before[0] + 200000]
    assert not list(backup.path.rglob("*.draft"))


@pytest.mark.parametrize("is_backed_up", [True, False], ids=["of a backup", "between backups"])
def test_an_earlier_version_is_restored_with_nothing_that_came_later(lake, backup, restored, is_backed_up):
    lake.rows("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    version = lake.rows("DESC HISTORY t")[0]["version"]
    if is_backed_up:
        succeed(lake, "backup", backup.path)
    lake.rows("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3); CREATE TABLE later (x INT)")
    succeed(lake, "backup", backup.path)

    succeed(backup, "restore", restored.path, "--version", version)
    assert values(restored, "FROM t ORDER BY id") == [1, 2]
    assert restored.run("-c", "FROM later").returncode == 1
    assert restored.run("-c", "INSERT INTO t VALUES (1)").returncode == 1
    restored.rows("INSERT INTO t VALUES (3); OPTIMIZE t; VACUUM")
    assert values(restored, "FROM t ORDER BY id") == [1, 2, 3]
    succeed(restored, "check")


def test_a_restored_lake_has_the_history_and_is_a_lake_of_its_own(lake, backup, restored, tmp_path):
    lake.rows(f"{KEYED}; DELETE FROM t WHERE id >= 100")
    succeed(lake, "backup", backup.path)
    lake.rows("DELETE FROM t")
    assert "can only be read" in fail(backup, "sql", "-c", "DELETE FROM t")

    succeed(backup, "restore", restored.path)
    restored.rows("UPSERT INTO t SELECT id, md5(CAST(id AS STRING)) FROM range(50, 150); OPTIMIZE t; VACUUM")
    succeed(restored, "check")
    assert values(restored, "SELECT count(*) FROM t VERSION AS OF 1") == [40000]
    assert [values(each, "SELECT count(*) FROM t") for each in (lake, backup, restored)] == [[0], [100], [150]]
    assert "already" in fail(backup, "restore", restored.path)
    assert "another lake" in fail(restored, "backup", backup.path)
    succeed(restored, "backup", tmp_path / "second")


@pytest.mark.parametrize(
    ("pattern", "spoil"),
    [
        ("tables/*/data/*.parquet", lambda path: path.unlink()),
        ("tables/*/data/*.parquet", damage),
        ("tables/*/keys/*.keys", damage),
        ("metadata/*.segment", damage),
        ("metadata/*.manifest", damage),
        ("lakebed.lake", damage),
    ],
    ids=["missing data", "data", "key run", "segment", "manifest", "marker"],
)
def test_a_repair_takes_files_from_a_backup_and_loses_no_later_commit(lake, backup, pattern, spoil):
    lake.rows(f"{KEYED}; OPTIMIZE t; VACUUM")
    succeed(lake, "backup", backup.path)
    sound = {path: path.read_bytes() for path in lake.path.glob(pattern)}
    lake.rows("INSERT INTO t VALUES (-1, 'later')")
    assert sound
    for path in sound:
        spoil(path)
    fail(lake, "check")

    succeed(lake, "check", "--repair", "--from", backup.path)
    succeed(lake, "check")
    assert {path: path.read_bytes() for path in sound} == sound
    assert values(lake, "SELECT count(*), sum(id) FROM t") == [40001, sum(range(40000)) - 1]
    assert values(lake, "SELECT id FROM t WHERE s = md5('7')") == [7]
    succeed(lake, "backup", backup.path)


@pytest.mark.parametrize("pattern", ["tables/*/data/*.parquet", "lakebed.lake"], ids=["data", "marker"])
def test_a_repair_takes_nothing_from_the_backup_of_another_lake(lake, backup, tmp_path, pattern):
    other = Lake(tmp_path / "other")
    for each in (lake, other):
        each.rows(f"{KEYED}; VACUUM")
    succeed(other, "backup", backup.path)
    assert "another lake" in fail(lake, "backup", backup.path)
    damage(next(lake.path.glob(pattern)))
    before = contents(lake)

    fail(lake, "check", "--repair", "--from", backup.path)
    assert before.items() <= contents(lake).items()
    fail(lake, "check")


def test_a_task_takes_backups_and_keeps_the_newest(lake, backup, restored):
    lake.rows(f"""CREATE TABLE t {NO_HISTORY} AS SELECT md5(CAST(id AS STRING)) AS s FROM range(20000);
        CREATE TASK nightly SCHEDULE = '1 day' AS BACKUP TO '{backup.path}' KEEP 1""")
    lake.rows("EXECUTE TASK nightly")
    assert values(backup, "SELECT count(*) FROM t") == [20000]
    first = backup.files("t")

    lake.rows("INSERT OVERWRITE t SELECT 'new' FROM range(30000); VACUUM; EXECUTE TASK nightly")
    assert values(lake, "SELECT state FROM system.tasks.runs") == ["SUCCEEDED"] * 2
    assert first and not set(first) & set(map(str, contents(backup)))
    succeed(backup, "restore", restored.path)
    assert values(restored, "SELECT count(*) FROM t") == [30000]
    succeed(restored, "check")


def newest_root(folder):
    return max(folder.glob("checkpoints/*.checkpoint"))


def test_a_damaged_backup_spoils_neither_the_earlier_nor_the_later_ones(lake, backup, restored):
    for script in ["CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (2)"]:
        lake.rows(script)
        succeed(lake, "backup", backup.path)
    damage(newest_root(backup.path))
    assert "backed up are 1, 2" in fail(backup, "restore", restored.path)
    succeed(backup, "restore", restored.path, "--version", 1)
    assert values(restored, "FROM t") == [1]
    lake.rows("INSERT INTO t VALUES (3)")
    assert "an earlier backup is damaged" in succeed(lake, "backup", backup.path, "--keep", 2)
    assert values(backup, "SELECT sum(n) FROM t") == [6]


def test_a_check_finds_damage_to_the_audit_and_a_restore_takes_an_earlier_one(lake, backup, restored):
    for user in ["ann", "bob"]:
        lake.rows(f"CREATE USER {user}; SET SESSION AUTHORIZATION {user}; SELECT 1")
        succeed(lake, "backup", backup.path)
    damage(newest_root(backup.path / "system"))
    assert "in the audit" in fail(backup, "check")
    assert "earlier backup" in succeed(backup, "restore", restored.path)
    succeed(restored, "check")


@pytest.mark.parametrize("spoil", [damage, lambda path: path.unlink()])
@pytest.mark.parametrize("before_the_backup", ["SELECT 1", "INSERT INTO t SELECT 0 FROM range(9000)"])
def test_a_repair_takes_the_root_without_which_a_lake_does_not_open(lake, backup, spoil, before_the_backup):
    lake.rows(f"CREATE TABLE t {NO_HISTORY} AS SELECT 5 AS n; UPDATE t SET n = 1; VACUUM; {before_the_backup}")
    succeed(lake, "backup", backup.path)
    lake.rows("INSERT INTO t VALUES (2)")
    spoil(newest_root(lake.path))
    fail(lake, "check", "--repair")
    succeed(lake, "check", "--repair", "--from", backup.path)
    lake.rows("INSERT INTO t VALUES (4); VACUUM")
    assert values(lake, "SELECT sum(n) FROM t") == [7]
    succeed(lake, "check")


def test_a_restored_lake_and_its_original_get_no_marker_from_each_other(lake, backup, restored, tmp_path):
    lake.rows("CREATE TABLE t AS SELECT 1 AS n")
    succeed(lake, "backup", backup.path)
    succeed(backup, "restore", restored.path)
    succeed(restored, "backup", tmp_path / "second")
    for one, own, other in [(lake, backup.path, tmp_path / "second"), (restored, tmp_path / "second", backup.path)]:
        damage(one.path / "lakebed.lake")
        assert "is no backup of" in fail(one, "check", "--repair", "--from", other)
        succeed(one, "check", "--repair", "--from", own)
        succeed(one, "backup", own)
    damage(backup.path / "lakebed.lake")
    assert "--repair --from" in fail(backup, "restore", tmp_path / "third")
    succeed(backup, "check", "--repair", "--from", lake.path)
    succeed(backup, "restore", tmp_path / "third")


def test_a_copy_is_no_more_open_than_its_lake(lake, backup, restored, tmp_path):
    (tmp_path / "shared").mkdir()
    lake.rows(f"CREATE EXTERNAL VOLUME v LOCATION '{tmp_path / 'shared'}'")
    for target in ["shared", "shared/backup"]:
        assert "within the external volume v" in fail(lake, "backup", tmp_path / target)
    lake.path.chmod(0o700)
    succeed(lake, "backup", backup.path)
    succeed(backup, "restore", restored.path)
    assert [copy.path.stat().st_mode & 0o777 for copy in (backup, restored)] == [0o700, 0o700]


def test_a_task_refuses_a_path_that_depends_on_its_runner(lake):
    done = lake.run(input="CREATE TASK nightly AS BACKUP TO 'backups'; EXECUTE TASK nightly;")
    assert "whole path" in done.stderr
