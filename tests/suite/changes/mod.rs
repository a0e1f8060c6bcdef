//! Random histories of every change, against a model at every version.

pub mod model;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{ErrorKind, Lake, Table, Version, col};

use crate::fixture::{Fixture, lines};
use model::{KEYS, Model};

/// Each row as text, with its id.
pub fn rows_with_ids(table: &Table) -> BTreeMap<i64, (String, String)> {
    let rows = lines(table.scan().with_row_ids().read().unwrap()).unwrap();
    let split = |line: &String| {
        let (row, id) = line.rsplit_once(' ').unwrap();
        (row.split(' ').next().unwrap().parse().unwrap(), (row.to_owned(), id.to_owned()))
    };
    let by_key: BTreeMap<_, _> = rows.iter().map(split).collect();
    assert_eq!(by_key.len(), rows.len(), "a key has two rows");
    assert_eq!(
        by_key.values().map(|(_, id)| id).collect::<BTreeSet<_>>().len(),
        rows.len(),
        "an id has two rows"
    );
    by_key
}

#[track_caller]
pub fn check(table: &Table, model: &Model, context: &str) {
    let rows: Vec<String> = rows_with_ids(table).into_values().map(|(row, _)| row).collect();
    assert_eq!(rows, model.lines(|_, _| true), "{context}");
    assert_eq!(table.totals().unwrap().rows, rows.len() as u64, "{context}");
    let sorted = |filter| {
        let mut rows = lines(table.scan().filter(filter).read().unwrap()).unwrap();
        rows.sort_by_key(|row| row.split(' ').next().unwrap().parse::<i64>().unwrap());
        rows
    };
    assert_eq!(sorted(col("k").is_in(0..KEYS)), rows, "through the index; {context}");
    assert_eq!(sorted(col("p").eq(1)), model.lines(|_, row| row.partition == 1), "pruned; {context}");
}

pub fn create(seed: u64) -> (Fixture, Model) {
    let mut fixture = Fixture::with(Lake::options().threads(1 + seed as usize % 2));
    let model = Model::new(seed % 3 == 2);
    let sequence = if model.has_sequence { ", 'sequence_column' = 'seq'" } else { "" };
    fixture.sql(&format!(
        "CREATE TABLE t (k INT PRIMARY KEY, p INT, seq INT, v INT) PARTITIONED BY (p) {} PROPERTIES ('max_inline_size' = '{}'{sequence})",
        ["", "CLUSTERED BY (v) SORTED BY (v DESC) INTO 2 BUCKETS"][seed as usize / 2 % 2],
        ["4MB", "4MB", "4MB", "0", "2KB"][seed as usize % 5],
    ));
    (fixture, model)
}

/// Moves some of the table's files, tombstones too, as a flush or a compaction would.
fn rewrite(lake: &Lake, rng: &mut Rng) -> lakebed_table::Transaction {
    let mut transaction = lake.begin().unwrap();
    let table = transaction.table("t").unwrap();
    let mut entries =
        [table.view().files(|_, _| true).unwrap(), table.view().tombstone_files().unwrap()].concat();
    entries.retain(|_| rng.u8(..4) > 0);
    transaction.rewrite("REWRITE", &table, entries).unwrap();
    transaction
}

pub fn seeds(default: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let given = std::env::var("LAKEBED_SEEDS").ok();
    given
        .and_then(|given| given.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?)))
        .unwrap_or(default)
}

