//! DataFusion on a lake. `pruning` and `tpch` hold its queries to those on rows in memory.

use std::sync::Arc;

use arrow::array::{RecordBatch, record_batch};
use datafusion::datasource::MemTable;
use datafusion::error::DataFusionError;
use datafusion::prelude::{SessionConfig, SessionContext};
use lakebed_datafusion::{LakeCatalog, LakeTable};
use lakebed_format::store::Operation;
use lakebed_table::{Error, ErrorKind, Lake, Schema, TableOptions, Version};

use crate::fixture::{Fixture, lines};

pub struct Engine {
    context: SessionContext,
    runtime: tokio::runtime::Runtime,
}

impl Engine {
    pub fn on(lake: &Lake) -> Self {
        let config = SessionConfig::new().with_target_partitions(3).with_information_schema(true);
        let context = SessionContext::new_with_config(
            config.set_bool("datafusion.sql_parser.parse_float_as_decimal", true),
        );
        context.register_catalog("lake", Arc::new(LakeCatalog::new(lake.clone())));
        let engine =
            Self { context, runtime: tokio::runtime::Builder::new_current_thread().build().unwrap() };
        engine.sql("SET datafusion.catalog.default_catalog = lake");
        engine.sql("SET datafusion.catalog.default_schema = 'default'");
        engine
    }

    pub fn hold(&self, name: &str, batches: Vec<RecordBatch>) {
        let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
        self.context.register_table(format!("datafusion.public.{name}"), Arc::new(table)).unwrap();
    }

    pub fn try_sql(&self, sql: &str) -> Result<Vec<String>, DataFusionError> {
        let batches = self.runtime.block_on(async { self.context.sql(sql).await?.collect().await })?;
        Ok(lines(batches.into_iter().map(Ok)).unwrap())
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    #[track_caller]
    fn failure(&self, sql: &str) -> ErrorKind {
        match self.try_sql(sql).expect_err(sql).find_root() {
            DataFusionError::External(cause) => cause.downcast_ref::<Error>().unwrap().kind(),
            other => panic!("{sql}: {other}"),
        }
    }
}

#[test]
fn columns_filters_and_limits_go_into_a_parallel_scan() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 5 AS p, 'x' AS s FROM range(100)");
    fixture.sql("DELETE FROM t WHERE id = 1");
    let engine = Engine::on(&fixture.lake);
    let plan = |query: &str| engine.sql(&format!("EXPLAIN {query}")).pop().unwrap();
    let pushed = plan("SELECT id FROM t WHERE p < 4 LIMIT 7");
    assert!(
        pushed.contains("projection=[id], partitions=3, files_read=4, files_pruned=1, limit=7"),
        "{pushed}"
    );
    assert!(
        !pushed.contains("FilterExec") && plan("SELECT id FROM t WHERE id % 2 = 0").contains("FilterExec")
    );
    assert_eq!(engine.sql("SELECT id FROM t WHERE id % 50 = 49 AND p = 4 LIMIT 2"), ["49", "99"]);
    // DataFusion pushes this, and then turns it into `id = 7 OR NULL`.
    assert_eq!(engine.sql("SELECT p FROM t WHERE id IN (7, NULL)"), ["2"]);
    assert_eq!(
        engine.sql("SELECT count(*) FROM (SELECT 1 FROM t WHERE id = 0 OR id % 50 = 49 LIMIT 3)"),
        ["3"]
    );
    assert!(!plan("SELECT count(*) FROM t").contains("LakebedScan"));
    assert_eq!(engine.sql("SELECT count(*), count(s), min(id) FROM t WHERE p = 1"), ["19 19 6"]);
    assert_eq!(engine.sql("SELECT count(*) FROM t"), ["99"]);
    assert_eq!(engine.sql("SELECT count(*) FROM (SELECT * FROM t LIMIT 30 OFFSET 80)"), ["19"]);
}

