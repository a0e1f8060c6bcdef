//! The operator. Each worker aggregates into a table of its own, and empties it when it outgrows the
//! worker's share or the input [moves on](super::ranges). The groups that several tables may have are
//! divided into hash partitions, in memory or on disk, which are merged in parallel. Where nearly every row is a
//! new group, rows go to the partitions without passing a table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::DataType;
use lakebed_format::memory::Reservation;
use lakebed_format::{BATCH_ROWS, Result};
use rayon::prelude::*;

use super::ranges::{Ranges, Sole, Trend};
use super::table::{Input, Table};
use super::{Aggregate, Function, distinct};
use crate::context::Context;
use crate::expr::Expr;
use crate::expr::key_filter::through;
use crate::partitions::Partitions;
use crate::pieces::in_pieces;
use crate::pipeline::{Morsel, Pipeline, or_error};
use crate::plan::{Operator, Plan};
use crate::vector::Batch;

/// Past this a table misses the cache so often that merging partitions is faster.
const MAX_TABLE_GROUPS: usize = 1 << 20;
/// A table of so many groups is given up if more than [`MAX_NEW_PERCENT`] of a batch's rows are still new to it.
const TRIAL_GROUPS: usize = 1 << 17;
const MAX_NEW_PERCENT: usize = 85;
/// After so many rows a table is tried again.
const PASSED_ROWS: usize = 1 << 22;
/// The rows that pass are joined to batches of so many, which give each partition a piece of some size.
const JOINED_ROWS: usize = 1 << 17;
/// Fewer groups than this are merged by one thread, and are not worth a new table.
const MIN_PARTITIONED_GROUPS: usize = 8192;
/// The rows that the states of those groups keep are merged by one thread up to this much.
const MAX_SERIAL_BYTES: usize = 2 << 20;
/// A state of so many bytes is as much work to merge as a group.
const BYTES_PER_GROUP: usize = 256;

pub(super) struct GroupBy {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    pub input: Vec<DataType>,
    /// The input ends once a worker has so many groups, as any of them will do.
    enough_groups: Option<usize>,
}

struct Worker {
    table: Table,
    trend: Trend,
    /// Those of each table that it has emptied.
    ranges: Vec<Ranges>,
    /// The states of the last of those tables. The others' are in `partitions`.
    held: Vec<Batch>,
    held_bytes: usize,
    partitions: Option<Partitions>,
    /// How many more rows pass the table, and the states of the last that did.
    rows_to_pass: usize,
    passed: Vec<Batch>,
    /// For the table and the held states.
    reservation: Reservation,
}

impl Worker {
    /// The work of merging its held states, in groups.
    fn held_work(&self) -> usize {
        self.held.iter().map(|states| states.rows).sum::<usize>().max(self.held_bytes / BYTES_PER_GROUP)
    }
}

impl GroupBy {
    fn keys_of(&self, states: &Batch) -> Batch {
        Batch { columns: states.columns[..self.keys.len()].to_vec(), rows: states.rows }
    }

    fn push(&self, worker: &mut Worker, morsel: usize, input: Input, context: &Context) -> Result<()> {
        let rows = input.keys.rows;
        if worker.rows_to_pass > 0 {
            worker.rows_to_pass = worker.rows_to_pass.saturating_sub(rows);
            let states = Table::states_of_rows(self, input)?;
            worker.held_bytes += states.size_bytes();
            worker.passed.push(states);
            if worker.passed.iter().map(|states| states.rows).sum::<usize>() >= JOINED_ROWS {
                self.hold_passed(worker)?;
            }
        } else {
            if let Some(key) = worker.trend.moved_key(morsel, &input.keys)
                && worker.table.groups() >= MIN_PARTITIONED_GROUPS
            {
                self.empty_table(worker)?;
                worker.trend.follow(key, &worker.ranges[worker.ranges.len() - 1]);
            }
            let known = worker.table.groups();
            worker.table.update(&input)?;
            let is_mostly_new = 100 * (worker.table.groups() - known) > MAX_NEW_PERCENT * rows;
            if known > TRIAL_GROUPS && is_mostly_new && !self.aggregates.iter().any(Aggregate::keeps_rows) {
                self.empty_table(worker)?;
                worker.rows_to_pass = PASSED_ROWS;
            }
        }
        let bytes = worker.table.size_bytes() + worker.held_bytes;
        if self.keys.is_empty() {
            return worker.reservation.resize(bytes);
        }
        let is_short = bytes > context.worker_share_bytes() / 2 || worker.reservation.resize(bytes).is_err();
        if is_short || worker.table.groups() > MAX_TABLE_GROUPS {
            self.empty_table(worker)?;
        }
        if is_short {
            worker.held_bytes = 0;
            worker.reservation.resize(0)?;
            let partitions = worker.partitions.get_or_insert_with(|| Partitions::new(0, context));
            worker
                .held
                .drain(..)
                .try_for_each(|states| partitions.push_whole(&states, &self.keys_of(&states)))?;
        }
        Ok(())
    }

