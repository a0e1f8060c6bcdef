//! The value of a scalar subquery.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result, lock};

/// The value of a scalar subquery, or its error, which counts only if a row needs the value.
#[derive(Debug)]
pub struct Scalar {
    pub(crate) data_type: DataType,
    pub(crate) value: Mutex<Option<Result<ArrayRef>>>,
}

impl Scalar {
    /// A value that [`Plan::with_scalars`](crate::Plan::with_scalars) will find.
    pub fn new(data_type: DataType) -> Arc<Self> {
        Arc::new(Self { data_type, value: Mutex::default() })
    }

    pub(crate) fn value(&self) -> Result<ArrayRef> {
        lock(&self.value).clone().unwrap_or_else(|| Err(Error::unsupported("a subquery in this place")))
    }
}
