//! Arrow's C stream interface, in the capsules by which Python libraries pass it.
#![allow(unsafe_code, reason = "a capsule holds a C pointer")]

use std::ffi::CStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use lakebed_format::{Error, ErrorKind, Result, contain_panic};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::raise;
use lakebed_sql::internal::without_views;

const STREAM: &CStr = c"arrow_array_stream";

/// Rows that a Python object offers.
pub struct Offered(RecordBatchStreamReader);

impl FromPyObject<'_, '_> for Offered {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let capsule = object.call_method0("__arrow_c_stream__")?;
        let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of that name holds a stream. It is moved out, and left marked as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        RecordBatchStreamReader::try_new(stream).map(Self).map_err(raise)
    }
}

impl Offered {
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// The batches, checked: the interface vouches neither for offsets nor for UTF-8.
    pub fn batches(self) -> Result<Vec<RecordBatch>> {
        let checked = |batch: RecordBatch| {
            for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                let within = |error| Error::from(error).within(format!("column {}", field.name()));
                column.to_data().validate_full().map_err(within)?;
            }
            Ok(batch)
        };
        self.0.map(|batch| checked(batch?)).collect()
    }
}

pub fn export(py: Python<'_>, batches: Batches) -> PyResult<Bound<'_, PyCapsule>> {
    let (schema, mut batches) = (batches.schema().clone(), batches);
    // A panic must not unwind into the consumer.
    let next = move || contain_panic(ErrorKind::Invalid, || batches.next().transpose()).transpose();
    let reader = Batches::new(schema, Box::new(std::iter::from_fn(next))).into_reader();
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}

/// Rows in memory, to be exported any number of times.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Held {
    schema: SchemaRef,
    batches: Arc<[RecordBatch]>,
}

impl Held {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches: batches.into() }
    }

    pub fn batches(&self, has_views: bool) -> Batches {
        let held = self.batches.clone();
        let batches = (0..held.len()).map(move |position| Ok(held[position].clone()));
        let batches = Batches::new(self.schema.clone(), Box::new(batches));
        if has_views { batches } else { without_views(batches) }
    }
}

#[pymethods]
impl Held {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        export(py, self.batches(true))
    }

    #[getter]
    fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

/// Parameters come as the columns of one row.
pub fn parameters_of(row: Option<Offered>) -> Result<Vec<ArrayRef>> {
    Ok(row
        .map(Offered::batches)
        .transpose()?
        .and_then(|mut row| row.pop())
        .map(|row| row.into_parts().1)
        .unwrap_or_default())
}