    fn hold_passed(&self, worker: &mut Worker) -> Result<()> {
        if !worker.passed.is_empty() {
            let states = Batch::concat(&std::mem::take(&mut worker.passed))?;
            worker.ranges.push(Ranges::of_repeating(&self.keys_of(&states)));
            worker.held.push(states);
        }
        Ok(())
    }

    fn empty_table(&self, worker: &mut Worker) -> Result<()> {
        self.hold_passed(worker)?;
        let states = std::mem::replace(&mut worker.table, Table::new(self)?).into_states()?;
        worker.ranges.push(Ranges::of(&self.keys_of(&states)));
        worker.held_bytes += states.size_bytes() + states.dictionary_bytes();
        worker.held.push(states);
        Ok(())
    }

    /// Merges on one thread, but for many DISTINCT values.
    fn merge_few(&self, mut tables: Vec<Table>, context: &Context) -> Result<Table> {
        if tables.len() > 1
            && self.aggregates.iter().any(|aggregate| aggregate.is_distinct)
            && tables.iter().map(Table::size_bytes).sum::<usize>() > MAX_SERIAL_BYTES
        {
            return distinct::merge_in_parallel(self, tables, context);
        }
        let mut table = tables.swap_remove(0);
        tables.into_iter().try_for_each(|other| table.merge(&other.into_states()?).map(drop))?;
        Ok(table)
    }

    fn merge_many(self: Arc<Self>, mut workers: Vec<Worker>, context: &Context) -> Result<Pipeline> {
        let pool = &context.resources.pool;
        let empty = |worker: &mut Worker| context.metrics.time(|| self.empty_table(worker));
        pool.install(|| workers.par_iter_mut().try_for_each(empty))?;
        let mut soles =
            Sole::of_all(&workers.iter().flat_map(|worker| &worker.ranges).collect::<Vec<_>>()).into_iter();
        let soles: Vec<Vec<Option<Sole>>> = workers
            .iter()
            .map(|worker| {
                soles
                    .by_ref()
                    .take(worker.ranges.len())
                    .skip(worker.ranges.len() - worker.held.len())
                    .collect()
            })
            .collect();
        let rows = match workers.iter().all(|worker| worker.partitions.is_none()) {
            true => Some(workers.iter().map(Worker::held_work).sum()),
            false => None,
        };
        let divide = |(worker, soles): (Worker, Vec<Option<Sole>>)| {
            let Worker { held, partitions, mut reservation, .. } = worker;
            let mut partitions = partitions.unwrap_or_else(|| Partitions::for_rows(rows, 0, context));
            reservation.resize(0)?;
            let mut complete = Vec::new();
            for (states, sole) in held.into_iter().zip(soles) {
                let bytes = reservation.bytes() + states.size_bytes() + states.dictionary_bytes();
                let shared = match sole.filter(|_| reservation.resize(bytes).is_ok()) {
                    Some(sole) => {
                        let shared = states.select(&sole.without(&states)?)?.owned()?;
                        complete.push((states, sole));
                        shared
                    }
                    None => states,
                };
                partitions.push_whole(&shared, &self.keys_of(&shared))?;
            }
            let reservation = Arc::new(reservation);
            let complete: Vec<_> = complete.into_iter().map(|part| (part, reservation.clone())).collect();
            Ok((partitions, complete))
        };
        let (partitions, complete): (Vec<_>, Vec<_>) = pool.install(|| {
            let timed = |worker| context.metrics.time(|| divide(worker));
            workers.into_par_iter().zip(soles).map(timed).collect::<Result<_>>()
        })?;
        let (this, context) = (self.clone(), context.clone());
        let finish = move |((states, sole), reservation): ((Batch, Sole), _)| {
            let this = this.clone();
            Ok(Box::new(states.into_slices().map(move |states| {
                let _held_until_the_end = &reservation;
                Table::finish_complete(&this, states.select(&sole.within(&states)?)?)
            })) as Morsel)
        };
        Ok(Pipeline::chain(vec![
            Pipeline::from_parts(complete.into_iter().flatten().collect(), finish),
            Pipeline::from_parts(Partitions::combine(partitions), move |states| {
                self.merge(states, 0, &context)
            }),
        ]))
    }

