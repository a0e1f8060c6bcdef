//! Quality rules.

use fastrand::Rng;
use lakebed_format::store::Operation;

use super::settle;
use crate::fixture::Fixture;

/// The rule, its state, and the rows that it has checked and failed.
fn check(lake: &mut Fixture, table: &str) -> Vec<String> {
    let without_version = |row: String| row.rsplit_once(' ').unwrap().0.to_owned();
    lake.sql(&format!("CHECK TABLE {table}")).into_iter().map(without_version).collect()
}

fn orders() -> Fixture {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE TABLE customers (id INT); INSERT INTO customers VALUES (1), (NULL);
         CREATE TABLE orders (id INT, customer INT, amount INT, at TIMESTAMPTZ);
         INSERT INTO orders VALUES (1, 1, 5, now()), (1, 2, -1, NULL), (NULL, NULL, NULL, NULL), (NULL, 1, 0, NULL)",
    );
    lake
}

#[test]
fn each_kind_of_rule_counts_the_rows_that_its_query_gives() {
    let (mut lake, mut expected) = (orders(), Vec::new());
    let tests = [
        ("NOT NULL (id)", "WARNED 4 2"),
        ("UNIQUE (id)", "WARNED 4 2"),
        ("CHECK (orders.amount > 0)", "WARNED 4 2"),
        ("REFERENCES (customer) customers (id)", "WARNED 4 1"),
        ("AS SELECT id FROM orders GROUP BY id", "WARNED 4 2"),
        ("FRESHNESS (at, '1 hour')", "PASSED 4 0"),
        ("ROW COUNT BETWEEN 5 AND 9", "WARNED 4 1"),
        ("CHECK (amount > 0) THRESHOLD 50 PERCENT", "PASSED 4 2"),
        ("NOT NULL (customer, at) THRESHOLD 2", "WARNED 4 3"),
    ];
    for (number, (test, result)) in tests.iter().enumerate() {
        lake.sql(&format!("CREATE QUALITY RULE r{number} ON TABLE orders {test} SEVERITY WARN"));
        expected.push(format!("r{number} {result}"));
    }
    assert_eq!(check(&mut lake, "orders"), expected);
    let version = lake.version();
    lake.script("UPDATE orders SET amount = 1; INSERT INTO customers VALUES (2)");
    let queries = lake
        .sql("SELECT rows_failed, failed_rows_query FROM system.tasks.quality WHERE failed_rows_query <> ''");
    assert_eq!(queries.len(), 7);
    for (count, query) in queries.iter().map(|row| row.split_once(' ').unwrap()) {
        assert_eq!(lake.sql(query).len().to_string(), count, "{query}");
    }
    assert_eq!(check(&mut lake, &format!("orders VERSION AS OF {version}")), expected);
    lake.pass_hours(2);
    assert_eq!(check(&mut lake, "orders")[5], "r5 WARNED 4 4");
}

/// A table `shop.t` of the ids 1 to 3 and some objects around it, in a session that is nine hours ahead of UTC.
fn shop() -> Fixture {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE SCHEMA shop; CREATE SCHEMA lists; SET timezone = 'Asia/Tokyo';
         USE lists; CREATE TABLE known AS SELECT 2 AS id; CREATE VIEW listed (n) AS SELECT id FROM known;
         USE shop; CREATE TABLE known AS SELECT 1 AS id; CREATE VIEW twice AS SELECT n FROM lists.listed l;
         CREATE FUNCTION is_small(n) AS n < 2;
         CREATE TABLE t (id INT, at TIMESTAMPTZ);
         INSERT INTO t VALUES (1, '2000-01-01 23:00:00'), (2, '2000-01-02 01:00:00'), (3, now() + INTERVAL '1 hour')",
    );
    lake
}

/// Checks a rule with `test` on `t`, and returns its `failed_rows_query`.
fn failed_rows_query(lake: &mut Fixture, test: &str) -> String {
    lake.sql(&format!("CREATE QUALITY RULE r ON TABLE t {test} SEVERITY WARN"));
    assert!(!check(lake, "t")[0].contains("ERROR"), "{test}");
    lake.sql("SELECT failed_rows_query FROM system.tasks.quality").remove(0)
}

