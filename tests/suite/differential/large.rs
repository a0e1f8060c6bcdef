//! The ways that operators take only with many rows.

use lakebed_table::Lake;

use crate::fixture::Fixture;
use crate::provider::Engine;

/// Six files of 20,000 rows, with NULLs and ties.
fn filled() -> Fixture {
    let mut fixture = Fixture::with(Lake::options().threads(3));
    fixture.sql(
        "CREATE TABLE t PARTITIONED BY (truncate(id, 20000)) AS SELECT id, nullif(id % 5, 4) AS g,
         nullif(id * 7919 % 50021, 7) AS n, 'a text of some length ' || nullif(id * 31 % 40009, 3) AS s,
         CAST(id * 13 % 1009 AS DOUBLE) AS f, CAST(date_add(DATE '1969-06-01', id % 700) AS TIMESTAMP) AS time
         FROM range(120000)",
    );
    fixture
}

#[test]
fn they_give_what_datafusion_gives() {
    let mut fixture = filled();
    let oracle = Engine::on(&fixture.lake);
    let shifted = "lag(n) OVER w AS a, lead(n, 2, -1) OVER w AS b, lag(s, -1, 'none') OVER w AS c";
    for sql in [
        "SELECT count(DISTINCT n), count(DISTINCT s), sum(DISTINCT n), count(*) FROM t",
        "SELECT g, count(DISTINCT s), sum(DISTINCT n) FILTER (WHERE g = 1), max(s), median(DISTINCT f),
         count(DISTINCT n) FILTER (WHERE id < 0) FROM t GROUP BY g ORDER BY g",
        "SELECT s, count(*) AS c, min(id) FROM t GROUP BY s ORDER BY c, s NULLS FIRST LIMIT 30",
        "SELECT count(*), sum(c * length(s)) FROM (SELECT s, g, count(*) AS c FROM t GROUP BY s, g) AS pairs",
        "SELECT * FROM t WHERE g <> 1 ORDER BY f DESC, s DESC, id LIMIT 7 OFFSET 3",
        "SELECT id, s FROM t ORDER BY n NULLS FIRST, id DESC LIMIT 9",
        "SELECT id FROM t ORDER BY s DESC NULLS LAST, id LIMIT 5",
        "SELECT count(*), max(time - INTERVAL '1 day 1 microsecond') FROM t WHERE time + INTERVAL '36 hours' < '1970-01-01'",
        &format!(
            "SELECT sum(a * id), sum(b * id), sum(length(c) * id) FROM
             (SELECT id, {shifted} FROM t WINDOW w AS (PARTITION BY f ORDER BY s, id)) AS steps"
        ),
    ] {
        assert_eq!(fixture.sql(sql), oracle.sql(sql), "{sql}");
    }
}

#[test]
fn ties_keep_the_order_of_the_input_whatever_the_threads() {
    let mut fixture = filled();
    let ranked = |order: &str| {
        format!(
            "SELECT sum(id * r) FROM (SELECT id, row_number() OVER (PARTITION BY f ORDER BY {order}) AS r FROM t)"
        )
    };
    assert_eq!(fixture.sql(&ranked("g")), fixture.sql(&ranked("g, id")));
    let first = |order: &str| format!("SELECT id FROM t ORDER BY {order} LIMIT 150");
    assert_eq!(fixture.sql(&first("f")), fixture.sql(&first("f, id")));
}

#[test]
fn the_first_rows_spare_the_pages_of_the_other_columns() {
    let mut fixture = Fixture::with(Lake::options().threads(1));
    fixture.sql("CREATE TABLE t AS SELECT id, id * 2 AS twice FROM range(100000)");
    let plan = fixture.sql("EXPLAIN ANALYZE SELECT twice FROM t ORDER BY id LIMIT 3").join("\n");
    assert!(plan.lines().any(|line| line.contains("Scan") && line.contains("(rows=8192,")), "{plan}");
}

