//! Maintenance changes no retained version, whatever races with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lakebed_format::Environment;
use lakebed_table::{ErrorKind, Version};

use super::KEEPS_NOTHING;
use crate::changes::model::Model;
use crate::changes::{check, create, rows_with_ids, seeds};
use crate::fixture::Fixture;

const MAINTENANCE: [&str; 7] =
    ["OPTIMIZE t", "OPTIMIZE t ZORDER BY (v, k)", "VACUUM", "VACUUM", "VACUUM t", "VACUUM other", "MAINTAIN"];
const HOUR_MICROS: i64 = 3_600_000_000;

/// A state of the table, which holds until the next.
struct State {
    model: Model,
    time_micros: i64,
    /// The rows with their ids, if it was seen before any maintenance.
    ids: Option<BTreeMap<i64, (String, String)>>,
}

struct History {
    fixture: Fixture,
    model: Model,
    states: BTreeMap<u64, State>,
    retention_micros: i64,
    /// The versions that tags name, and the rows of clones.
    tags: BTreeMap<String, u64>,
    clones: BTreeMap<String, Model>,
    /// The versions at which the table was dropped.
    gaps: BTreeSet<u64>,
    /// How many reads of old versions succeeded, and how many found them expired.
    reads: [usize; 2],
}

impl History {
    fn new(seed: u64) -> Self {
        let ((mut fixture, model), days) = (create(seed), [1, 1, 0, 2][seed as usize % 4]);
        fixture.script(&format!(
            "ALTER TABLE t SET PROPERTIES ('data_retention_days' = {days}, 'vacuum.grace' = 0, 'tombstone_retention' = 9999);
            CREATE TABLE other (x INT) PROPERTIES ({KEEPS_NOTHING})"
        ));
        let (states, tags, clones, gaps, reads) = Default::default();
        let mut history = Self {
            fixture,
            model,
            states,
            retention_micros: days * 24 * HOUR_MICROS,
            tags,
            clones,
            gaps,
            reads,
        };
        history.note(0, true);
        history
    }

    /// Notes the model as that of the first write after `before`.
    fn note(&mut self, before: u64, has_ids: bool) {
        let table = self.fixture.lake.table("t").unwrap();
        let mut changes = table.history().unwrap();
        changes.retain(|change| change.version.0 > before);
        let is_write = |operation: &str| !["OPTIMIZE", "COMPACT", "FLUSH"].contains(&operation);
        if let Some(change) = changes.iter().find(|change| is_write(&change.operation)).or(changes.first()) {
            let ids = has_ids.then(|| rows_with_ids(&table));
            self.states.insert(
                change.version.0,
                State { model: self.model.clone(), time_micros: change.time_micros, ids },
            );
        }
    }

    fn state(&self, version: u64) -> &State {
        self.states.range(..=version).next_back().unwrap().1
    }

    fn is_retained(&self, version: u64) -> bool {
        // The clock moves while the version is read.
        let cutoff = self.fixture.store.clock().now_micros() - self.retention_micros + HOUR_MICROS / 60;
        let is_latest = self.retention_micros == 0 && version == self.fixture.version();
        is_latest || self.state(version).time_micros > cutoff || self.tags.values().any(|tag| *tag == version)
    }

    fn retained_version(&self, rng: &mut Rng) -> u64 {
        let newest = self.fixture.version();
        rng.choice(
            (1..newest)
                .filter(|version| self.is_retained(*version) && !self.gaps.contains(version))
                .collect::<Vec<_>>(),
        )
        .unwrap_or(newest)
    }

    /// One of a write and some maintenance runs in the middle of the other, in another process.
    fn race(&mut self, rng: &mut Rng, context: &str) {
        let (maintenance, seed, model) =
            (MAINTENANCE[rng.usize(..7)], rng.u64(..), Arc::new(Mutex::new(self.model.clone())));
        let (written, context, is_write_inside) =
            (model.clone(), format!("{context}, {maintenance}"), rng.bool());
        let work = move |fixture: &mut Fixture, is_write: bool| match is_write {
            true => written.lock().unwrap().run_any(fixture, &mut Rng::with_seed(seed), &context),
            false => drop(fixture.try_sql(maintenance).expect(&context)),
        };
        let (mut rival, rivals_work) = (self.fixture.reopened(), work.clone());
        let operations = AtomicIsize::new(rng.isize(0..if is_write_inside { 50 } else { 20 }));
        self.fixture.interrupt(
            move |_, _| operations.fetch_sub(1, Ordering::Relaxed) == 0,
            move || rivals_work(&mut rival, is_write_inside),
        );
        work(&mut self.fixture, !is_write_inside);
        self.fixture.store.inject(|_, _| None);
        self.model = model.lock().unwrap().clone();
    }