#[test]
fn the_query_of_failed_rows_gives_them_later_in_another_schema_and_zone() {
    let tests = [
        ("CHECK (id IN (SELECT id FROM known))", "2 3", false),
        ("CHECK (EXISTS (FROM shop.known WHERE known.id = t.id))", "2 3", false),
        ("CHECK (id NOT IN (SELECT n FROM twice))", "2", false),
        ("CHECK (at <= now())", "3", false),
        ("CHECK (at < TIMESTAMPTZ '2000-01-02 00:00:00+09:00')", "2 3", false),
        ("CHECK (at > now() - INTERVAL '1 day')", "1 2", true),
        ("CHECK (at < '2000-01-02')", "2 3", true),
        ("CHECK (CAST(at AS DATE) <> DATE '2000-01-02')", "2", true),
        ("CHECK (id > 1 OR current_schema() <> 'shop' OR current_date < DATE '2000-01-01')", "1", false),
        ("AS SELECT id /* größe */ FROM t\nJOIN known k USING (id)", "1", false),
        ("AS SELECT listed.n FROM lists.listed", "2", false),
        ("AS WITH known AS (SELECT id + 2 AS id FROM known), t AS (FROM known) FROM t", "3", false),
        ("AS WITH a AS (FROM known), known AS (SELECT 3 AS id) FROM a", "1", false),
        ("AS SELECT id FROM (WITH known AS (SELECT 3 AS id) FROM known) UNION ALL FROM known", "1 3", false),
        (
            "AS WITH RECURSIVE t (n) AS (FROM known UNION ALL SELECT n + 1 FROM t WHERE n < 2) FROM t",
            "1 2",
            false,
        ),
    ];
    for (test, expected, needs_zone) in tests {
        let mut lake = shop();
        let query = failed_rows_query(&mut lake, test);
        assert_eq!(query.starts_with("SET timezone"), needs_zone, "{test}: {query}");
        lake.script(
            "DELETE FROM t; UPDATE known SET id = 7; UPDATE lists.known SET id = 8;
             CREATE OR REPLACE VIEW twice AS SELECT 9 AS n",
        );
        lake.pass_hours(2);
        let mut elsewhere = lake.reopened();
        let rows = query.split(';').map(|statement| elsewhere.sql(statement)).last().unwrap();
        let mut ids = Vec::from_iter(rows.iter().filter_map(|row| row.split(' ').next()));
        ids.sort_unstable();
        assert_eq!(ids.join(" "), expected, "{test}: {query}");
    }
}

#[test]
fn there_is_no_query_of_failed_rows_that_cannot_be_had_again() {
    let tests = [
        "CHECK (random() < 0.5)",
        "CHECK (is_small(id))",
        "CHECK (at < now(3))",
        "AS FROM t TABLESAMPLE (50 PERCENT)",
        "AS FROM information_schema.tables",
        &format!("AS FROM table_changes('t', {})", shop().version() - 1),
        "AS FROM t TIMESTAMP AS OF now()",
    ];
    for test in tests {
        assert_eq!(failed_rows_query(&mut shop(), test), "NULL", "{test}");
    }
    for change in ["DELETE FROM t WHERE id = 3", "DELETE FROM known"] {
        let mut lake = shop();
        lake.sql("CREATE QUALITY RULE r ON TABLE t REFERENCES (id) known (id) SEVERITY WARN");
        lake.script(&format!("BEGIN; {change}; CHECK TABLE t; ROLLBACK"));
        assert_eq!(lake.sql("SELECT failed_rows_query FROM system.tasks.quality"), ["NULL"], "{change}");
    }
}

#[test]
fn a_check_of_no_rows_shows_as_that() {
    let mut lake = Fixture::new();
    lake.script("CREATE TABLE t (n INT); CREATE QUALITY RULE r ON TABLE t NOT NULL (n)");
    assert_eq!(check(&mut lake, "t"), ["r NO_ROWS 0 0"]);
}

