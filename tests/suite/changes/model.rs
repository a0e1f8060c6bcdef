//! A keyed table as a map, and random changes that are made to both it and the lake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use fastrand::Rng;
use lakebed_table::{ErrorKind, Lake, col};

use crate::fixture::{Fixture, lines};

pub const KEYS: i64 = 40;
/// The kinds of statement below this number change single rows.
pub const KINDS_BY_ROW: u8 = 7;

#[derive(Clone, Debug)]
pub struct Row {
    pub partition: i64,
    sequence: i64,
    value: Option<i64>,
    /// One for each added column.
    added: Vec<Option<i64>>,
    /// What its id must follow.
    pub identity: u64,
}

#[derive(Clone)]
pub struct Model {
    pub rows: BTreeMap<i64, Row>,
    tombstones: BTreeMap<i64, i64>,
    pub has_sequence: bool,
    /// The name and the default of each added column.
    added: Vec<(String, Option<i64>)>,
    is_partitioned: bool,
    /// The keys whose rows or tombstones have changed.
    pub written: BTreeSet<i64>,
    identities: u64,
}

/// A key, a partition, a sequence value and a value.
type Change = [i64; 4];

fn text(value: &Option<i64>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn changes(rng: &mut Rng, most: usize) -> Vec<Change> {
    (0..rng.usize(1..=most))
        .map(|_| [rng.i64(0..KEYS), rng.i64(0..3), rng.i64(0..30), rng.i64(0..100)])
        .collect()
}

fn values(changes: &[Change], columns: usize) -> String {
    let row = |change: &Change| {
        format!("({})", change[..columns].iter().map(i64::to_string).collect::<Vec<_>>().join(", "))
    };
    format!("VALUES {}", changes.iter().map(row).collect::<Vec<_>>().join(", "))
}

impl Model {
    pub fn new(has_sequence: bool) -> Self {
        let (rows, tombstones, added, written) = Default::default();
        Self { rows, tombstones, has_sequence, added, is_partitioned: true, written, identities: 0 }
    }

    pub fn lines(&self, is_wanted: impl Fn(i64, &Row) -> bool) -> Vec<String> {
        let line = |(key, row): (&i64, &Row)| {
            let values = [Some(*key), Some(row.partition), Some(row.sequence), row.value];
            values.iter().chain(&row.added).map(text).collect::<Vec<_>>().join(" ")
        };
        self.rows.iter().filter(|(key, row)| is_wanted(**key, row)).map(line).collect()
    }

    /// Takes over what `other` has written.
    pub fn take_writes(&mut self, other: &Self) {
        for key in &other.written {
            self.rows.remove(key);
            self.tombstones.remove(key);
            self.rows.extend(other.rows.get(key).map(|row| (*key, row.clone())));
            self.tombstones.extend(other.tombstones.get(key).map(|sequence| (*key, *sequence)));
        }
    }

    fn insert(&mut self, [key, partition, sequence, value]: Change) -> bool {
        self.identities += 1;
        let added = self.added.iter().map(|(_, default)| *default).collect();
        self.written.insert(key);
        self.rows
            .insert(key, Row { partition, sequence, value: Some(value), added, identity: self.identities })
            .is_none()
    }

    fn loses(&self, key: i64, sequence: i64) -> bool {
        let standing = self.rows.get(&key).map(|row| row.sequence).or(self.tombstones.get(&key).copied());
        self.has_sequence && standing > Some(sequence)
    }

    fn upsert(&mut self, change @ [key, partition, sequence, value]: Change, has_value: bool) {
        if self.loses(key, sequence) {
            return;
        }
        let value = match self.rows.get(&key) {
            Some(row) if !has_value => row.value,
            None => self.insert(change).then_some(value).filter(|_| has_value),
            _ => Some(value),
        };
        self.rows
            .entry(key)
            .and_modify(|row| (row.partition, row.sequence, row.value) = (partition, sequence, value));
        self.tombstones.remove(&key);
        self.written.insert(key);
    }

    fn delete(&mut self, is_wanted: impl Fn(i64, &Row) -> bool, leaves_tombstones: bool) {
        for (key, row) in self.rows.extract_if(.., |key, row| is_wanted(*key, row)) {
            self.written.insert(key);
            if leaves_tombstones && self.has_sequence {
                let sequence = self.tombstones.entry(key).or_insert(row.sequence);
                *sequence = row.sequence.max(*sequence);
            }
        }
    }

    fn update(&mut self, is_wanted: impl Fn(i64, &Row) -> bool, change: impl Fn(&mut Row)) {
        for (key, row) in self.rows.iter_mut().filter(|(key, row)| is_wanted(**key, row)) {
            change(row);
            self.written.insert(*key);
        }
    }

    pub fn run_any(&mut self, fixture: &mut Fixture, rng: &mut Rng, context: &str) {
        match rng.u8(..24) {
            kind @ ..11 => self.run_on_rows(fixture, rng, context, kind),
            11..15 => drop(fixture.sql(&self.alter(rng))),
            kind => self.run_on_rows(fixture, rng, context, kind % 3),
        }
    }

    /// Runs a statement, which must fail just if it would double a key.
    pub fn run_on_rows(&mut self, fixture: &mut Fixture, rng: &mut Rng, context: &str, kind: u8) {
        let mut after = self.clone();
        let (sql, is_unique) = after.statement(rng, kind);
        let outcome = fixture.try_sql(&sql).map(drop);
        assert_eq!(
            outcome.clone().map_err(|error| error.kind()),
            is_unique.then_some(()).ok_or(ErrorKind::DuplicateKey),
            "{context}: {sql}: {outcome:?}"
        );
        if is_unique {
            *self = after;
        }
    }

    fn statement(&mut self, rng: &mut Rng, kind: u8) -> (String, bool) {
        let (first, partition, mut rows) =
            (rng.i64(0..KEYS), rng.i64(0..3), changes(rng, if kind < 2 { 8 } else { 3 }));
        let keys = first..first + rng.i64(1..5);
        let in_keys = format!("k >= {} AND k < {}", keys.start, keys.end);
        let sql = match kind {
            0 | 1 => {
                rows.iter().for_each(|change| self.upsert(*change, kind == 0));
                format!(
                    "UPSERT INTO t (k, p, seq{}) {}",
                    [", v", ""][kind as usize],
                    values(&rows, 4 - kind as usize)
                )
            }
            2 => {
                return (
                    format!("INSERT INTO t (k, p, seq, v) {}", values(&rows, 4)),
                    rows.iter().all(|row| self.insert(*row)),
                );
            }
            3 => {
                self.update(
                    |key, _| keys.contains(&key),
                    |row| (row.value, row.partition) = (row.value.map(|value| value + 1), partition),
                );
                format!("UPDATE t SET v = v + 1, p = {partition} WHERE {in_keys}")
            }
            4 => {
                self.delete(
                    |key, row| keys.contains(&key) && row.value.is_some_and(|value| value > 20),
                    true,
                );
                format!("DELETE FROM t WHERE {in_keys} AND v > 20")
            }
            5 => {
                self.delete(|key, _| key == first, true);
                format!("DELETE FROM t WHERE k = {first}")
            }
            6 => {
                rows.sort();
                rows.dedup_by_key(|row| row[0]);
                for change @ [wanted, _, _, value] in rows.iter().copied() {
                    match self.rows.contains_key(&wanted) {
                        true if value < 30 => self.delete(|key, _| key == wanted, true),
                        true => self.update(|key, _| key == wanted, |row| row.value = Some(value)),
                        false => drop(self.insert(change)),
                    }
                }
                format!(
                    "MERGE INTO t USING ({}) s(k, p, seq, v) ON t.k = s.k WHEN MATCHED AND s.v < 30 THEN DELETE \
                     WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT (k, p, seq, v) VALUES (k, p, seq, v)",
                    values(&rows, 4)
                )
            }
            7 => {
                let moved: Vec<_> =
                    self.rows.range(keys.clone()).map(|(key, row)| (*key, row.clone())).collect();
                self.delete(|key, _| keys.contains(&key), true);
                let is_unique =
                    moved.into_iter().all(|(key, row)| self.rows.insert((key + 1) % KEYS, row).is_none());
                return (format!("UPDATE t SET k = (k + 1) % {KEYS} WHERE {in_keys}"), is_unique);
            }
            8 => {
                let is_partitioned = self.is_partitioned;
                self.delete(
                    |_, row| !is_partitioned || rows.iter().any(|new| new[1] == row.partition),
                    false,
                );
                return (
                    format!("INSERT OVERWRITE t (k, p, seq, v) {}", values(&rows, 4)),
                    rows.iter().all(|row| self.insert(*row)),
                );
            }
            9 if rng.u8(..4) == 0 => {
                (self.rows, self.tombstones) = Default::default();
                "TRUNCATE t".to_owned()
            }
            9 if self.is_partitioned => {
                self.delete(|_, row| row.partition == partition, false);
                format!("ALTER TABLE t DROP PARTITION (p = {partition})")
            }
            _ => {
                self.delete(|_, row| row.partition == partition, true);
                format!("DELETE FROM t WHERE p = {partition}")
            }
        };
        (sql, true)
    }

    fn alter(&mut self, rng: &mut Rng) -> String {
        let name = format!("c{}", rng.u8(..3));
        match (rng.u8(..5), self.added.iter().position(|(other, _)| *other == name)) {
            (0, _) => {
                self.is_partitioned = rng.u8(..3) > 0;
                format!("ALTER TABLE t SET PARTITIONED BY ({})", if self.is_partitioned { "p" } else { "" })
            }
            (1, _) => {
                format!("ALTER TABLE t ALTER COLUMN {} TYPE BIGINT", ["k", "p", "seq", "v"][rng.usize(..4)])
            }
            (_, None) => {
                let default = rng.bool().then(|| rng.i64(0..9));
                self.added.push((name.clone(), default));
                self.rows.values_mut().for_each(|row| row.added.push(default));
                format!("ALTER TABLE t ADD COLUMN {name} INT DEFAULT {}", text(&default))
            }
            (2, Some(place)) => {
                self.added.remove(place);
                self.rows.values_mut().for_each(|row| _ = row.added.remove(place));
                format!("ALTER TABLE t DROP COLUMN {name}")
            }
            (3, Some(place)) => {
                self.added[place].0 = format!("renamed{}", rng.u64(..));
                format!("ALTER TABLE t RENAME COLUMN {name} TO {}", self.added[place].0)
            }
            (_, Some(place)) => {
                self.update(|key, _| key % 2 == 0, |row| row.added[place] = row.value);
                format!("UPDATE t SET {name} = v WHERE k % 2 = 0")
            }
        }
    }

    pub fn run_through_api(&mut self, lake: &Lake, rng: &mut Rng) {
        let (rows, mut transaction) = (changes(rng, 12), lake.begin().unwrap());
        let column = |(place, name)| {
            (name, Arc::new(rows.iter().map(|row: &Change| row[place]).collect::<Int64Array>()) as ArrayRef)
        };
        let batch =
            RecordBatch::try_from_iter(["k", "p", "seq", "v"].into_iter().enumerate().map(column)).unwrap();
        let (value, is_listed) = (rng.i64(0..100), |key| rows.iter().any(|row| row[0] == key));
        match rng.u8(..6) {
            0 => {
                self.delete(|_, row| row.value > Some(value), true);
                transaction.delete("t", col("v").gt(value)).unwrap();
            }
            1 => {
                self.delete(|key, _| is_listed(key), true);
                let scan = transaction
                    .table("t")
                    .unwrap()
                    .scan()
                    .select([""; 0])
                    .with_row_ids()
                    .keys(batch.project(&[0]).unwrap());
                transaction
                    .delete_rows(
                        "t",
                        lines(scan.read().unwrap()).unwrap().iter().map(|id| id.parse().unwrap()),
                    )
                    .unwrap();
            }
            2 => {
                // The tombstone of such a delete replaces any older one.
                self.tombstones.retain(|key, _| !(is_listed(*key) && self.rows.contains_key(key)));
                self.delete(|key, _| is_listed(key), true);
                transaction.delete_keys("t", [batch.project(&[0]).unwrap()]).unwrap();
            }
            _ => {
                let is_delete: Vec<bool> = rows.iter().map(|_| rng.u8(..3) == 0).collect();
                for (change @ [key, _, sequence, _], &is_delete) in rows.iter().copied().zip(&is_delete) {
                    if !is_delete {
                        self.upsert(change, true);
                    } else if !self.loses(key, sequence) {
                        self.rows.remove(&key);
                        self.tombstones.extend(self.has_sequence.then_some((key, sequence)));
                    }
                }
                transaction.apply_changes("t", batch, &BooleanArray::from(is_delete)).unwrap();
            }
        }
        transaction.commit().unwrap();
    }
}
