"""A wide, skewed web log of our own: 30 days, with 3% of the rows upserted after the load."""

import duckdb

from .bench import Bench
from .engines import Log, able_to
from .queries import Suite, race

ROWS, BATCHES, CHANGED_PERCENT = 5_000_000, 10, 3

# `popular` gives the rank k a share of about 1/k.
MACROS = """
CREATE MACRO uniform(seed, salt) AS hash(seed * 64 + salt) % 1000000007 / 1000000007;
CREATE MACRO popular(seed, salt, count) AS floor(pow(count + 1, uniform(seed, salt)))::BIGINT;
CREATE MACRO pick(seed, salt, choices) AS choices[popular(seed, salt, len(choices))];
CREATE MACRO word(seed, salt) AS pick(seed, salt, ['garden', 'red', 'wireless', 'kitchen', 'winter', 'running', 'oak',
    'linen', 'travel', 'café', 'steel', 'kids', 'vintage', 'lamp', 'boots', 'guide', 'charger',
    'tent', 'Größe', 'mug']);
CREATE MACRO host(page) AS 'www.' || word(popular(page, 20, 300), 21) || '-' || popular(page, 20, 300) || '.example';
CREATE MACRO url(page) AS 'https://' || host(page) || '/'
    || pick(page, 22, ['product', 'blog', 'search', 'help', 'account', 'cart/checkout', 'static'])
    || '/' || word(page, 23) || '-' || word(page, 24) || '-' || word(page, 25) || '?item=' || page;
"""
GENERATE = """
SELECT id, TIMESTAMP '2026-01-01' + to_microseconds(id * (30 * 86400000000 // {rows})) AS time,
    (hash(person) >> 24)::BIGINT AS user_id, left(md5(person || '/' || id // ({rows} // 240)), 20) AS session,
    concat_ws('.', 10, hash(person, 1) % 256, hash(person, 2) % 256, hash(person, 3) % 256) AS ip,
    pick(id, 3, ['GET', 'GET', 'GET', 'POST', 'HEAD', 'PUT']) AS method,
    pick(id, 4, [200, 200, 200, 200, 200, 200, 304, 304, 302, 404, 500, 503])::INT AS status,
    host(page) AS host, url(page) AS url,
    concat_ws(' ', word(page, 23), word(page, 24), word(page, 25), 'no.', page, '|', host(page)) AS title,
    CASE WHEN uniform(id, 5) < 0.6 THEN url(popular(id, 6, {rows} // 5)) END AS referrer,
    CASE WHEN uniform(id, 7) < 0.1 THEN word(id, 8) || ' ' || word(id, 9) || ' ' || popular(id, 10, 5000) END AS search,
    'Mozilla/5.0 (' || pick(agent, 11, ['Windows NT 10.0; Win64; x64', 'Linux; Android 15', 'Macintosh', 'X11; Linux'])
        || ') Engine/537.36 (KHTML) ' || pick(agent, 12, ['Browser', 'Browser', 'Mobile', 'Reader', 'CrawlBot'])
        || '/' || agent % 140 || '.0.' || agent AS agent,
    'country ' || popular(person, 13, 200) AS country, 'city ' || popular(person, 14, 20000) AS city,
    pick(person, 15, ['phone', 'desktop', 'tablet', 'tv']) AS device,
    CASE WHEN uniform(id, 16) < 0.2 THEN 'campaign ' || popular(id, 17, 500) END AS campaign,
    (200 + popular(page, 18, 500000))::INT AS bytes, round(pow(30000, uniform(id, 19) * uniform(id, 26)), 3) AS latency,
    uniform(id, 27) < 0.7 AS is_cached
FROM (SELECT range AS id, popular(id, 0, {rows}) AS person, popular(id, 1, {rows} // 2) AS page,
    popular(person, 2, 3000) AS agent FROM range({rows}))
"""
WEEK = "time >= TIMESTAMP '2026-01-08' AND time < TIMESTAMP '2026-01-15'"
QUERIES = {
    "top_urls": "SELECT url, count(*) AS n FROM hits GROUP BY 1 ORDER BY n DESC, url LIMIT 10",
    "top_pairs": "SELECT user_id, url, count(*) AS n FROM hits GROUP BY 1, 2 ORDER BY n DESC, user_id, url LIMIT 10",
    "like": """SELECT host, count(*) AS n FROM hits WHERE url LIKE '%checkout%'
        GROUP BY 1 ORDER BY n DESC, host LIMIT 10""",
    "ilike": "SELECT device, count(*), sum(bytes) FROM hits WHERE agent ILIKE '%bot%' GROUP BY 1 ORDER BY 1",
    "users": "SELECT count(DISTINCT user_id) FROM hits",
    "daily_users": "SELECT CAST(time AS DATE) AS day, count(DISTINCT user_id) FROM hits GROUP BY 1 ORDER BY 1",
    "sessions": """SELECT country, count(DISTINCT session) AS n, count(DISTINCT user_id), count(*) FROM hits
        GROUP BY 1 ORDER BY n DESC, country LIMIT 10""",
    "referrers": """SELECT split_part(referrer, '/', 3) AS site, count(*) AS n, avg(length(referrer)) FROM hits
        WHERE referrer IS NOT NULL GROUP BY 1 ORDER BY n DESC, site LIMIT 10""",
    "searches": """SELECT lower(search) AS words, count(*) AS n FROM hits WHERE search IS NOT NULL
        GROUP BY 1 ORDER BY n DESC, words LIMIT 10""",
    "one_day": """SELECT extract(hour FROM time) AS hour, count(*) FILTER (WHERE status >= 500), avg(latency) FROM hits
        WHERE time >= TIMESTAMP '2026-01-20' AND time < TIMESTAMP '2026-01-21' GROUP BY 1 ORDER BY 1""",
    "medians": f"SELECT host, median(latency) AS middle FROM hits WHERE {WEEK} GROUP BY 1 ORDER BY host LIMIT 20",
    "slowest": "SELECT id, url, title, referrer, agent, city, latency FROM hits ORDER BY latency DESC, id LIMIT 20",
    "visits": f"""SELECT count(*) FROM (SELECT time, lag(time) OVER (PARTITION BY user_id ORDER BY time) AS earlier
        FROM hits WHERE {WEEK}) AS steps WHERE earlier IS NULL OR time > earlier + INTERVAL '30' MINUTE""",
    "top_by_country": f"""SELECT country, url, n FROM (SELECT country, url, n,
            row_number() OVER (PARTITION BY country ORDER BY n DESC, url) AS place
        FROM (SELECT country, url, count(*) AS n FROM hits WHERE {WEEK} GROUP BY 1, 2) AS counts) AS ranked
        WHERE place <= 3 ORDER BY country, place""",
}


