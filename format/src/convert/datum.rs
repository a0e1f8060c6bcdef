//! Single values as arrays.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;

use super::{convert, relabel};
use crate::datum::Datum;
use crate::{Error, Result, Type};

impl Datum {
    /// An array of `rows` rows with this value, or with NULL if there is none.
    pub fn repeated(value: Option<&Self>, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
        let Some(value) = value else { return Ok(new_null_array(data_type, rows)) };
        Ok(arrow::compute::take(&value.to_array(data_type)?, &UInt32Array::from(vec![0; rows]), None)?)
    }

    /// An array of this one value. It fails if `data_type` cannot hold it.
    pub fn to_array(&self, data_type: &DataType) -> Result<ArrayRef> {
        let misfit = || Error::invalid(format!("{self} is no {}", Type::describe(data_type)));
        match (self, data_type) {
            (Self::Int(value), DataType::Boolean) => Ok(Arc::new(BooleanArray::from(vec![*value != 0]))),
            (Self::Int(value), DataType::Decimal128(..)) => {
                relabel(&Decimal128Array::from(vec![*value]), data_type)
            }
            (Self::Int(value), _) => {
                let wide: ArrayRef =
                    Arc::new(Int64Array::from(vec![i64::try_from(*value).map_err(|_| misfit())?]));
                match data_type {
                    DataType::Date32 => relabel(&convert(&wide, &DataType::Int32)?, data_type),
                    _ if data_type.is_temporal() => relabel(&wide, data_type),
                    _ => convert(&wide, data_type),
                }
            }
            (Self::Float(value), _) => {
                convert(&(Arc::new(Float64Array::from(vec![*value])) as ArrayRef), data_type)
            }
            (Self::Bytes(value), _) => {
                convert(&(Arc::new(BinaryArray::from(vec![&value[..]])) as ArrayRef), data_type)
            }
        }
    }
}
