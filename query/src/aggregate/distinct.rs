//! DISTINCT within an aggregate: collects each group's distinct arguments, and feeds them to the
//! function at the end.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, UInt32Array};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field};
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use super::grouper::Grouper;
use super::{Accumulator, Groups};
use crate::vector::{Batch, Vector};

pub(super) struct Distinct {
    function: Box<dyn Accumulator>,
    /// Its keys are a group and the arguments.
    pairs: Grouper,
}

impl Distinct {
    pub fn new(function: Box<dyn Accumulator>, arguments: Vec<DataType>) -> Result<Self> {
        Ok(Self { function, pairs: Grouper::new(&[vec![DataType::UInt32], arguments].concat())? })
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
    Ok((native_values(&columns.remove(0)), columns.into_iter().map(Vector::Flat).collect()))
}

impl Accumulator for Distinct {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.insert(groups.ids.to_vec(), arguments.iter().cloned())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let lists = states.iter().map(Vector::flat).collect::<Result<Vec<_>>>()?;
        let offsets = lists[0].as_list::<i64>().offsets();
        let ids: Vec<u32> = groups
            .ids
            .iter()
            .zip(offsets.lengths())
            .flat_map(|(&group, length)| std::iter::repeat_n(group, length))
            .collect();
        let rows = ids.len();
        let values = lists
            .iter()
            .map(|list| list.as_list::<i64>())
            .map(|list| Vector::Flat(list.values().slice(list.offsets()[0] as usize, rows)));
        self.insert(ids, values)
    }

    /// For each argument, a list of its values in each group.
    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        let (ids, arguments) = unzip(self.pairs)?;
        let mut lengths = vec![0; groups];
        ids.iter().for_each(|&group| lengths[group as usize] += 1);
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
        let (mut next, mut order) = (offsets.to_vec(), vec![0; ids.len()]);
        for (row, &group) in (0..).zip(ids.iter()) {
            order[next[group as usize] as usize] = row;
            next[group as usize] += 1;
        }
        let order = order.into();
        let list = |argument: Vector| {
            let values = argument.take(&order)?.array()?;
            let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            Ok(Arc::new(LargeListArray::try_new(element, offsets.clone(), values, None)?) as ArrayRef)
        };
        arguments.into_iter().map(list).collect()
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let (ids, arguments) = unzip(self.pairs)?;
        self.function.update(&arguments, &Groups::new(&ids, groups, false))?;
        self.function.finish(groups)
    }

    fn size_bytes(&self) -> usize {
        self.pairs.size_bytes()
    }
}
