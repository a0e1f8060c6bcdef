//! Builds batches row by row.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, ListArray, MapArray, NullBufferBuilder, RecordBatch,
    RecordBatchOptions, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Schema as ArrowSchema, SchemaRef};
use lakebed_format::convert::{convert, relabel};
use lakebed_format::{BATCH_ROWS, Datum, Error, Field, Result, Type};

use super::Value;

/// A batch ends early once its text and bytes come to this much.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// The values of one column. Whoever adds one has checked that the column's type holds it.
pub struct ColumnBuilder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
    variable_bytes: usize,
}

enum Values {
    /// Booleans, integers, dates and times.
    Integers(Vec<i64>),
    Decimals(Vec<i128>),
    Floats(Vec<f64>),
    Bytes(BinaryViewBuilder),
    Uuids(Vec<u8>),
    /// The length of each array or map, and the columns of their elements or entries.
    Lists(Vec<usize>, Vec<ColumnBuilder>),
    Structs(Vec<ColumnBuilder>),
}

impl ColumnBuilder {
    /// An empty column of `data_type`.
    pub fn new(data_type: &Type) -> Self {
        let parts = || data_type.children().into_iter().map(|part| Self::new(&part.data_type)).collect();
        let values = match data_type {
            Type::Decimal { .. } => Values::Decimals(Vec::new()),
            Type::Float | Type::Double => Values::Floats(Vec::new()),
            Type::String | Type::Varchar(_) | Type::Char(_) | Type::Binary => {
                Values::Bytes(BinaryViewBuilder::new())
            }
            Type::Uuid => Values::Uuids(Vec::new()),
            Type::Array(_) | Type::Map(..) => Values::Lists(Vec::new(), parts()),
            Type::Struct(_) => Values::Structs(parts()),
            _ => Values::Integers(Vec::new()),
        };
        Self { data_type: data_type.to_arrow(), nulls: NullBufferBuilder::new(0), values, variable_bytes: 0 }
    }

