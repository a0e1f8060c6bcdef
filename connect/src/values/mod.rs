//! Single values of a source, and the batches that are built from them.

mod builder;
mod text;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use lakebed_format::Datum;

pub use builder::{ColumnBuilder, RowBuilder};
pub(crate) use text::{civil_days, literal, misfit, parse, parse_decimal};

/// A value in the type of its column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// NULL.
    Null,
    /// The value that the row had before, which the log leaves out because it is large.
    Unchanged,
    /// A value of a flat type.
    Scalar(Datum),
    /// The elements of an array, the fields of a struct, or the entries of a map as pairs.
    Parts(Vec<Value>),
}

impl Value {
    /// The value in `row` of a flat column or of a column of arrays.
    pub fn from_array(column: &dyn Array, row: usize) -> Self {
        match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            DataType::List(_) => {
                let elements = column.as_list::<i32>().value(row);
                Self::Parts((0..elements.len()).map(|element| Self::from_array(&elements, element)).collect())
            }
            // These keep the sign of a zero.
            DataType::Float32 => {
                Self::Scalar(Datum::Float(column.as_primitive::<Float32Type>().value(row).into()))
            }
            DataType::Float64 => Self::Scalar(Datum::Float(column.as_primitive::<Float64Type>().value(row))),
            _ => Datum::from_array(column, row).into(),
        }
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Scalar(Datum::Bytes(bytes)) => bytes.len(),
                Self::Parts(parts) => parts.iter().map(Self::size_bytes).sum(),
                _ => 0,
            }
    }
}

impl From<Option<Datum>> for Value {
    fn from(datum: Option<Datum>) -> Self {
        datum.map_or(Self::Null, Self::Scalar)
    }
}
