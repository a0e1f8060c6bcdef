//! Joins. One side is built into a table, tells the other side's scans which keys it has, and is
//! probed by all workers. Without keys, inequalities or alternatives that is a nested loop. A build side that does not fit the
//! memory is [divided](divide) with its probe side.

mod divide;
mod equal;
mod index;
mod probe;
mod ranges;
mod spread;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use lakebed_format::{BATCH_ROWS, Result};

use crate::context::Context;
use crate::expr::key_filter::KeyFilters;
use crate::expr::{Conjuncts, Expr};
use crate::pipeline::{Morsel, Pipeline, or_error};
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Vector};
use divide::Built;
use probe::Probe;
pub use ranges::Inequality;
use table::BuildTable;

/// Which rows of one side a join gives, apart from pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// None.
    Nothing,
    /// Those with a match: a semi join.
    Matched,
    /// Those without: an anti join, or beside pairs an outer one.
    Unmatched,
    /// All, with a last column that says whether they have a match.
    Marked,
}

/// A join. With pairs, its columns are the left side's and then the right's; without, those of the
/// one side that it keeps rows of.
#[derive(Clone, Debug)]
pub struct Join {
    /// Whether it gives the pairs that match.
    pub emits_pairs: bool,
    /// What else it gives of the left side and of the right.
    pub keep: [Keep; 2],
    /// Expressions of the left side and of the right that must be equal, of equal types.
    pub keys: [Vec<Expr>; 2],
    /// Up to two inequalities that a pair must meet too.
    pub inequalities: Vec<Inequality>,
    /// If there are no keys and no inequalities: sets of keys, of which the condition needs one to be equal.
    pub alternatives: Vec<[Vec<Expr>; 2]>,
    /// What a pair must meet besides.
    pub condition: Option<Expr>,
    /// Whether a NULL key equals another.
    pub nulls_match: bool,
    /// As for NOT IN: a row is unmatched only if no NULL leaves that open. It takes one key, no
    /// condition, and the right side as the build side.
    pub is_null_aware: bool,
    /// The side to build the table of: 0 or 1.
    pub build_side: usize,
    /// For each column of the result, whether anything reads it.
    pub is_read: Vec<bool>,
}

struct Side {
    keep: Keep,
    keys: Vec<Expr>,
    alternatives: Vec<Vec<Expr>>,
    types: Vec<DataType>,
    /// Where its columns start in the result, if they are in it.
    offset: Option<usize>,
    /// For each column: whether it is read from the result, by the condition, or at all.
    is_output: Vec<bool>,
    is_tested: Vec<bool>,
    is_held: Vec<bool>,
}

struct Joiner {
    probe: Side,
    build: Side,
    build_side: usize,
    emits_pairs: bool,
    /// The build side is the first of each.
    inequalities: Vec<Inequality>,
    /// What a pair must meet besides its keys, and the same without the inequalities.
    condition: Option<Conjuncts>,
    remaining_condition: Option<Conjuncts>,
    nulls_match: bool,
    is_null_aware: bool,
}

impl Side {
    /// The sets of keys by which matches are found.
    fn key_sets(&self) -> &[Vec<Expr>] {
        if self.alternatives.is_empty() { std::slice::from_ref(&self.keys) } else { &self.alternatives }
    }

    /// The column that a key is, perhaps widened.
    fn key_column(&self, key: usize) -> Option<usize> {
        match &self.keys[key] {
            Expr::Cast(inner, DataType::Int64) => {
                inner.as_column().filter(|&column| self.types[column].is_signed_integer())
            }
            other => other.as_column(),
        }
    }

    /// Those of `filters` that are on its columns. A side that is padded with NULLs gets none.
    fn own_filters(&self, filters: &KeyFilters, other: &Self) -> KeyFilters {
        let own = |(column, filter): &(usize, _)| {
            Some((
                column.checked_sub(self.offset?).filter(|&column| column < self.types.len())?,
                Arc::clone(filter),
            ))
        };
        filters.iter().filter(|_| other.keep == Keep::Nothing).filter_map(own).collect()
    }
}

