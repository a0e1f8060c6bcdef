"""A sync from PostgreSQL: its first copy, and how far it stays behind pgbench."""

import os
import re
import subprocess
import time
from pathlib import Path
from statistics import median

from .bench import Bench
from .report import Figure
from .server import COPY_LINEITEM, copy_lineitem, execute, lakebed, postgres

CLIENTS = 4
SECONDS = 30
PAUSE_SECONDS = 0.25
MAX_LAG_SECONDS = 2


def sql(lake: Path, script: str) -> str:
    """The last line that `script` prints."""
    command = [os.environ["LAKEBED"], "sql", str(lake), "--format=csv", "-c", script]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip().rpartition("\n")[2]


def new_sync(bench: Bench, url: str, tables: str) -> Path:
    lake = bench.folder()
    catalog = f"CREATE CATALOG pg PROPERTIES (type = 'jdbc', jdbc_url = '{url}')"
    sql(lake, f"{catalog}; CREATE SYNC mirror FROM CATALOG pg {tables} INTO SCHEMA copied")
    return lake


def first_copy(bench: Bench, url: str) -> None:
    with lakebed(bench) as (source_url, _):
        rows = copy_lineitem(bench, source_url, url)
    execute(url, "ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber)")
    ours, theirs = [], []
    for _ in range(bench.rounds):
        lake, start = new_sync(bench, url, "TABLES (lineitem)"), time.perf_counter()
        sql(lake, "REFRESH SYNC mirror")
        ours.append(time.perf_counter() - start)
        if int(sql(lake, "DROP SYNC mirror; SELECT count(*) FROM copied.lineitem")) != rows:
            raise RuntimeError("the sync has not copied all rows of lineitem")
        start = time.perf_counter()
        execute(url, COPY_LINEITEM)
        theirs.append(time.perf_counter() - start)
    figures = [Figure("Lakebed", min(ours)), Figure("binary COPY to nowhere", min(theirs))]
    bench.report.score("A sync's first copy of lineitem from PostgreSQL", figures, 1.5)


def following(bench: Bench, url: str) -> None:
    """The lag is the age of the newest row of pgbench's history that a query of the lake finds."""
    scale, seconds = max(1, int(10 * bench.scale)), max(3, int(SECONDS * min(1, bench.scale)))
    subprocess.run(["pgbench", "--initialize", f"--scale={scale}", url], check=True, capture_output=True)
    execute(url, "ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY, ALTER mtime TYPE timestamptz")
    lake = new_sync(bench, url, "EXCEPT (lineitem)")
    sql(lake, "REFRESH SYNC mirror")
    load = ["pgbench", "--no-vacuum", f"--client={CLIENTS}", f"--time={seconds}", url]
    with subprocess.Popen([os.environ["LAKEBED"], "run", str(lake)], stderr=subprocess.DEVNULL) as runner:
        try:
            with subprocess.Popen(load, stdout=subprocess.PIPE, text=True) as clients:
                start, lags = time.time(), []
                while clients.poll() is None:
                    newest = f"SELECT coalesce(unix_micros(max(mtime)) / 1e6, {start}) FROM copied.pgbench_history"
                    asked = time.time()
                    lags.append(asked - float(sql(lake, newest)))
                    time.sleep(PAUSE_SECONDS)
                rate = float(re.findall(r"tps = ([\d.]+)", clients.communicate()[0])[0])
        finally:
            runner.kill()
    header = ["transactions in a second", "median lag in s", "greatest lag in s"]
    bench.report.table("Following pgbench", header, [[f"{rate:,.0f}", f"{median(lags):.2f}", f"{max(lags):.2f}"]])
    figures = [Figure("Lakebed", max(lags)), Figure("the limit", MAX_LAG_SECONDS)]
    bench.report.score("The greatest lag of a sync behind pgbench at its full rate", figures, 1)


def run(bench: Bench) -> None:
    with postgres("wal_level=logical") as url:
        first_copy(bench, url)
        following(bench, url)
