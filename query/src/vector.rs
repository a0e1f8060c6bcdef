//! Columns in flight.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::*;
use lakebed_format::Result;
use lakebed_format::convert::native_values;
use lakebed_format::memory::{BATCH_BYTES, array_bytes, has_varying_size, widest_value_bytes};

use crate::kernels::{self, Isa};

/// A column of a [`Batch`], in whichever form was cheapest to make.
///
/// In any of its arrays a decimal whose values fit 64 bits may be *narrow*: a `Decimal64` that
/// bears the precision of the `Decimal128` which it stands for, even above 18.
#[derive(Clone, Debug)]
pub enum Vector {
    /// A value for each row.
    Flat(ArrayRef),
    /// A code for each row.
    Coded(Coded),
    /// One value, for so many rows.
    Constant(ArrayRef, usize),
}

/// Codes into a dictionary. NULL has an entry like any other value.
#[derive(Clone, Debug)]
pub struct Coded {
    pub(crate) codes: ScalarBuffer<u32>,
    pub(crate) dictionary: ArrayRef,
    /// Whether any code may be that of a NULL.
    pub(crate) has_nulls: bool,
    /// No entry takes more, if the type's values differ in size.
    pub(crate) widest_bytes: usize,
}

impl Coded {
    /// It looks at every entry, so a dictionary that serves many batches is wrapped once and then [given codes](Self::with_codes).
    pub(crate) fn new(codes: ScalarBuffer<u32>, dictionary: ArrayRef, has_nulls: bool) -> Self {
        Self { codes, widest_bytes: widest_value_bytes(&dictionary), dictionary, has_nulls }
    }

    /// A dictionary that has no rows yet.
    pub(crate) fn of_dictionary(dictionary: ArrayRef, has_nulls: bool) -> Self {
        Self::new(Vec::new().into(), dictionary, has_nulls)
    }

    pub(crate) fn with_codes(&self, codes: ScalarBuffer<u32>) -> Self {
        Self { codes, dictionary: self.dictionary.clone(), ..*self }
    }

    /// Whether a row may be NULL once the entries are replaced by `results`.
    pub(crate) fn has_nulls_in(&self, results: &ArrayRef) -> bool {
        self.has_nulls || results.logical_nulls().is_some_and(|nulls| Some(&nulls) != self.dictionary.nulls())
    }
}

/// Which rows of a batch to keep.
#[derive(Clone, Debug)]
pub(crate) struct Mask {
    pub words: Vec<u64>,
    pub rows: usize,
}

impl Mask {
    pub fn all(rows: usize) -> Self {
        Self::from_bits(&BooleanBuffer::new_set(rows))
    }

    pub fn from_bits(bits: &BooleanBuffer) -> Self {
        Self {
            words: bits.bit_chunks().iter_padded().take(bits.len().div_ceil(64)).collect(),
            rows: bits.len(),
        }
    }

    /// The rows where `truth` is true, and so not NULL.
    pub fn from_truth(truth: &Vector) -> Result<Self> {
        let truth = truth.array()?;
        let Some(truth) = truth.as_boolean_opt() else {
            return Ok(Self::from_bits(&BooleanBuffer::new_unset(truth.len())));
        };
        Ok(Self::from_bits(
            &truth.nulls().map_or_else(|| truth.values().clone(), |nulls| truth.values() & nulls.inner()),
        ))
    }

    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn and(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    pub fn and_not(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    pub fn into_bits(self) -> BooleanBuffer {
        BooleanBuffer::new(Buffer::from_vec(self.words), 0, self.rows)
    }

    pub fn indices(&self) -> Vec<u32> {
        self.clone().into_bits().set_indices_u32().collect()
    }
}

impl Vector {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Flat(array) => array.len(),
            Self::Coded(coded) => coded.codes.len(),
            Self::Constant(_, rows) => *rows,
        }
    }

    /// An ordinary Arrow array.
    pub fn array(&self) -> Result<ArrayRef> {
        Ok(widen(self.flat()?))
    }

    /// Stands in for a column that nothing reads.
    pub(crate) fn unused(rows: usize) -> Self {
        static NULL: std::sync::LazyLock<ArrayRef> = std::sync::LazyLock::new(|| Arc::new(NullArray::new(1)));
        Self::Constant(NULL.clone(), rows)
    }

    /// The same values, in a form that keeps nothing else alive.
    pub(crate) fn owned(&self) -> Result<Self> {
        match self {
            Self::Constant(..) => Ok(self.clone()),
            _ => Ok(Self::Flat(lakebed_format::memory::compact(&self.flat()?))),
        }
    }

