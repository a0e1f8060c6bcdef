//! Rows in memory that a query can read under a name.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use lakebed_format::convert::{check_nothing_lost, convert};
use lakebed_format::memory::{Reservation, columns_bytes, compact};
use lakebed_format::spill::slices;
use lakebed_format::{Field, Result};
use lakebed_plan::Planner;
use lakebed_plan::logical::RowSource;
use lakebed_query::Plan;

/// Only the columns that a query reads are converted to Lakebed's types, a batch at a time.
pub(crate) struct Frame {
    fields: Vec<Field>,
    batches: Arc<[RecordBatch]>,
}

impl Frame {
    pub fn new(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| Field::from_arrow(field)).collect::<Result<_>>()?;
        Ok(Self { fields, batches: batches.iter().flat_map(|batch| slices(batch, usize::MAX)).collect() })
    }

    /// A planner whose queries can read it as `name`, which is in lower case.
    pub fn named(self, planner: &Planner, name: &str) -> Planner {
        let mut planner = planner.clone();
        Arc::make_mut(&mut planner.temporaries.frames).insert(name.to_owned(), Arc::new(self));
        planner
    }
}

impl RowSource for Frame {
    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.batches.iter().map(|batch| batch.num_rows() as u64).sum())
    }

    fn plan(&self, schema: SchemaRef, positions: Vec<usize>) -> Plan {
        let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let batches = self.batches.clone();
        Plan::source("Rows", types, batches.len(), move |morsel| {
            let batch = &batches[morsel];
            let column = |(position, field): (&usize, &arrow::datatypes::FieldRef)| {
                check_nothing_lost(batch.column(*position), field.data_type())
                    .and_then(|()| convert(batch.column(*position), field.data_type()))
                    .map_err(|error| error.within(format!("column {}", field.name())))
            };
            let columns = positions.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?;
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(Box::new(std::iter::once(Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &rows,
            )?))))
        })
    }
}

/// Batches that a statement holds within its memory limit.
pub(crate) struct Held {
    pub batches: Vec<RecordBatch>,
    room: Reservation,
}

impl Held {
    /// `holder` is what an error calls them.
    pub fn new(planner: &Planner, holder: &'static str) -> Self {
        Self { batches: Vec::new(), room: planner.context.reserve(holder) }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.room.resize(self.room.bytes() + columns_bytes(batch.columns()))?;
        self.batches
            .push(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?);
        Ok(())
    }
}
