//! `count`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use super::{Accumulator, Groups};
use crate::vector::Vector;

#[derive(Default)]
pub(super) struct Count(Vec<i64>);

impl Accumulator for Count {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.0.resize(groups.count, 0);
        let nulls = arguments
            .iter()
            .fold(None, |nulls, argument| NullBuffer::union(nulls.as_ref(), argument.nulls().as_ref()));
        if let Some(nulls) = nulls {
            nulls.valid_indices().for_each(|row| self.0[groups.ids[row] as usize] += 1);
        } else if let Some(sizes) = groups.sizes() {
            self.0.iter_mut().zip(sizes).for_each(|(count, size)| *count += size);
        } else {
            groups.ids.iter().for_each(|&group| self.0[group as usize] += 1);
        }
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.0.resize(groups.count, 0);
        groups
            .ids
            .iter()
            .zip(native_values::<i64>(&states[0].flat()?).iter())
            .for_each(|(&group, count)| self.0[group as usize] += count);
        Ok(())
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.0.resize(groups, 0);
        Ok(Arc::new(Int64Array::from(self.0)))
    }

    fn size_bytes(&self) -> usize {
        8 * self.0.capacity()
    }
}
