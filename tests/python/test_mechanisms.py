"""The indexes, rules and operators that only larger tables reach, on seeded random queries beside DuckDB."""

import math
import os
import random
import re
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow.parquet
import pytest

import lakebed

QUERIES_PER_FAMILY = int(os.environ.get("LAKEBED_QUERIES_PER_FAMILY", "25"))
TABLES = {
    "facts": """SELECT range AS id, maybe(id, 1, pick(id, 1, 300)) AS k, maybe(id, 2, pick(id, 2, 40)::INT) AS j,
        maybe(id, 3, pick(id, 3, 2000) - 1000) AS x, maybe(id, 4, (pick(id, 4, 10000) / 100)::DECIMAL(9, 2)) AS d,
        maybe(id, 5, pick(id, 5, 64) / 4) AS f, maybe(id, 6, 'a long word ' || pick(id, 6, 9)) AS s
        FROM range(24000)""",
    "kinds": """SELECT range AS id, maybe(id, 1, pick(id, 1, 320)) AS k, maybe(id, 2, pick(id, 2, 5)) AS g,
        maybe(id, 3, 'a long word ' || pick(id, 3, 12)) AS s FROM range(400)""",
    "spans": """SELECT range AS id, maybe(id, 1, pick(id, 1, 4)) AS g, maybe(id, 2, pick(id, 2, 900)) AS x,
        maybe(id, 3, x + pick(id, 3, 40) - 5) AS y, maybe(id, 4, pick(id, 4, 400) / 8) AS f,
        maybe(id, 5, 'w' || pick(id, 5, 300)) AS s, DATE '2026-01-01' + y::INT AS day FROM range(700)""",
    "nests": """SELECT range AS id, maybe(id, 1, {'a': maybe(id, 2, id // 100), 'b': maybe(id, 3, {'c': maybe(id, 4,
        'a long word ' || pick(id, 4, 7)), 'e': pick(id, 5, 100) / 4})}) AS r,
        maybe(id, 6, [maybe(id + n, 7, pick(id + n, 7, 50)) FOR n IN range(pick(id, 8, 4))]) AS l,
        maybe(id, 9, [maybe(id + n, 10, 'w' || (id + n)) FOR n IN range(pick(id, 11, 3))]) AS t,
        maybe(id, 12, to_json({'r': r, 'l': l, 'quote "': 'a\\' || id})::TEXT) AS body FROM range(20000)""",
}


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mechanisms")
    duck = duckdb.connect(
        config={"threads": 1, "autoinstall_known_extensions": False, "default_null_order": "postgres"}
    )
    duck.execute("CREATE MACRO pick(seed, salt, count) AS (hash(seed * 64 + salt) % count::UBIGINT)::BIGINT")
    duck.execute("CREATE MACRO maybe(seed, salt, value) AS CASE WHEN pick(seed, salt + 32, 12) > 0 THEN value END")
    with lakebed.open(folder / "lake") as lake:
        for name, query in TABLES.items():
            duck.execute(f"CREATE TABLE {name} AS {query}")
            duck.execute(f"COPY {name} TO '{folder / name}.parquet' (ROW_GROUP_SIZE 6000)")
            lake.sql(f"CREATE TABLE {name} AS SELECT * FROM '{folder / name}.parquet'")
        for version in ["1.0", "2.0"]:
            rows = duck.table("nests").to_arrow_table()
            options = {"data_page_size": 2000, "write_page_index": True, "data_page_version": version}
            pyarrow.parquet.write_table(rows, folder / f"nests{version}.parquet", row_group_size=7000, **options)
        yield lake, duck, folder


def plain(value):
    # DuckDB's correlation of constants is NaN, where the standard's is NULL.
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return float(f"{float(value):.9g}") + 0.0 if abs(value) > 1e-6 else 0.0
    return tuple(map(plain, value)) if isinstance(value, list) else value


def bag(table):
    return Counter(zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True))


