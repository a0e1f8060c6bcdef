//! What happens when transactions meet.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use arrow::array::record_batch;
use lakebed_format::store::{Fault, Operation};
use lakebed_table::{ErrorKind, Lake};

use crate::fixture::Fixture;

const MERGE_BY_VALUE: &str =
    "MERGE INTO plain USING (VALUES (9)) s(n) ON v = n WHEN NOT MATCHED THEN INSERT VALUES (9, n)";

#[test]
fn pairs_of_statements_conflict_as_the_specification_says() {
    let merge_by_key = |table, key| {
        format!(
            "MERGE INTO {table} USING (VALUES ({key})) s(n) ON k = n WHEN NOT MATCHED THEN INSERT VALUES (n, 0)"
        )
    };
    for (first, second, conflicts) in [
        ("UPSERT INTO keyed VALUES (9, 1)", "UPSERT INTO keyed VALUES (9, 2)", true),
        ("UPSERT INTO keyed VALUES (8, 1)", "UPSERT INTO keyed VALUES (9, 2)", false),
        ("INSERT INTO keyed VALUES (9, 1)", "UPDATE keyed SET k = 9 WHERE k = 1", true),
        ("UPSERT INTO unchecked VALUES (9, 1)", "INSERT INTO unchecked VALUES (9, 2)", false),
        ("INSERT INTO unchecked VALUES (9, 2)", "UPSERT INTO unchecked VALUES (9, 1)", true),
        ("DELETE FROM plain WHERE k = 1", "UPDATE plain SET v = 0 WHERE k = 1", true),
        ("DELETE FROM plain WHERE k = 1", "UPDATE plain SET v = 0 WHERE k = 2", false),
        ("DELETE FROM plain WHERE k < 2", "DELETE FROM plain WHERE k >= 2", false),
        ("UPDATE plain SET v = 0 WHERE k = 1", "TRUNCATE plain", true),
        ("TRUNCATE plain", "DELETE FROM plain WHERE k = 1", true),
        ("INSERT INTO plain VALUES (9, 9)", "TRUNCATE plain", false),
        ("TRUNCATE keyed", "INSERT INTO keyed VALUES (9, 9)", false),
        (MERGE_BY_VALUE, MERGE_BY_VALUE, true),
        ("INSERT INTO plain VALUES (9, 9)", MERGE_BY_VALUE, true),
        (&merge_by_key("keyed", 8), &merge_by_key("keyed", 9), false),
        (&merge_by_key("unchecked", 9), &merge_by_key("unchecked", 9), true),
        ("INSERT OVERWRITE parts VALUES (7, 1)", "INSERT OVERWRITE parts VALUES (7, 2)", true),
        ("INSERT OVERWRITE parts VALUES (7, 1)", "INSERT OVERWRITE parts VALUES (8, 2)", false),
        ("ALTER TABLE plain ADD PRIMARY KEY (k)", "INSERT INTO plain VALUES (1, 1)", true),
        ("INSERT INTO plain VALUES (1, 1)", "ALTER TABLE plain ADD PRIMARY KEY (k)", true),
        (
            "ALTER TABLE keyed SET PROPERTIES ('sequence_column' = 'v')",
            "UPSERT INTO keyed VALUES (1, -1)",
            true,
        ),
        (
            "ALTER TABLE keyed ALTER k TYPE BIGINT, DROP v, ADD w INT",
            "UPSERT INTO keyed VALUES (1, 1)",
            false,
        ),
        ("ALTER TABLE parts SET PARTITIONED BY (v), DROP k", "INSERT INTO parts VALUES (1, 1)", false),
        ("ALTER TABLE plain ADD a INT", "ALTER TABLE plain ADD b INT", true),
        ("DROP TABLE plain", "DELETE FROM plain WHERE k = 1", true),
    ] {
        let mut fixture = Fixture::new();
        for (name, clauses) in [
            ("plain", ""),
            ("keyed", "PRIMARY KEY (k)"),
            ("unchecked", "PRIMARY KEY (k) DISABLE"),
            ("parts", "PARTITIONED BY (k)"),
        ] {
            fixture
                .sql(&format!("CREATE TABLE {name} (k INT, v INT) {clauses} AS SELECT id, id FROM range(4)"));
        }
        let mut other = fixture.reopened();
        for statement in ["BEGIN", second] {
            other.sql(statement);
        }
        fixture.sql(first);
        let outcome = other.try_sql("COMMIT").map_err(|error| error.kind());
        assert_eq!(outcome.err(), conflicts.then_some(ErrorKind::Conflict), "{first}; {second}");
        for name in fixture.sql("SHOW TABLES") {
            assert_eq!(
                fixture.sql(&format!("SELECT * FROM {name}")).len() as u64,
                fixture.lake.table(&*name).unwrap().totals().unwrap().rows
            );
        }
    }
}