#[test]
fn a_failed_check_stops_a_publication_and_its_result_outlasts_the_rollback() {
    let mut lake = orders();
    lake.script("CREATE TABLE shown LIKE orders; CREATE QUALITY RULE ids ON TABLE shown NOT NULL (id)");
    lake.sql("CREATE TASK publish AS $$ INSERT INTO shown SELECT * FROM orders; CHECK TABLE shown $$");
    assert!(lake.refusal("EXECUTE TASK publish").contains("fails 1 quality rule: ids (2 of 4 rows failed)"));
    assert_eq!(lake.sql("SELECT count(*) FROM shown"), ["0"]);
    lake.script("DELETE FROM orders WHERE id IS NULL; EXECUTE TASK publish; CHECK TABLE shown");
    let results =
        lake.sql("SELECT state, rows_checked, version IS NULL FROM system.tasks.quality ORDER BY time");
    assert_eq!(results, ["FAILED 4 true", "PASSED 2 true", "PASSED 2 false"]);
}

#[test]
fn a_rule_stays_with_its_table_through_a_replacement_a_swap_and_a_rename() {
    let mut lake = Fixture::new();
    lake.script("CREATE TABLE t (n INT); CREATE QUALITY RULE r ON TABLE t CHECK (t.n > 0) SEVERITY WARN");
    lake.sql("ALTER TABLE t RENAME TO u");
    assert_eq!(check(&mut lake, "u"), ["r NO_ROWS 0 0"]);
    lake.script("ALTER TABLE u RENAME TO t; CREATE OR REPLACE TABLE t AS SELECT -1 AS n");
    assert_eq!(check(&mut lake, "t"), ["r WARNED 1 1"]);
    lake.script("CREATE TABLE other AS SELECT 1 AS n; ALTER TABLE t SWAP WITH other");
    assert_eq!(check(&mut lake, "t"), ["r PASSED 1 0"]);
    lake.script("DROP TABLE t; CREATE TABLE t AS SELECT 0 AS n; ALTER TABLE t RENAME TO v");
    assert_eq!(check(&mut lake, "v"), ["r WARNED 1 1"]);
    lake.sql("CREATE OR REPLACE TABLE v AS SELECT 1 AS m");
    assert_eq!(check(&mut lake, "v"), ["r ERROR NULL NULL"]);
    lake.sql("ALTER QUALITY RULE r SET SEVERITY = ERROR");
    assert!(lake.refusal("CHECK TABLE v").contains("column"));
}

#[test]
fn racing_runners_record_a_scheduled_check_once() {
    let mut lake = orders();
    lake.sql("CREATE QUALITY RULE r ON TABLE orders UNIQUE (id) SCHEDULE = '1 hour'");
    let (mut first, mut second) = (lake.scheduler(), lake.scheduler());
    settle(&mut first);
    lake.pass_hours(3);
    lake.interrupt(|operation, _| operation == Operation::Put, move || settle(&mut second));
    settle(&mut first);
    assert_eq!(lake.sql("SELECT state, rows_failed FROM system.tasks.quality"), ["FAILED 2"]);
}

#[test]
fn counting_the_changes_gives_what_counting_all_rows_does() {
    let mut partial_scans = 0;
    for seed in 0..4 {
        let (mut lake, mut rng, mut rows) = (Fixture::new(), Rng::with_seed(seed), Vec::<Option<i64>>::new());
        lake.script(
            "CREATE TABLE t (n BIGINT, word STRING); CREATE QUALITY RULE a ON TABLE t NOT NULL (n) SEVERITY WARN;
             CREATE QUALITY RULE b ON TABLE t CHECK (n % 3 <> 0) SEVERITY WARN;
             CREATE QUALITY RULE c ON TABLE t UNIQUE (n) SEVERITY WARN",
        );
        let mut past = vec![(lake.version(), rows.clone())];
        for step in 0..25 {
            let (number, choice) = (rng.i64(0..40), if step < 2 { 0 } else { rng.u8(..9) });
            match choice {
                0..3 => {
                    lake.sql(&format!(
                        "INSERT INTO t (n) SELECT nullif(id, {number}) FROM range({number}, {number} + 9)"
                    ));
                    rows.extend((number..number + 9).map(|n| (n != number).then_some(n)));
                }
                3 => {
                    lake.sql(&format!("DELETE FROM t WHERE n = {number} OR (n IS NULL AND {number} < 9)"));
                    rows.retain(|n| n.map_or(number >= 9, |n| n != number));
                }
                4 | 5 => {
                    lake.sql(&format!("UPDATE t SET n = n + 1 WHERE n BETWEEN {number} AND {number} + 2"));
                    rows.iter_mut()
                        .flatten()
                        .filter(|n| (number..=number + 2).contains(n))
                        .for_each(|n| *n += 1);
                }
                6 => drop(lake.sql("OPTIMIZE t")),
                7 => {
                    let (version, then) = past[past.len() - 1 - rng.usize(..2)].clone();
                    lake.sql(&format!("RESTORE TABLE t TO VERSION AS OF {version}"));
                    rows = then;
                }
                _ => lake.script("BEGIN; INSERT INTO t (n) VALUES (NULL), (3); CHECK TABLE t; ROLLBACK"),
            }
            past.push((lake.version(), rows.clone()));
            let count = |fails: &dyn Fn(&Option<i64>) -> bool| {
                format!("{} {}", rows.len(), rows.iter().filter(|n| fails(n)).count())
            };
            let expected = [
                count(&|n| n.is_none()),
                count(&|n| n.is_some_and(|n| n % 3 == 0)),
                count(&|n| n.is_some() && rows.iter().filter(|other| *other == n).count() > 1),
            ];
            if rng.u8(..4) > 0 {
                let found = check(&mut lake, "t");
                let counts = Vec::from_iter(found.iter().map(|row| row.splitn(3, ' ').last().unwrap()));
                assert_eq!(counts, expected, "seed {seed}, step {step}");
            }
        }
        partial_scans += lake
            .sql("SELECT 1 FROM system.tasks.quality WHERE rows_scanned BETWEEN 1 AND rows_checked - 1")
            .len();
    }
    assert!(partial_scans > 20, "{partial_scans}");
}