    fn step(&mut self, rng: &mut Rng, context: &str) {
        let (before, name) = (self.fixture.version(), format!("x{}", rng.u8(..3)));
        match rng.u8(..20) {
            0 => self.fixture.pass_hours(rng.i64(1..30)),
            1 => self.fixture = self.fixture.reopened(),
            2 => {
                let version = self.retained_version(rng);
                self.fixture.sql(&format!("RESTORE TABLE t TO VERSION AS OF {version}"));
                self.model = self.state(version).model.clone();
                let restored = rows_with_ids(&self.fixture.lake.table("t").unwrap());
                assert!(self.state(version).ids.iter().all(|ids| *ids == restored), "{context}");
            }
            3 if self.tags.remove(&name).is_some() => {
                drop(self.fixture.sql(&format!("ALTER TABLE t DROP TAG {name}")))
            }
            3 => {
                self.fixture.sql(&format!(
                    "ALTER TABLE t CREATE TAG {name} AS OF VERSION {}",
                    self.retained_version(rng)
                ));
                self.tags.insert(name.clone(), self.fixture.lake.table("t").unwrap().tags()[&name].0);
            }
            4 => {
                let version = self.retained_version(rng);
                self.fixture.sql(&format!("CREATE OR REPLACE TABLE {name} CLONE t VERSION AS OF {version}"));
                self.clones.insert(name, self.state(version).model.clone());
            }
            5 if self.retention_micros > 0 => {
                self.fixture.script("DROP TABLE t; VACUUM; UNDROP TABLE t");
                self.gaps.extend(before + 1..self.fixture.version());
            }
            5 | 6 => drop(self.fixture.sql("INSERT OVERWRITE other VALUES (1)")),
            7..9 => drop(self.fixture.sql(MAINTENANCE[rng.usize(..7)])),
            9..15 => {
                self.race(rng, context);
                return self.note(before, false);
            }
            _ => self.model.run_any(&mut self.fixture, rng, context),
        }
        self.note(before, true);
    }

    fn check_version(&mut self, version: u64, context: &str) {
        let (state, context) = (self.state(version), format!("{context}, version {version}"));
        let is_read = match self.fixture.lake.table("t").unwrap().at_version(Version(version)) {
            Ok(table) => {
                check(&table, &state.model, &context);
                assert!(state.ids.iter().all(|ids| *ids == rows_with_ids(&table)), "{context}");
                true
            }
            Err(error) => {
                assert!(
                    self.gaps.contains(&version)
                        || (error.kind() == ErrorKind::Expired && !self.is_retained(version)),
                    "{context}: {error}"
                );
                false
            }
        };
        self.reads[usize::from(!is_read)] += 1;
    }
}

#[test]
fn maintenance_changes_no_retained_version() {
    let mut reads = [0, 0];
    for seed in seeds(0..6) {
        let (rng, mut history) = (&mut Rng::with_seed(seed), History::new(seed));
        for step in 0..90 {
            let context = format!("seed {seed}, step {step}");
            history.step(rng, &context);
            check(&history.fixture.lake.table("t").unwrap(), &history.model, &context);
            history.check_version(rng.u64(1..=history.fixture.version()), &context);
            if step % 15 == 14 {
                history.fixture.assert_sound(&context);
            }
        }
        history.fixture.store.crash();
        history.fixture = history.fixture.reopened();
        let context = format!("seed {seed}");
        (1..=history.fixture.version()).for_each(|version| history.check_version(version, &context));
        history.fixture.pass_hours(100);
        history.fixture.script("OPTIMIZE t; VACUUM");
        history.tags.clone().values().for_each(|version| history.check_version(*version, &context));
        for (name, model) in &history.clones {
            check(&history.fixture.lake.table(name.as_str()).unwrap(), model, &context);
        }
        history.fixture.assert_sound(&context);
        reads = [0, 1].map(|outcome| reads[outcome] + history.reads[outcome]);
    }
    assert!(reads.iter().all(|count| *count > 50), "{reads:?}");
}
