//! Scans: a description, its plan of splits, and their rows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use lakebed_format::convert::Conformer;
use lakebed_format::{Error, Field, Filter, Predicate, Result, Schema, lineage};
use lakebed_query::{Context, Plan, Scan};
use tracing::field::Empty;

use crate::prune::Pruned;
use crate::reads::Read;
use crate::rows::scan_of;
use crate::{Batches, Split, Table};

/// Describes a scan of a [`Table`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    table: Table,
    columns: Option<Vec<String>>,
    filters: Vec<Filter>,
    buckets: Option<Vec<i64>>,
    keys: Option<RecordBatch>,
    has_row_ids: bool,
    compiled: Option<Compiled>,
}

/// The columns and the filter of a scan, as the operators take them.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The schema of its batches.
    pub schema: SchemaRef,
    /// What to read of each split.
    pub scan: Arc<Scan>,
    /// Accepts at least its rows.
    pub predicate: Predicate,
}

impl ScanBuilder {
    pub(crate) fn new(table: Table) -> Self {
        Self {
            table,
            columns: None,
            filters: Vec::new(),
            buckets: None,
            keys: None,
            has_row_ids: false,
            compiled: None,
        }
    }

    /// Returns these columns, in this order. Filters may test others.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Returns only rows for which `filter` is true, as well as any filters before it.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filters.push(filter);
        self
    }

    /// Reads only these buckets, counted from 0.
    pub fn buckets(self, buckets: impl IntoIterator<Item = u32>) -> Self {
        Self { buckets: Some(buckets.into_iter().map(i64::from).collect()), ..self }
    }

    /// Returns only the rows with these primary keys, in no particular order. `keys` has the key's
    /// columns, which are matched and converted as in a write.
    pub fn keys(self, keys: RecordBatch) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Adds a last column `_row_id`, with the number that a row keeps through updates and rewrites.
    /// That of a row which is not yet committed holds only within its transaction.
    pub fn with_row_ids(self) -> Self {
        Self { has_row_ids: true, ..self }
    }

    pub(crate) fn compiled(self, compiled: Compiled) -> Self {
        Self { compiled: Some(compiled), ..self }
    }

    /// Finds the splits to read. It opens no data file, but for those in which a TTL has taken some rows.
    pub fn plan(self) -> Result<ScanPlan> {
        let span = tracing::debug_span!(
            "plan_scan",
            table = self.table.object().name,
            files = Empty,
            splits = Empty
        )
        .entered();
        self.table.check_sources_are_unexpired()?;
        let (mut plan, predicate) = self.without_splits()?;
        plan.pruned = match (&self.keys, &self.buckets) {
            (Some(_), Some(_)) => return Err(Error::invalid("a scan takes keys or buckets, and not both")),
            (Some(keys), _) => {
                let fields = self
                    .table
                    .key_fields()?
                    .into_iter()
                    .map(|field| Field::new(field.name, field.data_type).not_null());
                self.table.check_keys_are_exact(keys)?;
                let keys = Conformer::new(&Schema::of(fields)).conform(keys)?;
                self.table.note_read(|| Read::Keys(keys.columns().to_vec()));
                self.table.prune_to(&self.table.rows_with_keys(keys.columns())?)?
            }
            _ => {
                self.table.note_read(|| Read::Scan(plan.scan.clone(), predicate.clone()));
                self.table.prune(&predicate, self.buckets.as_deref())?
            }
        };
        for file in &plan.pruned.files {
            plan.splits.extend(file.ranges().map(|rows| Split {
                table: self.table.object().id,
                file: file.clone(),
                rows,
            }));
        }
        span.record("files", plan.pruned.files.len()).record("splits", plan.splits.len());
        Ok(plan)
    }

    /// Reads one split of a plan that was made elsewhere, on the calling thread. The split says
    /// which rows there are; this scan says which columns, and filters them.
    pub fn read_split(&self, split: &Split) -> Result<Batches> {
        self.without_splits()?.0.read_split(split)
    }

    fn compile(&self) -> Result<Compiled> {
        let schema = self.table.schema();
        let mut selected: Vec<Field> = match &self.columns {
            Some(names) => names.iter().map(|name| schema.field(name).cloned()).collect::<Result<_>>()?,
            None => schema.fields().to_vec(),
        };
        selected.extend(self.has_row_ids.then(|| lineage::field(lineage::ROW_ID).not_null()));
        let predicate = Predicate::and(
            self.filters.iter().map(|filter| filter.bind(schema)).collect::<Result<Vec<_>>>()?,
        );
        let scan = scan_of(&self.table, &selected, &predicate)?;
        Ok(Compiled { schema: Schema::of(selected).to_arrow(), scan, predicate })
    }

    fn without_splits(&self) -> Result<(ScanPlan, Predicate)> {
        let Compiled { schema, scan, predicate } =
            self.compiled.clone().map_or_else(|| self.compile(), Ok)?;
        let plan = ScanPlan {
            scan,
            schema,
            splits: Vec::new(),
            exact_filters: self.filters.iter().map(Filter::is_exact).collect(),
            pruned: Pruned::default(),
            table: self.table.clone(),
        };
        Ok((plan, predicate))
    }

    /// Plans the scan and [reads](ScanPlan::read) it.
    pub fn read(self) -> Result<Batches> {
        self.plan()?.read()
    }
}

