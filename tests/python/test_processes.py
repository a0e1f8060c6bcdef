"""Other processes, other threads and signals."""

import multiprocessing
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

import lakebed

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE id % 7 = 8"


def total(rows):
    return sum(rows.to_arrow()["id"].to_pylist())


def test_pickled_splits_read_their_version_in_other_processes(lake):
    lake.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 4 AS p FROM range(1000)")
    table = lake.table("t")
    table.delete("id < 10")
    scan = table.scan("id", "id % 2 = $1 AND p < 3", [0])
    splits = scan.splits()
    lake.sql("DELETE FROM t; ALTER TABLE t DROP COLUMN id; ALTER TABLE t RENAME TO u")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert (len(splits), sum(pool.map(total, splits))) == (3, sum(range(10, 1000, 2)))
        assert pool.apply(total, [scan]) == sum(range(10, 1000, 2))
    with lake.transaction(), pytest.raises(lakebed.InvalidError, match="pickled"):
        pickle.dumps(lake.table("u").scan())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_uses_its_parents_lake(lake, users):
    scan = users.scan()

    def child():
        users.append(lake.sql("SELECT id FROM range(10, 300000)"))
        with pytest.raises(lakebed.InvalidError, match="fork"):
            scan.to_arrow()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert (process.exitcode, total(users.scan())) == (0, 6 + sum(range(10, 300_000)))


@pytest.mark.parametrize("statement", [ENDLESS, f"INSERT INTO users (id) {ENDLESS}"])
def test_other_threads_run_during_a_long_call_and_ctrl_c_ends_it(lake, users, statement):
    def interrupt():
        time.sleep(0.3)
        users.upsert({"id": [9]})
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        lake.sql(statement)
    signal.signal(signal.SIGINT, previous)
    assert (total(lake.sql("SELECT id FROM users")), users.version) == (15, 2)


def test_a_program_ends_quietly_with_things_left_open(tmp_path):
    program = f"""
import lakebed, pyarrow as pa
lake = lakebed.open({str(tmp_path)!r})
lake.sql("CREATE TABLE t AS SELECT * FROM range(500000)")
batches, reader = lake.table("t").scan().to_batches(), pa.RecordBatchReader.from_stream(lake.table("t").scan())
next(batches), reader.read_next_batch()
lake.transaction().__enter__().sql("DELETE FROM t")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert lakebed.open(tmp_path).table("t").scan().to_arrow().num_rows == 500_000


def test_a_pickled_lake_keeps_its_settings_and_a_pickled_scan_its_lake(tmp_path):
    for key in [1, 2]:
        with lakebed.open(tmp_path / "lake") as lake:
            lake.sql("CREATE SCHEMA s; USE s; SET timezone = 'Asia/Tokyo'; CREATE TABLE t AS SELECT $1 AS id", [key])
            scan = pickle.loads(pickle.dumps(lake)).table("t").scan(filter="hour(TIMESTAMPTZ '2020-01-01 00:00Z') = 9")
            assert total(pickle.loads(pickle.dumps(scan))) == key
        shutil.rmtree(tmp_path / "lake")