    /// The one array that its values are in.
    pub(crate) fn values(&self) -> &ArrayRef {
        let (Self::Flat(values) | Self::Constant(values, _) | Self::Coded(Coded { dictionary: values, .. })) =
            self;
        values
    }

    /// A value for each row; decimals may be narrow.
    pub(crate) fn flat(&self) -> Result<ArrayRef> {
        match self {
            Self::Flat(array) | Self::Constant(array, 1) => Ok(array.clone()),
            Self::Coded(coded) => take(&coded.dictionary, &coded.codes, coded.has_nulls),
            Self::Constant(value, rows) => take(value, &vec![0; *rows].into(), true),
        }
    }

    /// Which rows are not NULL, if any is.
    pub(crate) fn nulls(&self) -> Option<NullBuffer> {
        match self {
            Self::Flat(array) => array.logical_nulls(),
            Self::Coded(coded) if coded.has_nulls => take_nulls(&coded.dictionary, &coded.codes),
            Self::Coded(_) => None,
            Self::Constant(value, rows) => {
                (value.logical_null_count() > 0).then(|| NullBuffer::new_null(*rows))
            }
        }
        .filter(|nulls| nulls.null_count() > 0)
    }

    /// Which of `rows` are not NULL, if any may be.
    pub(crate) fn nulls_at(&self, rows: &ScalarBuffer<u32>) -> Option<NullBuffer> {
        match self {
            Self::Flat(array) => take_nulls(array, rows),
            _ => self.take(rows).ok()?.nulls(),
        }
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        match self {
            _ if rows == self.rows() => self.clone(),
            Self::Flat(array) => Self::Flat(array.slice(start, rows)),
            Self::Coded(coded) => {
                Self::Coded(Coded { codes: coded.codes.slice(start, rows), ..coded.clone() })
            }
            Self::Constant(value, _) => Self::Constant(value.clone(), rows),
        }
    }

    /// The `count` rows that `mask` selects.
    pub(crate) fn select(&self, mask: &Mask, count: usize) -> Result<Self> {
        let isa = Isa::best();
        Ok(match self {
            _ if count == mask.rows => self.clone(),
            Self::Constant(value, _) => Self::Constant(value.clone(), count),
            Self::Coded(coded) => Self::Coded(Coded {
                codes: kernels::select_32(isa, &coded.codes, &mask.words).into(),
                ..coded.clone()
            }),
            Self::Flat(array) => {
                let nulls = || {
                    let valid =
                        Mask::from_bits(array.nulls().filter(|nulls| nulls.null_count() > 0)?.inner());
                    let words = kernels::select_bits(isa, &valid.words, &mask.words);
                    Some(NullBuffer::new(Mask { words, rows: count }.into_bits()))
                };
                let data_type = array.data_type();
                Self::Flat(match data_type.primitive_width() {
                    Some(4) => primitive(
                        kernels::select_32(isa, &native_values(array), &mask.words),
                        nulls(),
                        data_type,
                    )?,
                    Some(8) => primitive(
                        kernels::select_64(isa, &native_values(array), &mask.words),
                        nulls(),
                        data_type,
                    )?,
                    _ => arrow::compute::filter(array, &BooleanArray::new(mask.clone().into_bits(), None))?,
                })
            }
        })
    }

    /// The rows at `indices`.
    pub(crate) fn take(&self, indices: &ScalarBuffer<u32>) -> Result<Self> {
        Ok(match self {
            Self::Flat(array) => Self::Flat(take(array, indices, true)?),
            Self::Coded(coded) => {
                Self::Coded(Coded { codes: gather(&coded.codes, indices).into(), ..coded.clone() })
            }
            Self::Constant(value, _) => Self::Constant(value.clone(), indices.len()),
        })
    }

    /// Like [`take`](Self::take) where rows may repeat often. Nested values are not copied until they are used.
    pub fn repeat(&self, indices: &ScalarBuffer<u32>) -> Result<Self> {
        match self {
            Self::Flat(array) if array.data_type().is_nested() => {
                Ok(Self::Coded(Coded::new(indices.clone(), array.clone(), array.null_count() > 0)))
            }
            _ => self.take(indices),
        }
    }

