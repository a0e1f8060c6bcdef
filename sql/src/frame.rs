//! Rows in memory or in a temporary file that a query can read under a name.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use lakebed_format::convert::{check_nothing_lost, convert, rounded_type};
use lakebed_format::memory::{Reservation, columns_bytes, compact};
use lakebed_format::spill::{Run, SpillFile, slices};
use lakebed_format::{Error, Field, Result};
use lakebed_plan::Planner;
use lakebed_plan::logical::RowSource;
use lakebed_query::Plan;
use lakebed_table::Table;

/// An upload of more than this goes to a temporary file, in parts of about this size.
const PART_BYTES: usize = 4 << 20;

/// Only the columns that a query reads are converted to Lakebed's types, a batch at a time.
#[derive(Clone)]
pub(crate) struct Frame {
    fields: Vec<Field>,
    parts: Arc<[Part]>,
    rows: u64,
}

#[derive(Clone)]
enum Part {
    InMemory(RecordBatch),
    OnDisk(Run),
}

/// Rows from a client, which a statement can read as often as it is tried. All but the last few are in a temporary file.
pub struct Upload {
    schema: SchemaRef,
    file: SpillFile,
    runs: Vec<Run>,
    last: Vec<RecordBatch>,
    last_bytes: usize,
    rows: u64,
}

impl Upload {
    /// One with these columns and no rows yet.
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            file: SpillFile::default(),
            runs: Vec::new(),
            last: Vec::new(),
            last_bytes: 0,
            rows: 0,
        }
    }

    /// Its columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Adds rows at its end.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.schema_ref().fields() != self.schema.fields() || batch.num_columns() == 0 {
            return Err(Error::invalid(
                "the batches of an upload must all have the same columns, and at least one",
            ));
        }
        self.rows += batch.num_rows() as u64;
        self.last_bytes += batch.get_array_memory_size();
        self.last.push(batch);
        if self.last_bytes > PART_BYTES {
            let mut run = Run::new(&self.file);
            self.last.drain(..).try_for_each(|batch| run.append(&batch))?;
            self.runs.push(run);
            self.last_bytes = 0;
        }
        Ok(())
    }

    /// Its rows, in order.
    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        self.runs.clone().into_iter().flat_map(Run::read).chain(self.last.clone().into_iter().map(Ok))
    }

    /// The values of its one row, as the parameters of a query. Without columns it has none.
    pub fn only_row(&self) -> Result<Vec<ArrayRef>> {
        match self.batches().find(|batch| !matches!(batch, Ok(batch) if batch.num_rows() == 0)) {
            Some(row) if self.rows == 1 => Ok(row?.into_parts().1),
            _ if self.schema.fields().is_empty() => Ok(Vec::new()),
            _ => Err(Error::invalid(format!("a query takes one row of parameters, and not {}", self.rows))),
        }
    }

    /// Refuses a value that the column of its name in `table` would round or cut, as every load does.
    pub(crate) fn check_fits(&self, planner: &Planner, table: &Table) -> Result<()> {
        let narrower = |(position, field): (usize, &arrow::datatypes::FieldRef)| {
            let to = planner.arrow_type(&table.schema().field(field.name()).ok()?.data_type);
            (rounded_type(field.data_type(), &to) != *field.data_type()).then_some((position, to))
        };
        let narrower = Vec::from_iter(self.schema.fields().iter().enumerate().filter_map(narrower));
        for batch in self.batches().take_while(|_| !narrower.is_empty()) {
            let batch = batch?;
            for (position, to) in &narrower {
                let within =
                    |error: Error| error.within(format!("column {}", self.schema.field(*position).name()));
                check_nothing_lost(batch.column(*position), to).map_err(within)?;
            }
        }
        Ok(())
    }

    pub(crate) fn to_frame(&self) -> Result<Frame> {
        let last = Frame::new(&self.schema, &self.last)?;
        let parts = self.runs.iter().cloned().map(Part::OnDisk).chain(last.parts.iter().cloned()).collect();
        Ok(Frame { parts, rows: self.rows, ..last })
    }
}

impl Frame {
    pub fn new(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        Ok(Self {
            fields: schema.fields().iter().map(|field| Field::from_arrow(field)).collect::<Result<_>>()?,
            parts: batches.iter().flat_map(|batch| slices(batch, usize::MAX)).map(Part::InMemory).collect(),
            rows: batches.iter().map(|batch| batch.num_rows() as u64).sum(),
        })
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
        Some(self.rows)
    }

    fn plan(&self, schema: SchemaRef, positions: Vec<usize>) -> Plan {
        let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let parts = self.parts.clone();
        Plan::source("Rows", types, parts.len(), move |morsel| {
            let (schema, positions) = (schema.clone(), positions.clone());
            let wanted = move |batch: Result<RecordBatch>| projected(&batch?, &positions, &schema);
            Ok(match parts[morsel].clone() {
                Part::InMemory(batch) => Box::new(std::iter::once(wanted(Ok(batch)))),
                Part::OnDisk(run) => Box::new(run.read().map(wanted)),
            })
        })
    }
}

/// The columns of `batch` at `positions`, in the types of `schema`.
fn projected(batch: &RecordBatch, positions: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |(position, field): (&usize, &arrow::datatypes::FieldRef)| {
        check_nothing_lost(batch.column(*position), field.data_type())
            .and_then(|()| convert(batch.column(*position), field.data_type()))
            .map_err(|error| error.within(format!("column {}", field.name())))
    };
    let columns = positions.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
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