#[test]
fn a_transaction_conflicts_with_changes_to_what_it_has_read_of_a_table_that_it_writes() {
    let insert_if_absent =
        |k| format!("INSERT INTO t SELECT {k}, 0 WHERE NOT EXISTS (SELECT 1 FROM t WHERE k = {k})");
    let replace = "CREATE OR REPLACE TABLE t AS SELECT * FROM t WHERE v < 100";
    for (rival, ours, conflicts) in [
        ("INSERT INTO t VALUES (9, 9)", replace, true),
        ("DELETE FROM t WHERE k = 1", replace, true),
        ("INSERT INTO t VALUES (9, 900)", replace, false),
        ("INSERT INTO t VALUES (9, 9)", "INSERT OVERWRITE t SELECT * FROM t", true),
        ("INSERT INTO t VALUES (9, 9)", "INSERT INTO t SELECT count(*) + 20, 0 FROM t$files", true),
        (
            "INSERT INTO t VALUES (9, 9)",
            "INSERT INTO t SELECT count(*) + 20, 0 FROM table_changes('t', 1)",
            true,
        ),
        (&insert_if_absent(9), &insert_if_absent(9), true),
        (&insert_if_absent(8), &insert_if_absent(9), false),
        ("INSERT INTO t VALUES (9, 9)", "INSERT INTO t SELECT max(k) + 1, 0 FROM t", true),
        ("UPDATE t SET v = 7 WHERE k = 1", "SELECT v FROM t WHERE k = 1; INSERT INTO t VALUES (9, 1)", true),
        ("UPDATE t SET v = 7 WHERE k = 2", "SELECT v FROM t WHERE k = 1; INSERT INTO t VALUES (9, 1)", false),
        ("INSERT INTO t VALUES (9, 9)", "SELECT count(*) FROM t; INSERT INTO t VALUES (8, 8)", true),
        // Statistics cannot tell what this filter accepts.
        ("INSERT INTO t VALUES (9, 9)", "DELETE FROM t WHERE k % 2 = 1", true),
        ("INSERT INTO t VALUES (8, 8)", "DELETE FROM t WHERE k % 2 = 1", false),
        ("UPDATE t SET v = 7 WHERE k = 1", "UPDATE t SET v = 7 WHERE k = 2", false),
        ("INSERT INTO t VALUES (9, 9)", "INSERT INTO t VALUES (9, 9)", false),
        ("OPTIMIZE t", replace, false),
        ("INSERT INTO t VALUES (9, 9)", "CREATE TABLE u AS SELECT * FROM t", false),
    ] {
        let mut fixture = Fixture::new();
        fixture.script(
            "CREATE TABLE t (k INT, v INT); INSERT INTO t VALUES (0, 0), (1, 1); INSERT INTO t VALUES (2, 2)",
        );
        let mut other = fixture.reopened();
        other.script(&format!("BEGIN; {ours}"));
        fixture.sql(rival);
        let outcome = other.try_sql("COMMIT").map_err(|error| error.kind());
        assert_eq!(outcome.err(), conflicts.then_some(ErrorKind::Conflict), "{rival}; {ours}");
    }
}

#[test]
fn a_read_through_a_join_conflicts_only_with_rows_that_the_join_would_have_picked() {
    // Each picks the rows of t whose k is 1 or 7, and at first there is none with 7.
    let statements = [
        "UPDATE t SET v = 50 FROM s WHERE t.k = s.k",
        "UPDATE t SET v = 50 FROM s WHERE t.k >= s.k AND t.k <= s.k",
        "UPDATE t SET v = 50 WHERE k IN (SELECT k FROM s)",
        "UPDATE t SET v = 50 WHERE k IN (SELECT k FROM s) OR v < 0",
        "UPDATE t SET v = 50 WHERE k IN (SELECT k FROM s ORDER BY k LIMIT 2)",
        "UPDATE t SET v = 50 WHERE k IN (SELECT max(k) FROM s GROUP BY k)",
        "UPDATE t SET v = 50 FROM range(100) r, s WHERE t.k = r.id AND r.id + 1 = s.k + 1",
        "DELETE FROM t WHERE EXISTS (SELECT 1 FROM s WHERE s.k = t.k)",
        "DELETE FROM t WHERE k NOT IN (SELECT id FROM range(20) WHERE id <> 1 AND id <> 7)",
        "INSERT INTO t SELECT k, 0 FROM s WHERE NOT EXISTS (SELECT 1 FROM t WHERE t.k = s.k)",
        "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 50",
        "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (k, 0)",
    ];
    let rivals = [
        ("UPDATE t SET v = 60 WHERE k = 2", false),
        ("UPDATE t SET v = 60 WHERE k IN (SELECT k + 1 FROM s)", false),
        ("INSERT INTO t VALUES (8, 8)", false),
        ("INSERT INTO t VALUES (7, 7)", true),
        ("UPDATE t SET k = 7 WHERE k = 2", true),
        ("DELETE FROM t WHERE k = 1", true),
    ];
    let self_join = "UPDATE t SET v = 50 FROM t AS u WHERE t.k = u.v + 1";
    let pairs = statements.iter().flat_map(|ours| rivals.map(|(rival, conflicts)| (*ours, rival, conflicts)));
    // The two new rows match no old row, but each other.
    for (ours, rival, conflicts) in
        pairs.chain([(self_join, "INSERT INTO t VALUES (31, 90), (70, 30)", true)])
    {
        let mut fixture = Fixture::new();
        fixture.script(
            "CREATE TABLE t AS SELECT id AS k, id AS v FROM range(4);
             CREATE TABLE s (k BIGINT); INSERT INTO s VALUES (1), (7)",
        );
        let mut other = fixture.reopened();
        other.script(&format!("BEGIN; {ours}"));
        fixture.sql(rival);
        let outcome = other.try_sql("COMMIT").map_err(|error| error.kind());
        assert_eq!(outcome.err(), conflicts.then_some(ErrorKind::Conflict), "{rival}; {ours}");
    }
}

