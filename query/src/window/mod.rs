//! Window functions. Each worker sorts a part of the input, and cuts it into chunks of whole partitions.
//! A chunk keeps the columns that the functions read in memory; the rest may spill.

mod aggregate;
mod changes;
mod divide;
mod frame;
mod function;
mod leading;
mod places;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::memory::{Reservation, array_bytes};
use lakebed_format::sort::SortKey;

pub use aggregate::{Exclusion, OverFrames};
pub use frame::{Bound, Layout};
pub use function::{ForeignWindowFunction, WindowFunction};
pub use places::{NthValue, Tiles};

use changes::Changes;

use crate::buffer::Buffer;
use crate::context::Context;
use crate::expr::key_filter::on_partitions;
use crate::pipeline::{Morsel, Pipeline, or_error};
use crate::plan::{Operator, Plan};
use crate::sort::sorted;
use crate::stream::{InOrder, in_order};
use crate::vector::{Batch, Vector};

/// A chunk ends with the first partition that ends after this many rows.
const CHUNK_ROWS: usize = 1 << 14;
/// For frames and results.
const WORK_BYTES_PER_ROW: usize = 48;

/// One column that a window adds.
#[derive(Clone, Debug)]
pub struct WindowCall {
    /// The function.
    pub function: WindowFunction,
    /// The columns of its arguments.
    pub arguments: Vec<usize>,
    /// The start and the end of its frame.
    pub frame: [Bound; 2],
    /// The type of the result.
    pub data_type: DataType,
}

impl WindowCall {
    /// Whether its result depends on which rows are equal in the window's order.
    fn reads_peers(&self) -> bool {
        let in_frame = self.frame.iter().any(|bound| matches!(bound, Bound::Peers(_)));
        match &self.function {
            WindowFunction::Rank | WindowFunction::DenseRank => true,
            WindowFunction::RowNumber | WindowFunction::Shift(_) => false,
            WindowFunction::Other(function) => function.reads_peers() || function.reads_frames() && in_frame,
            _ => in_frame,
        }
    }
}

struct Window {
    partition: Vec<SortKey>,
    order: Vec<SortKey>,
    calls: Vec<WindowCall>,
}

struct Chunk {
    rows: Buffer,
    /// The same rows, with only the columns that the functions read.
    read: Vec<Batch>,
    layout: Layout,
    reservation: Reservation,
}

impl Chunk {
    fn new(context: &Context) -> Self {
        let reservation = context.resources.memory.reserve("one partition of a window");
        Self {
            rows: Buffer::new(context),
            read: Vec::new(),
            layout: Layout { partitions: Vec::new(), peers: Vec::new() },
            reservation,
        }
    }

    fn push(&mut self, batch: &Batch, changes: [&BooleanBuffer; 2], read: &BTreeSet<usize>) -> Result<()> {
        let (first, end) = (self.rows.rows, self.rows.rows + batch.rows);
        for (runs, starts) in
            [(&mut self.layout.partitions, changes[0]), (&mut self.layout.peers, changes[1])]
        {
            let very_first = (first == 0 && end > 0 && !starts.value(0)).then_some(0);
            for row in very_first.into_iter().chain(starts.set_indices()).map(|row| first + row) {
                runs.last_mut().into_iter().for_each(|run| run.end = row);
                runs.push(row..end);
            }
            runs.last_mut().into_iter().for_each(|run| run.end = end);
        }
        let column = |(position, column): (usize, &Vector)| {
            if read.contains(&position) { column.owned() } else { Ok(Vector::unused(batch.rows)) }
        };
        let narrow = Batch {
            columns: batch.columns.iter().enumerate().map(column).collect::<Result<_>>()?,
            rows: batch.rows,
        };
        // The functions get a copy of a nested constant for each row.
        let is_copied =
            |column: &&Vector| matches!(column, Vector::Constant(value, _) if value.data_type().is_nested());
        let copied_bytes: usize = narrow.columns.iter().filter(is_copied).map(Vector::expanded_bytes).sum();
        self.reservation.grow(narrow.size_bytes() + copied_bytes + batch.rows * WORK_BYTES_PER_ROW)?;
        self.read.push(narrow);
        self.rows.push(batch)
    }

    fn evaluate(self, calls: &[WindowCall], context: &Context) -> Result<Morsel> {
        let Self { rows, read, layout, mut reservation } = self;
        reservation.grow(read.iter().map(Batch::size_bytes).sum())?;
        let columns = Batch::concat(&read)?.arrays()?;
        drop(read);
        let mut last_frames = None;
        let result = |call: &WindowCall| {
            let arguments: Vec<ArrayRef> =
                call.arguments.iter().map(|&column| columns[column].clone()).collect();
            let frames = || {
                match last_frames.take() {
                    Some((bounds, frames)) if bounds == call.frame => Ok(frames),
                    _ => layout.frames(call.frame, &columns).map(Rc::new),
                }
                .inspect(|frames| last_frames = Some((call.frame, frames.clone())))
            };
            let result = call.function.evaluate(&arguments, &layout, frames, &call.data_type, context)?;
            reservation.grow(array_bytes(result.values())).map(|()| result)
        };
        let (results, mut start) = (calls.iter().map(result).collect::<Result<Vec<_>>>()?, 0);
        Ok(Box::new(Arc::new(rows).read().into_morsel().map(move |batch| {
            let (mut batch, _held_until_the_end) = (batch?, &reservation);
            batch.columns.extend(results.iter().map(|result| result.slice(start, batch.rows)));
            start += batch.rows;
            Ok(batch)
        })))
    }
}

