//! Maintenance that is killed, or loses a reply, at each of its operations on the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::store::{Fault, Operation};

use crate::fixture::Fixture;

const ROWS: &str = "SELECT count(*), sum(k), sum(v) FROM t";

/// A lake in which every kind of maintenance has work.
fn untidy() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT, day DATE) PARTITIONED BY (day) PROPERTIES ('max_inline_size' = 0, 'vacuum.grace' = 0);
        CREATE TABLE old AS SELECT 1 AS x; DROP TABLE old;
        INSERT INTO t SELECT id, 0, date_add(DATE '2023-12-01', id % 2 * 31) FROM range(40);
        UPDATE t SET v = 1 WHERE k < 9; ALTER TABLE t CREATE TAG early; OPTIMIZE t;
        ALTER TABLE t SET PROPERTIES ('max_inline_size' = '1MB', 'ttl.column' = 'day', 'ttl.duration' = 20)",
    );
    (0..24).for_each(|key| drop(fixture.sql(&format!("UPDATE t SET v = v + 1 WHERE k = {key}"))));
    fixture.pass_hours(30);
    fixture.script("CREATE TABLE gone AS SELECT 1 AS x; DROP TABLE gone; DELETE FROM t WHERE k = 39");
    fixture
}

#[test]
fn maintenance_that_stops_anywhere_leaves_a_sound_lake() {
    let mut start = untidy();
    let (before, tagged) = (start.sql(ROWS), format!("{ROWS} VERSION AS OF 'early'"));
    let early = start.sql(&tagged);
    for statement in [
        "OPTIMIZE t",
        "VACUUM",
        "MAINTAIN",
        "RESTORE TABLE t TO VERSION AS OF 'early'",
        "CREATE OR REPLACE TABLE u CLONE t",
        "UNDROP TABLE gone",
    ] {
        let mut done = start.copied();
        done.sql(statement);
        let after = done.sql(ROWS);
        let cases = (0..).flat_map(|failing| [(failing, true), (failing, false)]);
        for (failing, is_killed) in cases.filter(|(failing, is_killed)| *is_killed || failing % 5 == 0) {
            let (mut fixture, operations) = (start.copied(), Arc::new(AtomicUsize::new(0)));
            let counter = operations.clone();
            fixture.store.inject(move |operation, _| {
                // A read changes nothing, so the lake is as it is before the next write.
                let is_write = !matches!(operation, Operation::Read | Operation::List);
                let number = counter.fetch_add(usize::from(is_write), Ordering::Relaxed);
                let is_lost = is_write && number == failing;
                if is_lost {
                    Some(Fault::LostReply)
                } else {
                    (is_killed && number > failing).then_some(Fault::Fail)
                }
            });
            let outcome = fixture.try_sql(statement);
            fixture.store.inject(|_, _| None);
            if failing % 2 == 0 {
                fixture.store.crash();
            }
            let (mut fixture, context) =
                (fixture.reopened(), format!("{statement}, operation {failing}: {outcome:?}"));
            fixture.assert_sound(&context);
            let rows = fixture.sql(ROWS);
            assert!(rows == after || (rows == before && outcome.is_err()), "{context}");
            fixture.script("OPTIMIZE t; VACUUM");
            assert_eq!([fixture.sql(ROWS), fixture.sql(&tagged)], [rows, early.clone()], "{context}");
            if operations.load(Ordering::Relaxed) <= failing {
                assert!(failing > 0 && outcome.is_ok(), "{context}");
                break;
            }
        }
    }
}
