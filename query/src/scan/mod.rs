//! The Parquet scan. Statistics rule out row groups and pages; filters run on dictionary codes
//! where they can; and a column's page is decoded only if a row of it survives.

mod column;
mod decode;
mod filter;
mod reader;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use lakebed_format::read::{FileCache, ParquetFile};
use lakebed_format::{Comparison, Condition, DataFile, Datum, Field, Predicate, ROW_GROUP_ROWS, Result};

use crate::context::Context;
use crate::expr::{Conjuncts, Expr};
use crate::key_filter::KeyFilters;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::Batch;

/// A part of a file: the row groups that start within a range of its rows.
#[derive(Clone)]
pub struct Split {
    file: SplitFile,
    rows: Range<u64>,
    bucket: Option<u32>,
}

#[derive(Clone)]
enum SplitFile {
    Lake(Arc<FileCache>, Arc<DataFile>),
    Open(Arc<ParquetFile>),
}

impl Split {
    /// Divides a lake's file without opening it, into splits of `groups` full row groups.
    pub fn of_data_file(
        cache: &Arc<FileCache>,
        file: &Arc<DataFile>,
        groups: u64,
    ) -> impl Iterator<Item = Self> {
        let step = groups.max(1).saturating_mul(ROW_GROUP_ROWS as u64);
        let split = move |start: u64| Self {
            file: SplitFile::Lake(cache.clone(), file.clone()),
            rows: start..file.rows.min(start.saturating_add(step)),
            bucket: None,
        };
        (0..file.rows).step_by(step as usize).map(split)
    }

    /// One split for each row group of an open file.
    pub fn of_open_file(file: &Arc<ParquetFile>) -> impl Iterator<Item = Self> {
        let split = |group: &[u64]| Self {
            file: SplitFile::Open(file.clone()),
            rows: group[0]..group[1],
            bucket: None,
        };
        file.group_starts().windows(2).map(split).filter(|split| !split.rows.is_empty())
    }

    /// About how many rows it has.
    pub fn rows(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Notes the bucket of its file.
    pub fn in_bucket(self, bucket: Option<u32>) -> Self {
        Self { bucket, ..self }
    }

    fn open(&self) -> Result<Arc<ParquetFile>> {
        match &self.file {
            SplitFile::Lake(cache, file) => cache.open(file),
            SplitFile::Open(file) => Ok(file.clone()),
        }
    }
}

/// A column that a scan reads.
#[derive(Clone, Debug)]
pub struct ScanColumn {
    /// The column.
    pub field: Field,
    /// The field's Arrow form, or that with another time zone.
    pub data_type: DataType,
}

/// What a scan has read and ruled out.
#[derive(Debug, Default)]
pub struct ScanMetrics {
    /// Row groups of which some page was considered.
    pub row_groups_read: AtomicU64,
    /// Row groups that their statistics ruled out.
    pub row_groups_pruned: AtomicU64,
    /// Pages of the tested columns that the page index ruled out.
    pub pages_pruned: AtomicU64,
    /// Rows that reached the filter.
    pub rows_read: AtomicU64,
}

/// What to read of each split.
#[derive(Debug)]
pub struct Scan {
    columns: Vec<ScanColumn>,
    outputs: Vec<usize>,
    filter: Conjuncts,
    pruning: Predicate,
    pruning_fields: Vec<Field>,
    metrics: Arc<ScanMetrics>,
}

impl Scan {
    /// Returns the `outputs` among `columns`, for the rows where `filter` is true. It skips what
    /// statistics show that `pruning` rejects, so that must accept all such rows.
    pub fn new(columns: Vec<ScanColumn>, outputs: Vec<usize>, filter: Expr, pruning: Predicate) -> Self {
        let tested = pruning.fields();
        let pruning_fields = columns
            .iter()
            .map(|column| &column.field)
            .filter(|field| tested.contains(&field.id))
            .cloned()
            .collect();
        Self {
            columns,
            outputs,
            filter: Conjuncts::new(filter),
            pruning,
            pruning_fields,
            metrics: Arc::default(),
        }
    }

    /// The same scan, which may also drop the rows that `key_filters` rule out.
    fn narrowed(&self, key_filters: &KeyFilters) -> Self {
        let (mut filter, mut pruning) = (self.filter.parts.clone(), vec![self.pruning.clone()]);
        for (output, keys) in key_filters {
            let column = self.outputs[*output];
            let bound = |comparison, value: i64| {
                Predicate::Test(
                    self.columns[column].field.id,
                    Condition::Compare(comparison, Datum::Int(value.into())),
                )
            };
            filter.push(Expr::MayJoin(Box::new(Expr::Column(column)), keys.clone()));
            pruning.extend([
                bound(Comparison::GreaterOrEqual, keys.least),
                bound(Comparison::LessOrEqual, keys.greatest),
            ]);
        }
        Self {
            metrics: self.metrics.clone(),
            ..Self::new(
                self.columns.clone(),
                self.outputs.clone(),
                Expr::and(filter),
                Predicate::and(pruning),
            )
        }
    }

    /// What all reads so far have done.
    pub fn metrics(&self) -> &ScanMetrics {
        &self.metrics
    }

    /// Reads one split on the calling thread. Some batches may be empty.
    pub fn read(
        self: &Arc<Self>,
        split: &Split,
    ) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        reader::SplitReader::new(self.clone(), split)
    }
}

struct ScanOperator {
    scan: Arc<Scan>,
    splits: Vec<Split>,
}

impl Operator for ScanOperator {
    fn name(&self) -> &'static str {
        "Scan"
    }

    fn start(self: Arc<Self>, _: &[Plan], context: &Context) -> Result<Pipeline> {
        let progress = context.progress.clone();
        let splits: Vec<Split> = self
            .splits
            .iter()
            .filter(|split| context.bucket.is_none() || split.bucket == context.bucket)
            .cloned()
            .collect();
        let scan = if context.key_filters.is_empty() {
            self.scan.clone()
        } else {
            Arc::new(self.scan.narrowed(&context.key_filters))
        };
        progress.add(0, splits.iter().map(Split::rows).sum());
        Ok(Pipeline::new(splits.len(), move |morsel| {
            let split = &splits[morsel];
            progress.add(split.rows(), 0);
            if scan.outputs.is_empty() && scan.filter.parts.is_empty() {
                // The log knows how many rows there are.
                return Ok(Box::new(
                    Batch { columns: Vec::new(), rows: split.rows() as usize }.into_slices().map(Ok),
                ));
            }
            Ok(Box::new(scan.read(split)?))
        }))
    }

    fn findings(&self) -> Option<String> {
        let ScanMetrics { row_groups_read, row_groups_pruned, pages_pruned, rows_read } = &*self.scan.metrics;
        let [groups, groups_pruned, pages, rows] =
            [row_groups_read, row_groups_pruned, pages_pruned, rows_read]
                .map(|count| count.load(Ordering::Relaxed));
        Some(format!(
            "row_groups_read={groups}, row_groups_pruned={groups_pruned}, pages_pruned={pages}, rows_read={rows}"
        ))
    }
}

impl Plan {
    /// The rows of `splits`, which are all the splits of their files.
    pub fn scan(scan: Arc<Scan>, splits: Vec<Split>) -> Self {
        let types = scan.outputs.iter().map(|&column| scan.columns[column].data_type.clone()).collect();
        Self::new(ScanOperator { scan, splits }, Vec::new(), types)
    }
}
