//! The rows of each group side by side, and states that hold them as a list for each group.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeListArray};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::datatypes::Field;
use lakebed_format::Result;

use super::Groups;
use crate::vector::Vector;

/// Where each of so many `groups` starts, and `item` of each row, group after group and otherwise in order.
pub(super) fn by_group<T: Copy + Default>(
    ids: &[u32],
    groups: usize,
    item: impl Fn(usize) -> T,
) -> (OffsetBuffer<i64>, Vec<T>) {
    let mut lengths = vec![0; groups];
    ids.iter().for_each(|&group| lengths[group as usize] += 1);
    let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
    let (mut next, mut items) = (offsets.to_vec(), vec![T::default(); ids.len()]);
    for (row, &group) in ids.iter().enumerate() {
        items[next[group as usize] as usize] = item(row);
        next[group as usize] += 1;
    }
    (offsets, items)
}

/// The items of each group.
pub(super) fn each_group<'a, T>(
    offsets: &OffsetBuffer<i64>,
    mut items: &'a mut [T],
) -> impl Iterator<Item = &'a mut [T]> {
    offsets.lengths().map(move |length| items.split_off_mut(..length).unwrap_or_default())
}

/// For each of `columns`, a list of its values in each group.
pub(super) fn to_lists(ids: &[u32], columns: &[Vector], groups: usize) -> Result<Vec<ArrayRef>> {
    let (offsets, order) = by_group(ids, groups, |row| row as u32);
    let order = ScalarBuffer::from(order);
    let list = |column: &Vector| {
        let values = column.take(&order)?.array()?;
        let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        Ok(Arc::new(LargeListArray::try_new(element, offsets.clone(), values, None)?) as ArrayRef)
    };
    columns.iter().map(list).collect()
}

/// The group of each element of such lists, and the elements.
pub(super) fn from_lists(states: &[Vector], groups: &Groups<'_>) -> Result<(Vec<u32>, Vec<Vector>)> {
    let lists = states.iter().map(Vector::flat).collect::<Result<Vec<_>>>()?;
    let lengths = lists[0].as_list::<i64>().offsets().lengths();
    let mut ids = Vec::new();
    groups.ids.iter().zip(lengths).for_each(|(&group, length)| ids.resize(ids.len() + length, group));
    let elements = |list: &ArrayRef| {
        let list = list.as_list::<i64>();
        Vector::Flat(list.values().slice(list.offsets()[0] as usize, ids.len()))
    };
    let columns = lists.iter().map(elements).collect();
    Ok((ids, columns))
}
