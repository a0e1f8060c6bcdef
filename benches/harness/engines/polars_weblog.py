"""The queries of the web log in Polars' expression API."""

from datetime import datetime, timedelta

import polars as pl
from polars import LazyFrame, col

WEEK = col("time").is_between(datetime(2026, 1, 8), datetime(2026, 1, 15), closed="left")
COUNT = pl.len().alias("n")


def top(rows: LazyFrame, count: int, by: str, *ties: str) -> LazyFrame:
    return rows.sort(by, *ties, descending=[True] + [False] * len(ties)).head(count)


def queries(hits: LazyFrame) -> dict[str, LazyFrame]:
    day = hits.filter(col("time").is_between(datetime(2026, 1, 20), datetime(2026, 1, 21), closed="left"))
    referred = hits.filter(col("referrer").is_not_null())
    sites = referred.group_by(site=col("referrer").str.split("/").list.get(2))
    earlier = col("time").shift().over("user_id", order_by="time")
    counts = hits.filter(WEEK).group_by("country", "url").agg(COUNT).sort("n", "url", descending=[True, False])
    sessions = hits.group_by("country").agg(col("session").n_unique().alias("n"), col("user_id").n_unique(), pl.len())
    searches = hits.filter(col("search").is_not_null()).group_by(words=col("search").str.to_lowercase())
    bots = hits.filter(col("agent").str.contains("(?i)bot"))
    wide = hits.select("id", "url", "title", "referrer", "agent", "city", "latency")
    checkouts = hits.filter(col("url").str.contains("checkout", literal=True))
    return {
        "top_urls": top(hits.group_by("url").agg(COUNT), 10, "n", "url"),
        "top_pairs": top(hits.group_by("user_id", "url").agg(COUNT), 10, "n", "user_id", "url"),
        "like": top(checkouts.group_by("host").agg(COUNT), 10, "n", "host"),
        "ilike": bots.group_by("device").agg(COUNT, col("bytes").cast(pl.Int64).sum()).sort("device"),
        "users": hits.select(col("user_id").n_unique()),
        "daily_users": hits.group_by(col("time").dt.date()).agg(col("user_id").n_unique()).sort("time"),
        "sessions": top(sessions, 10, "n", "country"),
        "referrers": top(sites.agg(COUNT, col("referrer").str.len_chars().mean()), 10, "n", "site"),
        "searches": top(searches.agg(COUNT), 10, "n", "words"),
        "one_day": day.group_by(col("time").dt.hour())
        .agg((col("status") >= 500).sum(), col("latency").mean())
        .sort("time"),
        "medians": hits.filter(WEEK).group_by("host").agg(col("latency").median()).sort("host").head(20),
        "slowest": top(wide, 20, "latency", "id"),
        "visits": hits.filter(WEEK).select(((col("time") - earlier) > timedelta(minutes=30)).fill_null(True).sum()),
        "top_by_country": counts.group_by("country")
        .head(3)
        .sort("country", "n", "url", descending=[False, True, False]),
    }
