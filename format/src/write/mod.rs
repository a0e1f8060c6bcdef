//! Writes rows to Parquet files, by partition, in order and within a memory budget.
//!
//! Rows are held until the writer's share of the budget is used. Then each partition with a
//! worthwhile number of them gets a row group, and the others spill to the local disk until the
//! end, so that many partitions do not mean small row groups. A sorted table spills sorted runs,
//! and merges them at the end.

mod encode;
mod file;
mod flush;
mod group;
mod roller;
mod route;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;

use crate::convert::Conformer;
use crate::memory::{Reservation, columns_bytes, compact};
use crate::sort::{KeyEncoder, RowRef, SORT_BYTES_PER_ROW, SortKey};
use crate::spill::{PIECE_BYTES, Run, SpillFile, slices_up_to};
use crate::store::{Arrival, Store};
use crate::{DataFile, Error, FieldId, PartitionSpec, Resources, Result, Schema, Sketch, SortField, lock};
use flush::Flush;
use group::GroupEncoder;
use roller::Roller;
use route::Router;

/// Holding more rows than this gains little, and touching new memory is slow.
const MAX_HELD_BYTES: usize = 384 << 20;
/// Bounds a row group of wide rows, and with it every page.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// Each file has a footer, so a few rows in more partitions than this are no small write.
const MAX_INLINED_FILES: usize = 1024;

/// How a table wants its files.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The folder for new files.
    pub folder: String,
    /// The ids of new files are no earlier than this, whatever the clock says.
    pub fence_micros: i64,
    /// The columns.
    pub schema: Schema,
    /// Partitions and buckets.
    pub spec: PartitionSpec,
    /// The partition values of all rows, where they are known to be the same.
    pub partition: Option<crate::PartitionValues>,
    /// The order of the rows in each file.
    pub sort: Vec<SortField>,
    /// A file is closed when it is about this long.
    pub target_file_bytes: u64,
    /// The most partitions, buckets aside, that one write may touch.
    pub max_partitions: usize,
    /// The columns that get Bloom filters.
    pub bloom_filters: Vec<FieldId>,
    /// Rows that occupy at most this much in memory get no files of their own, and are attached.
    pub max_inlined_bytes: usize,
}

/// Durable files that no commit names yet.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// The files, in the order of their partitions.
    pub files: Vec<DataFile>,
    /// The distinct values in all of them, by column.
    pub sketches: BTreeMap<FieldId, Sketch>,
}

/// What all files of one write share.
struct Shared {
    store: Arc<dyn Store>,
    layout: Layout,
    arrow: SchemaRef,
    encoder: Arc<GroupEncoder>,
    resources: Resources,
    row_group_bytes: usize,
    is_inlining: bool,
    sketches: Mutex<BTreeMap<FieldId, Sketch>>,
    /// Removed if the write does not finish.
    created_paths: Mutex<Vec<String>>,
    /// The ends of files that may still be on their way to a bucket.
    arrivals: Mutex<Vec<Arrival>>,
}

impl Shared {
    /// Waits for all files, even after one has failed, so that none arrives after it was deleted.
    fn await_arrivals(&self) -> Result<()> {
        Vec::from_iter(lock(&self.arrivals).drain(..).map(Arrival::wait)).into_iter().collect()
    }
}

struct Partition {
    roller: Roller,
    runs: Vec<Run>,
    held: Vec<RowRef>,
}

/// One write to one table. Dropping it unfinished removes its files.
pub struct Writer {
    shared: Shared,
    conformer: Conformer,
    router: Router,
    order: Option<KeyEncoder>,
    partitions: Vec<Partition>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    given_bytes: usize,
    max_held_bytes: usize,
    reservation: Reservation,
    spill: SpillFile,
    /// After a failure in mid-write some rows are lost, so the writer must never finish.
    failure: Option<Error>,
}

impl Writer {
    /// Starts a write. No file exists until there are rows.
    pub fn new(store: Arc<dyn Store>, layout: Layout, resources: Resources) -> Result<Self> {
        let arrow = layout.schema.to_arrow();
        let key = |sort: &SortField| {
            let options = SortOptions { descending: sort.descending, nulls_first: sort.descending };
            Ok(SortKey { column: layout.schema.position_of(sort.field)?, options })
        };
        let keys = layout.sort.iter().map(key).collect::<Result<Vec<_>>>()?;
        let order = (!keys.is_empty())
            .then(|| KeyEncoder::new(&keys, |column| arrow.field(column).data_type().clone()))
            .transpose()?;
        let router = Router::new(&layout)?;
        let limit = resources.memory.limit_bytes();
        let at_once = if router.is_trivial() { 1 } else { resources.threads() };
        Ok(Self {
            conformer: Conformer::new(&layout.schema),
            max_held_bytes: if router.is_trivial() && order.is_none() {
                0
            } else {
                (limit / 6).min(MAX_HELD_BYTES)
            },
            router,
            order,
            partitions: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
            given_bytes: 0,
            reservation: resources.memory.reserve("a write"),
            spill: SpillFile::default(),
            failure: None,
            shared: Shared {
                row_group_bytes: (limit / 16 / at_once).clamp(PIECE_BYTES, MAX_ROW_GROUP_BYTES),
                is_inlining: false,
                encoder: Arc::new(GroupEncoder::new(&layout)?),
                store,
                layout,
                arrow,
                resources,
                sketches: Mutex::default(),
                created_paths: Mutex::default(),
                arrivals: Mutex::default(),
            },
        })
    }

