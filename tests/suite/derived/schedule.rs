//! What is due, and what a failure holds up.

use super::last_refresh;
use crate::fixture::Fixture;

fn run(fixture: &mut Fixture) -> Vec<String> {
    let outcomes = fixture.session.refresh_due().unwrap().into_iter();
    let mut names: Vec<_> =
        outcomes.map(|outcome| outcome.unwrap_or_else(|error| format!("!{error}"))).collect();
    names.iter_mut().for_each(|name| {
        *name = name.replace("dynamic table ", "").split([' ', ':']).next().unwrap().to_owned()
    });
    names
}

#[test]
fn a_table_is_refreshed_when_its_interval_has_passed_and_after_those_that_it_reads() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (x INT); CREATE DYNAMIC TABLE first AS SELECT x FROM t;
        CREATE DYNAMIC TABLE second REFRESH INTERVAL 2 HOUR AS SELECT sum(x) FROM first; INSERT INTO t VALUES (1)",
    );
    fixture.pass_hours(1);
    assert_eq!(run(&mut fixture), [""; 0]);
    fixture.pass_hours(1);
    assert_eq!(
        (run(&mut fixture), run(&mut fixture)),
        (vec!["first".to_owned(), "second".to_owned()], vec![])
    );
    fixture.script("ALTER DYNAMIC TABLE first SUSPEND; INSERT INTO t VALUES (2)");
    fixture.pass_hours(2);
    assert_eq!(run(&mut fixture), ["second"]);
    assert_eq!(fixture.sql("SELECT * FROM second"), ["1"]);
    fixture.script("ALTER DYNAMIC TABLE first RESUME; ALTER DYNAMIC TABLE second SUSPEND");
    fixture.pass_hours(2);
    assert_eq!(run(&mut fixture), [""; 0]);
}

#[test]
fn a_failing_refresh_is_recorded_and_retried_and_holds_up_only_its_readers() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (x INT); CREATE DYNAMIC TABLE bad AS SELECT 10 DIV x AS y FROM t;
        CREATE DYNAMIC TABLE reader REFRESH INTERVAL 1 DAY AS SELECT * FROM bad;
        CREATE DYNAMIC TABLE other REFRESH INTERVAL 1 DAY AS SELECT * FROM t; INSERT INTO t VALUES (0), (5)",
    );
    fixture.pass_hours(24);
    assert_eq!(run(&mut fixture), ["!bad", "!reader", "other"]);
    assert!(last_refresh(&mut fixture, "reader").starts_with("it reads dynamic table bad: division by zero"));
    assert_eq!((run(&mut fixture).len(), run(&mut fixture).len()), (2, 0));
    fixture.sql("DELETE FROM t WHERE x = 0");
    fixture.pass_hours(1);
    assert_eq!(run(&mut fixture), ["bad", "reader"]);
    assert_eq!(fixture.sql("SELECT * FROM reader"), ["2"]);
}

#[test]
fn of_two_runners_one_refreshes() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t (x INT); CREATE DYNAMIC TABLE d REFRESH INTERVAL 1 HOUR AS SELECT * FROM t; INSERT INTO t VALUES (1)");
    fixture.pass_hours(1);
    let mut other = fixture.reopened();
    let is_commit = |operation, path: &str| {
        operation != lakebed_format::store::Operation::Read && path.starts_with("log/0")
    };
    fixture.interrupt(is_commit, move || assert_eq!(run(&mut other), ["d"]));
    assert_eq!(run(&mut fixture), [""; 0]);
    assert_eq!(fixture.sql("SELECT * FROM d"), ["1"]);
}