#[test]
fn joins_that_are_built_in_parts_give_what_datafusion_gives() {
    let mut fixture = Fixture::with(Lake::options().threads(3));
    fixture.sql(
        "CREATE TABLE t AS SELECT id, nullif(id * 7919 % 100003 - 500, 9) AS dense,
         nullif(id % 90001, 5) * 1000000007 AS sparse, CAST(id % 7 AS INT) AS small,
         repeat('é', id % 9) || nullif(id % 99991, 3) AS s, CAST(nullif(id, 8) AS DECIMAL(38, 2)) AS wide
         FROM range(140000)",
    );
    let oracle = Engine::on(&fixture.lake);
    for join in [
        "JOIN t AS b ON a.dense = b.id",
        "JOIN t AS b ON a.dense = b.dense",
        "JOIN t AS b ON a.sparse = b.sparse",
        "FULL JOIN t AS b ON a.sparse = b.sparse AND a.small = b.small",
    ] {
        let sql = format!(
            "SELECT count(*), sum(a.id * b.small), sum(a.small * b.dense), count(b.sparse),
             count(b.s), sum(b.id * CAST(ltrim(a.s, 'é') AS INT)), sum(a.id * CAST(ltrim(b.s, 'é') AS INT)),
             sum(a.wide), sum(b.wide), count(b.wide) FROM t AS a {join}"
        );
        assert_eq!(fixture.sql(&sql), oracle.sql(&sql), "{sql}");
    }
}

#[test]
fn distinct_text_in_many_groups_is_charged_for_its_own_bytes() {
    let mut fixture = Fixture::with(Lake::options().threads(3).memory_limit_bytes(1 << 30));
    fixture.sql("CREATE TABLE t AS SELECT id, 'a text of some length ' || id AS s FROM range(140000)");
    let sql = "SELECT sum(n) FROM (SELECT count(*) + count(DISTINCT s) AS n FROM t GROUP BY id)";
    assert_eq!(fixture.sql(sql), ["280000"]);
    let plan = fixture.sql(&format!("EXPLAIN ANALYZE {sql}")).join("\n");
    assert!(!plan.contains("spilled"), "{plan}");
}

#[test]
fn the_columns_of_one_split_are_decoded_side_by_side_in_their_order() {
    let mut fixture = Fixture::with(Lake::options().threads(3));
    let rows = "SELECT id, id * 3 AS a, nullif(id % 7, 2) AS b, 'a text of some length ' || id AS c,
        'kind ' || id % 5 AS d, id % 3 = 0 AS e, [id, 1] AS f FROM range(20000)";
    fixture.sql(&format!("CREATE TABLE t AS {rows}"));
    fixture.sql("DELETE FROM t WHERE id % 10 = 1");
    assert_eq!(fixture.sql("SELECT * FROM t"), fixture.sql(&format!("{rows} WHERE id % 10 <> 1")));
}

#[test]
fn totals_leave_out_a_few_rows_wherever_they_lie() {
    let mut fixture = filled();
    let totals = [
        "count(*), sum(id), sum(id * CAST(f AS INT)), min(time), max(id), count(DISTINCT f), sum(id * g)",
        "sum(id * n), count(s), sum(id)",
        "sum(id), sum(id * id) FILTER (WHERE f > 500)",
    ];
    // Some are the first or the last of a batch, and some lie among the rows that would fill the gaps.
    fixture.sql(
        "DELETE FROM t WHERE id % 97 = 0 OR id % 20000 % 8192 IN (0, 63, 64, 8100, 8191) OR id > 119990",
    );
    let oracle = Engine::on(&fixture.lake);
    for (totals, filter) in
        totals.iter().flat_map(|totals| ["true", "f <> 3", "f > 30"].map(|filter| (totals, filter)))
    {
        let sql = format!("SELECT {totals} FROM t WHERE {filter}");
        assert_eq!(fixture.sql(&sql), oracle.sql(&sql), "{sql}");
    }
    let list = fixture.sql("SELECT array_agg(id) FROM t WHERE id < 8192");
    assert_eq!(list, fixture.sql("SELECT array_agg(id ORDER BY id) FROM t WHERE id < 8192"));
}

#[test]
fn a_sum_of_doubles_does_not_fill_gaps_with_later_rows() {
    let mut fixture = Fixture::new();
    fixture.sql(
        "CREATE TABLE t AS SELECT id, CASE id WHEN 1 THEN 1e20 WHEN 2 THEN -1e20 WHEN 999 THEN 1e0 ELSE 0e0 END AS y
         FROM range(1000)",
    );
    fixture.sql("DELETE FROM t WHERE id = 0");
    assert_eq!(fixture.sql("SELECT sum(y) = 1 FROM t"), ["true"]);
}