def inequality(pick):
    left, right = pick([("a.x", "b.x"), ("a.x", "b.y"), ("a.y + 3", "b.x"), ("a.f", "b.f"), ("a.s", "b.s")])
    return f"{left} {pick(['<', '<=', '>', '>='])} {right}"


def joins(pick, _):
    condition = pick(
        [
            f"{inequality(pick)} AND {inequality(pick)}",
            f"a.g = b.g AND {inequality(pick)}",
            "a.x BETWEEN b.x AND b.y",
            "a.x <= b.y AND b.x <= a.y AND a.id <> b.id",
            "a.day > b.day - 3 AND a.day < b.day + 2 AND a.g IS NOT DISTINCT FROM b.g",
            "a.x = b.y OR a.s = b.s",
            "a.x = b.x + 1 OR a.y * 2 = b.y",
            "abs(a.x - b.y) < 4",
            "a.x = b.x OR (a.f = b.f AND a.g = b.g) OR (a.s = b.s AND a.x < b.x)",
            f"a.x >= b.x AND (b.y IS NULL OR a.x < b.y) AND {inequality(pick)}",
        ]
    )
    left, right = (f"(SELECT * FROM spans WHERE id % {pick([1, 1, 2, 7])} = 0)" for _ in "ab")
    kind = pick(["INNER", "LEFT", "RIGHT", "FULL", "EXISTS", "NOT EXISTS"])
    if "EXISTS" in kind:
        return f"SELECT id FROM {left} a WHERE {kind} (SELECT 1 FROM {right} b WHERE {condition})"
    return f"SELECT a.id, count(*), sum(b.id) FROM {left} a {kind} JOIN {right} b ON {condition} GROUP BY 1"


def correlations(pick, _):
    key, order = pick(["true", "b.g = a.g"]), f"b.x {pick(['<', '<=', '>', '>='])} a.{pick('xy')}"
    return pick(
        [
            f"SELECT id, (SELECT {pick(['count(*)', 'count(b.f)', 'sum(b.y)', 'max(b.s)', 'avg(b.f)'])} "
            f"FROM spans b WHERE {key} AND {order}) FROM spans a",
            f"SELECT id, (SELECT b.id FROM spans b WHERE {key} AND {order} "
            f"ORDER BY b.x {pick(['ASC', 'DESC'])}, b.id LIMIT 1) FROM spans a",
            f"SELECT a.id, b.x FROM spans a ASOF {pick(['', 'LEFT'])} JOIN (SELECT DISTINCT g, x FROM spans) b "
            f"ON {pick(['', 'a.g = b.g AND'])} {order}",
        ]
    )


def aggregates(pick, _):
    calls = ["count(*)", "count(x)", "sum(x)", "sum(d)", "avg(f)", "min(d)", "max(a.s)", "sum(x) FILTER (j > 9)"]
    calls += ["count(DISTINCT j)", "sum(x * g)", "median(f)", "stddev(f)", "bool_or(x > 990)"]
    groups = pick(["g", "b.s, g", "j, g", "ROLLUP (g, j)", "CUBE (g, b.s, a.s)", "GROUPING SETS ((g), (j), ())"])
    join = f"facts a {pick(['INNER', 'INNER', 'LEFT', 'FULL'])} JOIN kinds b ON a.k = b.k"
    where = pick(["true", "x > 0", "g < 3", "a.id < 0"])
    return f"SELECT g, {pick(calls)}, {pick(calls)} FROM {join} WHERE {where} GROUP BY {groups}"