    /// Adds the rows of `batch`, whose columns are matched by name. After an error the writer is
    /// good for nothing but dropping.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        // Strings are copied out of a slice. Held batches are routed in parallel, and so are kept small.
        let max_rows = if self.max_held_bytes == 0 { crate::ROW_GROUP_ROWS } else { crate::BATCH_ROWS };
        let outcome = slices_up_to(batch, max_rows, self.shared.row_group_bytes / 2)
            .try_for_each(|slice| self.hold(&slice));
        self.failure = outcome.clone().err();
        outcome
    }

    /// Writes what is left, and makes all files durable.
    pub fn finish(mut self) -> Result<Written> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if self.max_held_bytes == 0 {
            self.shared.is_inlining = self.is_small();
            self.partitions.iter_mut().try_for_each(|partition| partition.roller.close_file(&self.shared))?;
        } else {
            self.flush(true)?;
        }
        self.shared.await_arrivals()?;
        let mut files: Vec<DataFile> =
            self.partitions.drain(..).flat_map(|partition| partition.roller.into_files()).collect();
        files.sort_by(|a, b| a.partition.cmp(&b.partition));
        if files.iter().any(|file| !file.location.is_inlined()) {
            self.shared.store.sync_folder(&self.shared.layout.folder)?;
        }
        lock(&self.shared.created_paths).clear();
        Ok(Written { files, sketches: std::mem::take(&mut lock(&self.shared.sketches)) })
    }

    /// Whether its files have the rows in the order in which they came.
    pub fn keeps_order(&self) -> bool {
        self.router.is_trivial() && self.order.is_none()
    }

    fn is_small(&self) -> bool {
        self.given_bytes <= self.shared.layout.max_inlined_bytes && self.partitions.len() <= MAX_INLINED_FILES
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        self.shared.resources.cancellation.check()?;
        let batch = self.conformer.conform(batch)?;
        let batch = RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?;
        let bytes = batch_bytes(&batch);
        self.given_bytes = self.given_bytes.saturating_add(bytes);
        if self.max_held_bytes == 0 {
            // One partition in no order: rows go straight into the next row group.
            if self.partitions.is_empty() {
                self.partitions
                    .push(Partition::new(self.shared.layout.partition.clone().unwrap_or_default()));
            }
            return self.partitions[0].roller.push_measured(&self.shared, batch, bytes);
        }
        let sorting_bytes = self.shared.layout.sort.len() * 2 * SORT_BYTES_PER_ROW;
        self.held_bytes += bytes + batch.num_rows() * (2 * size_of::<RowRef>() + sorting_bytes);
        self.held.push(batch);
        if self.held_bytes > self.max_held_bytes || self.reservation.resize(self.held_bytes).is_err() {
            self.flush(false)?;
        }
        Ok(())
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let pool = self.shared.resources.pool.clone();
        pool.install(|| {
            for (batch, partitions) in (0..).zip(self.router.route(&held)?) {
                let new = self.router.values()[self.partitions.len()..].iter().cloned().map(Partition::new);
                self.partitions.extend(new);
                (0..)
                    .zip(partitions)
                    .for_each(|(row, partition)| self.partitions[partition as usize].held.push((batch, row)));
            }
            self.shared.is_inlining = is_last && self.is_small();
            let encode = |order: &KeyEncoder| {
                held.par_iter().map(|batch| order.encode(batch.columns())).collect::<Result<Vec<_>>>()
            };
            let merge_bytes = self.shared.resources.memory.limit_bytes() / 4;
            let flush = Flush {
                shared: &self.shared,
                order: self.order.as_ref(),
                keys: self.order.as_ref().map(encode).transpose()?.unwrap_or_default(),
                held_rows: held.iter().map(RecordBatch::num_rows).sum(),
                held: &held,
                spill: &self.spill,
                fan_in: (merge_bytes / pool.current_num_threads() / (2 * PIECE_BYTES)).max(2),
            };
            // Workers take one partition at a time, so that no more than they are in memory.
            let queue = Mutex::new(self.partitions.iter_mut());
            (0..pool.current_num_threads()).into_par_iter().try_for_each(|_| {
                std::iter::from_fn(|| lock(&queue).next())
                    .try_for_each(|partition| flush.write(partition, is_last))
            })
        })?;
        self.held_bytes = 0;
        self.reservation.resize(0)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.partitions.clear();
        let _ = self.shared.await_arrivals();
        for path in lock(&self.shared.created_paths).iter() {
            // A file that stays behind is an orphan, which no reader sees.
            let _ = self.shared.store.delete(path);
        }
    }
}

impl Partition {
    fn new(values: crate::PartitionValues) -> Self {
        Self { roller: Roller::new(values), runs: Vec::new(), held: Vec::new() }
    }
}

/// What a batch costs to hold, with the fixed price of its arrays.
fn batch_bytes(batch: &RecordBatch) -> usize {
    columns_bytes(batch.columns()) + 256 * batch.num_columns()
}