#[test]
fn a_statement_whose_read_is_overtaken_runs_again_on_the_new_rows() {
    for (statement, expected) in [
        ("CREATE OR REPLACE TABLE t AS SELECT k * 10 AS k FROM t", ["10", "20"]),
        ("INSERT INTO t SELECT 2 WHERE NOT EXISTS (SELECT 1 FROM t WHERE k = 2)", ["1", "2"]),
    ] {
        let mut fixture = Fixture::new();
        fixture.sql("CREATE TABLE t AS SELECT 1 AS k");
        let mut rival = fixture.reopened();
        fixture.interrupt(
            |operation, _| operation == Operation::Put,
            move || rival.script("INSERT INTO t VALUES (2)"),
        );
        fixture.sql(statement);
        assert_eq!(fixture.sql("SELECT k FROM t ORDER BY k"), expected, "{statement}");
    }
}

#[test]
fn a_statement_that_loses_a_race_runs_again() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (k INT PRIMARY KEY, v INT)");
    let (rival, puts) = (std::sync::Mutex::new(fixture.reopened()), AtomicUsize::new(0));
    fixture.store.inject(move |operation, _| {
        if operation == Operation::Put && puts.fetch_add(1, Ordering::Relaxed) == 0 {
            rival.lock().unwrap().sql("UPSERT INTO t VALUES (1, 1)");
        }
        None
    });
    fixture.sql("UPSERT INTO t VALUES (1, 2)");
    assert_eq!(fixture.sql("SELECT * FROM t"), ["1 2"]);
}

#[test]
fn a_slow_writer_gets_through_between_quick_ones() {
    let folder = tempfile::tempdir().unwrap();
    let session = || lakebed_sql::Session::new(Lake::open(folder.path()).unwrap());
    session().execute("CREATE TABLE t PRIMARY KEY (id) AS SELECT id, 0 AS v FROM range(100)").unwrap();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut quick = session();
                while !is_over.load(Ordering::Relaxed) {
                    quick.execute("UPSERT INTO t VALUES (1, 1)").unwrap();
                }
            });
        }
        let (lake, mut attempts) = (Lake::open(folder.path()).unwrap(), 0);
        let outcome = lake.transact(|transaction| {
            attempts += 1;
            transaction.upsert("t", [record_batch!(("id", Int64, [1]), ("v", Int64, [2])).unwrap()])?;
            // It is as slow as a rival's commit, wherever one may come.
            let began = lake.snapshot()?.version();
            for _ in (0..300).take_while(|_| lake.snapshot().unwrap().version() == began) {
                std::thread::park_timeout(std::time::Duration::from_millis(1));
            }
            Ok(())
        });
        is_over.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok() && attempts < 10, "{attempts} attempts: {outcome:?}");
    });
}

#[test]
fn waiting_threads_share_a_record_and_keep_their_own_outcomes() {
    const THREADS: usize = 8;
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (k INT PRIMARY KEY)");
    let ready = Arc::new(Barrier::new(THREADS));
    // The first put is slow, and every reply is lost once.
    let puts = AtomicUsize::new(0);
    fixture.store.inject(move |operation, _| {
        let number = (operation == Operation::Put).then(|| puts.fetch_add(1, Ordering::Relaxed))?;
        std::thread::park_timeout(std::time::Duration::from_millis(if number == 0 { 300 } else { 0 }));
        number.is_multiple_of(2).then_some(Fault::LostReply)
    });
    let (lake, ready) = (&fixture.lake, &ready);
    let commit = |thread: usize| {
        let mut transaction = lake.begin().unwrap();
        transaction.append("t", [record_batch!(("k", Int32, [thread.max(1) as i32])).unwrap()]).unwrap();
        ready.wait();
        transaction.commit().map(|snapshot| snapshot.version().0).map_err(|error| error.kind())
    };
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || commit(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.unwrap_or(u64::MAX));
    assert_eq!(outcomes, (2..=8).map(Ok).chain([Err(ErrorKind::Conflict)]).collect::<Vec<_>>());
    assert!(fixture.store.paths().iter().filter(|path| path.starts_with("log/")).count() < THREADS);
    assert_eq!(fixture.reopened().sql("SELECT count(*), count(DISTINCT k) FROM t VERSION AS OF 5"), ["4 4"]);
}