def ordered_aggregates(pick, _):
    order = f"ORDER BY {pick(['x', 'f DESC', 's NULLS FIRST, d DESC'])}, id"
    calls = [f"string_agg(s, '|' {order})", f"array_agg(j {order})", f"first(d {order})", f"last(s {order})"]
    calls += [
        "array_agg(DISTINCT j ORDER BY j DESC)",
        "quantile_cont(f, 0.3)",
        "quantile_disc(x, 0.7)",
        "max_by(s, id)",
        f"arg_max(id, x * 24000 + id, {pick([1, 3, 50])})",
        "min(s, 4)",
        "quantile_disc(s || x, 0.4)",
        "entropy(j)",
        "mad(f)",
        # The factor keeps a result from lying halfway between two rounded ones.
        f"pi() * regr_{pick(['count', 'avgx', 'avgy', 'sxx', 'syy', 'sxy', 'slope', 'intercept', 'r2'])}(f, j)",
        f"pi() * covar_{pick(['pop', 'samp'])}(x, f)",
    ]
    call = pick(calls).replace("max_by(s, id)", "max_by(j, id) FILTER (j IS NOT NULL)")
    return f"SELECT {call}, count(*) FROM facts GROUP BY {pick(['k', 's, j', 'id // 3'])}"


def frames(pick, _):
    calls = ["sum(x)", "sum(f)", "avg(f)", "count(s)", "count(*)", "max(s)", "stddev(f)", "median(x)", "bit_xor(j)"]
    calls += ["count(DISTINCT j)", "corr(x, id)", "product(1 + f / 999)", "sum(x) FILTER (j > 20)"]
    calls += ["sum(DISTINCT d)", "avg(DISTINCT j)", "sum(DISTINCT x) FILTER (j > 20)"]
    ends = [f"{pick([0, 1, 70, 900])} PRECEDING", "CURRENT ROW", f"{pick([1, 5, 300])} FOLLOWING"]
    frame = f"BETWEEN {pick(['UNBOUNDED PRECEDING', *ends[:2]])} AND {pick([*ends[1:], 'UNBOUNDED FOLLOWING'])}"
    by_rows = f"ORDER BY x, id ROWS {pick([frame, frame, 'BETWEEN 9 PRECEDING AND 2 PRECEDING'])}"
    window = pick([by_rows, f"ORDER BY x DESC RANGE {frame}", f"ORDER BY s, j GROUPS {frame}"])
    window += pick(["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE TIES"])
    places = [f"first_value({pick('xs')} IGNORE NULLS)", "last_value(s)", "last_value(d IGNORE NULLS)"]
    places += [f"nth_value(s, 3 {pick(['', 'IGNORE NULLS'])})"]
    call, window = pick(
        [(pick(calls), window)] * 4 + [(pick(places), by_rows), (f"ntile({pick([1, 7, 9999])})", "ORDER BY f, id")]
    )
    return f"SELECT id, {call} OVER ({pick(['', 'PARTITION BY s'])} {window}) FROM facts WHERE id < 2500"


def leading_rows(pick, _):
    function = pick(["row_number", "rank", "dense_rank"])
    order = f"{pick(['x', 'f', 's', 'd'])} {pick(['', 'DESC', 'NULLS FIRST'])}"
    order += ", id" if function == "row_number" else pick(["", ", j"])
    over = f"{pick(['', 'PARTITION BY k', 'PARTITION BY s, j'])} ORDER BY {order}"
    return pick(
        [f"SELECT id, {function}() OVER ({over}) AS n FROM facts QUALIFY n {pick(['= 1', '<= 3', 'IN (2, 40)'])}"] * 3
        + [
            f"SELECT id FROM facts QUALIFY x > {pick(['avg', 'min'])}(x) "
            f"OVER (PARTITION BY {pick(['j', 's, k'])}) + 900",
            f"SELECT id, {pick(['stddev(f)', 'median(x) FILTER (f > 3)', 'bit_xor(k)'])} OVER (PARTITION BY j) "
            "FROM facts",
            f"SELECT a.id, n FROM (SELECT id, k, j, {function}() OVER (PARTITION BY k ORDER BY x, id) AS n FROM facts "
            f"QUALIFY n < {pick([3, 9999])}) a JOIN kinds b ON a.{pick('kj')} = b.k WHERE b.id < 30",
        ]
    )