#[test]
fn pushed_filters_keep_datafusions_own_rules() {
    let values = [Some(-f64::NAN), Some(f64::NAN), Some(-0.0), Some(0.0), Some(1.0), None];
    let texts = [Some("a%"), Some("a_b"), Some("ab"), Some("a\\b"), Some("Ab"), None];
    let rows = record_batch!(("id", Int32, [1, 2, 4, 8, 16, 32])).unwrap();
    let rows = RecordBatch::try_from_iter([
        ("id", rows.column(0).clone()),
        ("f", Arc::new(arrow::array::Float64Array::from(values.to_vec()))),
        ("s", Arc::new(arrow::array::StringViewArray::from(texts.to_vec()))),
    ])
    .unwrap();
    let lake = Fixture::new().lake;
    let table =
        lake.create_table("t", TableOptions::new(Schema::from_arrow(&rows.schema()).unwrap())).unwrap();
    let engine = Engine::on(&lake);
    engine.hold("plain", table.append([rows]).unwrap().scan().read().unwrap().map(Result::unwrap).collect());
    let compared = ["<", "<=", "=", "<>", ">=", ">"].into_iter().flat_map(|operator| {
        ["0", "-0.0", "NaN", "-NaN"].map(|value| format!("f {operator} CAST('{value}' AS DOUBLE)"))
    });
    let matched =
        ["a%", "a_%", "a\\%", "a\\_%", "a%b", "%", "a\\\\%"].map(|pattern| format!("s LIKE '{pattern}'"));
    for test in compared.chain(matched).chain(["s ILIKE 'a%'".to_owned(), "f IN (0, 1, 2, 3)".to_owned()]) {
        for condition in [format!("NOT ({test}) OR id = 64"), test] {
            let through = |table| engine.sql(&format!("SELECT sum(id) FROM {table} WHERE {condition}"));
            assert_eq!(through("t"), through("datafusion.public.plain"), "{condition}");
        }
    }
}

#[test]
fn each_insert_is_one_commit_that_keeps_the_tables_rules() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (id INT PRIMARY KEY, s STRING DEFAULT 'none', at TIMESTAMP DEFAULT now())");
    let engine = Engine::on(&fixture.lake);
    assert_eq!(engine.sql("INSERT INTO t (id, at) VALUES (1, NULL), (2, NULL)"), ["2"]);
    assert_eq!(
        engine.failure("INSERT INTO t VALUES (3, 'c', NULL), (2, 'b', NULL)"),
        ErrorKind::DuplicateKey
    );
    assert!(
        engine.try_sql("INSERT INTO t (id) VALUES (3)").unwrap_err().to_string().contains("needs a value")
    );
    assert!(engine.try_sql("INSERT INTO t SELECT 9 / (2 - id), s, at FROM t").is_err());
    engine.sql("REPLACE INTO t VALUES (2, 'b', NULL), (3, 'c', NULL)");
    assert_eq!(fixture.sql("SELECT id, s FROM t ORDER BY id"), ["1 none", "2 b", "3 c"]);
    engine.sql("INSERT OVERWRITE t SELECT id + 1, s, at FROM t WHERE id > 1");
    assert_eq!(
        (fixture.sql("SELECT id, s FROM t ORDER BY id").join(","), fixture.version()),
        ("3 b,4 c".into(), 4)
    );
    fixture.assert_sound("after DataFusion's writes");
}

