//! DISTINCT within an aggregate: collects each group's distinct arguments, and feeds them to the
//! function at the end.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::native_values;
use rayon::prelude::*;

use super::grouper::Grouper;
use super::lists::{from_lists, to_lists};
use super::table::Table;
use super::{Accumulator, Aggregate, Function, GroupBy, Groups};
use crate::context::Context;
use crate::partitions::Partitions;
use crate::pipeline::Morsel;
use crate::vector::{Batch, Vector, gather};

pub(super) struct Distinct {
    function: Box<dyn Accumulator>,
    /// Its keys are a group and the arguments.
    pairs: Grouper,
    types: Vec<DataType>,
    keeps_rows: bool,
}

impl Distinct {
    pub fn new(aggregate: &Aggregate, input: &[DataType]) -> Result<Self> {
        let arguments = aggregate.arguments.iter().map(|argument| argument.data_type(input));
        let types: Vec<_> = [DataType::UInt32].into_iter().chain(arguments).collect();
        let keeps_rows = matches!(&aggregate.function, Function::Other(function) if function.keeps_rows());
        Ok(Self { function: aggregate.plain()?, pairs: Grouper::new(&types)?, types, keeps_rows })
    }

    /// The function, with all values.
    fn fed(mut self, groups: usize) -> Result<Box<dyn Accumulator>> {
        let (ids, arguments) = unzip(self.pairs)?;
        self.function.update(&arguments, &Groups::new(&ids, groups, false)).map(|()| self.function)
    }

    fn insert(&mut self, ids: Vec<u32>, arguments: impl Iterator<Item = Vector>) -> Result<()> {
        let rows = ids.len();
        let pairs = Batch {
            columns: [Vector::Flat(Arc::new(UInt32Array::from(ids)))].into_iter().chain(arguments).collect(),
            rows,
        };
        pairs.into_slices().try_for_each(|pairs| self.pairs.group(&pairs).map(drop))
    }
}

fn unzip(pairs: Grouper) -> Result<(ScalarBuffer<u32>, Vec<Vector>)> {
    let mut columns = pairs.into_keys()?;
    Ok((native_values(&columns.remove(0).flat()?), columns))
}

impl Accumulator for Distinct {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.insert(groups.ids.to_vec(), arguments.iter().cloned())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (ids, values) = from_lists(states, groups)?;
        self.insert(ids, values.into_iter())
    }

    /// For each argument, a list of its values in each group.
    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        let (ids, arguments) = unzip(self.pairs)?;
        to_lists(&ids, &arguments, groups)
    }

    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.fed(groups)?.finish(groups)
    }

    fn size_bytes(&self) -> usize {
        // A function that keeps its rows gets a copy of them all at the end.
        self.pairs.size_bytes() * if self.keeps_rows { 3 } else { 1 }
    }

    fn take_distinct(&mut self) -> Result<Vec<Vector>> {
        std::mem::replace(&mut self.pairs, Grouper::new(&self.types)?).into_keys()
    }
}

/// Merges tables of few groups with many DISTINCT values. Those are divided by their hash, so that no two
/// parts share one, and the function's states of the parts add up.
pub(super) fn merge_in_parallel(plan: &GroupBy, mut tables: Vec<Table>, context: &Context) -> Result<Table> {
    let pool = &context.resources.pool;
    let take = |table: &mut Table| table.accumulators.iter_mut().map(|state| state.take_distinct()).collect();
    let mut pairs: Vec<Vec<Vec<Vector>>> =
        pool.install(|| tables.par_iter_mut().map(take).collect::<Result<_>>())?;
    let mut merged = Table::new(plan)?;
    let ids =
        tables.into_iter().map(|table| merged.merge(&table.into_states()?)).collect::<Result<Vec<_>>>()?;
    let all: Vec<u32> = (0..merged.groups() as u32).collect();
    for (place, aggregate) in
        plan.aggregates.iter().enumerate().filter(|(_, aggregate)| aggregate.is_distinct)
    {
        let rows = pairs.iter().map(|pairs| pairs[place][0].rows()).sum();
        let divide = |(pairs, ids): (&mut Vec<Vec<Vector>>, &Vec<u32>)| {
            let (mut columns, mut partitions) =
                (std::mem::take(&mut pairs[place]), Partitions::for_rows(Some(rows), 0, context));
            let groups = gather(ids, &native_values(&columns[0].flat()?));
            columns[0] = Vector::Flat(Arc::new(UInt32Array::from(groups)));
            let pairs = Batch { rows: columns[0].rows(), columns };
            partitions.push_whole(&pairs, &pairs).map(|()| partitions)
        };
        let state = |part: Morsel| {
            let mut distinct = Distinct::new(aggregate, &plan.input)?;
            for pairs in part {
                context.resources.cancellation.check()?;
                pairs?.into_slices().try_for_each(|pairs| distinct.pairs.group(&pairs).map(drop))?;
            }
            let is_empty = distinct.pairs.len() == 0;
            (!is_empty).then(|| distinct.fed(all.len())?.state(all.len())).transpose()
        };
        let states: Vec<Option<Vec<ArrayRef>>> = pool.install(|| {
            let divided = pairs.par_iter_mut().zip(&ids).map(divide).collect::<Result<_>>()?;
            Partitions::combine(divided).into_par_iter().with_max_len(1).map(state).collect::<Result<_>>()
        })?;
        let mut total = aggregate.plain()?;
        for state in states.iter().flatten() {
            total.merge(
                &state.iter().cloned().map(Vector::Flat).collect::<Vec<_>>(),
                &Groups::new(&all, all.len(), true),
            )?;
        }
        if states.iter().any(Option::is_some) {
            merged.accumulators[place] = total;
        }
    }
    Ok(merged)
}