    /// One after the other. There is at least one part.
    pub(crate) fn concat(parts: &[Self]) -> Result<Self> {
        let coded: Vec<&Coded> = parts
            .iter()
            .filter_map(|part| if let Self::Coded(coded) = part { Some(coded) } else { None })
            .collect();
        if let [only] = parts {
            return Ok(only.clone());
        }
        if parts.iter().all(|part| part.values().data_type().is_null()) {
            return Ok(Self::unused(parts.iter().map(Self::rows).sum()));
        }
        if coded.len() == parts.len()
            && coded.iter().all(|part| Arc::ptr_eq(&part.dictionary, &coded[0].dictionary))
        {
            let codes = coded.iter().map(|part| &part.codes[..]).collect::<Vec<_>>().concat().into();
            return Ok(Self::Coded(Coded {
                has_nulls: coded.iter().any(|part| part.has_nulls),
                ..coded[0].with_codes(codes)
            }));
        }
        let mut arrays = parts.iter().map(Self::flat).collect::<Result<Vec<_>>>()?;
        if arrays.iter().any(|array| array.data_type() != arrays[0].data_type()) {
            arrays = arrays.into_iter().map(widen).collect();
        }
        Ok(Self::Flat(arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    }

    /// Applies a function of single values, to the dictionary where that has fewer.
    pub(crate) fn map(&self, function: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        match self {
            Self::Constant(value, rows @ 1..) => return Ok(Self::Constant(function(value)?, *rows)),
            // An entry that no row uses must raise no error.
            Self::Coded(coded) if coded.dictionary.len() <= coded.codes.len() / 2 => {
                if let Ok(dictionary) = function(&coded.dictionary) {
                    let has_nulls = coded.has_nulls_in(&dictionary);
                    return Ok(Self::Coded(Coded::new(coded.codes.clone(), dictionary, has_nulls)));
                }
            }
            _ => {}
        }
        function(&self.flat()?).map(Self::Flat)
    }

    /// At least what its values take once each row has its own copy, if they differ in size.
    pub(crate) fn expanded_bytes(&self) -> usize {
        match self {
            Self::Coded(coded) => coded.widest_bytes.saturating_mul(coded.codes.len()),
            _ if !has_varying_size(self.values().data_type()) => 0,
            Self::Flat(array) => array_bytes(array),
            Self::Constant(value, rows) => array_bytes(value).saturating_mul(*rows),
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        match self {
            Self::Flat(array) | Self::Constant(array, _) => array_bytes(array),
            Self::Coded(coded) => 4 * coded.codes.len(),
        }
    }
}

/// An array of any type that is stored as `T`.
pub(crate) fn primitive<T: ArrowNativeType>(
    values: Vec<T>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let (rows, buffer) = (values.len(), Buffer::from_vec(values));
    macro_rules! build {
        ($arrow_type:ty) => {
            Ok(Arc::new(
                PrimitiveArray::<$arrow_type>::try_new(ScalarBuffer::new(buffer, 0, rows), nulls)?
                    .with_data_type(data_type.clone()),
            ))
        };
    }
    downcast_primitive! {
        data_type => (build),
        _ => Err(lakebed_format::Error::invalid(format!("{data_type} is no primitive type"))),
    }
}

/// The type in which a decimal travels while its values fit 64 bits.
pub(crate) fn narrow_type(data_type: &DataType) -> DataType {
    if let DataType::Decimal128(precision, scale) = data_type {
        DataType::Decimal64(*precision, *scale)
    } else {
        data_type.clone()
    }
}

/// Turns a narrow decimal into the array that it stands for.
pub(crate) fn widen(array: ArrayRef) -> ArrayRef {
    let DataType::Decimal64(precision, scale) = *array.data_type() else { return array };
    let wide = array.as_primitive::<Decimal64Type>().unary::<_, Decimal128Type>(i128::from);
    Arc::new(wide.with_data_type(DataType::Decimal128(precision, scale)))
}

pub(crate) fn gather<T: Copy>(values: &[T], indices: &[u32]) -> Vec<T> {
    indices.iter().map(|&index| values[index as usize]).collect()
}

fn take_nulls(array: &ArrayRef, indices: &ScalarBuffer<u32>) -> Option<NullBuffer> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
    // Most dictionaries have NULL as their last entry alone.
    if let (1, Ok(last)) = (nulls.null_count(), i32::try_from(array.len() - 1))
        && nulls.is_null(last as usize)
    {
        let words = kernels::between_32(Isa::best(), indices.inner().typed_data(), 0, last - 1);
        return Some(Mask { words, rows: indices.len() }.into_bits().into());
    }
    Some(BooleanBuffer::collect_bool(indices.len(), |row| nulls.is_valid(indices[row] as usize)).into())
}

/// The values at `indices`. Without `may_be_null`, none of them is NULL.
fn take(array: &ArrayRef, indices: &ScalarBuffer<u32>, may_be_null: bool) -> Result<ArrayRef> {
    let nulls = || may_be_null.then(|| take_nulls(array, indices)).flatten();
    match array.data_type().primitive_width() {
        Some(4) => primitive(gather::<u32>(&native_values(array), indices), nulls(), array.data_type()),
        Some(8) => primitive(gather::<u64>(&native_values(array), indices), nulls(), array.data_type()),
        _ => {
            // The decoder puts NULL last, and Arrow is quicker where it sees none.
            let used = if !may_be_null && array.null_count() == 1 && array.is_null(array.len() - 1) {
                array.slice(0, array.len() - 1)
            } else {
                array.clone()
            };
            Ok(arrow::compute::take(&used, &UInt32Array::new(indices.clone(), None), None)?)
        }
    }
}

/// Some rows, column by column.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The columns; there may be none.
    pub columns: Vec<Vector>,
    /// The number of rows.
    pub rows: usize,
}

impl Batch {
    /// Ordinary Arrow arrays.
    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        self.columns.iter().map(Vector::array).collect()
    }

