//! The groups that one worker has seen, with the state of every aggregate.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use lakebed_format::Result;

use super::direct::DirectIndex;
use super::grouper::Grouper;
use super::{Accumulator, Aggregate, GroupBy, Groups};
use crate::expr::{Expr, compute_all, narrow_mask};
use crate::kernels::{self, Isa};
use crate::pieces::check_batch_bytes;
use crate::vector::{Batch, Mask, Vector, nameless};

/// What a table takes of a batch.
pub(super) struct Input {
    pub keys: Batch,
    /// For each aggregate, its arguments, and the rows that they are of if it has a filter.
    arguments: Vec<(Vec<Vector>, Option<Mask>)>,
}

impl Input {
    pub fn of(plan: &GroupBy, batch: &Batch) -> Result<Self> {
        // Each row may bring an argument and a new state of each aggregate, before the memory is looked at again.
        check_batch_bytes(batch.rows, batch.rows * plan.aggregates.len() * 2 * size_of::<u128>())?;
        let arguments = |aggregate: &Aggregate| {
            let Some(filter) = &aggregate.filter else {
                return Ok((compute_all(&aggregate.arguments, batch)?.columns, None));
            };
            let mut mask = Mask::all(batch.rows);
            narrow_mask(filter, batch, &mut mask)?;
            let read = aggregate.arguments.iter().flat_map(Expr::columns);
            Ok((compute_all(&aggregate.arguments, &batch.select_columns(read, &mask)?)?.columns, Some(mask)))
        };
        let (keys, arguments) = (
            compute_all(&plan.keys, batch)?,
            plan.aggregates.iter().map(arguments).collect::<Result<Vec<_>>>()?,
        );
        let columns = keys.columns.iter().chain(arguments.iter().flat_map(|(columns, _)| columns));
        let constants = columns.filter(|column| matches!(column, Vector::Constant(..)));
        check_batch_bytes(batch.rows, constants.map(Vector::expanded_bytes).sum())?;
        Ok(Self { keys, arguments })
    }

    fn feed(&self, accumulators: &mut [Box<dyn Accumulator>], groups: &Groups<'_>) -> Result<()> {
        for ((arguments, mask), accumulator) in self.arguments.iter().zip(accumulators) {
            match mask {
                None => accumulator.update(arguments, groups)?,
                Some(mask) => {
                    let ids = kernels::select_32(Isa::best(), groups.ids, &mask.words);
                    accumulator.update(arguments, &Groups::new(&ids, groups.count, false))?
                }
            }
        }
        Ok(())
    }
}

fn accumulators(plan: &GroupBy) -> Result<Vec<Box<dyn Accumulator>>> {
    plan.aggregates.iter().map(|aggregate| aggregate.accumulator(&plan.input)).collect()
}

fn state_of(accumulator: Box<dyn Accumulator>, groups: usize) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::from(nameless(accumulator.state(groups)?, groups)?)))
}

pub(super) struct Table {
    /// None without keys, when there is always one group.
    grouper: Option<Grouper>,
    direct: DirectIndex,
    pub accumulators: Vec<Box<dyn Accumulator>>,
}

impl Table {
    pub fn new(plan: &GroupBy) -> Result<Self> {
        let types: Vec<_> = plan.keys.iter().map(|key| key.data_type(&plan.input)).collect();
        Ok(Self {
            grouper: (!types.is_empty()).then(|| Grouper::new(&types)).transpose()?,
            direct: DirectIndex::default(),
            accumulators: accumulators(plan)?,
        })
    }

    pub fn groups(&self) -> usize {
        self.grouper.as_ref().map_or(1, Grouper::len)
    }

    pub fn size_bytes(&self) -> usize {
        self.grouper.as_ref().map_or(0, Grouper::size_bytes)
            + self.direct.size_bytes()
            + self.accumulators.iter().map(|state| state.size_bytes()).sum::<usize>()
    }

    pub fn update(&mut self, input: &Input) -> Result<()> {
        let ids = match &mut self.grouper {
            Some(grouper) => self.direct.group(&input.keys, grouper)?,
            None => vec![0; input.keys.rows],
        };
        let groups = Groups::new(&ids, self.groups(), true);
        input.feed(&mut self.accumulators, &groups)
    }

    /// The [states](Self::into_states) of `input` with each row as a group of its own.
    pub fn states_of_rows(plan: &GroupBy, input: Input) -> Result<Batch> {
        let (mut accumulators, rows) = (accumulators(plan)?, input.keys.rows);
        input.feed(&mut accumulators, &Groups::new(&(0..rows as u32).collect::<Vec<_>>(), rows, true))?;
        let mut states = input.keys.owned()?;
        for accumulator in accumulators {
            states.columns.push(Vector::Flat(state_of(accumulator, rows)?));
        }
        Ok(states)
    }

    /// Takes in rows of another table's [`into_states`](Self::into_states), and returns their groups.
    pub fn merge(&mut self, states: &Batch) -> Result<Vec<u32>> {
        let (keys, columns) = states.columns.split_at(states.columns.len() - self.accumulators.len());
        let ids = match &mut self.grouper {
            Some(grouper) => grouper.group(&Batch { columns: keys.to_vec(), rows: states.rows })?,
            None => vec![0; states.rows],
        };
        let groups = Groups::new(&ids, self.groups(), true);
        for (column, accumulator) in columns.iter().zip(&mut self.accumulators) {
            accumulator.merge(&parts(column)?, &groups)?;
        }
        Ok(ids)
    }

    /// The results for `states` of groups that no other table has.
    pub fn finish_complete(plan: &GroupBy, mut states: Batch) -> Result<Batch> {
        let ids: Vec<u32> = (0..states.rows as u32).collect();
        let groups = Groups::new(&ids, ids.len(), true);
        for (column, aggregate) in states.columns[plan.keys.len()..].iter_mut().zip(&plan.aggregates) {
            let mut accumulator = aggregate.accumulator(&plan.input)?;
            if !ids.is_empty() {
                accumulator.merge(&parts(column)?, &groups)?;
            }
            *column = Vector::Flat(accumulator.finish(ids.len())?);
        }
        Ok(states)
    }

    /// The keys, then a struct for each aggregate.
    pub fn into_states(self) -> Result<Batch> {
        self.into_batch(state_of)
    }

    pub fn finish(self) -> Result<Batch> {
        self.into_batch(|accumulator, rows| accumulator.finish(rows))
    }

    fn into_batch(self, column: impl Fn(Box<dyn Accumulator>, usize) -> Result<ArrayRef>) -> Result<Batch> {
        let rows = self.groups();
        let mut columns = self.grouper.map_or(Ok(Vec::new()), Grouper::into_keys)?;
        for accumulator in self.accumulators {
            columns.push(Vector::Flat(column(accumulator, rows)?));
        }
        Ok(Batch { columns, rows })
    }
}

/// The columns of one aggregate's state.
fn parts(state: &Vector) -> Result<Vec<Vector>> {
    Ok(state.flat()?.as_struct().columns().iter().cloned().map(Vector::Flat).collect())
}
