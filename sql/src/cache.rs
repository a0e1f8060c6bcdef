//! The results of a session's last queries, by their plans, the settings and the versions of their tables.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use lakebed_format::Result;
use lakebed_format::memory::{MemoryBudget, Reservation, columns_bytes, compact};
use lakebed_plan::Bound;
use lakebed_plan::logical::{Fingerprint, Fingerprints, Source};
use lakebed_table::Batches;
use lakebed_table::engine::{EngineBatches, EngineTable};

use crate::settings::Settings;

/// The cache takes at most a sixteenth of the memory limit, and at most this.
const MAX_BYTES: usize = 128 << 20;
/// One result may take this part of it.
const SHARES: usize = 4;
const MAX_ENTRIES: usize = 256;
/// What a batch is taken to cost beside its values.
const BYTES_PER_COLUMN: usize = 256;

#[derive(PartialEq)]
pub(crate) struct Key {
    /// In it, a table is known by its last change.
    plan: Fingerprint,
    names: Vec<String>,
    settings: Vec<(&'static str, String)>,
}

impl Key {
    /// None for a query whose rows do not follow from the lake's tables.
    pub fn of(Bound { query, names, reads, .. }: &Bound, settings: &Settings) -> Option<Self> {
        // Rows expire without a commit.
        let has_ttl = reads.tables.values().any(|table| table.settings().ttl.is_some());
        if reads.unsteady.is_some() || reads.tables.is_empty() || has_ttl {
            return None;
        }
        let mut last_changes = BTreeMap::new();
        for (id, table) in &reads.tables {
            last_changes.insert(*id, table.view().last_change(|_| true).ok()?.map(|change| change.version));
        }
        let identify = |source: &Source| match source.table().map(|table| table.object().id) {
            Some(id) => format!("{}@{:?}", id.0, last_changes.get(&id)),
            None => source.identity.clone(),
        };
        let plan = Fingerprints::identifying(&query.definitions, &identify).of_query(query);
        Some(Self { plan, names: names.clone(), settings: settings.all().into() })
    }
}

struct Entry {
    key: Key,
    schema: SchemaRef,
    /// The batches and their share of the memory, once the last of them has been taken.
    rows: Arc<OnceLock<(Vec<RecordBatch>, Reservation)>>,
}

/// The entry that was used last comes last.
#[derive(Default)]
pub(crate) struct ResultCache(VecDeque<Entry>);

impl ResultCache {
    pub fn get(&mut self, key: &Key) -> Option<Batches> {
        let entry = self
            .0
            .remove(self.0.iter().position(|entry| entry.rows.get().is_some() && entry.key == *key)?)?;
        let batches =
            Batches::new(entry.schema.clone(), Box::new(entry.rows.get()?.0.clone().into_iter().map(Ok)));
        self.0.push_back(entry);
        Some(batches)
    }

    /// The same batches, which are kept if all are taken and they are small enough.
    pub fn keep(&mut self, key: Key, mut batches: Batches, memory: &MemoryBudget) -> Batches {
        let share_bytes = (memory.limit_bytes() / 16).min(MAX_BYTES) / SHARES;
        let bytes = |entry: &Entry| entry.rows.get().map_or(0, |(_, held)| held.bytes());
        self.0.retain(|entry| entry.rows.get().is_some());
        while self.0.len() >= MAX_ENTRIES
            || self.0.iter().map(bytes).sum::<usize>() > (SHARES - 1) * share_bytes
        {
            self.0.pop_front();
        }
        let entry = Entry { key, schema: batches.schema().clone(), rows: Arc::default() };
        let (schema, slot, mut kept) = (
            entry.schema.clone(),
            Arc::downgrade(&entry.rows),
            Some((Vec::new(), memory.reserve("the result cache"))),
        );
        self.0.push_back(entry);
        let next = move || {
            let batch = batches.next();
            kept = match (&batch, kept.take()) {
                (Some(Ok(batch)), Some((mut copies, mut held))) => {
                    let bytes = held.bytes()
                        + columns_bytes(batch.columns())
                        + BYTES_PER_COLUMN * batch.num_columns();
                    let fits = bytes <= share_bytes && held.resize(bytes).is_ok();
                    fits.then(|| own_copy(batch).ok()).flatten().map(|copy| {
                        copies.push(copy);
                        (copies, held)
                    })
                }
                (None, Some(rows)) => slot.upgrade().and_then(|slot| slot.set(rows).ok()).and(None),
                _ => None,
            };
            batch
        };
        Batches::new(schema, Box::new(std::iter::from_fn(next)))
    }
}

/// A batch that holds on to no page of a file, and to no larger batch.
fn own_copy(batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = arrow::array::UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    let columns = batch
        .columns()
        .iter()
        .map(|column| Ok(compact(&arrow::compute::take(column, &rows, None)?)))
        .collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows.len())),
    )?)
}