    /// An Arrow batch, with nameless nullable columns.
    pub(crate) fn to_arrow(&self) -> Result<RecordBatch> {
        nameless(self.arrays()?, self.rows)
    }

    pub(crate) fn select(&self, mask: &Mask) -> Result<Self> {
        let rows = mask.count();
        Ok(Self {
            columns: self.columns.iter().map(|column| column.select(mask, rows)).collect::<Result<_>>()?,
            rows,
        })
    }

    /// The rows that `mask` selects, with values only in the columns that are `read`.
    pub(crate) fn select_columns(&self, read: impl IntoIterator<Item = usize>, mask: &Mask) -> Result<Self> {
        let rows = mask.count();
        let mut columns = vec![Vector::unused(rows); self.columns.len()];
        for position in read {
            columns[position] = self.columns[position].select(mask, rows)?;
        }
        Ok(Self { columns, rows })
    }

    pub(crate) fn take(&self, indices: &ScalarBuffer<u32>) -> Result<Self> {
        Ok(Self {
            columns: self.columns.iter().map(|column| column.take(indices)).collect::<Result<_>>()?,
            rows: indices.len(),
        })
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        Self { columns: self.columns.iter().map(|column| column.slice(start, rows)).collect(), rows }
    }

    /// Slices of at most [`BATCH_ROWS`](lakebed_format::BATCH_ROWS) rows.
    pub(crate) fn into_slices(self) -> impl Iterator<Item = Self> {
        let step = lakebed_format::BATCH_ROWS;
        (0..self.rows).step_by(step).map(move |start| self.slice(start, step.min(self.rows - start)))
    }

    /// One after the other. There is at least one part.
    pub(crate) fn concat(parts: &[Self]) -> Result<Self> {
        let column = |position: usize| {
            Vector::concat(&parts.iter().map(|part| part.columns[position].clone()).collect::<Vec<_>>())
        };
        Ok(Self {
            columns: (0..parts[0].columns.len()).map(column).collect::<Result<_>>()?,
            rows: parts.iter().map(|part| part.rows).sum(),
        })
    }

    /// The same rows, with small batches joined.
    pub(crate) fn coalesce(batches: Vec<Self>) -> impl Iterator<Item = Result<Self>> {
        let mut batches = batches.into_iter().peekable();
        std::iter::from_fn(move || {
            let mut parts = vec![batches.next()?];
            let mut rows = parts[0].rows;
            let mut bytes = parts[0].expanded_bytes();
            while let Some(next) = batches
                .next_if(|next| rows + next.rows <= lakebed_format::BATCH_ROWS && bytes <= BATCH_BYTES / 2)
            {
                rows += next.rows;
                bytes += next.expanded_bytes();
                parts.push(next);
            }
            Some(Self::concat(&parts))
        })
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.columns.iter().map(Vector::size_bytes).sum()
    }

    pub(crate) fn expanded_bytes(&self) -> usize {
        self.columns.iter().map(Vector::expanded_bytes).fold(0, usize::saturating_add)
    }

    /// What [`size_bytes`](Self::size_bytes) leaves out, as dictionaries are mostly shared.
    pub(crate) fn dictionary_bytes(&self) -> usize {
        let coded = self.columns.iter().filter(|column| matches!(column, Vector::Coded(_)));
        coded.map(|column| array_bytes(column.values())).sum()
    }

    /// The same rows, in a form that keeps nothing else alive.
    pub(crate) fn owned(&self) -> Result<Self> {
        Ok(Self { columns: self.columns.iter().map(Vector::owned).collect::<Result<_>>()?, rows: self.rows })
    }
}

impl From<RecordBatch> for Batch {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns: columns.into_iter().map(Vector::Flat).collect(), rows }
    }
}

pub(crate) fn nameless(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields: Fields =
        columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}
