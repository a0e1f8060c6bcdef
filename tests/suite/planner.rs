//! What the planner promises beyond right answers: the size of its plans, cancellation, parameters and lineage.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lakebed_catalog::Catalog;
use lakebed_format::{Cancellation, ErrorKind, Resources};
use lakebed_plan::logical::Plan;
use lakebed_plan::{BindOptions, Planner};
use lakebed_query::Context;
use lakebed_syntax::parse_query;
use lakebed_table::engine::EngineLake;

use crate::fixture::{Fixture, lines};

fn planner() -> Planner {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t AS SELECT id, id % 7 AS x FROM range(20)");
    let catalog = Catalog::of_administrator(fixture.lake.snapshot().unwrap(), None);
    let resources = Resources { cancellation: Cancellation::default(), ..fixture.lake.resources().clone() };
    Planner::new(catalog, Context::new(resources))
}

/// `core` within what `wrap` makes of each level from `depth` out to 1.
fn nested(depth: usize, core: &str, wrap: impl Fn(usize, &str) -> String) -> String {
    (1..=depth).rev().fold(core.to_owned(), |inner, level| wrap(level, &inner))
}

fn chained(length: usize, step: &str) -> String {
    let steps: String = (1..=length)
        .map(|level| format!(", c{level} AS ({})", step.replace("last", &format!("c{}", level - 1))))
        .collect();
    format!("WITH c0 AS (SELECT id, x FROM t){steps} SELECT sum(x) FROM c{length} WHERE x >= 0")
}

#[test]
fn plans_grow_about_linearly_with_the_text() {
    std::thread::Builder::new().stack_size(256 << 20).spawn(check_growth).unwrap().join().unwrap();
}

fn check_growth() {
    let planner = planner();
    type Shape = fn(usize) -> String;
    let shapes: [(Shape, &str); 5] = [
        (|length| chained(length, "SELECT (x + x - x) % 7 AS x FROM last WHERE x IS NOT NULL"), "57"),
        (
            |length| chained(length, "SELECT id, greatest(a.x, b.x) AS x FROM last a JOIN last b USING (id)"),
            "57",
        ),
        (
            |depth| {
                let exists = |level: usize, inner: &str| {
                    format!(
                        "EXISTS (SELECT 1 FROM t t{level} WHERE t{level}.id = t0.id AND t{level}.x <= t{}.x AND {inner})",
                        level - 1
                    )
                };
                format!("SELECT count(*) FROM t t0 WHERE {}", nested(depth, "t0.x > 0", exists))
            },
            "17",
        ),
        (
            |depth| {
                format!(
                    "SELECT count({}) FROM t",
                    nested(depth, "x", |level, inner| format!("nullif({inner}, {level})"))
                )
            },
            "3",
        ),
        (
            |terms| format!("SELECT sum({}) / {} = 57 FROM t", vec!["x"; 11 * terms].join(" + "), 11 * terms),
            "true",
        ),
    ];
    for (shape, answer) in shapes {
        let bind = |size| planner.bind(&parse_query(&shape(size)).unwrap()).unwrap();
        let nodes = |size| planner.optimize(bind(size).query).unwrap().plans().map(Plan::size).sum::<usize>();
        assert!(
            nodes(32) < 4 * nodes(16),
            "{}: {} nodes, and {} at half the size",
            shape(2),
            nodes(32),
            nodes(16)
        );
        let rows = planner.compile(bind(32)).unwrap().execute(&planner.context).unwrap();
        assert_eq!(lines(rows).unwrap(), [answer], "{}", shape(2));
    }
}

#[test]
fn binding_and_optimizing_can_be_cancelled() {
    let planner = planner();
    let query = parse_query("SELECT x FROM t").unwrap();
    let bound = planner.bind(&query).unwrap();
    planner.context.resources.cancellation.cancel();
    assert_eq!(planner.bind(&query).err().unwrap().kind(), ErrorKind::Cancelled);
    assert_eq!(planner.optimize(bound.query).err().unwrap().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_bound_query_knows_its_parameters_and_runs_many_times() {
    let planner = planner();
    let options = BindOptions { leaves_parameters_open: true, ..BindOptions::default() };
    let bound = planner
        .bind_with(&parse_query("SELECT count(*) AS n FROM t WHERE id < $1").unwrap(), &options)
        .unwrap();
    assert_eq!(Vec::from_iter(bound.parameter_types()), [(0, DataType::Int64)]);
    assert_eq!(bound.types(), [DataType::Int64]);
    for limit in [3, 11] {
        let values = [Arc::new(Int64Array::from(vec![limit])) as ArrayRef];
        let query = planner.compile(bound.with_parameters(&values).unwrap()).unwrap();
        assert_eq!(lines(query.execute(&planner.context).unwrap()).unwrap(), [limit.to_string()]);
    }
}

#[test]
fn a_kept_plan_answers_as_a_new_one_does() {
    use lakebed_table::Literal;

    let mut fixture = Fixture::new();
    fixture.script(
        "SET result_cache = false;
        CREATE TABLE t PRIMARY KEY (id) AS SELECT CAST(id AS INT) AS id, 'n' || id % 5 AS name,
            DATE '2026-01-01' + CAST(id AS INT) AS day, CAST(id / 4 AS DECIMAL(5, 2)) AS price FROM range(40);
        CREATE SCHEMA other;
        CREATE TABLE other.t AS SELECT * FROM t WHERE id < 4",
    );
    let queries = [
        "SELECT * FROM t WHERE id = $1",
        "SELECT count(*), $1 > max(id) FROM t",
        "SELECT name, count(*) FROM t WHERE price BETWEEN 0.5 AND $1 GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM t a LEFT JOIN t b ON a.id = b.id + 1 WHERE NOT $1 <= b.id",
        "SELECT count(*) FROM t WHERE day < $1",
        "SELECT count(*) FROM t WHERE name = $1 OR id = $1",
        "SELECT typeof($1) FROM t WHERE id = $1",
        "SELECT id FROM t WHERE id > $1 ORDER BY id LIMIT 2",
    ];
    let values: [Literal; 9] = [
        3.into(),
        7i64.into(),
        2.into(),
        5_000_000_000i64.into(),
        2.5.into(),
        "3".into(),
        "2026-01-09".into(),
        "2026-01-09 12:00:00".into(),
        None::<i32>.into(),
    ];
    let changes = [
        "UPSERT INTO t VALUES (3, 'new', NULL, 9)",
        "ALTER TABLE t ADD COLUMN note STRING DEFAULT 'x'",
        "USE other",
        "CREATE TEMPORARY TABLE t AS SELECT * FROM t WHERE id = 2",
        "BEGIN",
    ];
    let mut texts = 0;
    for change in changes {
        for (query, value) in
            queries.into_iter().flat_map(|query| values.iter().map(move |value| (query, value)))
        {
            let mut answer = |sql: &str| {
                let output = fixture.session.execute_with(sql, [value.clone()]);
                output.and_then(|output| lines(output.into_rows()?)).map_err(|error| error.kind())
            };
            // A text that is new has no plan.
            texts += 1;
            assert_eq!(
                answer(query),
                answer(&format!("{query} -- {texts}")),
                "{query} with {value:?} before {change}"
            );
        }
        fixture.sql(change);
    }
}