#[test]
fn tables_are_found_by_name_now_and_in_the_past() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS id; ALTER TABLE s.t CREATE TAG first");
    let (engine, table) = (Engine::on(&fixture.lake), fixture.lake.table("s.t").unwrap());
    let first = table.at_version(Version(2)).unwrap();
    for (name, provider) in [("newest", LakeTable::new(table)), ("pinned", LakeTable::pinned(first))] {
        engine.context.register_table(format!("datafusion.public.{name}"), Arc::new(provider)).unwrap();
    }
    let time = fixture.sql("SELECT CAST(max(committed_at) AS STRING) FROM s.t$snapshots").remove(0);
    fixture.pass_hours(1);
    fixture.sql("INSERT INTO s.t VALUES (2)");
    let total = |table: &str| engine.sql(&format!("SELECT sum(id) FROM {table}")).remove(0);
    assert_eq!(
        [total("s.t"), total("datafusion.public.newest"), total("datafusion.public.pinned")],
        ["3", "3", "1"]
    );
    for point in ["version=2", "tag=first", &format!("time={time}")] {
        assert_eq!(total(&format!(r#"s."t${point}""#)), "1");
    }
    assert_eq!(engine.failure(r#"INSERT INTO s."t$version=2" VALUES (3)"#), ErrorKind::Invalid);
    assert_eq!(engine.failure(r#"SELECT * FROM s."t$version=9""#), ErrorKind::NotFound);
    assert_eq!(engine.failure(r#"SELECT * FROM s."t$files""#), ErrorKind::Invalid);
    let listed = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'lake' AND table_type = 'BASE TABLE'";
    assert_eq!(engine.sql(listed), ["s t"]);
    fixture.script(
        "ALTER TABLE s.t ADD COLUMN v INT; ALTER TABLE s.t DROP COLUMN id; ALTER TABLE s.t ADD COLUMN id INT",
    );
    assert_eq!(engine.failure("SELECT id FROM datafusion.public.newest"), ErrorKind::Invalid);
}

#[test]
fn the_scans_of_a_statement_read_one_version() {
    let query = "SELECT sum(v) FROM (SELECT v FROM a UNION ALL SELECT v FROM b)";
    let mut raced = 0;
    for moment in 0..12 {
        let mut fixture = Fixture::new();
        fixture.script("CREATE TABLE a AS SELECT 10 AS v; CREATE TABLE b AS SELECT 0 AS v");
        let (mut rival, seen) = (fixture.reopened(), std::sync::atomic::AtomicUsize::new(0));
        let engine = Engine::on(&fixture.lake);
        fixture.interrupt(
            move |operation, _| {
                operation == Operation::Read
                    && seen.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == moment
            },
            move || rival.script("BEGIN; UPDATE a SET v = v - 1; UPDATE b SET v = v + 1; COMMIT"),
        );
        assert_eq!(engine.sql(query), ["10"], "with a commit at read {moment}");
        raced += fixture.version() - 2;
    }
    assert!(raced >= 4, "only {raced} commits fell within the statement");
}

#[test]
fn a_write_undoes_nothing_that_was_committed_after_it_read() {
    let swap = "ALTER TABLE t RENAME COLUMN a TO c; ALTER TABLE t RENAME COLUMN b TO a; ALTER TABLE t RENAME COLUMN c TO b";
    for (write, rival, expected) in [
        ("INSERT OVERWRITE", "UPDATE t SET a = 7", "1 7 2"),
        ("REPLACE INTO", "UPDATE t SET a = 7", "1 7 2"),
        ("INSERT OVERWRITE", "INSERT INTO t VALUES (2, 0, 0)", "1 11 2,2 0 0"),
        ("REPLACE INTO", swap, "1 11 2"),
    ] {
        let mut fixture = Fixture::new();
        fixture.script("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 2)");
        let engine = Engine::on(&fixture.lake);
        let outcome = engine.runtime.block_on(async {
            let statement = engine.context.sql(&format!("{write} t SELECT id, a + 10, b FROM t")).await?;
            let plan = statement.create_physical_plan().await?;
            fixture.script(rival);
            datafusion::physical_plan::collect(plan, engine.context.task_ctx()).await
        });
        let found = fixture.sql("SELECT * FROM t ORDER BY id").join(",");
        assert_eq!(
            (found.as_str(), outcome.is_ok()),
            (expected, expected.contains("11")),
            "{write}, {rival}"
        );
    }
}

#[test]
fn a_value_that_no_row_has_any_more_fails_no_cast() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t AS SELECT * FROM (VALUES (1, DATE '2020-01-01'), (9000000000, DATE '9999-12-31')) v(n, day)");
    fixture.sql("DELETE FROM t WHERE n > 1");
    assert_eq!(
        Engine::on(&fixture.lake).sql("SELECT n FROM t WHERE day < now() AND CAST(n AS INT) + 1 > 0"),
        ["1"]
    );
}