#[test]
fn every_version_of_a_random_history_equals_the_model() {
    for seed in seeds(0..6) {
        let (rng, (mut fixture, mut model)) = (&mut Rng::with_seed(seed), create(seed));
        let (mut models, mut ids) = (vec![model.clone(); 2], BTreeMap::new());
        for step in 0..120 {
            let context = format!("seed {seed}, step {step}");
            match rng.u8(..20) {
                0 => fixture = fixture.reopened(),
                1 => drop(rewrite(&fixture.lake, rng).commit().unwrap()),
                2..5 => {
                    let mut inner = model.clone();
                    fixture.sql("BEGIN");
                    (0..rng.u8(..6)).for_each(|_| inner.run_any(&mut fixture, rng, &context));
                    assert_eq!(
                        fixture.sql("SELECT * FROM t ORDER BY k"),
                        inner.lines(|_, _| true),
                        "{context}"
                    );
                    let is_kept = rng.u8(..4) > 0;
                    fixture.sql(if is_kept { "COMMIT" } else { "ROLLBACK" });
                    model = if is_kept { inner } else { model };
                }
                5..9 => model.run_through_api(&fixture.lake, rng),
                _ => model.run_any(&mut fixture, rng, &context),
            }
            let table = fixture.lake.table("t").unwrap();
            models.resize(table.version().0 as usize + 1, model.clone());
            check(&table, &model, &context);
            for (key, (_, id)) in rows_with_ids(&table) {
                assert_eq!(
                    *ids.entry(model.rows[&key].identity).or_insert(id.clone()),
                    id,
                    "a row's id changed; {context}"
                );
            }
            assert_eq!(
                ids.values().collect::<BTreeSet<_>>().len(),
                ids.len(),
                "an id was given twice; {context}"
            );
        }
        // A checkpoint has everything that the records before it had.
        let checkpoint =
            fixture.store.paths().into_iter().filter(|path| path.starts_with("checkpoints/")).max().unwrap();
        let is_trimmed = |path: &String| path.starts_with("log/") && path[4..24] <= checkpoint[12..32];
        fixture
            .store
            .paths()
            .into_iter()
            .filter(is_trimmed)
            .for_each(|path| lakebed_format::store::Store::delete(&fixture.store, &path).unwrap());
        fixture.store.crash();
        let table = fixture.reopened().lake.table("t").unwrap();
        for (version, model) in (0..).zip(&models).skip(1) {
            check(
                &table.at_version(Version(version)).unwrap(),
                model,
                &format!("seed {seed}, version {version}"),
            );
        }
    }
}

#[test]
fn racing_transactions_conflict_just_where_they_write_the_same_key() {
    let mut outcomes = [0, 0];
    for seed in seeds(0..6) {
        let (rng, (mut first, mut model)) = (&mut Rng::with_seed(seed), create(seed));
        let mut second = first.reopened();
        for step in 0..50 {
            let context = format!("seed {seed}, step {step}");
            model.run_on_rows(&mut first, rng, &context, 0);
            let early_rewrite = rng.bool().then(|| rewrite(&first.lake, rng));
            let mut results = [model.clone(), model.clone()];
            for (fixture, model) in [&mut first, &mut second].into_iter().zip(&mut results) {
                model.written.clear();
                fixture.sql("BEGIN");
                for _ in 0..rng.u8(1..3) {
                    let kind = rng.u8(..model::KINDS_BY_ROW);
                    model.run_on_rows(fixture, rng, &context, kind);
                }
            }
            // Rewrites come before, between and around the two, and fail neither.
            let mut rewrite_now =
                |lake: &Lake| rng.bool().then(|| rewrite(lake, rng).commit().unwrap()).is_some();
            let mut was_rewritten = early_rewrite.is_none() && rewrite_now(&first.lake);
            first.sql("COMMIT");
            model.take_writes(&results[0]);
            was_rewritten |= rewrite_now(&first.lake);
            if let Some(Err(error)) = early_rewrite.map(|transaction| transaction.commit()) {
                assert!(was_rewritten && error.kind() == ErrorKind::Conflict, "{context}: {error}");
            }
            let outcome = second.try_sql("COMMIT").map(drop).map_err(|error| error.kind());
            // A row that the first both inserted and deleted was never there.
            let is_shared = |key: &i64| results[1].written.contains(key);
            let mut shared = results[0].written.iter().filter(|key| is_shared(key));
            match outcome {
                Ok(()) => {
                    assert!(
                        shared.all(|key| results.iter().any(|result| !result.rows.contains_key(key))),
                        "{context}"
                    );
                    model.take_writes(&results[1]);
                }
                Err(kind) => {
                    assert!(kind == ErrorKind::Conflict && shared.next().is_some(), "{context}: {kind:?}")
                }
            }
            outcomes[usize::from(outcome.is_ok())] += 1;
            check(&second.lake.table("t").unwrap(), &model, &context);
        }
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}
