//! GROUP BY. Each worker aggregates into a table of its own. A table that outgrows the worker's
//! share is emptied into hash partitions, in memory or on disk, which are merged in parallel.

mod count;
mod direct;
mod distinct;
mod extreme;
mod grouper;
mod interner;
mod keys;
mod slots;
mod sum;
mod table;

use std::cell::OnceCell;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::Result;

use crate::context::Context;
use crate::expr::Expr;
use crate::key_filter::through;
use crate::partitions::Partitions;
use crate::pipeline::{Morsel, Pipeline, or_error};
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Vector};
pub(crate) use grouper::Grouper;
use table::Table;

/// Past this a table misses the cache so often that merging partitions is faster.
const MAX_TABLE_GROUPS: usize = 1 << 20;
/// Fewer groups than this are merged by one thread.
const MIN_PARTITIONED_GROUPS: usize = 8192;
/// So are the DISTINCT values of those groups, up to this much.
const MAX_SERIAL_DISTINCT_BYTES: usize = 2 << 20;
/// With at most this many groups, a batch is summed up on the stack first.
const FEW_GROUPS: usize = 256;

/// An aggregate function that the executor does not know itself.
pub trait AggregateFunction: Debug + Send + Sync {
    /// A state with no groups.
    fn accumulator(&self) -> Result<Box<dyn Accumulator>>;
}

/// The state of one aggregate, for all groups of a table.
pub trait Accumulator: Send {
    /// Takes in rows.
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()>;
    /// Takes in rows of another accumulator's [`state`](Self::state).
    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()>;
    /// What it knows of each of `groups` groups.
    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>>;
    /// The result for each of `groups` groups.
    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef>;
    /// The memory that it holds.
    fn size_bytes(&self) -> usize;
    /// Of a DISTINCT aggregate: takes out the groups and the arguments that it has seen together.
    fn take_distinct(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }
}

/// The group of each row of a batch.
pub struct Groups<'a> {
    /// One for each row.
    pub ids: &'a [u32],
    /// The number of groups in the table, which bounds the ids.
    pub count: usize,
    /// Whether every group that is new since the last batch has a row here.
    is_complete: bool,
    sizes: OnceCell<Vec<i64>>,
}

impl<'a> Groups<'a> {
    fn new(ids: &'a [u32], count: usize, is_complete: bool) -> Self {
        Self { ids, count, is_complete, sizes: OnceCell::new() }
    }

    /// The rows of each group, if there are few groups. All aggregates share the count.
    fn sizes(&self) -> Option<&[i64]> {
        let count_rows = || {
            if self.count == 1 {
                vec![self.ids.len() as i64]
            } else {
                sum::by_few_groups(self, std::iter::repeat([1; 4]), &[1; 3])
            }
        };
        (self.count <= FEW_GROUPS).then(|| &self.sizes.get_or_init(count_rows)[..])
    }
}

/// What an [`Aggregate`] computes.
#[derive(Clone, Debug)]
pub enum Function {
    /// The rows in which no argument is NULL.
    Count,
    /// An exact sum of integers or decimals, or a sum of doubles.
    Sum,
    /// The least value, of any type.
    Min,
    /// The greatest value, of any type.
    Max,
    /// Another function.
    Other(Arc<dyn AggregateFunction>),
}

/// One column that GROUP BY computes.
#[derive(Clone, Debug)]
pub struct Aggregate {
    /// The function.
    pub function: Function,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    /// The type of the result.
    pub data_type: DataType,
    /// Whether equal arguments count once in a group.
    pub is_distinct: bool,
    /// The rows that count, if not all.
    pub filter: Option<Expr>,
}

impl Aggregate {
    /// Over all rows.
    pub fn new(function: Function, arguments: Vec<Expr>, data_type: DataType) -> Self {
        Self { function, arguments, data_type, is_distinct: false, filter: None }
    }

    pub(crate) fn accumulator(&self, input: &[DataType]) -> Result<Box<dyn Accumulator>> {
        if self.is_distinct { Ok(Box::new(distinct::Distinct::new(self, input)?)) } else { self.plain() }
    }

    /// The accumulator without DISTINCT.
    fn plain(&self) -> Result<Box<dyn Accumulator>> {
        Ok(match &self.function {
            Function::Count => Box::<count::Count>::default(),
            Function::Sum => sum::accumulator(&self.data_type),
            Function::Min => extreme::accumulator(&self.data_type, std::cmp::Ordering::Less)?,
            Function::Max => extreme::accumulator(&self.data_type, std::cmp::Ordering::Greater)?,
            Function::Other(function) => function.accumulator()?,
        })
    }
}

struct GroupBy {
    keys: Vec<Expr>,
    aggregates: Vec<Aggregate>,
    input: Vec<DataType>,
}

