"""Pipes from a real broker."""

import json
import random
import subprocess
import time

import pytest
from broker import Broker
from confluent_kafka import TopicPartition
from lakes import Lake

FIELDS = "SELECT CAST(get_json_object(value, '$.id') AS INT) AS id, get_json_object(value, '$.s') AS s"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.kill()


def topic(broker, name, partitions=1):
    broker.create(name, partitions)
    return f"read_kafka(servers => '{broker.address}', topic => '{name}')"


def numbered(ids):
    return [(str(id), json.dumps({"id": id, "s": f"row {id}"})) for id in ids]


def run_once(lake, status=0):
    found, _, said = lake.finish("run", None, "--once")
    assert found == status, said
    return said


def test_a_query_reads_every_codec_and_no_aborted_message(lake, broker):
    source = topic(broker, "plain", 2)
    for number, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        broker.send("plain", numbered(range(100 * number, 100 * number + 100)), compression_type=codec)
    producer = broker.producer(transactional_id="one")
    producer.init_transactions(60)
    for key, end in [("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)]:
        producer.begin_transaction()
        producer.produce("plain", b"\xff", key, partition=0, headers={"h": "v"}, timestamp=1500)
        producer.flush(60)
        end(60)
    assert lake.rows(f"SELECT count(*), count(DISTINCT key), count(DISTINCT (partition, offset)) FROM {source}") == [
        "501 501 501"
    ]
    assert "binary => true" in lake.error(f"SELECT value FROM {source}")
    last = f"SELECT value, timestamp FROM {source[:-1]}, binary => true) WHERE headers['h'] IS NOT NULL"
    assert lake.rows(last) == ["ff 1970-01-01 00:00:01.500"]
    assert "absent" in lake.error(f"SELECT * FROM {source.replace('plain', 'absent')}")


def test_the_lag_of_a_pipe_counts_the_messages_that_it_has_not_taken(lake, broker):
    source = topic(broker, "lagging", 2)
    lake.rows(f"CREATE TABLE t (key STRING); CREATE PIPE p AS COPY INTO t FROM (SELECT key FROM {source})")
    lag = "SELECT waiting, unit, lag_seconds > 86400 FROM pipe_lag('p')"
    broker.send("lagging", numbered(range(7)))
    assert lake.rows(lag) == ["7 messages false"]
    run_once(lake)
    assert lake.rows(lag) == ["0 messages false"]
    producer = broker.producer()
    producer.produce("lagging", b"old", "old", partition=1, timestamp=int(time.time() - 2 * 86400) * 1000)
    producer.flush(60)
    assert lake.rows(lag) == ["1 messages true"]


def test_a_header_key_that_is_not_utf_8_does_not_hide_its_message(lake, broker):
    source = topic(broker, "headers")
    broker.send_with_header_key("headers", b"body", b"caf\xe9")
    assert lake.rows(f"SELECT value, headers['caf\ufffd'] IS NOT NULL FROM {source}") == ["body true"]


def test_bad_and_deleted_messages_are_set_aside(lake, broker):
    source = topic(broker, "mixed")
    lake.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, s STRING); CREATE PIPE p AS COPY INTO t FROM ({FIELDS} FROM {source})"
    )
    bad = ["{broken", '{"id": "x"}', '{"s": "no key"}', b"\xff"]
    broker.send("mixed", numbered([1, 2]) + [(None, value) for value in bad] + [(None, '{"id": 1, "s": "new"}')])
    assert "offset 2" in run_once(lake)
    broker.send("mixed", numbered([3, 4]))
    for done in broker.admin.delete_records([TopicPartition("mixed", 0, 8)]).values():
        done.result(60)
    assert "deleted the offsets from 7 to 7" in run_once(lake)
    assert lake.rows("SELECT * FROM t ORDER BY id") == ["1 new", "2 row 2", "4 row 4"]
    failed = lake.rows("SELECT first_offset, message FROM load_history('t') WHERE status = 'FAILED' ORDER BY 1")
    assert failed == ["2 {broken", '3 {"id": "x"}', '4 {"s": "no key"}', "5 \ufffd", "7 "]


def test_a_topic_that_was_made_anew_pauses_its_pipe(lake, broker):
    source = topic(broker, "twice")
    lake.sql(f"CREATE TABLE t (id INT, s STRING); CREATE PIPE p AS COPY INTO t FROM ({FIELDS} FROM {source})")
    broker.send("twice", numbered([1, 2]))
    run_once(lake)
    broker.admin.delete_topics(["twice"])["twice"].result(60)
    broker.create("twice", 1)
    broker.send("twice", numbered([3, 4, 5]))
    assert "if the topic is a new one" in run_once(lake, 1)


def test_a_transactional_topic_that_was_made_anew_pauses_its_pipe(lake, broker):
    def send_in_a_transaction(ids):
        producer = broker.producer(transactional_id=f"from {ids[0]}")
        producer.init_transactions(60)
        producer.begin_transaction()
        for key, value in numbered(ids):
            producer.produce("marked", value, key)
        producer.commit_transaction(60)
        while len(lake.rows(f"{FIELDS} FROM {source}")) < len(ids):
            time.sleep(0.1)

    source = topic(broker, "marked")
    lake.sql(f"CREATE TABLE t (id INT, s STRING); CREATE PIPE p AS COPY INTO t FROM ({FIELDS} FROM {source})")
    send_in_a_transaction([1, 2])
    run_once(lake)
    broker.admin.delete_topics(["marked"])["marked"].result(60)
    broker.create("marked", 1)
    send_in_a_transaction([3, 4, 5, 6, 7])
    assert "if the topic is a new one" in run_once(lake, 1)


