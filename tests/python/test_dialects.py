"""The everyday queries of tests/dialects give the rows that their own engines gave."""

import json
import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import lakebed

FOLDER = Path(__file__).parents[1] / "dialects"
QUERIES = [json.loads(line) for path in sorted(FOLDER.glob("*.jsonl")) for line in path.read_text().splitlines()]
# For each passage of the manual, the queries whose refusal or whose other rows it explains.
EXCEPTIONS = json.loads((FOLDER / "exceptions.json").read_text())
EXCEPTED = {name for names in EXCEPTIONS.values() for name in names}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with lakebed.open(tmp_path_factory.mktemp("shop")) as lake:
        lake.sql((FOLDER / "tables.sql").read_text())
        yield lake


def plain(value):
    """A value without what differs from client to client: the type of a number, a midnight, the text of JSON."""
    match value:
        case bool() | int() | float() | Decimal():
            return float(value)
        case datetime():
            return plain(value.replace(tzinfo=None).isoformat(" "))
        case date() | time():
            return plain(value.isoformat())
        case timedelta():
            return {"seconds": value.total_seconds()}
        case [tuple(), *_]:
            return plain({str(key): part for key, part in value})
        case list():
            return [plain(part) for part in value]
        case dict():
            return {key: plain(part) for key, part in value.items()}
        case str() if clock := re.fullmatch(r"(\d\d):(\d\d):(\d\d)", value):
            return {"seconds": float(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))}
        case str() if re.fullmatch(r"\[.*\]|\{.*\}", value, re.DOTALL):
            return plain(json.loads(value))
        case str():
            return re.sub(r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1", value)
    return value


def is_close(ours, theirs):
    """MySQL keeps only four places of a quotient."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=6e-5)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_close, ours, theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(is_close(ours[key], theirs[key]) for key in ours)
    return ours == theirs


def difference(lake, query):
    try:
        columns = lake.sql(query["sql"]).to_arrow().columns
    except (lakebed.InvalidError, lakebed.UnsupportedError) as error:
        return str(error)
    rows = plain([list(row) for row in zip(*(column.to_pylist() for column in columns), strict=True)])
    return None if query["rows"] is None or is_close(rows, plain(query["rows"])) else f"it gives {rows}"


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query["id"])
def test_a_query_gives_its_rows_unless_the_manual_says_why_not(shop, query):
    found = difference(shop, query)
    assert (found is not None) == (query["id"] in EXCEPTED), (query["sql"], found)


@pytest.mark.parametrize("passage", EXCEPTIONS)
def test_the_manual_has_each_exception(passage):
    assert passage in (FOLDER.parents[1] / "docs/dialects.md").read_text()
