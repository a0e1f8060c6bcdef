//! The tree of memory budgets, and the size of what is charged to them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, OffsetSizeTrait};
use arrow::datatypes::{ByteViewType, DataType};

use crate::{Error, ErrorKind, Result};

/// The most that the values of a batch take, unless it has one row.
pub const BATCH_BYTES: usize = 8 << 20;
/// Below this not even a few batches fit.
pub const MIN_LIMIT_BYTES: u64 = 4 << 20;
/// Where the machine does not say how much memory it has.
const FALLBACK_LIMIT_BYTES: usize = 4 << 30;
/// [`compact`] joins more string buffers than this, if they are tiny on average.
const FEW_BUFFERS: usize = 16;
const TINY_BUFFER_BYTES: usize = 64 << 10;

/// A limit on the bytes that its [`Reservation`]s, and those of the budgets within it, hold together. Clones share it.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
    parent: Option<MemoryBudget>,
}

impl Account {
    /// Charges `bytes` here and in all budgets around, or else nowhere. The error is the limit that was in the way.
    fn charge(&self, bytes: usize) -> Result<(), usize> {
        let fits = |used: usize| used.checked_add(bytes).filter(|&total| total <= self.limit);
        let used =
            self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits).map_err(|_| self.limit)?;
        if let Some(Err(limit)) = self.parent.as_ref().map(|parent| parent.0.charge(bytes)) {
            self.used.fetch_sub(bytes, Ordering::Relaxed);
            return Err(limit);
        }
        self.peak.fetch_max(used + bytes, Ordering::Relaxed);
        Ok(())
    }
}

impl MemoryBudget {
    /// A budget of `limit_bytes` that is within no other.
    pub fn new(limit_bytes: usize) -> Self {
        Self::with_parent(limit_bytes, None)
    }

    fn with_parent(limit: usize, parent: Option<Self>) -> Self {
        Self(Arc::new(Account { limit, used: 0.into(), peak: 0.into(), parent }))
    }

