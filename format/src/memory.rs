//! The memory budget, and the size of what is charged to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType};

use crate::{Error, ErrorKind, Result};

/// Below this not even a few batches fit.
pub const MIN_LIMIT_BYTES: u64 = 4 << 20;
/// Where the machine does not say how much memory it has.
const FALLBACK_LIMIT_BYTES: usize = 4 << 30;
/// [`compact`] joins more string buffers than this, if they are tiny on average.
const FEW_BUFFERS: usize = 16;
const TINY_BUFFER_BYTES: usize = 64 << 10;

/// A limit on the bytes that all its [`Reservation`]s hold together. Clones share it.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
}

impl MemoryBudget {
    /// A budget of `limit_bytes`.
    pub fn new(limit_bytes: usize) -> Self {
        Self(Arc::new(Account { limit: limit_bytes, used: 0.into(), peak: 0.into() }))
    }

    /// Three fifths of the memory of the machine, or of the cgroup if that is less.
    pub fn default_limit_bytes() -> usize {
        let first_number = |path: &str| -> Option<usize> {
            std::fs::read_to_string(path).ok()?.split_whitespace().find_map(|word| word.parse().ok())
        };
        let machine = first_number("/proc/meminfo").map(|kib| kib.saturating_mul(1024));
        let groups = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let least = groups.into_iter().filter_map(first_number).chain(machine).min();
        least.map_or(FALLBACK_LIMIT_BYTES, |bytes| bytes / 5 * 3)
    }

    /// The limit.
    pub fn limit_bytes(&self) -> usize {
        self.0.limit
    }

    /// The most that was ever reserved at once.
    pub fn peak_bytes(&self) -> usize {
        self.0.peak.load(Ordering::Relaxed)
    }

    /// An empty reservation for `holder`, which errors name.
    pub fn reserve(&self, holder: &'static str) -> Reservation {
        Reservation { budget: self.clone(), holder, bytes: 0 }
    }
}

/// A share of a [`MemoryBudget`], returned when dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    holder: &'static str,
    bytes: usize,
}

impl Reservation {
    /// The size of the share.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows or shrinks the share to `bytes`. On failure it stays as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let account = &self.budget.0;
        let resized = |used: usize| (used - self.bytes).saturating_add(bytes);
        let fits = |used: usize| Some(resized(used)).filter(|&total| total <= account.limit);
        let Ok(used) = account.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits) else {
            let (holder, limit) = (self.holder, account.limit);
            let message =
                format!("{holder} needs more than the memory limit of {limit} bytes; raise memory_limit");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        account.peak.fetch_max(resized(used), Ordering::Relaxed);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// The bytes that the rows of `array` occupy, leaving out the rest of any buffer that it shares.
pub fn array_bytes(array: &dyn Array) -> usize {
    let range = |offsets: &[i32]| (offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
    match array.data_type() {
        DataType::Utf8View => 16 * array.len() + long_bytes(array.as_string_view()),
        DataType::BinaryView => 16 * array.len() + long_bytes(array.as_binary_view()),
        DataType::Struct(_) => columns_bytes(array.as_struct().columns()),
        DataType::List(_) => {
            let (start, length) = range(array.as_list::<i32>().value_offsets());
            4 * array.len() + array_bytes(&array.as_list::<i32>().values().slice(start, length))
        }
        DataType::LargeList(_) => {
            let (list, rows) = (array.as_list::<i64>(), array.len());
            let [start, end] = [0, rows].map(|row| list.value_offsets()[row] as usize);
            8 * rows + array_bytes(&list.values().slice(start, end - start))
        }
        DataType::FixedSizeList(..) => array_bytes(array.as_fixed_size_list().values()),
        DataType::Map(..) => {
            let (start, length) = range(array.as_map().value_offsets());
            4 * array.len() + array_bytes(&array.as_map().entries().slice(start, length))
        }
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
        },
    }
}

/// The bytes of the values that do not fit their views.
fn long_bytes<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
    if array.data_buffers().is_empty() { 0 } else { array.total_buffer_bytes_used() }
}

/// [`array_bytes`] of all `columns`.
pub fn columns_bytes(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| array_bytes(column)).sum()
}

/// Copies strings out of buffers that are mostly other rows', so that holding on to `array` costs
/// about what [`array_bytes`] says. Also joins many tiny buffers, whose list each slice would copy.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let buffers = array.data_buffers();
        let held: usize = buffers.iter().map(|buffer| buffer.len()).sum();
        let is_scattered = buffers.len() > FEW_BUFFERS && held < buffers.len() * TINY_BUFFER_BYTES;
        // A byte for each row is not worth a look at the views.
        let is_sparse = held > array.len() && held > long_bytes(array) * 3 / 2;
        (is_scattered || is_sparse).then(|| Arc::new(array.gc()) as ArrayRef)
    }
    let nested = || {
        let data = array.to_data();
        let mut copy = arrow::array::MutableArrayData::new(vec![&data], false, array.len());
        copy.try_extend(0, 0, array.len()).ok()?;
        let copy = copy.freeze();
        let compacted =
            |child: &arrow::array::ArrayData| compact(&arrow::array::make_array(child.clone())).to_data();
        let children = copy.child_data().iter().map(compacted).collect();
        copy.into_builder().child_data(children).build().ok().map(arrow::array::make_array)
    };
    match array.data_type() {
        DataType::Utf8View => views(array.as_string_view()),
        DataType::BinaryView => views(array.as_binary_view()),
        DataType::List(_)
        | DataType::LargeList(_)
        | DataType::FixedSizeList(..)
        | DataType::Map(..)
        | DataType::Struct(_) => nested(),
        _ => None,
    }
    .unwrap_or_else(|| array.clone())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ListArray, StringViewArray};
    use arrow::buffer::OffsetBuffer;
    use arrow::datatypes::Field;

    use super::*;

    #[test]
    fn compacting_joins_a_buffer_for_each_row() {
        let rows: Vec<_> =
            (0..100).map(|row| StringViewArray::from(vec![format!("too long for a view {row}")])).collect();
        let texts = arrow::compute::concat(&rows.iter().map(|row| row as _).collect::<Vec<_>>()).unwrap();
        let element = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        let lists: ArrayRef =
            Arc::new(ListArray::new(element, OffsetBuffer::from_lengths([1; 100]), texts, None));
        let buffers =
            |lists: &ArrayRef| lists.as_list::<i32>().values().as_string_view().data_buffers().len();
        let compacted = compact(&lists);
        assert_eq!((buffers(&lists), buffers(&compacted)), (100, 1));
        assert_eq!(&compacted, &lists);
    }
}