def nested_columns(pick, folder):
    source = pick(["nests", *(f"'{folder}/nests{suffix}.parquet'" for suffix in ["", "1.0", "2.0"])])
    conditions = ["true", "r.a = 77", "r.a > 190", "r.a IS NULL", "r.b.c = 'a long word 3'", "r.b IS NULL"]
    conditions += ["r IS NULL", "r.b.e < 1", "id % 1000 < 3", "id BETWEEN 6990 AND 7010", "len(l) = 3"]
    values = ["r.a", "r.b.c", "r.b.e", "l", "t", "r.b IS NULL", "l[2]"]
    where = f"{pick(conditions)} {pick(['AND', 'AND', 'OR'])} {pick(conditions)}"
    return f"SELECT id, {pick(values)}, {pick(values)} FROM {source} WHERE {where}"


def json_paths(pick, _):
    paths = ["$.r.a", "$.r.b.c", "$.r.b", "$.l[1]", "$.l", "$.none", "$.r.a.deeper", "$.l[9]"]
    first, second, third = (f"(body ->> '{pick(paths)}')" for _ in range(3))
    return f"SELECT id, {first}, {second} FROM nests WHERE id < 3000 AND {pick(['true', f'{third} IS NOT NULL'])}"


def json_parts(pick, _):
    part = pick(
        ['{"l": []}', '{"l": [7]}', '{"r": {"a": 3}}', '{"r": {"b": {"e": 1.50}}}', '{"r": null}', '{"l": [1, 2]}']
    )
    return pick(
        [
            f"SELECT id, merged ->> '$.l[1]', merged ->> '$.r.a', merged ->> '$.r.b.c', len(json_keys(merged)) FROM "
            f"(SELECT id, json_merge_patch(body, '{part}') AS merged FROM nests WHERE id < 900 AND body IS NOT NULL)",
            "SELECT id, json_object('a\"', id, t[1], l, 'b', NULL)::TEXT, json_array(r.a, t)::TEXT FROM nests "
            "WHERE t[1] IS NOT NULL",
            f"SELECT id FROM nests WHERE json_contains(body, '{part}')",
            "SELECT n.id, e.key, e.value::TEXT FROM nests n, json_each(body) e WHERE n.id < 900 AND e.key = 'l' "
            "AND l IS NOT NULL",
        ]
    )


def lambdas(pick, _):
    bodies = ["x + len(l)", "l[i - 1]", "l[-i] + x", "length(t[i])", "x - list_max(l)", "[5, 6, 7][i + x % 2]"]
    bodies += ["CASE WHEN x < 0 THEN t[1]::INT ELSE x END", "len(list_filter(l, lambda y: y > x + id % 3))"]
    bodies += ["x + list_max(list_transform(l, lambda y: y + len(t)))", "coalesce(x, r.a + id)"]
    return f"SELECT id, list_transform(l, lambda x, i: coalesce({pick(bodies)}, {pick(bodies)})) FROM nests"


def tallies(pick, _):
    value, key = pick("jxdfs"), pick(["k", "s, j", "id // 3", "id < 0"])
    histogram = f"histogram({value}) {pick(['', 'FILTER (x > 900)'])}"
    return f"SELECT map_keys({histogram}), map_values({histogram}) FROM facts GROUP BY {key}"


def whole_units(pick, _):
    start, end = (f"TIMESTAMP '2023-12-25' + INTERVAL 1 HOUR * (id * {pick([7, 11, 24, 50])} % 11003)" for _ in "ab")
    return f"SELECT id, date_sub('{pick(['month', 'quarter', 'year', 'week', 'hour'])}', {start}, {end}) FROM facts"


def vectors(pick, _):
    function = pick(["list_distance", "list_cosine_distance", "list_cosine_similarity", "list_inner_product"])
    other = pick(["[1, 2, 3.5]", "[f, 1, id]"])
    return f"SELECT id, {function}([x, d + 1, f]::DOUBLE[], {other}::DOUBLE[]) FROM facts WHERE x + d + f IS NOT NULL"