struct Chunker {
    input: InOrder<Batch>,
    changes: [Changes; 2],
    read: BTreeSet<usize>,
    current: Chunk,
    context: Context,
}

impl Chunker {
    fn next(&mut self) -> Result<Option<Chunk>> {
        while let Some(batch) = self.input.next().transpose()? {
            let columns = batch.arrays()?;
            let partitions = self.changes[0].of(&columns, batch.rows)?;
            let peers = &partitions | &self.changes[1].of(&columns, batch.rows)?;
            let is_full = self.current.rows.rows >= CHUNK_ROWS
                || self.current.reservation.bytes() > self.context.worker_share_bytes() / 4;
            let Some(cut) = partitions.set_indices().next().filter(|_| is_full) else {
                self.current.push(&batch, [&partitions, &peers], &self.read)?;
                continue;
            };
            let mut full = std::mem::replace(&mut self.current, Chunk::new(&self.context));
            full.push(&batch.slice(0, cut), [&partitions.slice(0, cut), &peers.slice(0, cut)], &self.read)?;
            let rest = batch.rows - cut;
            self.current.push(
                &batch.slice(cut, rest),
                [&partitions.slice(cut, rest), &peers.slice(cut, rest)],
                &self.read,
            )?;
            return Ok(Some(full));
        }
        Ok(Some(std::mem::replace(&mut self.current, Chunk::new(&self.context)))
            .filter(|last| last.rows.rows > 0))
    }
}

impl Operator for Window {
    fn name(&self) -> &'static str {
        "Window"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let filters = on_partitions(&context.key_filters, |column| {
            self.partition.iter().any(|key| key.column == column)
        });
        let (input, mut types) = (inputs[0].start_filtered(context, filters)?, inputs[0].types().to_vec());
        let mut keys = [&self.partition[..], &self.order].concat();
        if self.partition.is_empty() {
            let input = if keys.is_empty() { input } else { sorted(&input, &types, keys, context)? };
            return Ok(Pipeline::from_parts(vec![self.evaluate(input, &types, context)?], Ok));
        }
        let (parts, context) = (divide::divide(&input, &self.partition, context)?, context.serial());
        keys.push(SortKey { column: types.len(), options: Default::default() });
        types.push(DataType::Int64);
        Ok(Pipeline::new(parts.morsels, move |part| {
            let part =
                sorted(&Pipeline::from_parts(vec![parts.open(part)], Ok), &types, keys.clone(), &context)?;
            let without_places = part.map(|mut batch| {
                batch.columns.pop();
                Ok(batch)
            });
            self.clone().evaluate(without_places, &types, &context)
        }))
    }
}

impl Window {
    /// Adds the results to `input`, which is sorted.
    fn evaluate(self: Arc<Self>, input: Pipeline, types: &[DataType], context: &Context) -> Result<Morsel> {
        let limits = |call: &WindowCall| {
            call.frame.into_iter().flat_map(|bound| {
                if let Bound::Value { key, limit, .. } = bound { vec![key, limit] } else { Vec::new() }
            })
        };
        let order = if self.calls.iter().any(WindowCall::reads_peers) { &self.order[..] } else { &[] };
        let mut chunker = Chunker {
            input: in_order(input, context, Ok),
            changes: [Changes::new(&self.partition, types)?, Changes::new(order, types)?],
            read: self
                .calls
                .iter()
                .flat_map(|call| call.arguments.iter().copied().chain(limits(call)))
                .collect(),
            current: Chunk::new(context),
            context: context.clone(),
        };
        let chunks = std::iter::from_fn(move || chunker.next().transpose());
        let context = context.clone();
        Ok(Box::new(
            chunks.flat_map(move |chunk| {
                or_error(chunk.and_then(|chunk| chunk.evaluate(&self.calls, &context)))
            }),
        ))
    }
}

impl Plan {
    /// Adds a column for each of `calls`, over the partitions of equal values in `partition`.
    pub fn window(self, partition: Vec<usize>, order: Vec<SortKey>, calls: Vec<WindowCall>) -> Self {
        let partition: Vec<SortKey> =
            partition.into_iter().map(|column| SortKey { column, options: Default::default() }).collect();
        let types =
            self.types().iter().cloned().chain(calls.iter().map(|call| call.data_type.clone())).collect();
        Self::new(Window { partition, order, calls }, vec![self], types)
    }
}