impl Joiner {
    fn pair(&self, probe: Vec<Vector>, build: Vec<Vector>, rows: usize) -> Batch {
        let (mut left, right) = if self.build_side == 0 { (build, probe) } else { (probe, build) };
        left.extend(right);
        Batch { columns: left, rows }
    }

    /// Whether the result is the same without the rows of `side` that match nothing.
    fn drops_unmatched(&self, side: &Side) -> bool {
        matches!(side.keep, Keep::Nothing | Keep::Matched) && !self.is_null_aware
    }

    /// The filters for the build side: its own, and those on a probe key that it must equal.
    fn build_filters(&self, filters: &KeyFilters) -> KeyFilters {
        let mut own = self.build.own_filters(filters, &self.probe);
        for (column, filter) in
            self.probe.own_filters(filters, &self.build).into_iter().filter(|_| !self.is_null_aware)
        {
            let keys = (0..self.probe.keys.len()).filter(|&key| self.probe.key_column(key) == Some(column));
            own.extend(keys.filter_map(|key| Some((self.build.key_column(key)?, filter.clone()))));
        }
        own
    }

    fn probe_filters(&self, table: &BuildTable, context: &Context) -> Result<KeyFilters> {
        let mut own = self.probe.own_filters(&context.key_filters, &self.build);
        // A filter drops NULL.
        let needs_null = |key: usize| {
            self.nulls_match && table.keys().columns[key].nulls().is_some_and(|nulls| nulls.null_count() > 0)
        };
        for key in
            (0..self.probe.keys.len()).filter(|&key| self.drops_unmatched(&self.probe) && !needs_null(key))
        {
            if let Some(column) = self.probe.key_column(key) {
                own.extend(table.key_filter(key, context)?.map(|filter| (column, filter)));
            }
        }
        Ok(own)
    }

    fn probe(self: &Arc<Self>, table: BuildTable, input: Pipeline) -> Pipeline {
        let (joiner, table) = (self.clone(), Arc::new(table));
        // The build rows that the join keeps are known once all morsels have ended, so the last
        // one to end gives them. There is one even if the input has none.
        let morsels = input.morsels.max(1);
        let running = Arc::new(AtomicUsize::new(morsels));
        Pipeline::new(morsels, move |morsel| {
            let batches = (morsel < input.morsels).then(|| input.open(morsel)).into_iter().flatten();
            let (joiner, table, running) = (joiner.clone(), table.clone(), running.clone());
            let (last_joiner, last_table) = (joiner.clone(), table.clone());
            let pairs = batches.flat_map(move |batch| {
                or_error(batch.and_then(|batch| {
                    Ok(Box::new(Probe::new(joiner.clone(), table.clone(), batch)?) as Morsel)
                }))
            });
            let is_last = std::iter::once_with(move || running.fetch_sub(1, Ordering::AcqRel) == 1)
                .filter(|&is_last| is_last);
            Ok(Box::new(
                pairs.chain(
                    is_last.flat_map(move |_| last_joiner.clone().kept_build_rows(last_table.clone())),
                ),
            ))
        })
    }

    fn kept_build_rows(self: Arc<Self>, table: Arc<BuildTable>) -> impl Iterator<Item = Result<Batch>> {
        let all = if self.build.keep == Keep::Nothing { 0 } else { table.rows };
        (0..all).step_by(BATCH_ROWS).map(move |start| {
            let rows: Vec<u32> = (start as u32..all.min(start + BATCH_ROWS) as u32).collect();
            let matched = BooleanArray::new(
                BooleanBuffer::collect_bool(rows.len(), |row| table.is_matched(rows[row])),
                None,
            );
            let kept = probe::keep(
                self.build.keep,
                &Batch { rows: rows.len(), columns: table.take(&rows.into(), false) },
                matched,
            )?;
            let padding = self
                .probe
                .types
                .iter()
                .map(|data_type| Vector::Constant(new_null_array(data_type, 1), kept.rows));
            Ok(if self.emits_pairs {
                self.pair(padding.collect(), kept.columns.clone(), kept.rows)
            } else {
                kept
            })
        })
    }
}

