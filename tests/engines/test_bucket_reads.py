"""What reading from a bucket asks of the server, and the cache on disk. Requests are counted, and never timed."""

import contextlib
import hashlib
import io
import signal
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import put_object
from lakes import Lake

ROWS = 400_000
WIDE = f"CREATE TABLE t AS SELECT id, id * id % 999983 AS a, md5(CAST(id AS STRING)) AS s FROM range({ROWS})"


@pytest.fixture
def lake(bucket_lake):
    bucket_lake.environment["LAKEBED_CACHE_MB"] = "200"
    return bucket_lake


def reads_of(proxy, ending):
    return [request for request in proxy.requests if request.split()[0] in ("GET", "HEAD") and request.endswith(ending)]


def meet(proxy, ending, count, after=0):
    """Holds reads of files with this ending until so many are under way. The event says whether they ever were."""
    barrier, met, seen = threading.Barrier(count), threading.Event(), []

    def hold(method, path):
        if method == "GET" and path.endswith(ending) and not met.is_set():
            seen.append(path)
            with contextlib.suppress(threading.BrokenBarrierError):
                if len(seen) > after:
                    barrier.wait(5)
                    met.set()
                    barrier.abort()

    proxy.requests.clear()
    proxy.fault = hold
    return met


def on_one_thread(lake, query):
    return [" ".join(row) for row in lake.sql(f"SET threads = 1; {query}")[1:]]


def test_small_files_are_fetched_together_and_each_in_one_request(lake, proxy):
    lake.sql("""SET auto_compaction = false; CREATE TABLE t PARTITIONED BY (p) PROPERTIES ('max_inline_size' = '0')
        AS SELECT id, id % 60 AS p FROM range(6000)""")
    met = meet(proxy, ".parquet", 30)
    assert on_one_thread(lake, "SELECT sum(id) FROM t") == [str(sum(range(6000)))]
    assert met.is_set() and len(set(reads_of(proxy, ".parquet"))) == 60 and len(reads_of(proxy, ".parquet")) <= 68

    lake.environment["LAKEBED_CACHE_MB"] = "0"
    proxy.requests.clear()
    assert len(lake.rows("SELECT id FROM t LIMIT 5")) == 5 and len(reads_of(proxy, ".parquet")) <= 8


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_outside_files_are_fetched_together_too(lake, proxy, objects, kind):
    for number in range(40):
        file = io.BytesIO()
        pq.write_table(pa.table({"x": [number]}), file)
        contents = file.getvalue() if kind == "parquet" else f"x\n{number}\n".encode()
        put_object(objects, f"{lake.path}-files/{number}.{kind}", contents)
    met = meet(proxy, f".{kind}", 20)
    assert on_one_thread(lake, f"SELECT sum(x) FROM read_{kind}('{lake.path}-files/')") == [str(sum(range(40)))]
    assert met.is_set() and len(reads_of(proxy, f".{kind}")) <= 48


def test_a_long_text_file_is_read_ahead_and_once(lake, proxy, objects):
    contents = b"x,note\n" + b"".join(b"%d,%s\n" % (number, b"text" * 20) for number in range(250_000))
    put_object(objects, f"{lake.path}-files/a.csv", contents)
    met = meet(proxy, "a.csv", 3, after=2)
    assert lake.rows(f"SELECT sum(x) FROM read_csv('{lake.path}-files/a.csv')") == [str(sum(range(250_000)))]
    assert met.is_set() and proxy.replied_bytes < 1.5 * len(contents)


def test_a_query_fetches_only_its_columns_and_a_look_up_only_its_pages(lake, proxy):
    lake.sql(WIDE.replace(" t AS", " t PRIMARY KEY (id) AS"))
    size = int(lake.rows("SELECT sum(file_size_in_bytes) FROM t$files")[0])
    lake.environment["LAKEBED_CACHE_MB"] = "0"
    digest = hashlib.md5(b"123456").hexdigest()
    for query, rows, share in [
        ("SELECT sum(a) FROM t", sum(n * n % 999983 for n in range(ROWS)), 3),
        ("SELECT s FROM t WHERE id = 123456", digest, 6),
    ]:
        proxy.replied_bytes = 0
        assert lake.rows(query) == [str(rows)] and proxy.replied_bytes < size / share


def test_the_nodes_of_many_keys_are_fetched_together(lake, proxy):
    lake.sql(WIDE.replace(" t AS", " t PRIMARY KEY (s) AS"))
    lake.environment["LAKEBED_CACHE_MB"] = "0"
    keys = ", ".join(f"'{hashlib.md5(b'%d' % number).hexdigest()}'" for number in range(20))
    met = meet(proxy, ".keys", 4, after=4)
    assert on_one_thread(lake, f"SELECT sum(id) FROM t WHERE s IN ({keys})") == [str(sum(range(20)))]
    assert met.is_set()