def first_nested_values(pick, _):
    order = f"{pick(['l', 't', 'r', 'r.b'])} {pick(['ASC', 'DESC'])} {pick(['NULLS FIRST', 'NULLS LAST'])}, id"
    first = f"SELECT id FROM nests ORDER BY {order} LIMIT {pick([3, 700, 4000])}"
    return pick([first, first, f"SELECT id, row_number() OVER (ORDER BY {order}) FROM nests"])


def many_pairs(pick, _):
    condition = pick(["true", "(a.x + b.k) % 50 = 0", "a.j % 2 = b.g % 2", "a.x < b.k - 900"])
    join = f"facts a {pick(['INNER', 'LEFT', 'RIGHT', 'FULL'])} JOIN kinds b ON {condition}"
    return f"SELECT count(*), sum(a.id + b.id), count(a.id), count(b.id) FROM {join}"


FAMILIES = [joins, correlations, aggregates, ordered_aggregates, frames, leading_rows, nested_columns, json_paths]
FAMILIES += [json_parts, lambdas, tallies, whole_units, vectors, first_nested_values, many_pairs]


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_are_those_of_duckdb(engines, family):
    lake, duck, folder = engines
    for seed in range(QUERIES_PER_FAMILY):
        sql = family(random.Random(seed).choice, folder)
        ours, theirs = bag(lake.sql(sql).to_arrow()), bag(duck.sql(sql).to_arrow_table())
        differences = list(ours - theirs)[:3], list(theirs - ours)[:3]
        assert differences == ([], []), sql


def plan_of(lake, sql):
    return "\n".join(lake.sql(f"EXPLAIN {sql}").to_arrow().column(0).to_pylist())


@pytest.mark.parametrize(
    ("rule", "sql"),
    [
        ("early_aggregates", "SELECT b.s, sum(x) FROM facts a JOIN kinds b ON a.k = b.k GROUP BY 1"),
        ("grouping_sets", "SELECT j, s, sum(x) FROM facts GROUP BY CUBE (j, s)"),
        ("partition_totals", "SELECT id, sum(x) OVER (PARTITION BY j) FROM facts"),
        ("ordered_correlations", "SELECT (SELECT count(*) FROM spans b WHERE b.x < a.x) FROM spans a"),
        ("json_paths", "SELECT body ->> '$.l', body ->> '$.r' FROM nests"),
    ],
)
def test_these_tables_are_large_enough_for_each_rule(engines, rule, sql):
    lake = engines[0]
    with_rule = plan_of(lake, sql)
    lake.sql(f"SET disabled_optimizer_rules = '{rule}'")
    without = plan_of(lake, sql)
    lake.sql("SET disabled_optimizer_rules = ''")
    assert with_rule != without


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_filter_on_hive_folders_reads_only_their_files(engines, kind):
    lake, duck, folder = engines
    duck.execute(f"COPY (SELECT id, x, j FROM facts) TO '{folder / kind}' (FORMAT {kind}, PARTITION_BY j)")
    for condition, files in [("j = 7", 1), ("j IN (1, 30) AND x > 0", 2), ("j IS NULL", 1), ("j > 37 OR j < 1", 3)]:
        sql = f"SELECT count(*), sum(x) FROM read_{kind}('{folder / kind}/*/*.{kind}') WHERE {condition}"
        expected = duck.sql(f"SELECT count(*), sum(x) FROM facts WHERE {condition}")
        assert bag(lake.sql(sql).to_arrow()) == bag(expected.to_arrow_table())
        assert f"files_read={files}," in plan_of(lake, sql)


def test_a_filter_on_a_field_of_a_struct_skips_row_groups_and_pages(engines):
    lake, _, folder = engines
    plan = plan_of(lake, f"ANALYZE SELECT id FROM '{folder}/nests1.0.parquet' WHERE r.a = 77")
    assert 0 < int(re.search(r"rows_read=(\d+)", plan)[1]) < 7000, plan