#[test]
fn a_count_is_not_kept_where_it_can_change_while_the_rows_do_not() {
    let mut lake = Fixture::new();
    lake.script(
        "CREATE TABLE t AS SELECT now() AS at, 1 AS n; CREATE TABLE allowed AS SELECT 1 AS n; CREATE FUNCTION fits(n) AS n = 1;
         CREATE QUALITY RULE a ON TABLE t CHECK (at > now() - INTERVAL 1 HOUR) SEVERITY WARN;
         CREATE QUALITY RULE b ON TABLE t CHECK (n IN (SELECT n FROM allowed)) SEVERITY WARN;
         CREATE QUALITY RULE c ON TABLE t CHECK (fits(n)) SEVERITY WARN",
    );
    assert_eq!(check(&mut lake, "t"), ["a PASSED 1 0", "b PASSED 1 0", "c PASSED 1 0"]);
    lake.pass_hours(2);
    lake.script("DELETE FROM allowed; CREATE OR REPLACE FUNCTION fits(n) AS n = 2");
    assert_eq!(check(&mut lake, "t"), ["a WARNED 1 1", "b WARNED 1 1", "c WARNED 1 1"]);
}

#[test]
fn a_check_of_uncommitted_rows_is_not_what_is_known_of_the_table() {
    let mut lake = orders();
    lake.script(
        "CREATE QUALITY RULE own ON TABLE orders NOT NULL (id) SEVERITY WARN;
         CREATE QUALITY RULE other ON TABLE orders REFERENCES (customer) customers (id) SEVERITY WARN;
         CHECK TABLE orders",
    );
    let standing = "SELECT last_state FROM (SHOW QUALITY RULES) ORDER BY name";
    for mend in ["DELETE FROM orders WHERE id IS NULL", "INSERT INTO customers VALUES (2)"] {
        lake.script(&format!("BEGIN; {mend}"));
        assert!(check(&mut lake, "orders").concat().contains("PASSED"));
        lake.sql("ROLLBACK");
        assert_eq!(lake.sql(standing), ["WARNED", "WARNED"], "{mend}");
    }
    lake.script("DELETE FROM orders WHERE id IS NULL OR customer = 2; BEGIN; CHECK TABLE orders; ROLLBACK");
    assert_eq!(lake.sql(standing), ["PASSED", "PASSED"]);
}

#[test]
fn a_time_in_the_far_future_does_not_keep_a_table_fresh() {
    let mut lake = orders();
    lake.script(
        "CREATE QUALITY RULE r ON TABLE orders FRESHNESS (at, '1 hour') SEVERITY WARN;
         UPDATE orders SET at = '2999-01-01'",
    );
    assert_eq!(check(&mut lake, "orders"), ["r WARNED 4 4"]);
}
