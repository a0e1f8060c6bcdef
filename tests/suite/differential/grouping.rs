//! GROUP BY on keys whose order or width decides the way that it takes.

use lakebed_table::Lake;

use crate::fixture::Fixture;
use crate::provider::Engine;

/// Holds each query to DataFusion: on one thread, on several, and with little memory.
fn compare(create: &str, queries: &[String]) {
    let mut fixture = Fixture::new();
    fixture.sql(create);
    let oracle = Engine::on(&fixture.lake);
    let mut runs = [(1, 1 << 30), (3, 1 << 30), (2, 12 << 20)].map(|(threads, bytes)| {
        Fixture::on(fixture.store.clone(), Lake::options().threads(threads).memory_limit_bytes(bytes))
            .unwrap()
    });
    for sql in queries {
        let expected = oracle.sql(sql);
        for (place, run) in runs.iter_mut().enumerate() {
            assert_eq!(run.sql(sql), expected, "run {place}: {sql}");
        }
    }
}

#[test]
fn clustered_keys_give_each_group_once() {
    // 25,000 is no multiple of 3, so a group of `rising` has rows in two files.
    let create = "CREATE TABLE t PARTITIONED BY (truncate(id, 25000)) AS SELECT id, id DIV 3 AS rising,
        CAST(-(id DIV 2) AS INT) AS falling, id % 60000 AS cyclic, nullif(id DIV 2, 40000) AS holed,
        CASE WHEN id % 25000 = 24000 THEN id % 7 ELSE id END AS strayed, 'a text of some length ' || id % 2 AS s
        FROM range(150000)";
    let digest = |keys: &str, aggregate: &str| {
        format!(
            "SELECT count(*), count(k), sum(n * n), sum(k * n), sum(k * a) FROM
             (SELECT {keys} AS k, count(*) AS n, {aggregate} AS a FROM t GROUP BY {keys}) AS g"
        )
    };
    compare(
        create,
        &[
            digest("rising", "count(DISTINCT s)"),
            digest("rising", "bit_xor(id) FILTER (WHERE id % 5 = 0)"),
            digest("s, falling", "length(max(s))"),
            digest("cyclic", "sum(id)"),
            digest("holed", "min(id)"),
            digest("strayed", "max(id)"),
        ],
    );
}

#[test]
fn keys_stay_equal_when_nulls_and_wide_decimals_come_late() {
    let create = "CREATE TABLE t PARTITIONED BY (truncate(id, 10000)) AS SELECT id,
        CASE WHEN id < 20000 OR id % 9 > 0 THEN (id % 500 - 250) * 1000000007 END AS big,
        CASE WHEN id < 30000 OR id % 11 > 0 THEN id % 3 * 1000000007 END AS other,
        CASE WHEN id < 10000 OR id % 4 = 0 THEN CAST(id % 7 - 3 AS DECIMAL(38, 0))
             WHEN id % 4 < 3 THEN CAST(id % 7 - 3 AS DECIMAL(38, 0)) + CAST('18446744073709551616' AS DECIMAL(38, 0)) * (id % 4 * 2 - 3)
        END AS wide FROM range(40000)";
    let counts = |keys: &str| {
        format!("SELECT {keys}, count(*), min(id) AS first FROM t GROUP BY {keys} ORDER BY first")
    };
    let mut queries = ["big", "big, other", "wide", "wide, other"].map(counts).to_vec();
    queries.push(
        "SELECT count(DISTINCT wide), count(DISTINCT big), min(id) FROM t GROUP BY other ORDER BY 3".into(),
    );
    compare(create, &queries);
}

#[test]
fn ordered_and_distinct_lists_come_from_many_small_groups() {
    let create = "CREATE TABLE t PARTITIONED BY (truncate(id, 10000)) AS SELECT id, id DIV 3 AS k,
        id DIV 3 * 7919 % 4001 AS scattered, 'a text of some length ' || id % 4 AS s FROM range(20000)";
    let queries = [
        ("id", "string_agg(DISTINCT s, ',' ORDER BY s)"),
        ("k", "array_agg(DISTINCT s ORDER BY s)"),
        ("k", "array_agg(s ORDER BY id)"),
        ("scattered", "string_agg(s, ',' ORDER BY id)"),
    ];
    compare(create, &queries.map(|(key, call)| format!("SELECT {key}, {call} FROM t GROUP BY 1 ORDER BY 1")));
}
