"""Everyday shapes of query, over tables of our own. Each is one way in which an engine can fall off a cliff."""

import re
from pathlib import Path

import duckdb

from .bench import Bench
from .queries import REFERENCE, Suite, race, tables_in

QUERIES = Path(__file__).with_suffix(".sql")
# Each table's rows at scale 1, and the query that makes so many of them.
TABLES = {
    "events": (
        2_000_000,
        """SELECT range AS id, pick(id, 1, {users})::INT AS user_id,
            TIMESTAMP '2026-01-01' + to_milliseconds(id * (5184000000 // {events})) AS time,
            ['view', 'view', 'view', 'click', 'click', 'cart', 'buy', 'refund'][1 + pick(id, 2, 8)] AS kind,
            'country ' || pick(id, 3, 40) AS country, 'city ' || pick(id, 4, 2000) AS city,
            (pick(id, 5, 100000) / 100)::DECIMAL(10, 2) AS amount, pick(id, 6, 1000000) / 1000 AS score,
            CASE WHEN pick(id, 7, 10) > 2 THEN pick(id, 8, 50)::INT END AS quantity,
            'https://shop.example/' || word(id, 9) || '/' || word(id, 10) || '?item=' || pick(id, 11, 500000) AS url,
            [word(id, 12 + place) FOR place IN range(pick(id, 12, 5))] AS tags,
            {{'os': word(id, 20), 'version': pick(id, 21, 30)::INT, 'screen': {{'width': pick(id, 22, 4000)::INT}},
                'agent': 'agent ' || pick(id, 23, 100000)}} AS device
        FROM range({events})""",
    ),
    "users": (
        200_000,
        """SELECT range::INT AS id, 'user ' || id AS name, 'u' || hash(id) || '@mail.example' AS email,
            'city ' || pick(id, 1, 2000) AS city, DATE '2020-01-01' + pick(id, 2, 2000)::INT AS joined,
            CASE WHEN id > 0 THEN (id // (2 + pick(id, 3, 6)))::INT END AS referrer, word(id, 4) AS segment
        FROM range({users})""",
    ),
    "requests": (
        300_000,
        """SELECT range AS id, pick(id, 1, {blocks} * 1000) AS address, pick(id, 2, {users})::INT AS user_id,
            'u' || hash(pick(id, 3, 2 * {users})::INT) || '@mail.example' AS email,
            TIMESTAMP '2026-01-01' + to_milliseconds(id * (5184000000 // {requests})) AS time,
            to_json({{'id': id, 'user': {{'name': 'user ' || user_id, 'age': 18 + pick(id, 4, 60)}},
                'path': '/' || word(id, 5) || '/' || word(id, 6), 'status': [200, 200, 404, 500][1 + pick(id, 7, 4)],
                'tags': [word(id, 8), word(id, 9)], 'latency': pick(id, 10, 100000) / 100,
                'note': repeat(word(id, 11) || ' ', 8)}})::TEXT AS body
        FROM range({requests})""",
    ),
    "blocks": (
        20_000,
        """SELECT range AS id, id * 1000 AS low, id * 1000 + pick(id, 1, 1000) AS high,
            'owner ' || pick(id, 2, 100) AS owner, pick(id, 3, 100000)::INT AS price FROM range({blocks})""",
    ),
    "bookings": (
        50_000,
        """SELECT range AS id, pick(id, 1, 20)::INT AS room,
            TIMESTAMP '2026-01-01' + to_seconds(pick(id, 2, 5184000)) AS starts,
            starts + to_seconds(60 + pick(id, 3, 900)) AS ends FROM range({bookings})""",
    ),
    "quotes": (
        500_000,
        """SELECT 'country ' || pick(range, 1, 40) AS country,
            TIMESTAMP '2026-01-01' + to_milliseconds(range * (5184000000 // {quotes})) AS time,
            pick(range, 2, 10000)::INT AS rate FROM range({quotes})""",
    ),
}
MACROS = """
CREATE MACRO pick(seed, salt, count) AS (hash(seed * 64 + salt) % count::UBIGINT)::BIGINT;
CREATE MACRO word(seed, salt) AS ['garden', 'red', 'wireless', 'kitchen', 'winter', 'running', 'oak', 'linen',
    'travel', 'café', 'steel', 'kids', 'vintage', 'lamp', 'boots', 'guide'][1 + pick(seed, salt, 16)];
"""


def generate(bench: Bench) -> Path:
    """The files are kept for the next run."""
    folder = bench.target / "bench" / f"shapes-{bench.scale:g}"
    if not folder.exists():
        draft = bench.folder()
        maker = duckdb.connect()
        maker.execute(MACROS)
        rows = {table: max(1, int(count * bench.scale)) for table, (count, _) in TABLES.items()}
        for table, (_, query) in TABLES.items():
            maker.execute(f"COPY ({query.format(**rows)}) TO '{draft / table}.parquet' (COMPRESSION zstd)")
        draft.rename(folder)
    return folder


def queries(path: Path = QUERIES) -> dict[str, str]:
    """Those of a file in which a comment names each, and an empty line follows it."""
    return dict(re.findall(r"^-- (\w+)\n(.*?);\n$", path.read_text(), re.MULTILINE | re.DOTALL))


def run(bench: Bench) -> None:
    folder = generate(bench)
    suite = Suite(f"Shapes at scale {bench.scale:g}", queries())
    with bench.workers(["lakebed", REFERENCE], bench.scale) as workers:
        for worker in workers:
            worker.tolerance = (1e-9, 1e-6)
            worker.call("prepare_queries", tables_in(folder))
        race(bench, suite, workers).score(bench, suite.title, 0.7, 1.0)
