//! Failing stores, and lakes of newer releases.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::store::{Fault, Operation, Store};
use lakebed_table::{ErrorKind, Lake};

use crate::fixture::Fixture;

const INSERT: &str = "UPSERT INTO t SELECT id, id % 2 FROM range(100)";

/// A table whose next commit also writes a checkpoint.
fn before_a_checkpoint(is_inlining: bool) -> Fixture {
    let mut fixture = Fixture::with(Lake::options().threads(1));
    let size = if is_inlining { "1MB" } else { "0" };
    fixture.sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, p INT) PARTITIONED BY (p) PROPERTIES ('max_inline_size' = '{size}')"));
    (0..29).for_each(|step| drop(fixture.sql(&format!("ALTER TABLE t SET COMMENT '{step}'"))));
    fixture
}

#[test]
fn a_commit_is_whole_and_durable_or_absent_whatever_operation_fails() {
    let mut outcomes = std::collections::BTreeSet::new();
    let faults = [
        (Fault::Fail, false),
        (Fault::DiskFull, true),
        (Fault::LostRequest, false),
        (Fault::LostReply, false),
        (Fault::LostReply, true),
    ];
    for ((fault, lasts), is_inlining) in faults.into_iter().flat_map(|fault| [(fault, false), (fault, true)])
    {
        let written = if is_inlining { 0 } else { 3 };
        for failing in 0.. {
            let mut fixture = before_a_checkpoint(is_inlining);
            let operations = Arc::new(AtomicUsize::new(0));
            let counter = operations.clone();
            fixture.store.inject(move |operation, _| {
                let number = counter.fetch_add(1, Ordering::Relaxed);
                (number == failing || (lasts && number > failing && operation != Operation::Delete))
                    .then_some(fault)
            });
            let outcome = fixture.try_sql(INSERT).map(drop);
            fixture.store.inject(|_, _| None);
            let files = fixture.store.paths().iter().filter(|path| path.starts_with("tables/")).count();
            fixture.store.crash();
            let (mut reopened, context) =
                (fixture.reopened(), format!("{fault:?} at operation {failing}: {outcome:?}"));
            let rows = reopened.sql("SELECT count(id) FROM t").remove(0);
            match &outcome {
                Ok(()) => assert_eq!((rows.as_str(), files), ("100", written), "{context}"),
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                    assert_eq!((rows.as_str(), files, lasts), ("100", written, true), "{context}")
                }
                Err(error) => {
                    assert_eq!(
                        (rows.as_str(), files, error.kind()),
                        ("0", 0, ErrorKind::Storage),
                        "{context}"
                    );
                    assert!(
                        fault != Fault::DiskFull || error.to_string().contains("no space left on device"),
                        "{context}"
                    );
                }
            }
            reopened.sql(INSERT);
            assert_eq!(reopened.reopened().sql("SELECT count(*) FROM t VERSION AS OF 5"), ["0"], "{context}");
            outcomes.insert(format!("{:?}", outcome.map_err(|error| error.kind())));
            if operations.load(Ordering::Relaxed) <= failing {
                break;
            }
        }
    }
    assert_eq!(outcomes.len(), 3, "{outcomes:?}");
}

/// Writes version 1 as a newer release might.
fn with_record(features: &str, actions: &str) -> lakebed_table::Result<Fixture> {
    let store = Fixture::new().store;
    let first = String::from_utf8_lossy(&store.read("lakebed.lake")?.unwrap()).into_owned();
    let (id, follows) = ("0".repeat(32), &first.split(r#""id":""#).nth(1).unwrap()[..32]);
    let body = format!(
        r#"{{"follows":"{follows}","transactions":[{{"id":"{id}","version":1,"time_micros":1,"operation":"X","features":{features},"actions":{actions},"more":1}}]}}"#
    );
    let mut frame =
        [b"LKBD\x01\x00R\x00", &(body.len() as u32).to_le_bytes()[..], body.as_bytes(), b"an attachment"]
            .concat();
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    store.overwrite("log/00000000000000000001.commit", frame);
    Fixture::on(store, Lake::options())
}

#[test]
fn an_unknown_feature_is_refused_by_name() {
    let error = with_record(r#"{"reader":["warp"]}"#, r#"[{"warp":{}}]"#).err().unwrap();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("needs the feature warp"),
        "{error}"
    );
    let mut readable = with_record(r#"{"writer":["weft"]}"#, "[]").unwrap();
    assert_eq!(readable.sql("SHOW CATALOGS"), ["default"]);
    assert!(
        readable
            .try_sql("CREATE SCHEMA s")
            .unwrap_err()
            .to_string()
            .contains("writing this lake needs the feature weft")
    );
}

#[test]
fn a_rivals_record_settles_a_put_that_never_gets_an_answer() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (id INT)");
    let (path, rival) = (format!("log/{:020}.commit", fixture.version() + 1), fixture.reopened());
    let (rival, puts) = (std::sync::Mutex::new(rival), AtomicUsize::new(0));
    fixture.store.inject(move |operation, at| {
        // The first is ours, and the second the rival's.
        match (at == path && operation != Operation::Read).then(|| puts.fetch_add(1, Ordering::Relaxed))? {
            0 => drop(rival.lock().unwrap().sql("INSERT INTO t VALUES (1)")),
            1 => return None,
            _ => {}
        }
        Some(Fault::LostRequest)
    });
    fixture.sql("INSERT INTO t VALUES (2)");
    assert_eq!(fixture.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}
