"""The Python and SQL examples of README.md and docs/. Those of one page run in order, in a new folder."""

import gzip
import re
from pathlib import Path

import pyarrow as pa
import pytest

import lakebed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# What the SQL of a page takes as given.
GIVEN = {
    "alerts": "CREATE TABLE orders (id INT, amount INT); CREATE TASK publish AS SELECT 1",
    "backups": "CREATE TABLE orders (id INT)",
    "changes": """CREATE TABLE raw AS SELECT 1 AS id, now() AS at, 5 AS amount;
        CREATE TABLE t PRIMARY KEY (k) AS SELECT 1 AS k; CREATE TABLE u (k BIGINT PRIMARY KEY);
        CREATE TABLE STREAM s ON TABLE t; INSERT INTO t VALUES (2)""",
    "iceberg": "CREATE TABLE t AS SELECT 1 AS id",
    "pipes": "CREATE TABLE orders (id BIGINT); CREATE VOLUME inbox",
    "quality": "CREATE TABLE customers (id INT); CREATE TABLE orders (id INT, customer INT, at TIMESTAMPTZ)",
    "tasks": "CREATE TABLE sales AS SELECT TIMESTAMP '2026-01-02 12:00:00' AS at, 5 AS amount",
}


def examples(page, language):
    """`test_access.py` runs the blocks that each need a shell of their own."""
    return re.findall(rf"^```{language}\n(?!-- lakebed sql)(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if examples(page, language)], ids=lambda p: p.stem)


@pages_with("python")
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page, "python")), {})
    assert lakebed.open("my-lake", create=False).sql("SHOW TABLES").row_count == 1


@pages_with("sql")
def test_the_sql_runs(page, lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ["exports", "more", "warehouse/db"]:
        Path(folder).mkdir(parents=True)
    Path("exports/a.csv.gz").write_bytes(gzip.compress(b"id\n1\n"))
    Path("more/b.csv").write_text("id\n2\n")
    with lakebed.open("other") as other:
        metadata = pa.table(other.sql("CREATE TABLE t AS SELECT 1 AS id; EXPORT TABLE t TO ICEBERG"))[0][0].as_py()
    Path("warehouse/db/t").symlink_to(Path(metadata.removeprefix("file://")).parents[1])
    for text in [GIVEN.get(page.stem, "SELECT 1"), *examples(page, "sql")]:
        lake.sql(text)
    assert lake.sql("SHOW TABLES").row_count > 0


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/clients/*.md"))], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