def test_a_read_that_hangs_is_sent_again(lake, proxy):
    lake.sql("CREATE TABLE t PROPERTIES ('max_inline_size' = '0') AS SELECT * FROM range(1000)")
    released, held = threading.Event(), []

    def hang_once(method, path):
        if method == "GET" and path.endswith(".parquet") and not held:
            held.append("waiting")
            released.wait(20)
            held[0] = "ended"

    proxy.fault = hang_once
    assert lake.rows("SELECT sum(id) FROM t") == [str(sum(range(1000)))] and held == ["waiting"]
    released.set()


def test_a_new_process_reads_from_the_cache_and_never_believes_a_damaged_copy(lake, proxy, tmp_path):
    lake.sql(WIDE)
    query = "SELECT sum(a), max(s) FROM t"
    expected = [
        f"{sum(n * n % 999983 for n in range(ROWS))} {max(hashlib.md5(b'%d' % n).hexdigest() for n in range(ROWS))}"
    ]
    assert lake.rows(query) == expected and reads_of(proxy, ".parquet")
    proxy.requests.clear()
    assert lake.rows(query) == expected and not reads_of(proxy, ".parquet")

    [folder] = (tmp_path / "cache").iterdir()
    assert [path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]] == [0] * (1 + len([*folder.iterdir()]))
    copy = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    for place in [copy.stat().st_size // 2, copy.stat().st_size - 1000]:
        with copy.open("r+b") as file:
            file.seek(place)
            file.write(b"damaged bytes")
        proxy.requests.clear()
        assert lake.rows(query) == expected and reads_of(proxy, ".parquet")
        assert lake.rows(query) == expected


def test_check_reads_the_bucket_and_not_the_cache(lake, objects):
    lake.sql("CREATE TABLE t PROPERTIES ('max_inline_size' = '0') AS SELECT * FROM range(1000); SELECT sum(id) FROM t")
    url = f"{lake.path}/{lake.rows('SELECT file_path FROM t$files')[0]}"
    contents = bytearray(objects.open_input_stream(url.removeprefix("s3://")).read())
    contents[20] ^= 1
    put_object(objects, url, bytes(contents))
    status, output, said = lake.finish("check")
    assert status == 1 and "checksum mismatch" in output + said


def test_a_lake_that_is_made_again_never_gets_the_old_bytes(lake, objects):
    for first in [0, 1000]:
        lake.sql(f"""CREATE TABLE t PROPERTIES ('max_inline_size' = '0')
            AS SELECT * FROM range({first}, {first + 1000}); VACUUM""")
        assert lake.rows("SELECT sum(id) FROM t") == [str(sum(range(first, first + 1000)))]
        objects.delete_dir(lake.path.removeprefix("s3://"))


def test_reading_ahead_fits_a_small_memory_limit(lake):
    lake.sql(WIDE)
    lake.environment["LAKEBED_CACHE_MB"] = "0"
    local = Lake(lake.path, **lake.environment)
    assert local.sql("SET memory_limit = '16MB'; SELECT count(DISTINCT left(s, 2)) FROM t")[1:] == [["256"]]


@pytest.mark.parametrize("stalled", [".parquet", ".csv", "list-type"])
def test_ctrl_c_stops_a_query_while_the_store_does_not_answer(lake, proxy, objects, stalled):
    lake.sql(WIDE)
    put_object(objects, f"{lake.path}-files/a.csv", b"x\n" + b"1\n" * 4_000_000)
    process, has_stalled, released = lake.start("sql", "--timing"), threading.Event(), threading.Event()
    print("SELECT 1;", file=process.stdin, flush=True)
    process.stderr.readline()
    proxy.requests.clear()

    def stall(method, path):
        # The first reads of the text file pass, so that its query has begun to scan.
        if stalled in path and (stalled != ".csv" or len(reads_of(proxy, ".csv")) > 8):
            has_stalled.set()
            released.wait(60)

    proxy.fault = stall
    query = f"SELECT sum(x) FROM read_csv('{lake.path}-files/a.csv')" if stalled == ".csv" else "SELECT sum(a) FROM t"
    print(f"{query};", file=process.stdin, flush=True)
    try:
        assert has_stalled.wait(30)
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.communicate(timeout=20)[1]
    finally:
        released.set()
        process.kill()


def test_an_outside_file_that_gets_shorter_while_it_is_read_is_called_replaced(lake, proxy, objects):
    url = f"{lake.path}-files/a.csv"
    put_object(objects, url, b"x\n" + b"1\n" * 4_000_000)

    def shorten(method, path):
        if len(reads_of(proxy, "a.csv")) == 2:
            put_object(objects, url, b"x\n1\n")

    proxy.fault = shorten
    assert "replaced while it was read" in lake.error(f"SELECT sum(x) FROM read_csv('{url}')")
