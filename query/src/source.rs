//! Rows that come from no Parquet file.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_format::spill::Batches;
use lakebed_format::{BATCH_ROWS, ROW_GROUP_ROWS, Result};

use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, nameless};

/// Bounds the number of morsels of a range, however long it is.
const MAX_RANGE_MORSELS: u64 = 1 << 24;

struct Source<F> {
    name: &'static str,
    morsels: usize,
    expected_rows: u64,
    open: F,
}

impl<F: Fn(usize) -> Result<Batches<'static>> + Send + Sync + 'static> Operator for Source<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn start(self: Arc<Self>, _: &[Plan], context: &Context) -> Result<Pipeline> {
        let progress = context.progress.clone();
        progress.add(0, self.expected_rows);
        let pipeline = Pipeline::new(self.morsels, move |morsel| {
            Ok(Box::new((self.open)(morsel)?.map(|batch| batch.map(Batch::from))))
        });
        let pipeline = pipeline.interrupted_by(&context.resources.cancellation);
        Ok(pipeline.map(move |batch| {
            progress.add(batch.rows as u64, 0);
            Ok(batch)
        }))
    }
}

/// A source that is set up anew each time that it runs.
struct Deferred<F>(F);

impl<F: Fn(&Context) -> Result<Plan> + Send + Sync + 'static> Operator for Deferred<F> {
    fn name(&self) -> &'static str {
        "Scan"
    }

    fn start(self: Arc<Self>, _: &[Plan], context: &Context) -> Result<Pipeline> {
        let plan = (self.0)(context)?;
        plan.operator.clone().start(&plan.inputs, context)
    }
}

struct Union;

impl Operator for Union {
    fn name(&self) -> &'static str {
        "Union"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        Ok(Pipeline::chain(
            inputs
                .iter()
                .map(|input| input.start_filtered(context, context.key_filters.clone()))
                .collect::<Result<_>>()?,
        ))
    }
}

impl Plan {
    /// The batches that `open` gives for each of `morsels`, which may be read in parallel.
    pub fn source(
        name: &'static str,
        types: Vec<DataType>,
        morsels: usize,
        open: impl Fn(usize) -> Result<Batches<'static>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Source { name, morsels, expected_rows: 0, open }, Vec::new(), types)
    }

    /// The rows of the plan that `prepare` gives each time that this one starts. Nothing is done for EXPLAIN.
    pub fn deferred(
        types: Vec<DataType>,
        prepare: impl Fn(&Context) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Deferred(prepare), Vec::new(), types)
    }

    /// The rows of `batch`.
    pub fn values(batch: RecordBatch) -> Self {
        let types = batch.columns().iter().map(|column| column.data_type().clone()).collect();
        Self::source("Values", types, batch.num_rows().div_ceil(BATCH_ROWS), move |morsel| {
            let start = morsel * BATCH_ROWS;
            Ok(Box::new(std::iter::once(Ok(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))))))
        })
    }

    /// `count` BIGINTs, from `first` on and `step` apart. All of them must fit.
    pub fn range(first: i64, step: i64, count: u64) -> Self {
        let morsel_rows = count.div_ceil(MAX_RANGE_MORSELS).max(ROW_GROUP_ROWS as u64);
        let open = move |morsel: usize| {
            let start = morsel as u64 * morsel_rows;
            let end = start.saturating_add(morsel_rows).min(count);
            let batch = move |start: u64| {
                let values = (start..end.min(start.saturating_add(BATCH_ROWS as u64)))
                    .map(|index| first.wrapping_add((index as i64).wrapping_mul(step)));
                let values = Int64Array::from(values.collect::<Vec<_>>());
                let rows = values.len();
                nameless(vec![Arc::new(values)], rows)
            };
            Ok(Box::new((start..end).step_by(BATCH_ROWS).map(batch)) as Batches<'static>)
        };
        let source = Source {
            name: "Range",
            morsels: count.div_ceil(morsel_rows) as usize,
            expected_rows: count,
            open,
        };
        Self::new(source, Vec::new(), vec![DataType::Int64])
    }

    /// So many rows without columns.
    pub fn bare_rows(count: u64) -> Self {
        let morsel_rows = count.div_ceil(MAX_RANGE_MORSELS).max(64 * ROW_GROUP_ROWS as u64);
        Self::source("Scan", Vec::new(), count.div_ceil(morsel_rows) as usize, move |morsel| {
            let rows = morsel_rows.min(count - morsel as u64 * morsel_rows) as usize;
            Ok(Box::new(
                (0..rows)
                    .step_by(BATCH_ROWS)
                    .map(move |start| nameless(Vec::new(), BATCH_ROWS.min(rows - start))),
            ))
        })
    }

    /// The rows of this plan, then those of `others`, whose columns have the same types.
    pub fn union(self, others: Vec<Self>) -> Self {
        let types = self.types().to_vec();
        Self::new(Union, [self].into_iter().chain(others).collect(), types)
    }
}