struct Worker {
    table: Table,
    partitions: Partitions,
    reservation: lakebed_format::memory::Reservation,
}

impl GroupBy {
    fn push(&self, worker: &mut Worker, batch: &Batch, context: &Context) -> Result<()> {
        worker.table.update(self, batch)?;
        let bytes = worker.table.size_bytes();
        if self.keys.is_empty() {
            return worker.reservation.resize(bytes);
        }
        if worker.table.groups() > MAX_TABLE_GROUPS
            || bytes > context.worker_share_bytes() / 2
            || worker.reservation.resize(bytes).is_err()
        {
            self.empty_table(worker)?;
        }
        Ok(())
    }

    fn empty_table(&self, worker: &mut Worker) -> Result<()> {
        let states = std::mem::replace(&mut worker.table, Table::new(self)?).into_states()?;
        worker.reservation.resize(0)?;
        worker.partitions.push_whole(
            &states,
            &Batch { columns: states.columns[..self.keys.len()].to_vec(), rows: states.rows },
        )
    }

    /// Merges the states of one partition, in parts if its groups do not fit the memory.
    fn merge(self: &Arc<Self>, mut states: Morsel, depth: u32, context: &Context) -> Result<Morsel> {
        let (mut table, mut reservation) = (Table::new(self)?, context.resources.memory.reserve("GROUP BY"));
        while let Some(batch) = states.next() {
            context.resources.cancellation.check()?;
            table.merge(&batch?)?;
            let fits = reservation.resize(table.size_bytes());
            if (fits.is_ok() && table.size_bytes() <= context.worker_share_bytes())
                || table.groups() <= if fits.is_ok() { lakebed_format::BATCH_ROWS } else { FEW_GROUPS }
            {
                fits?;
                continue;
            }
            let mut parts = Partitions::new(depth + 1, context);
            drop(reservation);
            for batch in [table.into_states()].into_iter().chain(states) {
                let batch = batch?;
                parts.push(
                    &batch,
                    &Batch { columns: batch.columns[..self.keys.len()].to_vec(), rows: batch.rows },
                )?;
            }
            let (this, context) = (self.clone(), context.clone());
            let merge = move |part| or_error(this.merge(part, depth + 1, &context));
            return Ok(Box::new(Partitions::combine(vec![parts]).into_iter().flat_map(merge)));
        }
        Ok(Box::new(table.finish()?.into_slices().map(Ok)))
    }
}

impl Operator for GroupBy {
    fn name(&self) -> &'static str {
        "Aggregate"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        use rayon::prelude::*;
        let new_worker = || {
            let reservation = context.resources.memory.reserve("GROUP BY");
            Ok(Worker { table: Table::new(&self)?, partitions: Partitions::new(0, context), reservation })
        };
        let mut workers = inputs[0]
            .start_filtered(context, through(&context.key_filters, &self.keys))?
            .fold(context, new_worker, |worker, _, batch| self.push(worker, &batch, context))?;
        let groups: usize = workers.iter().map(|worker| worker.table.groups()).sum();
        if workers.iter().all(|worker| worker.partitions.is_empty())
            && (workers.len() == 1 || groups < MIN_PARTITIONED_GROUPS)
        {
            let (mut tables, _reservations): (Vec<_>, Vec<_>) =
                workers.into_iter().map(|worker| (worker.table, worker.reservation)).unzip();
            let table = if tables.len() > 1
                && self.aggregates.iter().any(|aggregate| aggregate.is_distinct)
                && tables.iter().map(Table::size_bytes).sum::<usize>() > MAX_SERIAL_DISTINCT_BYTES
            {
                context.metrics.time(|| distinct::merge_in_parallel(&self, tables, context))?
            } else {
                let mut table = tables.swap_remove(0);
                tables.into_iter().try_for_each(|other| table.merge(&other.into_states()?).map(drop))?;
                table
            };
            return Ok(Pipeline::from_batches(table.finish()?.into_slices().collect()));
        }
        context.resources.pool.install(|| {
            workers.par_iter_mut().try_for_each(|worker| context.metrics.time(|| self.empty_table(worker)))
        })?;
        let context = context.clone();
        let partitions = Partitions::combine(workers.into_iter().map(|worker| worker.partitions).collect());
        Ok(Pipeline::from_parts(partitions, move |states| self.merge(states, 0, &context)))
    }
}

impl Plan {
    /// One row for each distinct value of `keys`, or one in all if there are none: the keys, then
    /// the aggregates.
    pub fn aggregate(self, keys: Vec<Expr>, aggregates: Vec<Aggregate>) -> Self {
        let input = self.types().to_vec();
        let types = keys
            .iter()
            .map(|key| key.data_type(&input))
            .chain(aggregates.iter().map(|aggregate| aggregate.data_type.clone()))
            .collect();
        Self::new(GroupBy { keys, aggregates, input }, vec![self], types)
    }
}
