//! Scans: a description, its plan of splits, and their rows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use arrow::error::ArrowError;
use lakebed_format::{Field, Filter, Predicate, Resources, Result};
use lakebed_query::{Context, Expr, Plan, Scan, ScanColumn};

use crate::Table;
use crate::prune::Pruned;

/// Describes a scan of a [`Table`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    table: Table,
    columns: Option<Vec<String>>,
    filters: Vec<Filter>,
    buckets: Option<Vec<i64>>,
}

impl ScanBuilder {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, columns: None, filters: Vec::new(), buckets: None }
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

    /// Finds the splits to read, from the log alone.
    pub fn plan(self) -> Result<ScanPlan> {
        let schema = self.table.schema();
        let selected: Vec<&Field> = match &self.columns {
            Some(names) => names.iter().map(|name| schema.field(name)).collect::<Result<_>>()?,
            None => schema.fields().iter().collect(),
        };
        let predicate = Predicate::and(
            self.filters.iter().map(|filter| filter.bind(schema)).collect::<Result<Vec<_>>>()?,
        );
        let tested = predicate.fields();
        let is_read = |field: &&Field| {
            tested.contains(&field.id) || selected.iter().any(|selected| selected.id == field.id)
        };
        let read: Vec<&Field> = schema.fields().iter().filter(is_read).collect();
        let position = |id| read.iter().position(|field| field.id == id).unwrap_or_default();
        let filter = Expr::from_predicate(&predicate, &|id| {
            Ok((position(id), schema.field_of(id)?.data_type.to_arrow()))
        })?;
        let columns = read
            .iter()
            .map(|&field| ScanColumn { field: field.clone(), data_type: field.data_type.to_arrow() })
            .collect();
        let pruned = self.table.prune(&predicate, self.buckets.as_deref())?;
        Ok(ScanPlan {
            schema: Arc::new(ArrowSchema::new(
                selected.iter().map(|field| field.to_arrow()).collect::<Vec<_>>(),
            )),
            scan: Arc::new(Scan::new(
                columns,
                selected.iter().map(|field| position(field.id)).collect(),
                filter,
                predicate,
            )),
            splits: self.table.splits(&pruned.files, 1).into_iter().map(Split).collect(),
            exact_filters: self.filters.iter().map(Filter::is_exact).collect(),
            resources: self.table.snapshot.lake.resources.clone(),
            pruned,
        })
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
    resources: Resources,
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
        let batches =
            self.scan.read(&split.0)?.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.rows == 0));
        Ok(self.named(batches.map(|batch| batch.and_then(|batch| Ok((batch.arrays()?, batch.rows))))))
    }

    /// Reads all splits in order, on the lake's threads, a little ahead of the caller.
    pub fn read(&self) -> Result<Batches> {
        let plan = Plan::scan(self.scan.clone(), self.splits.iter().map(|split| split.0.clone()).collect());
        let batches = plan.execute(&Context::new(self.resources.clone()))?;
        Ok(self.named(
            batches.map(|batch| batch.map(RecordBatch::into_parts).map(|(_, columns, rows)| (columns, rows))),
        ))
    }

    fn named(
        &self,
        parts: impl Iterator<Item = Result<(Vec<arrow::array::ArrayRef>, usize)>> + Send + 'static,
    ) -> Batches {
        let schema = self.schema.clone();
        let batch = move |(columns, rows)| {
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?)
        };
        Batches::new(self.schema.clone(), Box::new(parts.map(move |parts| parts.and_then(&batch))))
    }

    /// What planning ruled out, and what the reads so far have.
    pub fn metrics(&self) -> ScanMetrics {
        let read = self.scan.metrics();
        ScanMetrics {
            files_read: self.pruned.files.len() as u64,
            files_pruned_by_partition: self.pruned.by_partition,
            files_pruned_by_bucket: self.pruned.by_bucket,
            files_pruned_by_statistics: self.pruned.by_statistics,
            row_groups_read: read.row_groups_read.load(Ordering::Relaxed),
            row_groups_pruned: read.row_groups_pruned.load(Ordering::Relaxed),
            pages_pruned: read.pages_pruned.load(Ordering::Relaxed),
            rows_read: read.rows_read.load(Ordering::Relaxed),
        }
    }
}

/// About a row group of one file.
#[derive(Clone)]
pub struct Split(lakebed_query::Split);

impl Split {
    /// About how many rows it has before filtering.
    pub fn estimated_rows(&self) -> u64 {
        self.0.rows()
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
    /// Files in buckets that the filters rule out, or that were not asked for.
    pub files_pruned_by_bucket: u64,
    /// Files whose statistics rule the filters out.
    pub files_pruned_by_statistics: u64,
    /// Row groups that were looked into.
    pub row_groups_read: u64,
    /// Row groups whose statistics rule the filters out.
    pub row_groups_pruned: u64,
    /// Pages of the filtered columns that the page index ruled out.
    pub pages_pruned: u64,
    /// Rows that were tested against the filters.
    pub rows_read: u64,
}

/// Arrow batches of one schema, computed as they are taken.
pub struct Batches {
    schema: SchemaRef,
    batches: lakebed_format::sort::Batches<'static>,
}

impl Batches {
    #[doc(hidden)]
    pub fn new(schema: SchemaRef, batches: lakebed_format::sort::Batches<'static>) -> Self {
        Self { schema, batches }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The same batches as Arrow's own kind of reader.
    pub fn into_reader(self) -> impl RecordBatchReader + Send {
        arrow::array::RecordBatchIterator::new(
            self.batches.map(|batch| batch.map_err(ArrowError::from)),
            self.schema,
        )
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

impl std::fmt::Debug for Batches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("schema", &self.schema).finish_non_exhaustive()
    }
}
