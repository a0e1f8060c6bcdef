"""The users, grants, secrets, models and lineage of the golden lake `platform`, which is never made again."""

import zipfile
from pathlib import Path

GOLDEN = Path(__file__).parents[2] / "spec/conformance/golden/platform.zip"
KEY = "dummy-key-of-the-golden-lake-0123456789"


def test_stored_platform_state_means_what_it_did(lake, tmp_path, monkeypatch):
    zipfile.ZipFile(GOLDEN).extractall(lake.path)
    ann = "SET SESSION AUTHORIZATION ann;"
    assert lake.rows(f"{ann} USE WORKSPACE sales; SELECT sum(total) AS n FROM orders") == [{"n": 30}]
    for refused in ["FROM sales.default.orders", "FROM totals", "FROM hers"]:
        assert "permission denied" in lake.run(input=ann + refused).stderr
    assert lake.rows("DESC SHARE results")[-1]["value"] == "default.default.totals"
    sources = lake.rows("SELECT source FROM lineage('ml.default.churn') ORDER BY depth")
    assert [row["source"] for row in sources] == ["default.default.totals", "sales.default.orders"]
    lake.rows(f"GET MODEL ml.default.churn 'champion' TO '{tmp_path}/model'")
    assert (tmp_path / "model/weights.csv").read_text() == "weight\n7\n"

    # Changing one secret decrypts the others.
    changing = "ALTER CONNECTION landing SET session_token = 'dummy'"
    monkeypatch.setenv("LAKEBED_SECRET_KEY", KEY.upper())
    assert "under another key" in lake.run(input=changing).stderr
    monkeypatch.setenv("LAKEBED_SECRET_KEY", KEY)
    lake.rows(changing)