    /// The budget that the lakes of this process share. It has the [default limit](Self::default_limit_bytes).
    pub fn of_process() -> &'static Self {
        static PROCESS: LazyLock<MemoryBudget> =
            LazyLock::new(|| MemoryBudget::new(MemoryBudget::default_limit_bytes()));
        &PROCESS
    }

    /// A budget of `limit_bytes` within this one. If that is more than this has, it lies within the nearest budget
    /// around that is large enough.
    pub fn within(&self, limit_bytes: usize) -> Self {
        Self::with_parent(limit_bytes, self.lineage().find(|budget| budget.0.limit >= limit_bytes).cloned())
    }

    /// This budget, and those around it.
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.0.parent.as_ref())
    }

    /// What its reservations could hold together, given what others hold of the budgets around it.
    pub fn available_bytes(&self) -> usize {
        let used = |budget: &Self| budget.0.used.load(Ordering::Relaxed);
        let free = self.lineage().map(|budget| budget.0.limit.saturating_sub(used(budget))).min();
        free.unwrap_or_default().saturating_add(used(self)).min(self.0.limit)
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

    /// What its reservations hold now.
    pub fn used_bytes(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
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
        if bytes < self.bytes {
            for budget in self.budget.lineage() {
                budget.0.used.fetch_sub(self.bytes - bytes, Ordering::Relaxed);
            }
        } else if let Err(limit) = self.budget.0.charge(bytes - self.bytes) {
            let message = format!(
                "{} needs more than the memory limit of {limit} bytes; raise memory_limit",
                self.holder
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Grows the share by `bytes`. On failure it stays as it was.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes.saturating_add(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Shrinking cannot fail.
        let _ = self.resize(0);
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

/// About what the names and the parts of nested values add to their size when they are written as text.
pub fn added_text_bytes(values: &dyn Array) -> usize {
    const PART_BYTES: usize = 16;
    let of_parts = |offsets: &[i32], parts: &dyn Array| {
        let parts = parts.slice(offsets[0] as usize, (offsets[values.len()] - offsets[0]) as usize);
        parts.len() * PART_BYTES + added_text_bytes(&parts)
    };
    match values.data_type() {
        DataType::List(_) => of_parts(values.as_list::<i32>().offsets(), values.as_list::<i32>().values()),
        DataType::Map(..) => of_parts(values.as_map().offsets(), values.as_map().entries()),
        DataType::Struct(fields) => {
            let names: usize = fields.iter().map(|field| field.name().len() + PART_BYTES).sum();
            names * values.len()
                + values.as_struct().columns().iter().map(|part| added_text_bytes(part)).sum::<usize>()
        }
        _ => 0,
    }
}

/// Whether values of the type can be of any size.
pub fn has_varying_size(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Null | DataType::Boolean) && data_type.primitive_width().is_none()
}

/// The share of [`array_bytes`] that each row has.
pub fn value_bytes(array: &dyn Array) -> Vec<usize> {
    fn of_lists<O: OffsetSizeTrait>(offsets: &[O], elements: &dyn Array) -> Vec<usize> {
        let first = offsets[0].as_usize();
        let ranges = offsets.windows(2).map(|ends| ends[0].as_usize() - first..ends[1].as_usize() - first);
        if let Some(width) = elements.data_type().primitive_width() {
            return ranges.map(|range| size_of::<O>() + width * range.len()).collect();
        }
        let each = value_bytes(&elements.slice(first, offsets[offsets.len() - 1].as_usize() - first));
        ranges.map(|range| size_of::<O>() + each[range].iter().sum::<usize>()).collect()
    }
    let of_views = |views: &[u128]| views.iter().map(|&view| view_bytes(view)).collect();
    match array.data_type() {
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::List(_) => {
            of_lists(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values())
        }
        DataType::LargeList(_) => {
            of_lists(array.as_list::<i64>().value_offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => of_lists(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().fold(vec![0; array.len()], |mut sums, column| {
                sums.iter_mut().zip(value_bytes(column)).for_each(|(sum, bytes)| *sum += bytes);
                sums
            })
        }
        DataType::Utf8 => array.as_string::<i32>().offsets().lengths().collect(),
        DataType::Binary => array.as_binary::<i32>().offsets().lengths().collect(),
        _ => vec![array_bytes(array).div_ceil(array.len().max(1)); array.len()],
    }
}

fn view_bytes(view: u128) -> usize {
    let length = view as u32 as usize;
    size_of::<u128>() + if length > 12 { length } else { 0 }
}

/// The most that one value takes, or 0 if all of the type take the same.
pub fn widest_value_bytes(array: &dyn Array) -> usize {
    match array.data_type() {
        DataType::Utf8View => view_bytes(array.as_string_view().lengths().max().unwrap_or_default().into()),
        other if has_varying_size(other) => value_bytes(array).into_iter().max().unwrap_or_default(),
        _ => 0,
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
    fn a_budget_is_charged_for_those_within_it() {
        let whole = MemoryBudget::new(100);
        let [first, second] = [whole.within(80), whole.within(80)];
        let [mut held, mut other] = [first.reserve("one"), second.reserve("another")];
        held.resize(70).unwrap();
        assert_eq!([first.available_bytes(), second.available_bytes()], [80, 30]);
        assert!(
            other
                .resize(31)
                .unwrap_err()
                .to_string()
                .contains("another needs more than the memory limit of 100")
        );
        assert!(held.resize(81).unwrap_err().to_string().contains("limit of 80"));
        other.resize(30).unwrap();
        drop(held);
        assert_eq!([first.available_bytes(), second.available_bytes(), whole.peak_bytes()], [70, 80, 100]);
        assert_eq!([first.within(90).available_bytes(), first.within(200).available_bytes()], [70, 200]);
    }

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