    /// Merges the states of one partition, in parts if its groups do not fit the memory.
    fn merge(self: &Arc<Self>, mut states: Morsel, depth: u32, context: &Context) -> Result<Morsel> {
        let (mut table, mut reservation) = (Table::new(self)?, context.reserve("GROUP BY"));
        while let Some(batch) = states.next() {
            context.resources.cancellation.check()?;
            table.merge(&batch?)?;
            let fits = reservation.resize(table.size_bytes());
            if (fits.is_ok() && table.size_bytes() <= context.worker_share_bytes())
                || table.groups() <= if fits.is_ok() { BATCH_ROWS } else { 1 }
            {
                fits?;
                continue;
            }
            let mut parts = Partitions::new(depth + 1, context);
            drop(reservation);
            for batch in [table.into_states()].into_iter().chain(states) {
                let batch = batch?;
                parts.push(&batch, &self.keys_of(&batch))?;
            }
            let (this, context) = (self.clone(), context.clone());
            let merge = move |part| or_error(this.merge(part, depth + 1, &context));
            return Ok(Box::new(Partitions::combine(vec![parts]).into_iter().flat_map(merge)));
        }
        Ok(Box::new(table.finish()?.into_slices().map(move |batch| {
            let _held_until_the_end = &reservation;
            Ok(batch)
        })))
    }
}

impl Operator for GroupBy {
    fn name(&self) -> &'static str {
        "Aggregate"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let new_worker = || {
            Ok(Worker {
                table: Table::new(&self)?,
                trend: Trend::default(),
                ranges: Vec::new(),
                held: Vec::new(),
                held_bytes: 0,
                partitions: None,
                rows_to_pass: 0,
                passed: Vec::new(),
                reservation: context.reserve("GROUP BY"),
            })
        };
        let may_heed_order = |aggregate: &Aggregate| match aggregate.function {
            Function::Count | Function::Min | Function::Max => false,
            Function::Sum => aggregate.data_type.is_floating(),
            Function::Other(_) => true,
        };
        let input = match self.keys.is_empty() && !self.aggregates.iter().any(may_heed_order) {
            true => inputs[0].start_in_any_order(context),
            false => inputs[0].start_filtered(context, through(&context.key_filters, &self.keys)),
        };
        let has_enough = Arc::new(AtomicBool::new(false));
        let push = |worker: &mut Worker, morsel: usize, batch: Batch| {
            in_pieces(batch, |piece| Input::of(&self, piece))
                .try_for_each(|input| self.push(worker, morsel, input?, context))?;
            if self.enough_groups.is_some_and(|enough| worker.table.groups() >= enough) {
                has_enough.store(true, Ordering::Relaxed);
            }
            Ok(())
        };
        let input = if self.enough_groups.is_some() { input?.until(has_enough.clone()) } else { input? };
        let workers = input.fold(context, new_worker, push)?;
        let groups: usize = workers.iter().map(|worker| worker.table.groups()).sum();
        let keeps_many_rows = groups >= 8 * workers.len()
            && self.aggregates.iter().any(|aggregate| aggregate.keeps_rows() && !aggregate.is_distinct)
            && workers.iter().map(|worker| worker.table.size_bytes()).sum::<usize>() > MAX_SERIAL_BYTES;
        if workers.iter().any(|worker| !worker.ranges.is_empty())
            || (workers.len() > 1 && (groups >= MIN_PARTITIONED_GROUPS || keeps_many_rows))
        {
            return self.merge_many(workers, context);
        }
        let (tables, reservations): (Vec<_>, Vec<_>) =
            workers.into_iter().map(|worker| (worker.table, worker.reservation)).unzip();
        let groups = context.metrics.time(|| self.merge_few(tables, context)?.finish())?;
        drop(reservations);
        let mut reservation = context.reserve("GROUP BY");
        reservation.resize(groups.size_bytes())?;
        Ok(Pipeline::from_batches(groups.into_slices().collect()).map(move |batch| {
            let _held_until_the_end = &reservation;
            Ok(batch)
        }))
    }
}

impl Plan {
    /// One row for each distinct value of `keys`, or one in all if there are none: the keys, then
    /// the aggregates.
    pub fn aggregate(self, keys: Vec<Expr>, aggregates: Vec<Aggregate>) -> Self {
        self.group_by(keys, aggregates, None)
    }

    /// At least `count` distinct values of `keys`, or all if there are fewer. It reads little more than that takes.
    pub fn some_distinct(self, keys: Vec<Expr>, count: usize) -> Self {
        self.group_by(keys, Vec::new(), Some(count))
    }

    fn group_by(self, keys: Vec<Expr>, aggregates: Vec<Aggregate>, enough_groups: Option<usize>) -> Self {
        let input = self.types().to_vec();
        let types = keys
            .iter()
            .map(|key| key.data_type(&input))
            .chain(aggregates.iter().map(|aggregate| aggregate.data_type.clone()))
            .collect();
        let by_entries = |expression: Expr| expression.by_entries(&input);
        let aggregate = |aggregate: Aggregate| Aggregate {
            arguments: aggregate.arguments.into_iter().map(by_entries).collect(),
            filter: aggregate.filter.map(by_entries),
            ..aggregate
        };
        let (keys, aggregates) =
            (keys.into_iter().map(by_entries).collect(), aggregates.into_iter().map(aggregate).collect());
        Self::new(GroupBy { keys, aggregates, input, enough_groups }, vec![self], types)
    }
}
