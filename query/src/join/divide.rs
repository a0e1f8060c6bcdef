//! Collects the build side. If it outgrows its share of the memory, both sides are divided by the
//! hash of their keys, and each part is joined by itself, and divided again if need be.

use std::sync::Arc;

use lakebed_format::memory::Reservation;
use lakebed_format::{Error, ErrorKind, Result};

use super::table::BuildTable;
use super::{Joiner, Side};
use crate::context::Context;
use crate::expr::evaluate_all;
use crate::partitions::Partitions;
use crate::pipeline::{Morsel, Pipeline};
use crate::vector::{Batch, Vector};

/// For the index, the key filters and the copy that makes the columns whole.
const TABLE_BYTES_PER_ROW: usize = 24;
const INEQUALITY_BYTES_PER_ROW: usize = 48;

pub(super) enum Built {
    Table(Box<BuildTable>),
    Parts(Parts),
}

pub(super) struct Parts {
    depth: u32,
    parts: Vec<Morsel>,
    /// What NOT IN must know of the whole side.
    has_null_key: bool,
}

struct Collector {
    batches: Vec<(usize, Batch)>,
    reservation: Reservation,
    partitions: Partitions,
    has_null_key: bool,
}

impl Side {
    /// Without the columns that nothing reads, and holding on to no more than its own values.
    fn held(&self, batch: &Batch) -> Result<Batch> {
        let column = |(column, &is_held): (&Vector, &bool)| {
            if is_held { column.owned() } else { Ok(Vector::unused(batch.rows)) }
        };
        Ok(Batch {
            columns: batch.columns.iter().zip(&self.is_held).map(column).collect::<Result<_>>()?,
            rows: batch.rows,
        })
    }
}

impl Collector {
    fn divide(&mut self, side: &Side) -> Result<()> {
        self.reservation.resize(0)?;
        for (_, batch) in std::mem::take(&mut self.batches) {
            let keys = evaluate_all(&side.keys, &batch)?;
            self.has_null_key |= keys.columns.iter().any(|key| key.nulls().is_some());
            self.partitions.push(&batch, &keys)?;
        }
        Ok(())
    }
}

impl Joiner {
    pub(super) fn build(&self, input: &Pipeline, depth: u32, context: &Context) -> Result<Built> {
        let new_collector = || {
            let reservation = context.resources.memory.reserve("a join");
            Ok(Collector {
                batches: Vec::new(),
                reservation,
                partitions: Partitions::new(depth, context),
                has_null_key: false,
            })
        };
        let share = context.worker_share_bytes()
            * if context.is_serial { 1 } else { context.resources.threads().div_ceil(input.morsels.max(1)) };
        let row_bytes = TABLE_BYTES_PER_ROW * self.build.key_sets().len()
            + INEQUALITY_BYTES_PER_ROW * self.inequalities.len();
        let push = |collector: &mut Collector, morsel, batch: Batch| {
            let batch = self.build.held(&batch)?;
            let bytes = collector.reservation.bytes()
                + batch.size_bytes().max(batch.expanded_bytes())
                + batch.rows * row_bytes
                + 128 * batch.columns.len();
            collector.batches.push((morsel, batch));
            if self.build.keys.is_empty() {
                return collector.reservation.resize(bytes);
            }
            let fits = collector.partitions.is_empty()
                && bytes <= share
                && collector.reservation.resize(bytes).is_ok();
            // Rows that several divisions have not parted share their key, and may take what there is.
            if fits
                || (depth >= 3
                    && collector.partitions.is_empty()
                    && collector.reservation.resize(bytes).is_ok())
            {
                Ok(())
            } else {
                collector.divide(&self.build)
            }
        };
        let mut collectors = input.fold(context, new_collector, push)?;
        if collectors.iter().all(|collector| collector.partitions.is_empty()) {
            let mut batches: Vec<_> =
                collectors.iter_mut().flat_map(|collector| std::mem::take(&mut collector.batches)).collect();
            batches.sort_by_key(|(morsel, _)| *morsel);
            let reservations = collectors.into_iter().map(|collector| collector.reservation).collect();
            return context
                .metrics
                .time(|| {
                    BuildTable::new(
                        self,
                        batches.into_iter().map(|(_, batch)| batch).collect(),
                        reservations,
                        context,
                    )
                })
                .map(|table| Built::Table(Box::new(table)));
        }
        if depth >= 3 {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                "the rows of one key of a join need more than the memory limit; raise memory_limit",
            ));
        }
        collectors.iter_mut().try_for_each(|collector| {
            collector.divide(&self.build).and_then(|()| collector.partitions.spill())
        })?;
        let has_null_key = collectors.iter().any(|collector| collector.has_null_key);
        Ok(Built::Parts(Parts {
            depth,
            has_null_key,
            parts: Partitions::combine(
                collectors.into_iter().map(|collector| collector.partitions).collect(),
            ),
        }))
    }

    pub(super) fn join_parts(
        self: &Arc<Self>,
        build: Parts,
        probe: &Pipeline,
        context: &Context,
    ) -> Result<Pipeline> {
        let Parts { depth, parts, has_null_key } = build;
        let push = |partitions: &mut Partitions, _, batch: Batch| {
            let batch = self.probe.held(&batch)?;
            partitions.push(&batch, &evaluate_all(&self.probe.keys, &batch)?)
        };
        let mut probe_parts = probe.fold(context, || Ok(Partitions::new(depth, context)), push)?;
        probe_parts.iter_mut().try_for_each(Partitions::spill)?;
        let (joiner, context) = (self.clone(), context.serial());
        Ok(Pipeline::from_parts(
            parts.into_iter().zip(Partitions::combine(probe_parts)).collect(),
            move |(build, probe)| {
                let [build, probe] = [build, probe].map(|part| Pipeline::from_parts(vec![part], Ok));
                let joined = match joiner.build(&build, depth + 1, &context)? {
                    Built::Table(mut table) => {
                        (table.has_null_key, table.is_whole_side_empty) = (has_null_key, false);
                        joiner.probe(*table, probe)
                    }
                    Built::Parts(parts) => {
                        joiner.join_parts(Parts { has_null_key, ..parts }, &probe, &context)?
                    }
                };
                Ok(joined.into_morsel())
            },
        ))
    }
}
