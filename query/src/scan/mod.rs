//! The Parquet scan. Statistics rule out row groups and pages; filters run on dictionary codes
//! where they can; and a column's page is decoded only if a row of it survives.

mod column;
mod decode;
mod fetch;
mod file_set;
mod filter;
mod gain;
mod gaps;
mod reader;
mod split;
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use lakebed_format::read::ParquetFile;
use lakebed_format::{Comparison, Condition, Datum, Field, Predicate, Result};

use crate::context::Context;
use crate::expr::key_filter::KeyFilters;
use crate::expr::{Conjuncts, Expr};
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::Batch;

pub use file_set::{FileSet, TableFile};
pub use split::{LakeFile, Selection, Split};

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
    /// Row groups that their statistics or Bloom filters ruled out.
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
    /// For each of those, the top-level column that it is or lies within.
    wholes: Vec<Field>,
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
        let wholes = columns.iter().map(|column| column.field.clone()).collect();
        Self::of_members(columns, wholes, outputs, filter, pruning)
    }

    /// Like [`new`](Self::new), where each of `columns` may be a field within the structs of its one of `wholes`.
    pub fn of_members(
        columns: Vec<ScanColumn>,
        wholes: Vec<Field>,
        outputs: Vec<usize>,
        filter: Expr,
        pruning: Predicate,
    ) -> Self {
        let tested = pruning.fields();
        let pruning_fields = (columns.iter().zip(&wholes))
            .filter(|(column, _)| tested.contains(&column.field.id))
            .map(|(_, whole)| whole.clone())
            .collect();
        Self {
            columns,
            wholes,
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
            ..Self::of_members(
                self.columns.clone(),
                self.wholes.clone(),
                self.outputs.clone(),
                Expr::and(filter),
                Predicate::and(pruning),
            )
        }
    }

    /// False only if the statistics of `file` show that it has none of the rows.
    pub fn may_match(&self, file: &ParquetFile) -> bool {
        (1..file.group_starts().len())
            .any(|next| file.group_may_match(next - 1, &self.pruning, &self.pruning_fields))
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
        reader::SplitReader::new(self.clone(), split, None)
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
        let splits: Arc<[Split]> = self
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
        let cutoff = context.cutoff.clone().map(|(output, cutoff)| (scan.outputs[output], cutoff));
        let idle_pool = (splits.len() == 1 && !context.is_serial && context.threads() > 1)
            .then(|| context.resources.pool.clone());
        let (is_order_free, memory) = (context.is_order_free, context.resources.memory.clone());
        progress.add(0, splits.iter().map(Split::rows).sum());
        let only_counts = scan.outputs.is_empty() && scan.filter.parts.is_empty();
        let fetcher = if only_counts { None } else { fetch::Fetcher::start(&scan, &splits, context) };
        let is_remote = fetcher.is_some();
        let pipeline = Pipeline::new(splits.len(), move |morsel| {
            let split = &splits[morsel];
            progress.add(split.rows(), 0);
            if only_counts {
                // The log knows how many rows there are.
                return Ok(Box::new(
                    Batch { columns: Vec::new(), rows: split.selected_rows() as usize }.into_slices().map(Ok),
                ));
            }
            let fetching = fetcher.as_ref().map(|fetcher| fetcher.take(morsel, split)).unwrap_or_default();
            let reader = reader::SplitReader::new(scan.clone(), split, cutoff.clone())?.fetched_by(fetching);
            Ok(Box::new(reader.helped_by(idle_pool.clone()).in_any_order(is_order_free).charged_to(&memory)))
        });
        Ok(if is_remote { pipeline.interrupted_by(&context.resources.cancellation) } else { pipeline })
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
    /// The `fields` of all rows of `splits`, in their own types.
    pub fn whole_splits(fields: &[Field], splits: Vec<Split>) -> Self {
        let column =
            |field: &Field| ScanColumn { field: field.clone(), data_type: field.data_type.to_arrow() };
        let (columns, outputs) = (fields.iter().map(column).collect(), (0..fields.len()).collect());
        Self::scan(Arc::new(Scan::new(columns, outputs, Expr::and([]), Predicate::TRUE)), splits)
    }

    /// The rows of `splits`, which are all the splits of their files.
    pub fn scan(scan: Arc<Scan>, splits: Vec<Split>) -> Self {
        let types = scan.outputs.iter().map(|&column| scan.columns[column].data_type.clone()).collect();
        Self::new(ScanOperator { scan, splits }, Vec::new(), types)
    }
}
