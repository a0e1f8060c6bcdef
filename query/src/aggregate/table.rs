//! The groups that one worker has seen, with the state of every aggregate.

use std::sync::Arc;

use arrow::array::{AsArray, StructArray};
use lakebed_format::Result;

use super::direct::DirectIndex;
use super::grouper::Grouper;
use super::{Accumulator, GroupBy, Groups};
use crate::expr::{evaluate_all, narrow_mask};
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector, nameless};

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
            accumulators: plan
                .aggregates
                .iter()
                .map(|aggregate| aggregate.accumulator(&plan.input))
                .collect::<Result<_>>()?,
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

    pub fn update(&mut self, plan: &GroupBy, keys: &Batch, batch: &Batch) -> Result<()> {
        let ids = match &mut self.grouper {
            Some(grouper) => self.direct.group(keys, grouper)?,
            None => vec![0; batch.rows],
        };
        let groups = Groups::new(&ids, self.groups(), true);
        for (aggregate, accumulator) in plan.aggregates.iter().zip(&mut self.accumulators) {
            let Some(filter) = &aggregate.filter else {
                accumulator.update(&evaluate_all(&aggregate.arguments, batch)?.columns, &groups)?;
                continue;
            };
            let mut mask = Mask::all(batch.rows);
            narrow_mask(filter, batch, &mut mask)?;
            let ids = kernels::select_32(Isa::best(), &ids, &mask.words);
            accumulator.update(
                &evaluate_all(&aggregate.arguments, &batch.select(&mask)?)?.columns,
                &Groups::new(&ids, groups.count, false),
            )?;
        }
        Ok(())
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
        self.into_batch(|accumulator, rows| {
            Ok(Arc::new(StructArray::from(nameless(accumulator.state(rows)?, rows)?)))
        })
    }

    pub fn finish(self) -> Result<Batch> {
        self.into_batch(|accumulator, rows| accumulator.finish(rows))
    }

    fn into_batch(
        self,
        column: impl Fn(Box<dyn Accumulator>, usize) -> Result<arrow::array::ArrayRef>,
    ) -> Result<Batch> {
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