impl Operator for Joiner {
    fn name(&self) -> &'static str {
        match (self.probe.key_sets()[0].is_empty(), self.inequalities.is_empty()) {
            (false, _) => "HashJoin",
            (true, false) => "RangeJoin",
            (true, true) => "NestedLoopJoin",
        }
    }

    fn takes_rows_singly(&self, input: usize) -> bool {
        let other = if input == self.build_side { &self.probe } else { &self.build };
        other.keep == Keep::Nothing
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let (build, probe) = (&inputs[self.build_side], &inputs[1 - self.build_side]);
        match self.build(
            &build.start_filtered(context, self.build_filters(&context.key_filters))?,
            0,
            context,
        )? {
            Built::Table(table) if table.rows == 0 && self.drops_unmatched(&self.probe) => {
                Ok(Pipeline::from_batches(Vec::new()))
            }
            Built::Table(table) => {
                let filters = context.metrics.time(|| self.probe_filters(&table, context))?;
                let matches = || table.indexes[0].1.rows_per_key();
                let probe = spread::spread(probe.start_filtered(context, filters)?, matches, context);
                Ok(self.probe(*table, probe))
            }
            Built::Parts(parts) => self.join_parts(
                parts,
                &probe.start_filtered(context, self.probe.own_filters(&context.key_filters, &self.build))?,
                context,
            ),
        }
    }
}

impl Plan {
    /// Joins this plan, as the left side, with `right`.
    pub fn join(self, right: Self, join: Join) -> Self {
        let inputs = vec![self, right];
        let left_width = inputs[0].types().len();
        let all = join
            .inequalities
            .iter()
            .map(|inequality| inequality.condition.clone())
            .chain(join.condition.clone());
        let condition = (join.condition.is_some() || !join.inequalities.is_empty()).then(|| Expr::and(all));
        let tested = condition.as_ref().map(Expr::columns).unwrap_or_default();
        let side = |side: usize| {
            let (types, keys, keep) =
                (inputs[side].types().to_vec(), join.keys[side].clone(), join.keep[side]);
            let offset =
                if join.emits_pairs { Some(side * left_width) } else { (keep != Keep::Nothing).then_some(0) };
            let is_output: Vec<bool> = (0..types.len())
                .map(|column| offset.is_some_and(|offset| join.is_read[offset + column]))
                .collect();
            let is_tested: Vec<bool> =
                (0..types.len()).map(|column| tested.contains(&(side * left_width + column))).collect();
            let in_keys: BTreeSet<usize> = keys.iter().flat_map(Expr::columns).collect();
            let alternatives = join.alternatives.iter().map(|keys| keys[side].clone()).collect();
            let is_held = (0..types.len())
                .map(|column| is_output[column] || is_tested[column] || in_keys.contains(&column))
                .collect();
            Side { keep, keys, alternatives, types, offset, is_output, is_tested, is_held }
        };
        let sides = [side(0), side(1)];
        let mark = join.keep.contains(&Keep::Marked).then_some(DataType::Boolean);
        let types = sides
            .iter()
            .filter(|side| side.offset.is_some())
            .flat_map(|side| side.types.clone())
            .chain(mark)
            .collect();
        let [left, right] = sides;
        let (build, probe) = if join.build_side == 0 { (left, right) } else { (right, left) };
        let Join { build_side, emits_pairs, nulls_match, is_null_aware, .. } = join;
        let build_side_first =
            |inequality: Inequality| if build_side == 0 { inequality } else { inequality.mirrored() };
        Self::new(
            Joiner {
                probe,
                build,
                build_side,
                emits_pairs,
                inequalities: join.inequalities.into_iter().map(build_side_first).collect(),
                condition: condition.map(Conjuncts::new),
                remaining_condition: join.condition.map(Conjuncts::new),
                nulls_match,
                is_null_aware,
            },
            inputs,
            types,
        )
    }
}
