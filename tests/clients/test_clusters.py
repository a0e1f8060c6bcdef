"""Virtual clusters, under the clients of a server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import ANN, ENDLESS, eventually

BOB = ("bob", "secret")


@pytest.fixture
def start(server):
    """A function that starts an endless query in the cluster `c`, and returns once that has the status."""

    def start(user, status):
        known = len(server.jobs(status))
        answer = pool.submit(server.post, ENDLESS, user, vcluster="c")
        eventually(lambda: len(server.jobs(status)) > known)
        return answer

    with ThreadPoolExecutor(16) as pool:
        yield start
        server.sql("ALTER VCLUSTER c CANCEL ALL JOBS")


def create(server, options):
    server.sql(f"CREATE VCLUSTER c {options}; GRANT USE ON VCLUSTER c TO USER ann; GRANT USE ON VCLUSTER c TO USER bob")


def replicas(server):
    return int(server.metrics().split('replicas{vcluster="c"} ')[1].split()[0])


def test_one_users_jobs_queue_and_never_keep_out_another_user(server, start):
    create(server, "MAX_CONCURRENCY = 2")
    answers = [start(ANN, "RUNNING"), start(ANN, "RUNNING"), start(ANN, "QUEUED")]
    assert server.sql("SELECT 1", BOB, vcluster="c") == [[1]]
    [queued], oldest = server.jobs("QUEUED"), server.jobs("RUNNING")[-1]
    assert ENDLESS not in server.post("SHOW JOBS", BOB).text and not server.post(f"CANCEL JOB '{oldest}'", BOB).ok
    server.sql(f"CANCEL JOB '{oldest}'", ANN, vcluster="c")
    assert "ann has stopped the job" in answers[0].result().text
    eventually(lambda: queued in server.jobs("RUNNING"))


def test_an_analytics_cluster_adds_replicas_and_gives_them_back(server, start):
    create(server, "VCLUSTER_TYPE = ANALYTICS MAX_CONCURRENCY = 1 MAX_REPLICAS = 2")
    for status, count in [("RUNNING", 1), ("RUNNING", 2), ("QUEUED", 2)]:
        start(ANN, status)
        assert replicas(server) == count
    server.sql("ALTER VCLUSTER c CANCEL ALL JOBS")
    eventually(lambda: replicas(server) == 1)


def test_suspension(server, start):
    create(server, "AUTO_SUSPEND_IN_SECOND = 1")
    server.sql("SELECT 1", ANN, vcluster="c")
    eventually(lambda: replicas(server) == 0)
    answer = start(ANN, "RUNNING")
    server.sql("ALTER VCLUSTER c SET AUTO_RESUME = FALSE; ALTER VCLUSTER c SUSPEND")
    assert "is suspended" in server.post("SELECT 1", vcluster="c").text and not answer.done()
    assert server.post("ALTER VCLUSTER c RESUME").status_code == 403
    server.sql("ALTER VCLUSTER c SUSPEND FORCE")
    assert "was suspended" in answer.result().text
    server.sql("ALTER VCLUSTER c SET AUTO_SUSPEND_IN_SECOND = NULL; ALTER VCLUSTER c RESUME")
    assert server.sql("SELECT 1", ANN, vcluster="c") == [[1]]


def test_a_sync_cluster_runs_refreshes_and_no_queries(server):
    create(server, "VCLUSTER_TYPE = SYNC")
    assert "runs only pipes" in server.post("SELECT 1", vcluster="c").text
    server.sql("CREATE DYNAMIC TABLE d REFRESH INTERVAL 1 SECOND VCLUSTER c AS SELECT count(*) AS n FROM orders")
    server.sql("INSERT INTO orders (id) VALUES (3)")
    eventually(lambda: server.sql("FROM d") == [[3]])
    eventually(lambda: server.sql("FROM system.compute.jobs WHERE vcluster = 'c' AND statement LIKE 'REFRESH%'"))


def test_a_cluster_needs_its_privilege_and_shares_no_results(server):
    server.sql("CREATE VCLUSTER c; GRANT USE ON VCLUSTER c TO USER ann")
    assert not server.post("SELECT 1", BOB, vcluster="c").ok
    with server.connect(options="-c vcluster=c") as connection:
        for _ in range(3):
            assert connection.execute("SELECT count(*) FROM orders").fetchone() == (2,)
        server.sql("GRANT USE ON VCLUSTER c TO USER bob")
        assert server.post("SELECT count(*) FROM orders", BOB, vcluster="c").status_code == 404
        server.sql("REVOKE USE ON VCLUSTER c FROM USER ann")
        with pytest.raises(Exception, match="permission denied"):
            connection.execute("SELECT 1")


def test_the_bill_has_the_time_for_which_a_cluster_ran(server):
    create(server, "QUERY_RUNTIME_LIMIT_IN_SECOND = 2")
    server.sql("ALTER ACCOUNT SET CRU_HOUR_PRICE = 3600")
    began = time.monotonic()
    server.post(ENDLESS, vcluster="c")
    server.sql("ALTER VCLUSTER c SUSPEND")
    seconds = time.monotonic() - began
    [[cost]] = server.sql("SELECT sum(cost) FROM (SHOW BILL) WHERE vcluster = 'c'")
    assert 2 <= cost <= seconds
    [[user, own_cost]] = server.sql(
        "SELECT user_name, sum(cost) FROM system.compute.usage WHERE vcluster = 'c' GROUP BY 1", ANN
    )
    assert user == "ann" and 1.9 <= own_cost <= cost
    assert (
        server.sql("FROM system.compute.usage WHERE vcluster = 'c'", BOB) == []
        and server.post("SHOW BILL").status_code == 403
    )
    assert server.sql("SELECT sum(stored_bytes) > 0 FROM system.compute.usage") == [[True]]
