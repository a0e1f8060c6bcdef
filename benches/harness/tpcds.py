"""TPC-DS, with the data and the queries of DuckDB's `tpcds` extension."""

import subprocess
from pathlib import Path

from .bench import Bench
from .queries import REFERENCE, Suite, race, tables_in

# DuckDB divides decimals as doubles, so a rounded quotient that is exactly a half may differ in its last place.
TOLERANCES = {"Q78": (1e-12, 0.0101)}
# The generator may never end at a smaller scale.
MIN_SCALE = 0.01


def generate(bench: Bench, scale: float) -> Path:
    """The files are kept for the next run."""
    folder = bench.target / "bench" / f"tpcds-{scale:g}"
    if not folder.exists():
        draft = bench.folder()
        python = bench.target / "bench" / "python-tpcds" / "bin" / "python"
        subprocess.run([python, "-m", "harness.tpcds_generator", draft, str(scale)], check=True)
        draft.rename(folder)
    return folder


def run(bench: Bench) -> None:
    scale = max(bench.scale, MIN_SCALE)
    folder = generate(bench, scale)
    queries = {f"Q{number}": (folder / f"{number}.sql").read_text() for number in range(1, 100)}
    suite = Suite(f"TPC-DS at scale {scale:g}", queries, TOLERANCES)
    with bench.workers(["lakebed", REFERENCE], bench.scale) as workers:
        for worker in workers:
            worker.call("prepare_queries", tables_in(folder))
        race(bench, suite, workers).score(bench, suite.title, 0.5, 1.2)
