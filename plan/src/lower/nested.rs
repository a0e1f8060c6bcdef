//! Expressions whose body runs on a batch of its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_query::{Batch, Expr, ScalarFunction, Vector};

use crate::logical::LambdaKind;

/// What a body runs on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Body {
    /// The arguments.
    Let,
    /// The same, and where it fails for a value, all rows pass.
    Lenient,
    /// The elements of the first argument, their positions, and the other arguments once for each element.
    Lambda(LambdaKind),
}

#[derive(Debug)]
pub(super) struct Nested {
    pub kind: Body,
    pub body: Expr,
    pub data_type: DataType,
    pub is_volatile: bool,
}

impl Nested {
    fn run(&self, columns: impl IntoIterator<Item = ArrayRef>, rows: usize) -> Result<ArrayRef> {
        self.body.evaluate(&Batch { columns: columns.into_iter().map(Vector::Flat).collect(), rows })?.array()
    }

    fn run_lambda(&self, kind: LambdaKind, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let DataType::List(field) = &self.data_type else {
            return Err(Error::internal("a lambda gives no array"));
        };
        let lists = arguments[0].as_list::<i32>();
        let length = |row: usize| if lists.is_valid(row) { lists.value_length(row) as usize } else { 0 };
        let places = || (0..lists.len()).flat_map(|row| (0..length(row)).map(move |place| (row, place)));
        let owners = UInt32Array::from_iter_values(places().map(|(row, _)| row as u32));
        let sources = places().map(|(row, place)| lists.offsets()[row] as u32 + place as u32);
        let elements = take(lists.values(), &UInt32Array::from_iter_values(sources), None)?;
        let positions = Int64Array::from_iter_values(places().map(|(_, place)| place as i64 + 1));
        let mut columns: Vec<ArrayRef> = vec![elements.clone(), Arc::new(positions)];
        for captured in &arguments[1..] {
            columns.push(take(captured, &owners, None)?);
        }
        let results = self.run(columns, owners.len())?;
        let mut lengths: Vec<usize> = (0..lists.len()).map(length).collect();
        let values = match kind {
            LambdaKind::Transform => results,
            LambdaKind::Filter => {
                for (is_kept, &row) in results.as_boolean().iter().zip(owners.values()) {
                    lengths[row as usize] -= usize::from(is_kept != Some(true));
                }
                filter(&elements, results.as_boolean())?
            }
        };
        let values = convert(&values, field.data_type())?;
        Ok(Arc::new(ListArray::try_new(
            field.clone(),
            OffsetBuffer::from_lengths(lengths),
            values,
            lists.nulls().cloned(),
        )?))
    }
}

impl ScalarFunction for Nested {
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match self.kind {
            Body::Let => self.run(arguments.iter().cloned(), rows),
            Body::Lambda(kind) => self.run_lambda(kind, arguments),
            Body::Lenient => match self.run(arguments.iter().cloned(), rows) {
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    Ok(Arc::new(BooleanArray::from(vec![true; rows])))
                }
                outcome => outcome,
            },
        }
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn is_volatile(&self) -> bool {
        self.is_volatile
    }
}
