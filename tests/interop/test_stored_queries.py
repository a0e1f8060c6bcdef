"""The views, defaults, pipes and derived tables of a lake that release e93b899 wrote with another planner.

`tests/golden/stored_queries.sql` made the lake. The JSON file beside it has what that release gave for each
object, at first and after `CHANGES`. Neither is ever made again.
"""

import json
import subprocess
import zipfile
from pathlib import Path

GOLDEN = Path(__file__).parents[1] / "golden" / "stored_queries"
VIEWS = ["unnamed", "typed", "medians", "joined", "tagged", "elements", "listed", "stacked"]
DYNAMIC_TABLES = ["totals", "latest", "idle", "shares"]
MATERIALIZED_VIEWS = ["monthly", "by_shop"]
CHANGES = (
    "INSERT INTO sales (id, shop) VALUES (4, 'c'); UPDATE sales SET units = 9 WHERE id = 1; PUT '{}' TO VOLUME inbox"
)


def contents(lake):
    def described(name):
        columns = [list(row.values())[:2] for row in lake.rows(f"DESC {name}")]
        rows = sorted(json.dumps(row, default=str) for row in lake.rows(f"SELECT * FROM {name}"))
        return {"columns": columns, "rows": rows}

    return {name: described(name) for name in ["sales", *VIEWS, *DYNAMIC_TABLES, *MATERIALIZED_VIEWS]}


def refresh(lake):
    kinds = dict.fromkeys(DYNAMIC_TABLES, "DYNAMIC TABLE") | dict.fromkeys(MATERIALIZED_VIEWS, "MATERIALIZED VIEW")
    lake.rows(";".join(f"REFRESH {kind} {name}" for name, kind in kinds.items()))


def change(lake):
    file = lake.path.parent / "more.csv"
    file.write_text("id,shop,units\n5,b,8\n")
    lake.rows(CHANGES.format(file))
    subprocess.run(lake.command("--once", verb="run"), check=True, capture_output=True, timeout=600)
    refresh(lake)


def test_stored_queries_keep_their_columns_and_go_on_refreshing(lake):
    zipfile.ZipFile(GOLDEN.with_suffix(".zip")).extractall(lake.path)
    expected = json.loads(GOLDEN.with_suffix(".json").read_text())
    assert contents(lake) == expected["at first"]
    change(lake)
    assert contents(lake) == expected["after the changes"]

    # They were refreshed in full once, and follow changes from then on.
    lake.rows("INSERT INTO sales (id, shop, day) VALUES (6, 'a', '2024-05-01')")
    refresh(lake)
    for name in DYNAMIC_TABLES + MATERIALIZED_VIEWS:
        history = lake.rows(f"SHOW DYNAMIC TABLE REFRESH HISTORY WHERE name = '{name}'")
        modes = [entry["refresh_mode"] for entry in history if entry["refresh_mode"] != "NO_DATA"]
        assert modes[:2] == ["INCREMENTAL", "FULL"], name
    plan = lake.rows("EXPLAIN SELECT shop, sum(units) FROM sales GROUP BY shop")
    assert "by_shop" in plan[-1]["plan"]


def test_stored_constraints_go_on_holding(lake):
    zipfile.ZipFile(Path(__file__).parents[2] / "spec/conformance/golden/constraints.zip").extractall(lake.path)
    assert lake.rows("INSERT INTO t (x) VALUES (4) RETURNING *") == [{"y": 8, "id": 20, "x": 4}]
    assert "t_x_check" in lake.run("-c", "INSERT INTO t (x) VALUES (0)").stderr
    assert "NOT NULL" in lake.run("-c", "INSERT INTO t (x) VALUES (NULL)").stderr
