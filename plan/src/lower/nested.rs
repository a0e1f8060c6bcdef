//! Expressions whose body runs on a batch of its own.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array, new_null_array,
};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::{concat, filter, interleave, take};
use arrow::datatypes::{DataType, UInt32Type};
use lakebed_format::convert::convert;
use lakebed_format::memory::MemoryBudget;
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
    /// The same, and where it fails for a row, that row gets NULL.
    Try,
    /// The elements of the first argument, their positions, and the other arguments once for each element.
    Lambda(LambdaKind),
}

#[derive(Debug)]
pub(super) struct Nested {
    pub kind: Body,
    pub body: Expr,
    pub data_type: DataType,
    pub is_volatile: bool,
    pub memory: MemoryBudget,
}

impl Nested {
    fn run(&self, columns: impl IntoIterator<Item = ArrayRef>, rows: usize) -> Result<ArrayRef> {
        self.run_on(Batch { columns: columns.into_iter().map(Vector::Flat).collect(), rows })
    }

    fn run_on(&self, batch: Batch) -> Result<ArrayRef> {
        self.body.evaluate_to_array(&batch, &self.memory)
    }

    /// Halves the rows until each that fails stands alone.
    fn run_or_null(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match self.run(arguments.iter().cloned(), rows) {
            Err(error) if error.kind() != ErrorKind::Invalid => Err(error),
            Err(_) if rows <= 1 => Ok(new_null_array(&self.data_type, rows)),
            Err(_) => {
                let half = |start: usize, length: usize| {
                    self.run_or_null(
                        &Vec::from_iter(arguments.iter().map(|column| column.slice(start, length))),
                        length,
                    )
                };
                Ok(concat(&[&half(0, rows / 2)?, &half(rows / 2, rows - rows / 2)?])?)
            }
            Ok(values) => convert(&values, &self.data_type),
        }
    }

    /// Runs the body once for each position, on the rows whose arrays reach it.
    fn run_reduce(&self, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let lists = arguments[0].as_list::<i32>();
        let mut finished = vec![new_null_array(&self.data_type, 1)];
        let mut places = vec![(0, 0); lists.len()];
        let mut rows: UInt32Array =
            (0..lists.len() as u32).filter(|row| lists.is_valid(*row as usize)).collect();
        let mut results = convert(&take(&arguments[1], &rows, None)?, &self.data_type)?;
        let mut position = 0;
        while !rows.is_empty() {
            let goes_on = BooleanArray::from_unary(&rows, |row| lists.value_length(row as usize) > position);
            if goes_on.false_count() > 0 {
                let has_ended = arrow::compute::not(&goes_on)?;
                for (place, row) in
                    filter(&rows, &has_ended)?.as_primitive::<UInt32Type>().values().iter().enumerate()
                {
                    places[*row as usize] = (finished.len(), place);
                }
                finished.push(filter(&results, &has_ended)?);
                rows = filter(&rows, &goes_on)?.as_primitive().clone();
                results = filter(&results, &goes_on)?;
                continue;
            }
            let sources: UInt32Array = rows.unary(|row| (lists.offsets()[row as usize] + position) as u32);
            let mut columns = vec![take(lists.values(), &sources, None)?, results];
            for captured in &arguments[2..] {
                columns.push(take(captured, &rows, None)?);
            }
            results = convert(&self.run(columns, rows.len())?, &self.data_type)?;
            position += 1;
        }
        Ok(interleave(&Vec::from_iter(finished.iter().map(AsRef::as_ref)), &places)?)
    }

    fn run_lambda(&self, kind: LambdaKind, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let DataType::List(field) = &self.data_type else {
            return Err(Error::internal("a lambda gives no array"));
        };
        let lists = arguments[0].as_list::<i32>();
        let length = |row: usize| if lists.is_valid(row) { lists.value_length(row) as usize } else { 0 };
        let mut owners = Vec::new();
        let mut positions = Vec::new();
        for row in 0..lists.len() {
            owners.resize(owners.len() + length(row), row as u32);
            positions.extend(1..=length(row) as i64);
        }
        let offsets = lists.value_offsets();
        let elements = if (offsets[lists.len()] - offsets[0]) as usize == owners.len() {
            lists.values().slice(offsets[0] as usize, owners.len())
        } else {
            let source =
                |(&row, &position): (&u32, &i64)| (offsets[row as usize] + position as i32 - 1) as u32;
            take(
                lists.values(),
                &UInt32Array::from_iter_values(owners.iter().zip(&positions).map(source)),
                None,
            )?
        };
        let owners = ScalarBuffer::from(owners);
        let mut columns =
            vec![Vector::Flat(elements.clone()), Vector::Flat(Arc::new(Int64Array::from(positions)))];
        for captured in &arguments[1..] {
            columns.push(Vector::Flat(captured.clone()).repeat(&owners)?);
        }
        let results = self.run_on(Batch { columns, rows: owners.len() })?;
        let mut lengths: Vec<usize> = (0..lists.len()).map(length).collect();
        let values = match kind {
            LambdaKind::Transform | LambdaKind::Reduce => results,
            LambdaKind::Filter => {
                for (is_kept, &row) in results.as_boolean().iter().zip(&owners) {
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
            Body::Try => self.run_or_null(arguments, rows),
            Body::Lambda(LambdaKind::Reduce) => self.run_reduce(arguments),
            Body::Lambda(kind) => self.run_lambda(kind, arguments),
            Body::Lenient => match self.run(arguments.iter().cloned(), rows) {
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    Ok(Arc::new(BooleanArray::from(vec![true; rows])))
                }
                outcome => outcome,
            },
        }
    }

    fn memory(&self) -> Option<&MemoryBudget> {
        Some(&self.memory)
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn is_volatile(&self) -> bool {
        self.is_volatile
    }
}
