//! The changes between two versions, applied to the first, give the second.

use std::collections::BTreeMap;

use fastrand::Rng;
use lakebed_table::{ChangeMode, ErrorKind, Lake, Table, Version};

use crate::changes::{create, seeds};
use crate::fixture::{Fixture, cells};

/// The values of each row by its id.
type Rows = BTreeMap<String, Vec<String>>;

fn rows(table: &Table, columns: &[String]) -> Rows {
    let batches = table.scan().select(columns).with_row_ids().read().unwrap();
    batches
        .flat_map(|batch| cells(&batch.unwrap()).unwrap())
        .map(|mut row| (row.pop().unwrap(), row))
        .collect()
}

/// Each change: its version, its type, and the row's id and values.
fn changes(
    table: &Table,
    from: u64,
    mode: ChangeMode,
    columns: &[String],
) -> Vec<(u64, String, String, Vec<String>)> {
    let batches = table.changes(Version(from)).mode(mode).select(columns).with_row_ids().read().unwrap();
    let change = |mut row: Vec<String>| {
        let [id, kind, version, _] = row.split_off(columns.len()).try_into().unwrap();
        (version.parse().unwrap(), kind, id, row)
    };
    batches.flat_map(|batch| cells(&batch.unwrap()).unwrap()).map(change).collect()
}

#[test]
fn the_changes_between_two_versions_of_a_random_history_lead_from_one_to_the_other() {
    let mut kinds = BTreeMap::<String, usize>::new();
    for seed in seeds(0..4) {
        let (rng, (mut fixture, mut model)) = (&mut Rng::with_seed(seed), create(seed));
        let mut models = vec![model.clone(); 2];
        for step in 0..70 {
            match rng.u8(..12) {
                0 => drop(fixture.sql("OPTIMIZE t")),
                1 => {
                    let version = rng.usize(1..models.len());
                    fixture.sql(&format!("RESTORE TABLE t TO VERSION AS OF {version}"));
                    model = models[version].clone();
                }
                2 => fixture = fixture.reopened(),
                3..5 => model.run_through_api(&fixture.lake, rng),
                _ => model.run_any(&mut fixture, rng, &format!("seed {seed}, step {step}")),
            }
            models.resize(fixture.version() as usize + 1, model.clone());
        }
        let (table, columns) = (fixture.lake.table("t").unwrap(), ["k", "p", "seq"].map(str::to_owned));
        let states: Vec<Rows> = (0..=table.version().0)
            .map(|version| rows(&table.at_version(Version(version.max(1))).unwrap(), &columns))
            .collect();
        let history = table.history().unwrap();
        for _ in 0..25 {
            let to = rng.u64(1..=table.version().0);
            let (from, last) = (rng.u64(..=to), table.at_version(Version(to)).unwrap());
            let context = format!("seed {seed}, ({from}, {to}]");
            let [netted, original, appended] =
                [ChangeMode::Standard, ChangeMode::Original, ChangeMode::AppendOnly]
                    .map(|mode| changes(&last, from, mode, &columns));
            for changes in [&netted, &original] {
                let mut state = states[from as usize].clone();
                for (version, kind, id, values) in changes {
                    match kind.as_str() {
                        "DELETE" | "UPDATE_BEFORE" => {
                            assert_eq!(state.remove(id).as_ref(), Some(values), "{context}")
                        }
                        _ => assert_eq!(state.insert(id.clone(), values.clone()), None, "{context}"),
                    }
                    let operation =
                        &history.iter().find(|entry| entry.version.0 == *version).unwrap().operation;
                    assert!(
                        from < *version
                            && *version <= to
                            && !["OPTIMIZE", "FLUSH"].contains(&operation.as_str()),
                        "{context}"
                    );
                    *kinds.entry(kind.clone()).or_default() += 1;
                }
                assert_eq!(state, states[to as usize], "{context}");
            }
            for (version, kind, id, _) in &netted {
                let is_update =
                    states[from as usize].contains_key(id) && states[to as usize].contains_key(id);
                assert_eq!(kind.starts_with("UPDATE"), is_update, "{context}");
                assert_eq!(
                    Some(*version),
                    original.iter().filter(|change| change.2 == *id).map(|change| change.0).max(),
                    "{context}"
                );
            }
            let is_restore = |version| {
                history.iter().any(|entry| entry.version.0 == version && entry.operation == "RESTORE")
            };
            assert!(
                original.iter().filter(|change| change.1 == "INSERT" && !is_restore(change.0)).eq(&appended),
                "{context}"
            );
        }
    }
    assert!(kinds.len() == 4 && kinds.values().all(|&count| count > 50), "{kinds:?}");
}

#[test]
fn the_feed_opens_no_file_that_a_rewrite_only_moved() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t PARTITIONED BY (p) PROPERTIES ('max_inline_size' = 0) AS SELECT id, id % 10 AS p FROM range(1000)");
    fixture.script("INSERT INTO t SELECT id, id % 10 FROM range(1000, 1100); UPDATE t SET id = -1 WHERE id = 7; OPTIMIZE t; DELETE FROM t WHERE id = 8");
    let (mut fixture, opened) =
        (fixture.reopened(), std::sync::Arc::new(std::sync::Mutex::new(std::collections::BTreeSet::new())));
    let noted = opened.clone();
    fixture.store.inject(move |_, path| {
        noted.lock().unwrap().extend(path.ends_with(".parquet").then(|| path.to_owned()));
        None
    });
    assert_eq!(
        fixture.sql("SELECT id, __change_type FROM table_changes('t', 2)"),
        ["7 UPDATE_BEFORE", "-1 UPDATE_AFTER", "8 DELETE"]
    );
    assert_eq!(opened.lock().unwrap().len(), 3);
}

#[test]
fn more_updates_than_fit_the_memory_are_paired_in_rounds() {
    let mut fixture = Fixture::with(Lake::options().memory_limit_bytes(8 << 20));
    fixture.script("CREATE TABLE t AS SELECT id, 0 AS v FROM range(50000); UPDATE t SET v = 1 WHERE id > 0; DELETE FROM t WHERE id % 10 = 0");
    let counts = fixture
        .sql("SELECT __change_type, count(*), sum(v) FROM table_changes('t', 1) GROUP BY 1 ORDER BY 1");
    assert_eq!(counts, ["DELETE 5000 0", "UPDATE_AFTER 45000 45000", "UPDATE_BEFORE 45000 0"]);
}

#[test]
fn expiry_is_a_change_and_a_tag_can_be_followed_across_what_vacuum_took() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (k INT, day DATE) PROPERTIES ('ttl.column' = 'day', 'ttl.duration' = 2);
        INSERT INTO t VALUES (1, current_date), (2, NULL), (3, NULL); ALTER TABLE t CREATE TAG start;
        UPDATE t SET k = 20 WHERE k = 2; OPTIMIZE t; INSERT INTO t VALUES (4, NULL)",
    );
    fixture.pass_hours(100);
    fixture.script("MAINTAIN; VACUUM");
    let changes = super::sorted(&mut fixture, "SELECT k, __change_type FROM table_changes('t', 'start')");
    assert_eq!(changes, ["1 DELETE", "2 UPDATE_BEFORE", "20 UPDATE_AFTER", "4 INSERT"]);
    for gone in ["'start', 'ORIGINAL'", "4", "0"] {
        assert_eq!(fixture.failure(&format!("SELECT * FROM table_changes('t', {gone})")), ErrorKind::Expired);
    }
}
