//! Absurd statements, tight memory and cancellation.

use lakebed_format::store::Operation;
use lakebed_table::{ErrorKind, Lake};

use crate::fixture::Fixture;

#[test]
fn absurd_nesting_is_an_error() {
    let (mut fixture, depth) = (Fixture::new(), 20_000);
    let around = |before: &str, core: &str, after: &str| {
        format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
    };
    let doubling: String = (1..40)
        .map(|level| format!(", t{level} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})", level - 1))
        .collect();
    for sql in [
        format!("SELECT {}", around("(", "1", ")")),
        format!("SELECT {}", around("", "1", " + 1")),
        format!("SELECT {}", around("NOT ", "true", "")),
        format!("SELECT {}", around("- ", "1", "")),
        format!("SELECT {}", around("", "1", "::INT")),
        format!("SELECT {}", around("CASE WHEN true THEN ", "1", " END")),
        format!("SELECT * FROM {}", around("(SELECT * FROM ", "range(1)", ")")),
        around("SELECT 1 UNION ALL ", "SELECT 1", ""),
        format!("SELECT 1 FROM {}", around("range(1), ", "range(1)", "")),
        format!("CREATE TABLE t (c {})", around("ARRAY<", "INT", ">")),
        format!("CREATE TABLE t (c {})", around("", "INT", "[]")),
        format!("CREATE TABLE t (c INT DEFAULT {})", around("", "1", " + 1")),
        // A CTE that reads an outer column is copied for each use.
        format!("SELECT (WITH t0 AS (SELECT id AS x){doubling} SELECT count(*) FROM t39) FROM range(2)"),
    ] {
        let error = fixture.try_sql(&sql).unwrap_err();
        assert!(
            error.to_string().contains("nested too deeply"),
            "{}: {}",
            &sql[..40],
            error.to_string().chars().take(200).collect::<String>()
        );
    }
}

#[test]
fn long_but_reasonable_statements_run() {
    let mut fixture = Fixture::new();
    let alternatives: Vec<String> = (0..1000).map(|value| format!("id * 2 = {}", 3 * value)).collect();
    assert_eq!(
        fixture.sql(&format!("SELECT count(*) FROM range(100) WHERE {}", alternatives.join(" OR "))),
        ["34"]
    );
    assert_eq!(fixture.sql(&format!("SELECT id{} FROM range(1)", " + 1".repeat(200))), ["200"]);
}

#[test]
fn operators_spill_and_give_the_same_rows() {
    let (mut roomy, mut tight) =
        (Fixture::new(), Fixture::with(Lake::options().threads(2).memory_limit_bytes(4 << 20)));
    for sql in [
        "SELECT sum(k * n), sum(d), min(m), count(*) FROM (SELECT id * 7919 % 50021 AS k, count(*) AS n, count(DISTINCT id % 3) AS d, max('v' || id) AS m FROM range(150000) GROUP BY 1)",
        "SELECT count(a.id), count(b.id), sum(a.id - b.id) FROM range(150000) a FULL JOIN range(100000) b ON a.id * 3 = b.id * 2",
        "SELECT count(*) FROM range(150000) a WHERE nullif(a.id, 7) NOT IN (SELECT id * 2 FROM range(100000))",
        "SELECT sum(n * id) FROM (SELECT id, rank() OVER (PARTITION BY id % 1000 ORDER BY id DESC) AS n FROM range(150000))",
        "SELECT id FROM range(150000) ORDER BY id * 7919 % 50021 DESC, id LIMIT 3 OFFSET 140000",
    ] {
        assert_eq!(tight.sql(sql), roomy.sql(sql));
        assert!(tight.sql(&format!("EXPLAIN ANALYZE {sql}")).concat().contains("spilled_bytes"), "{sql}");
    }
}

#[test]
fn a_cancelled_statement_commits_nothing_and_the_session_goes_on() {
    let mut fixture = Fixture::new();
    let monitor = fixture.session.monitor();
    fixture
        .store
        .inject(move |operation, _| (operation == Operation::Upload).then(|| monitor.cancel()).and(None));
    assert_eq!(
        fixture.try_sql("CREATE TABLE t AS SELECT * FROM range(1000000000000)").unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!((fixture.sql("SHOW TABLES"), fixture.data_files()), (vec![], vec![]));
    assert_eq!(fixture.sql("SELECT * FROM range(1000000000000) LIMIT 1"), ["0"]);
}

#[test]
fn large_values_are_made_a_few_at_a_time_or_refused() {
    let mut fixture = Fixture::with(Lake::options().threads(2).memory_limit_bytes(32 << 20));
    for (sql, answer) in [
        ("SELECT sum(length(repeat('ab', 20000 + id % 2))) FROM range(2000)", "80002000"),
        ("SELECT count(*) FROM (SELECT unnest(range(id, id + 5000)) FROM range(2000))", "10000000"),
        ("SELECT sum(cardinality(l)) FROM (SELECT array_agg(id) OVER () AS l FROM range(9000))", "81000000"),
        (
            "SELECT count(*) FROM (SELECT count(*) FROM range(9000) GROUP BY CUBE (id, id + 1, id + 2, id + 3, id + 4))",
            "279001",
        ),
        (
            "SELECT (SELECT count(*) FROM range(900000) t WHERE t.id < v.x) FROM (VALUES (100000)) v (x)",
            "100000",
        ),
    ] {
        assert_eq!(fixture.sql(sql), [answer], "{sql}");
    }
    let rows = fixture.session.execute("SELECT repeat('ab', 20000 + id % 2) FROM range(2000)").unwrap();
    let most_rows = rows.into_rows().unwrap().map(|batch| batch.unwrap().num_rows()).max();
    assert!(most_rows < Some(500), "{most_rows:?}");
    for sql in [
        "SELECT length(repeat('ab', 900000000))".to_owned(),
        "SELECT cardinality(range(id + 900000000)) FROM range(1)".to_owned(),
        "SELECT sum(cardinality(l)) FROM (SELECT array_agg(id) OVER (ORDER BY id) AS l FROM range(30000))"
            .to_owned(),
        "SELECT json_contains('[' || repeat('1,', 2000000) || '1]', '2')".to_owned(),
        format!("SELECT 1 IN ({}1)", "1, ".repeat(1_000_000)),
    ] {
        assert_eq!(fixture.failure(&sql), ErrorKind::OutOfMemory, "{}", &sql[..30]);
    }
}