/// A planned scan. Read it whole, or hand its splits to threads of your own.
pub struct ScanPlan {
    schema: SchemaRef,
    scan: Arc<Scan>,
    splits: Vec<Split>,
    exact_filters: Vec<bool>,
    pruned: Pruned,
    table: Table,
}

impl ScanPlan {
    /// The schema of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// For each filter, in order: whether every returned row satisfies it. That is so for all that
    /// have no [opaque](Filter::opaque) part; the engine must still apply the others.
    pub fn exact_filters(&self) -> &[bool] {
        &self.exact_filters
    }

    /// The units of work. Each row is in one of them.
    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// Reads one split on the calling thread.
    pub fn read_split(&self, split: &Split) -> Result<Batches> {
        if split.table != self.table.object().id {
            return Err(Error::invalid(format!("the split is not of table {}", self.table.object().name)));
        }
        let split = lakebed_query::Split::of_lake_file(
            &self.table.snapshot.lake.cache,
            &split.file,
            split.rows.clone(),
        );
        let batches =
            self.scan.read(&split)?.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.rows == 0));
        Ok(self.named(batches.map(|batch| batch.and_then(|batch| Ok((batch.arrays()?, batch.rows))))))
    }

    /// Reads all splits in order, on the lake's threads, a little ahead of the caller.
    pub fn read(&self) -> Result<Batches> {
        let plan = Plan::scan(self.scan.clone(), self.table.splits(&self.pruned.files));
        let batches = plan.execute(&Context::new(self.table.snapshot.lake.resources.clone()))?;
        Ok(self.named(
            batches.map(|batch| batch.map(RecordBatch::into_parts).map(|(_, columns, rows)| (columns, rows))),
        ))
    }

    fn named(
        &self,
        mut parts: impl Iterator<Item = Result<(Vec<arrow::array::ArrayRef>, usize)>> + Send + 'static,
    ) -> Batches {
        let schema = self.schema.clone();
        let span = tracing::debug_span!("scan", table = self.table.object().name);
        let parts = std::iter::from_fn(move || span.in_scope(|| parts.next()));
        let batch = move |(columns, rows)| {
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?)
        };
        Batches::new(self.schema.clone(), Box::new(parts.map(move |parts| parts.and_then(&batch))))
    }

    pub(crate) fn null_count(&self, field: &Field) -> Option<u64> {
        self.pruned.files.iter().map(|file| file.file.column_stats(field.id)?.nulls).sum()
    }

    /// What planning ruled out, and what the reads so far have.
    pub fn metrics(&self) -> ScanMetrics {
        let read = self.scan.metrics();
        ScanMetrics {
            files_read: self.pruned.files.len() as u64,
            files_pruned_by_partition: self.pruned.by_partition,
            files_pruned_by_key: self.pruned.by_key,
            files_pruned_by_bucket: self.pruned.by_bucket,
            files_pruned_by_statistics: self.pruned.by_statistics,
            row_groups_read: read.row_groups_read.load(Ordering::Relaxed),
            row_groups_pruned: read.row_groups_pruned.load(Ordering::Relaxed),
            pages_pruned: read.pages_pruned.load(Ordering::Relaxed),
            rows_read: read.rows_read.load(Ordering::Relaxed),
        }
    }
}

impl std::fmt::Debug for ScanPlan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ScanPlan").field("table", &self.table).field("splits", &self.splits.len()).finish()
    }
}

/// What a scan read, and what it could skip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanMetrics {
    /// Files that have splits.
    pub files_read: u64,
    /// Files in partitions that the filters rule out.
    pub files_pruned_by_partition: u64,
    /// Files in which the index of the primary key found no row.
    pub files_pruned_by_key: u64,
    /// Files in buckets that the filters rule out, or that were not asked for.
    pub files_pruned_by_bucket: u64,
    /// Files whose statistics rule the filters out.
    pub files_pruned_by_statistics: u64,
    /// Row groups that were looked into.
    pub row_groups_read: u64,
    /// Row groups whose statistics or Bloom filters rule the filters out.
    pub row_groups_pruned: u64,
    /// Pages of the filtered columns that the page index ruled out.
    pub pages_pruned: u64,
    /// Rows that were tested against the filters.
    pub rows_read: u64,
}

impl Table {
    /// Starts to describe a scan, of all columns and rows until told otherwise.
    pub fn scan(&self) -> ScanBuilder {
        ScanBuilder::new(self.clone())
    }

    /// The rows with these primary keys, through the index. See [`ScanBuilder::keys`].
    pub fn get(&self, keys: RecordBatch) -> Result<Batches> {
        self.scan().keys(keys).read()
    }
}