def test_somebody_elses_pipe_gets_no_password(lake, broker, tmp_path):
    login = "security_protocol => 'SASL_PLAINTEXT', sasl_mechanism => 'PLAIN', sasl_username => 'ann'"
    source = topic(broker, "guarded").replace(")", f", {login}, sasl_password_env => 'MY_PASSWORD')")
    lake.environment["MY_PASSWORD"] = "dummy"
    lake.sql(f"CREATE TABLE t (id INT, s STRING); CREATE PIPE p AS COPY INTO t FROM ({FIELDS} FROM {source})")
    visitor = Lake(lake.path, MY_PASSWORD="private", XDG_CONFIG_HOME=str(tmp_path / "visitor"))
    assert f"MY_PASSWORD sasl_plaintext://{broker.address}" in run_once(visitor, 1)


def test_change_events_are_applied_up_to_one_that_cannot_be(lake, broker):
    def event(op, lsn, id, v=None):
        payload = {"op": op, "source": {"lsn": lsn}, "before": None, "after": None if op == "d" else {"id": id, "v": v}}
        return json.dumps({"id": id}), json.dumps({"schema": None, "payload": payload})

    source = topic(broker, "changes")
    pipe = f"CREATE OR REPLACE PIPE p CDC_FORMAT = 'debezium' AS COPY INTO t FROM (SELECT key, value FROM {source}"
    lake.sql(f"CREATE TABLE t (id INT PRIMARY KEY, v INT); {pipe})")
    tombstone = (json.dumps({"id": 1}), None)
    first = [event("r", 1, 1, 1), event("r", 1, 2, 2), event("d", 2, 1), tombstone, event("c", 3, 1, 3)]
    broker.send("changes", [*first, event("d", 2, 1), tombstone, event("u", 4, 2, "x"), event("c", 5, 3, 5)])
    assert "offset 7" in run_once(lake, 1)
    assert lake.rows("SELECT * FROM t ORDER BY id") == ["1 3", "2 2"]
    assert " PAUSED " in lake.rows("SHOW PIPES")[0]
    lake.sql(f"{pipe} WHERE offset <> 7)")
    run_once(lake)
    assert lake.rows("SELECT * FROM t ORDER BY id") == ["1 3", "2 2", "3 5"]
    # An aborted delete leaves the same gap before its tombstone as one that compaction has removed.
    producer = broker.producer(transactional_id="gap")
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("changes", event("d", 6, 1)[1])
    producer.flush(60)
    producer.abort_transaction(60)
    broker.send("changes", [tombstone])
    for _ in range(50):
        run_once(lake)
        if len(rows := lake.rows("SELECT * FROM t ORDER BY id")) < 3:
            break
    assert rows == ["2 2", "3 5"]


def test_killed_runners_and_a_restarted_broker_lose_and_repeat_nothing(lake, broker):
    source, rng, runners = topic(broker, "busy", 3), random.Random(1), []
    lake.sql(f"""CREATE TABLE t (id INT, s STRING);
        CREATE PIPE p BATCH_INTERVAL_IN_SECONDS = 0 AS COPY INTO t FROM ({FIELDS} FROM {source})""")
    try:
        for step in range(24):
            runners.append(subprocess.Popen(lake.command("run"), stderr=subprocess.DEVNULL))
            broker.send("busy", numbered(range(500 * step, 500 * step + 500)))
            time.sleep(rng.uniform(0, 0.5))
            if step == 12:
                broker.kill()
                broker.start()
            if len(runners) > 1:
                runners.pop(rng.randrange(2)).kill()
        for _ in range(600):
            if int(lake.rows("SELECT count(*) FROM t")[0]) >= 12000:
                break
            time.sleep(0.2)
    finally:
        for runner in runners:
            runner.kill()
    assert lake.rows("SELECT count(*), count(DISTINCT id), max(id) FROM t") == ["12000 12000 11999"]
    assert "loaded" not in run_once(lake)
    assert lake.rows("SELECT sum(rows_loaded) FROM load_history('t')") == ["12000"]
    lake.check()


def test_a_user_reads_a_topic_only_through_a_connection(lake, broker):
    source = topic(broker, "for_users")
    broker.send("for_users", numbered(range(3)))
    lake.sql(f"""CREATE CONNECTION events TYPE kafka servers = '{broker.address}'; CREATE TABLE t (id INT, s STRING);
        CREATE USER ann; GRANT USE ON CONNECTION events TO ann; GRANT ROLE workspace_dev TO ann""")
    assert "permission denied" in lake.error(f"SET SESSION AUTHORIZATION ann; FROM {source}")
    lake.sql(f"""SET SESSION AUTHORIZATION ann;
        CREATE PIPE p AS COPY INTO t FROM ({FIELDS} FROM read_kafka(connection => 'events', topic => 'for_users'))""")
    run_once(lake)
    lake.sql("REVOKE USE ON CONNECTION events FROM ann")
    broker.send("for_users", numbered([3]))
    assert "permission denied" in run_once(lake, status=1)
    assert lake.rows("SELECT count(*) FROM t") == ["3"]
