"""What a runner costs while nothing is due, in a lake with many tables and tasks."""

import os
import subprocess
import time
from pathlib import Path

from .bench import Bench
from .report import Figure

TABLES = 10_000
SECONDS = 30
MAX_SHARE_OF_A_CORE = 0.01


def cpu_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(bench: Bench) -> None:
    share = min(1.0, bench.scale)
    tables, seconds, lake = max(10, int(TABLES * share)), max(2, int(SECONDS * share)), bench.folder()
    statements = [f"CREATE TABLE t{number} AS SELECT {number} AS n" for number in range(tables)]
    for number in range(tables // 10):
        schedule = f"USING CRON {number % 60} 3 29 2 * Europe/Berlin"
        statements += [
            f"CREATE TASK k{number} SCHEDULE = '{schedule}' AS FROM t{number}",
            f"ALTER TASK k{number} RESUME",
        ]
    binary = os.environ["LAKEBED"]
    subprocess.run([binary, "sql", lake], input=";".join(statements), text=True, check=True, capture_output=True)
    with subprocess.Popen([binary, "run", lake], stderr=subprocess.DEVNULL) as runner:
        try:
            # A runner begins with one round of maintenance.
            time.sleep(seconds)
            at_start = cpu_seconds(runner.pid)
            time.sleep(seconds)
            used = cpu_seconds(runner.pid) - at_start
        finally:
            runner.kill()
    figures = [Figure("Lakebed", max(used, 0.01)), Figure("a hundredth of a core", MAX_SHARE_OF_A_CORE * seconds)]
    work = (
        f"The CPU time of a runner in {seconds} s, with {tables:,} tables and {tables // 10:,} tasks that are not due"
    )
    bench.report.score(work, figures, 1)