def generate(bench: Bench) -> Log:
    """The files are kept for the next run."""
    folder = bench.target / "bench" / f"weblog-{bench.scale:g}"
    if not folder.exists():
        draft, maker = bench.folder(), duckdb.connect(bench.folder() / "maker.duckdb")
        maker.execute(f"{MACROS} CREATE TABLE hits AS {GENERATE.format(rows=int(ROWS * bench.scale))}")

        def save(query: str, name: str) -> None:
            maker.execute(f"COPY ({query}) TO '{draft / name}.parquet' (COMPRESSION zstd)")

        save("FROM hits", "loaded")
        for number in range(BATCHES):
            changed = f"hash(id) % {100 * BATCHES} // {CHANGED_PERCENT} = {number}"
            maker.execute(f"UPDATE hits SET status = 504, latency = round(latency + 1000, 3) WHERE {changed}")
            save(f"FROM hits WHERE {changed}", f"changes-{number}")
        for day in range(1, 31):
            save(f"FROM hits WHERE day(time) = {day}", f"day-{day:02}")
        draft.rename(folder)
    return Log(folder / "loaded.parquet", sorted(folder.glob("changes-*")), sorted(folder.glob("day-*")))


def run(bench: Bench) -> None:
    log = generate(bench)
    title = f"Web log, {int(ROWS * bench.scale):,} rows"
    with bench.workers(bench.engines(able_to("query")), bench.scale) as workers:
        for worker in workers:
            worker.call("prepare_log", log)
        race(bench, Suite(title, QUERIES), workers).score(bench, title, 1.0, 1.0)
