//! The operator that reads a table's splits.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use lakebed_format::lock;
use lakebed_table::{Batches, ScanBuilder, ScanPlan, Snapshot, Split, Table};

use crate::request::Request;
use crate::{blocking, statistics};

#[derive(Debug)]
pub(crate) struct ScanExec {
    description: String,
    plan: Arc<ScanPlan>,
    /// The splits of each of DataFusion's partitions.
    shares: Vec<Vec<Split>>,
    limit: Option<usize>,
    /// Keeps the statement's other scans at the same version, until planning is over.
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn plan(
        table: &Table,
        request: Request,
        snapshot: Option<Arc<Snapshot>>,
    ) -> lakebed_table::Result<Self> {
        let scan = table.scan().select(request.fields.iter().map(|field| &field.name));
        let plan = request.filters.iter().cloned().fold(scan, ScanBuilder::filter).plan()?;
        let shares = share_out(plan.splits(), request.partitions);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(plan.schema().clone()),
            Partitioning::UnknownPartitioning(shares.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            description: format!("table={}, version={}", table.name(), table.version()),
            statistics: Arc::new(statistics::of(table, &request, &plan)?),
            plan: Arc::new(plan),
            shares,
            limit: request.limit,
            snapshot: Mutex::new(snapshot),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

/// Each split goes to the partition with the fewest rows so far.
fn share_out(splits: &[Split], partitions: usize) -> Vec<Vec<Split>> {
    let mut shares = vec![(0, Vec::new()); partitions.min(splits.len()).max(1)];
    for split in splits {
        if let Some((rows, share)) = shares.iter_mut().min_by_key(|(rows, _)| *rows) {
            *rows += split.estimated_rows();
            share.push(split.clone());
        }
    }
    shares.into_iter().map(|(_, share)| share).collect()
}

/// The progress of one partition.
struct Reader {
    plan: Arc<ScanPlan>,
    splits: std::vec::IntoIter<Split>,
    open: Option<Batches>,
    wanted_rows: usize,
    metrics: BaselineMetrics,
}

impl Reader {
    fn next(&mut self) -> lakebed_table::Result<Option<RecordBatch>> {
        let _timer = self.metrics.elapsed_compute().timer();
        while self.wanted_rows > 0 {
            if let Some(batch) = self.open.as_mut().and_then(Iterator::next).transpose()? {
                let batch = batch.slice(0, batch.num_rows().min(self.wanted_rows));
                self.wanted_rows -= batch.num_rows();
                return Ok(Some(batch.record_output(&self.metrics)));
            }
            let Some(split) = self.splits.next() else { break };
            self.open = Some(self.plan.read_split(&split)?);
        }
        Ok(None)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let done = self.plan.metrics();
        let pruned = done.files_pruned_by_partition
            + done.files_pruned_by_bucket
            + done.files_pruned_by_key
            + done.files_pruned_by_statistics;
        let columns: Vec<&str> =
            self.plan.schema().fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "LakebedScan: {}, projection=[{}], ", self.description, columns.join(", "))?;
        write!(f, "partitions={}, files_read={}, files_pruned={pruned}", self.shares.len(), done.files_read)?;
        self.limit.iter().try_for_each(|limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LakebedScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        lock(&self.snapshot).take();
        let splits = self
            .shares
            .get(partition)
            .ok_or_else(|| exec_datafusion_err!("the scan has no partition {partition}"))?;
        let reader = Reader {
            plan: self.plan.clone(),
            splits: splits.clone().into_iter(),
            open: None,
            wanted_rows: self.limit.unwrap_or(usize::MAX),
            metrics: BaselineMetrics::new(&self.metrics, partition),
        };
        // No thread is held between batches, so a consumer that waits starves nobody.
        let next = |mut reader: Reader| blocking(move || Ok(reader.next()?.map(|batch| (batch, reader))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures_util::stream::try_unfold(reader, next),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let is_whole = arguments.partition().is_none() || self.shares.len() == 1;
        Ok(if is_whole { self.statistics.clone() } else { Arc::new(Statistics::new_unknown(&self.schema())) })
    }
}
