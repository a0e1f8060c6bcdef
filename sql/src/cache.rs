//! The results of a session's last queries, by their plans, the settings and the versions of their tables.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion_common::DFSchema;
use datafusion_common::tree_node::Transformed;
use datafusion_expr::{EmptyRelation, LogicalPlan, TableSource};
use lakebed_format::Result;
use lakebed_format::memory::{columns_bytes, compact};
use lakebed_table::Batches;

use crate::bind::Scope;
use crate::error::external;
use crate::settings::Settings;
use crate::sources::Source;

/// The cache takes at most a sixteenth of the memory limit, and at most this.
const MAX_BYTES: usize = 128 << 20;
/// One result may take this part of it.
const SHARES: usize = 4;
const MAX_ENTRIES: usize = 256;
/// What a batch is taken to cost beside its values.
const BYTES_PER_COLUMN: usize = 256;
/// Dropping a plan recurses over it.
const STACK_BYTES: usize = 256 << 20;

#[derive(PartialEq)]
pub(crate) struct Key {
    /// Each scan is replaced by a leaf that names the table and its last change, and holds neither.
    plan: LogicalPlan,
    names: Vec<String>,
    settings: [(&'static str, String); 7],
}

impl Key {
    /// None for a query whose rows do not follow from the lake's tables.
    pub fn of(scope: &Scope, settings: &Settings, plan: &LogicalPlan, names: &[String]) -> Option<Self> {
        if scope.reads().unsteady.is_some() || scope.reads().tables.is_empty() {
            return None;
        }
        // Rows expire without a commit.
        if scope.reads().tables.values().any(|table| table.settings().ttl.is_some()) {
            return None;
        }
        let leaf = |node: LogicalPlan| {
            let Some((source, table)) = Source::table_of(&node) else { return Ok(Transformed::no(node)) };
            let version = table.view().last_change(|_| true).map_err(external)?.map(|change| change.version);
            let name =
                datafusion_common::TableReference::bare(format!("{}@{version:?}", table.object().id.0));
            let schema = Arc::new(DFSchema::try_from_qualified_schema(name, &source.schema())?);
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema })))
        };
        Some(Self {
            plan: plan.clone().transform_up_with_subqueries(leaf).ok()?.data,
            names: names.to_vec(),
            settings: settings.all(),
        })
    }
}

struct Entry {
    key: Key,
    schema: SchemaRef,
    /// The batches and their size, once the last of them has been taken.
    rows: Arc<OnceLock<(Vec<RecordBatch>, usize)>>,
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
    pub fn keep(&mut self, key: Key, mut batches: Batches, memory_limit_bytes: usize) -> Batches {
        let share_bytes = (memory_limit_bytes / 16).min(MAX_BYTES) / SHARES;
        let bytes = |entry: &Entry| entry.rows.get().map_or(0, |(_, bytes)| *bytes);
        self.0.retain(|entry| entry.rows.get().is_some());
        while self.0.len() >= MAX_ENTRIES
            || self.0.iter().map(bytes).sum::<usize>() > (SHARES - 1) * share_bytes
        {
            self.0.pop_front();
        }
        let entry = Entry { key, schema: batches.schema().clone(), rows: Arc::default() };
        let (schema, slot, mut kept) =
            (entry.schema.clone(), Arc::downgrade(&entry.rows), Some((Vec::new(), 0)));
        self.0.push_back(entry);
        let next = move || {
            let batch = batches.next();
            kept = match (&batch, kept.take()) {
                (Some(Ok(batch)), Some((mut copies, bytes))) => {
                    let bytes =
                        bytes + columns_bytes(batch.columns()) + BYTES_PER_COLUMN * batch.num_columns();
                    (bytes <= share_bytes).then(|| own_copy(batch).ok()).flatten().map(|copy| {
                        copies.push(copy);
                        (copies, bytes)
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

impl Drop for ResultCache {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || self.0.clear());
        }
    }
}
