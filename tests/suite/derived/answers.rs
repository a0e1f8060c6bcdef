//! A query gives the same from a materialized view or the cache as from its tables.

use fastrand::Rng;
use lakebed_table::Lake;

use super::sorted;
use crate::changes::seeds;
use crate::fixture::Fixture;

const FILTERS: [&str; 12] = [
    "true",
    "true",
    "a > 1",
    "a >= 1",
    "a = 2",
    "a IN (2, 3, 4, 9)",
    "a <> 0",
    "a BETWEEN 1 AND 3",
    "a < 2 OR a > 3",
    "a IS NOT NULL",
    "a > 1 AND b = 'x'",
    "v > 0",
];
const AGGREGATES: [&str; 10] = [
    "count(*)",
    "count(v)",
    "sum(v)",
    "avg(v)",
    "min(v)",
    "max(a)",
    "count(DISTINCT b)",
    "sum(a)",
    "avg(a)",
    "count(a)",
];

/// A view has more columns than a query.
fn query(rng: &mut Rng, from: &str, is_view: bool) -> String {
    let filter = FILTERS[rng.usize(..FILTERS.len())];
    let mut some = |all: &[&str], share: u8| {
        all.iter()
            .filter(|_| rng.u8(..10) < if is_view { 8 } else { share })
            .map(|item| (*item).to_owned())
            .collect::<Vec<_>>()
    };
    let (keys, aggregates) = (some(&["a", "b"], 4), some(&AGGREGATES, 2));
    if aggregates.is_empty() || rng.u8(..4) == 0 {
        return format!(
            "SELECT {} FROM {from} WHERE {filter}",
            [keys, vec!["v".to_owned()]].concat().join(", ")
        );
    }
    let by = if keys.is_empty() { String::new() } else { format!("GROUP BY {}", keys.join(", ")) };
    format!("SELECT {} FROM {from} WHERE {filter} {by}", [keys, aggregates].concat().join(", "))
}

#[test]
fn a_rewritten_query_gives_the_rows_of_the_query_as_written() {
    let mut rewritten = 0;
    for seed in seeds(0..12) {
        let (rng, mut fixture) = (&mut Rng::with_seed(seed), Fixture::new());
        fixture.script(
            "CREATE TABLE t AS SELECT id, nullif(id % 6, 5) AS a, nullif(chr(120 + id % 7 % 3), 'z') AS b, CAST(nullif(id % 11, 3) - 4.5 AS DECIMAL(9, 2)) AS v FROM range(200);
            CREATE TABLE u AS SELECT id % 150 AS other FROM range(170)",
        );
        let from = [
            ["t", "t AS x"],
            ["t JOIN u ON id = other", "u, (SELECT * FROM t) s WHERE other = s.id AND true"],
        ][seed as usize % 2];
        let view = query(rng, from[0], true);
        fixture.sql(&format!("CREATE MATERIALIZED VIEW m AS {view}"));
        for _ in 0..25 {
            let query = query(rng, from[1], false).replace("AND true WHERE ", "AND true AND ");
            if fixture
                .sql(&format!("EXPLAIN {query}"))
                .iter()
                .any(|line| line.contains("materialized view default.default.m"))
            {
                let answer = sorted(&mut fixture, &query);
                fixture.sql("SET materialized_view_rewrite = false");
                assert_eq!(answer, sorted(&mut fixture, &query), "seed {seed}: {query} from {view}");
                fixture.sql("SET materialized_view_rewrite = true");
                rewritten += 1;
            }
        }
    }
    assert!(rewritten > 30, "{rewritten}");
}

/// Whether running `sql` now scans nothing.
fn is_cached(fixture: &mut Fixture, sql: &str) -> bool {
    fixture.sql(sql);
    fixture.session.monitor().progress().0 == 0
}

#[test]
fn the_cache_answers_until_a_table_or_a_setting_changes() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t AS SELECT * FROM range(100); CREATE VIEW v AS SELECT id FROM t");
    let (sql, mut other) = ("SELECT sum(id) FROM v WHERE id IN (SELECT id FROM t)", fixture.reopened());
    assert!(!is_cached(&mut fixture, sql) && is_cached(&mut fixture, &sql.replace("SELECT ", "select\n")));
    other.sql("CREATE TABLE unrelated (x INT)");
    assert!(is_cached(&mut fixture, sql));
    for (change, sum) in [
        ("DELETE FROM t WHERE id = 99", "4851"),
        ("CREATE OR REPLACE VIEW v AS SELECT id * 2 AS id FROM t", "2450"),
        ("CREATE OR REPLACE TABLE t AS SELECT * FROM range(3)", "2"),
    ] {
        other.sql(change);
        assert_eq!(fixture.sql(sql), [sum]);
    }
    fixture.sql("SET timezone = '+01:00'");
    assert!(!is_cached(&mut fixture, sql));
    for (value, sum) in [(4, "6"), (6, "2")] {
        fixture.script(&format!("BEGIN; INSERT INTO t VALUES ({value})"));
        assert_eq!(fixture.sql(sql), [sum]);
        fixture.sql("ROLLBACK");
    }
    let file = format!("SELECT * FROM t, read_csv('{}/sql/files/people.csv')", env!("CARGO_MANIFEST_DIR"));
    for volatile in [
        "SELECT id, random() FROM t",
        "SELECT id, now() FROM t",
        "SELECT id, current_date FROM t",
        "SELECT id FROM t WHERE id < (SELECT 5 + random())",
        &file,
    ] {
        assert!(!is_cached(&mut fixture, volatile) && !is_cached(&mut fixture, volatile), "{volatile}");
    }
}

#[test]
fn the_cache_is_bounded_and_keeps_no_result_that_was_not_read_to_its_end() {
    let mut fixture = Fixture::with(Lake::options().memory_limit_bytes(64 << 20));
    fixture.sql("CREATE TABLE t AS SELECT * FROM range(150000)");
    let slice = |rows: usize| format!("SELECT id FROM t WHERE id < {rows}");
    drop(fixture.session.execute(&slice(50_000)).unwrap());
    assert!(!is_cached(&mut fixture, &slice(50_000)) && is_cached(&mut fixture, &slice(50_000)));
    assert!(!is_cached(&mut fixture, &slice(150_000)) && !is_cached(&mut fixture, &slice(150_000)));
    (0..5).for_each(|more| drop(fixture.sql(&slice(110_000 + more))));
    assert!(is_cached(&mut fixture, &slice(110_004)) && !is_cached(&mut fixture, &slice(110_000)));
}