    /// Adds NULL.
    pub fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Integers(values) => values.push(0),
            Values::Decimals(values) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Bytes(values) => values.append_null(),
            Values::Uuids(bytes) => bytes.extend([0; 16]),
            Values::Lists(lengths, _) => lengths.push(0),
            Values::Structs(fields) => fields.iter_mut().for_each(Self::push_null),
        }
    }

    /// Adds text, bytes or a UUID. Text is checked to be UTF-8 when the batch ends.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.values {
            Values::Bytes(values) => values.try_append_value(bytes)?,
            Values::Uuids(values) if bytes.len() == 16 => values.extend(bytes),
            _ => return Err(self.mismatch()),
        }
        self.variable_bytes += bytes.len();
        self.nulls.append_non_null();
        Ok(())
    }

    /// Adds a value of a flat type.
    #[inline]
    pub fn push_datum(&mut self, datum: &Datum) -> Result<()> {
        match (&mut self.values, datum) {
            (Values::Integers(values), Datum::Int(value)) if let Ok(value) = i64::try_from(*value) => {
                values.push(value)
            }
            (Values::Decimals(values), Datum::Int(value)) => values.push(*value),
            (Values::Floats(values), Datum::Float(value)) => values.push(*value),
            (_, Datum::Bytes(bytes)) => return self.push_bytes(bytes),
            _ => return Err(self.mismatch()),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Adds any value.
    pub fn push(&mut self, value: &Value) -> Result<()> {
        let push_each = |columns: &mut [Self], values: &[Value]| {
            let mut values = values.iter().chain(std::iter::repeat(&Value::Null));
            columns.iter_mut().zip(&mut values).try_for_each(|(column, value)| column.push(value))
        };
        match (value, &mut self.values) {
            (Value::Null, _) => {
                self.push_null();
                return Ok(());
            }
            (Value::Scalar(datum), _) => return self.push_datum(datum),
            (Value::Parts(values), Values::Structs(fields)) => push_each(fields, values)?,
            (Value::Parts(items), Values::Lists(lengths, parts)) => {
                lengths.push(items.len());
                for item in items {
                    match (item, parts.len()) {
                        (Value::Parts(pair), 2) => push_each(parts, pair)?,
                        _ => parts[0].push(item)?,
                    }
                }
            }
            _ => return Err(self.mismatch()),
        }
        self.variable_bytes += value.size_bytes();
        self.nulls.append_non_null();
        Ok(())
    }

    #[cold]
    fn mismatch(&self) -> Error {
        Error::invalid(format!("the source gave a value that is no {}", Type::describe(&self.data_type)))
    }

    fn take(&mut self) -> Result<ArrayRef> {
        fn taken<T>(values: &mut Vec<T>) -> Vec<T> {
            std::mem::replace(values, Vec::with_capacity(values.len()))
        }
        let (nulls, to) = (self.nulls.finish(), &self.data_type);
        let each = |columns: &mut [Self]| columns.iter_mut().map(Self::take).collect::<Result<Vec<_>>>();
        self.variable_bytes = 0;
        Ok(match (&mut self.values, to) {
            (Values::Integers(values), DataType::Boolean) => {
                Arc::new(BooleanArray::new(values.drain(..).map(|value| value != 0).collect(), nulls))
            }
            (Values::Integers(values), DataType::Date32) => {
                relabel(&Int32Array::new(values.drain(..).map(|days| days as i32).collect(), nulls), to)?
            }
            (Values::Integers(values), _) => {
                let wide: ArrayRef = Arc::new(Int64Array::new(taken(values).into(), nulls));
                if to.is_temporal() { relabel(&wide, to)? } else { convert(&wide, to)? }
            }
            (Values::Decimals(values), _) => relabel(&Decimal128Array::new(taken(values).into(), nulls), to)?,
            (Values::Floats(values), DataType::Float32) => {
                Arc::new(Float32Array::new(values.drain(..).map(|value| value as f32).collect(), nulls))
            }
            (Values::Floats(values), _) => Arc::new(Float64Array::new(taken(values).into(), nulls)),
            (Values::Bytes(values), DataType::Utf8View) => {
                Arc::new(values.finish().to_string_view().map_err(|_| Error::invalid("a text is not UTF-8"))?)
            }
            (Values::Bytes(values), _) => Arc::new(values.finish()),
            (Values::Uuids(bytes), _) => {
                Arc::new(FixedSizeBinaryArray::try_new(16, taken(bytes).into(), nulls)?)
            }
            (Values::Lists(lengths, parts), DataType::List(element)) => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::try_new(element.clone(), offsets, parts[0].take()?, nulls)?)
            }
            (Values::Lists(lengths, parts), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let entries = StructArray::try_new(fields.clone(), each(parts)?, None)?;
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            (Values::Structs(parts), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields.clone(), each(parts)?, nulls)?)
            }
            _ => return Err(Error::internal("a column was built in the wrong form")),
        })
    }
}

/// The rows of one batch.
pub struct RowBuilder {
    schema: SchemaRef,
    /// Each row adds one value to each of them.
    pub columns: Vec<ColumnBuilder>,
    rows: usize,
}

impl RowBuilder {
    /// No rows yet of these columns.
    pub fn new(fields: &[Field]) -> Self {
        let nullable = |field: &Field| field.to_arrow().with_nullable(true);
        let schema = Arc::new(ArrowSchema::new(Vec::from_iter(fields.iter().map(nullable))));
        Self {
            schema,
            columns: fields.iter().map(|field| ColumnBuilder::new(&field.data_type)).collect(),
            rows: 0,
        }
    }

    /// Ends a row whose values have been added, and returns whether the batch is full.
    pub fn end_row(&mut self) -> bool {
        self.rows += 1;
        self.rows >= BATCH_ROWS
            || self.columns.iter().map(|column| column.variable_bytes).sum::<usize>() >= MAX_BATCH_BYTES
    }

    /// Adds a whole row, and returns whether the batch is full.
    pub fn push_row<'a>(&mut self, values: impl IntoIterator<Item = &'a Value>) -> Result<bool> {
        self.columns.iter_mut().zip(values).try_for_each(|(column, value)| column.push(value))?;
        Ok(self.end_row())
    }

    /// The rows so far. The next ones start a new batch.
    pub fn take(&mut self) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        let columns = self.columns.iter_mut().zip(self.schema.fields()).map(|(column, field)| {
            column.take().map_err(|error| error.within(format!("column {}", field.name())))
        });
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }
}
