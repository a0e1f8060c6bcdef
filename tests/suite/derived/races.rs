//! Consumers and refreshes that race, are killed, or lose a reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::store::{Fault, Operation};
use lakebed_table::ErrorKind;

use super::{last_refresh, sorted};
use crate::fixture::Fixture;

const CONSUME: &str = "INSERT INTO sink SELECT * FROM s";
const REFRESH: &str = "REFRESH DYNAMIC TABLE totals";

fn pipeline() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (k INT, v INT) PROPERTIES ('data_retention_days' = 0, 'vacuum.grace' = 0);
        CREATE TABLE sink LIKE t; CREATE TABLE STREAM s ON TABLE t;
        CREATE DYNAMIC TABLE clean PROPERTIES ('max_inline_size' = 0) AS SELECT * FROM t WHERE v > 0;
        CREATE DYNAMIC TABLE totals REFRESH INTERVAL 1 HOUR AS SELECT k, sum(v) FROM clean GROUP BY k;
        INSERT INTO t VALUES (1, 1), (1, 2), (2, 0)",
    );
    fixture
}

#[track_caller]
fn assert_once(fixture: &mut Fixture, context: &str) {
    fixture.script(&format!("{CONSUME}; {REFRESH}"));
    assert_eq!(sorted(fixture, "SELECT * FROM sink"), sorted(fixture, "SELECT * FROM t"), "{context}");
    assert_eq!(
        sorted(fixture, "SELECT * FROM totals"),
        sorted(fixture, "SELECT k, sum(v) FROM t WHERE v > 0 GROUP BY k"),
        "{context}"
    );
    fixture.assert_sound(context);
}

fn is_commit(operation: Operation, path: &str) -> bool {
    !matches!(operation, Operation::Read | Operation::List) && path.starts_with("log/")
}

#[test]
fn a_consumer_or_a_refresh_that_stops_anywhere_loses_and_repeats_nothing() {
    let start = pipeline();
    for (statement, is_killed) in [(CONSUME, true), (CONSUME, false), (REFRESH, true), (REFRESH, false)] {
        for (failing, fault) in
            (0..).flat_map(|failing| [(failing, Fault::Fail), (failing, Fault::LostReply)])
        {
            let (mut fixture, operations) = (start.copied(), Arc::new(AtomicUsize::new(0)));
            let counter = operations.clone();
            fixture.store.inject(move |operation, _| {
                let is_write = !matches!(operation, Operation::Read | Operation::List);
                let number = counter.fetch_add(usize::from(is_write), Ordering::Relaxed);
                if is_write && number == failing {
                    Some(fault)
                } else {
                    (is_killed && number > failing).then_some(Fault::Fail)
                }
            });
            let outcome = fixture.try_sql(statement);
            fixture.store.inject(|_, _| None);
            fixture.store.crash();
            assert_once(&mut fixture.reopened(), &format!("{statement}, operation {failing}: {outcome:?}"));
            if operations.load(Ordering::Relaxed) <= failing {
                assert!(failing > 0 && outcome.is_ok());
                break;
            }
        }
    }
}

#[test]
fn whatever_commits_just_before_a_consumer_or_a_refresh_each_change_counts_once() {
    let rivals = [
        CONSUME,
        REFRESH,
        "REFRESH DYNAMIC TABLE clean",
        "OPTIMIZE t; OPTIMIZE clean; MAINTAIN; VACUUM",
        "ALTER DYNAMIC TABLE totals SUSPEND",
    ];
    for (statement, rival) in
        [CONSUME, REFRESH].into_iter().flat_map(|statement| rivals.map(|rival| (statement, rival)))
    {
        let mut fixture = pipeline();
        let mut other = fixture.reopened();
        fixture.interrupt(is_commit, move || {
            other.script(&format!("INSERT INTO t VALUES (1, 4); {rival}; INSERT INTO t VALUES (3, 8)"))
        });
        fixture.sql(statement);
        assert_once(&mut fixture, &format!("{statement} after {rival}"));
    }
}

#[test]
fn of_two_transactions_that_consume_a_stream_the_second_fails() {
    let mut first = pipeline();
    let mut second = first.reopened();
    [&mut first, &mut second].into_iter().for_each(|fixture| fixture.script(&format!("BEGIN; {CONSUME}")));
    first.sql("COMMIT");
    assert_eq!(second.failure("COMMIT"), ErrorKind::Conflict);
    assert_once(&mut second, "");
}

#[test]
fn a_chain_reads_its_tables_at_one_version() {
    let mut fixture = pipeline();
    fixture.sql("CREATE DYNAMIC TABLE unseen AS SELECT * FROM t WHERE v > 0 EXCEPT SELECT * FROM clean");
    let mut other = fixture.reopened();
    fixture.interrupt(is_commit, move || drop(other.sql("INSERT INTO t VALUES (5, 5)")));
    fixture.sql("REFRESH DYNAMIC TABLE unseen");
    assert_eq!(fixture.sql("SELECT (SELECT count(*) FROM unseen), (SELECT count(*) FROM clean)"), ["0 2"]);
}

#[test]
fn vacuum_keeps_what_a_consumer_needs_up_to_the_lag() {
    let mut fixture = pipeline();
    fixture.script("INSERT INTO t VALUES (7, 7); OPTIMIZE t");
    fixture.pass_hours(13 * 24);
    fixture.sql("VACUUM");
    assert_once(&mut fixture, "within the lag");
    // A table that nobody writes leaves nobody behind.
    fixture.pass_hours(30 * 24);
    fixture.script("VACUUM; INSERT INTO t VALUES (8, 8); VACUUM");
    assert_once(&mut fixture, "after a quiet month");
    assert_eq!(last_refresh(&mut fixture, "clean"), "INCREMENTAL");
    fixture.sql("DELETE FROM t WHERE k = 8");
    fixture.pass_hours(15 * 24);
    fixture.script(&format!("VACUUM; {REFRESH}"));
    let error = fixture.try_sql(CONSUME).unwrap_err();
    assert!(error.kind() == ErrorKind::Expired && error.to_string().contains("stream s is stale"), "{error}");
    assert!(last_refresh(&mut fixture, "clean").starts_with("FULL: the changes of t are past"));
    assert_eq!(sorted(&mut fixture, "SELECT * FROM totals"), ["1 3", "7 7"]);
}

#[test]
fn a_stream_that_is_created_beside_a_vacuum_is_not_stale() {
    const CREATE: &str = "CREATE TABLE STREAM late ON TABLE sink";
    for (statement, rival) in [
        (CREATE, "INSERT INTO sink VALUES (1, 1); VACUUM"),
        ("VACUUM", "CREATE TABLE STREAM late ON TABLE kept VERSION AS OF 7"),
    ] {
        let mut fixture = pipeline();
        fixture.script("CREATE TABLE kept AS SELECT 1 AS x; INSERT INTO kept VALUES (2)");
        let mut other = fixture.reopened();
        fixture.pass_hours(48);
        let rival = format!("ALTER TABLE kept SET PROPERTIES ('data_retention_days' = 9); {rival}");
        fixture.interrupt(is_commit, move || other.script(&rival));
        fixture.sql(statement);
        assert_eq!(fixture.sql("SELECT count(*) FROM late"), [if statement == CREATE { "0" } else { "1" }]);
    }
}
