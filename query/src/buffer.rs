//! Rows that are kept to be read again: in memory while they fit, and on disk after that.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use arrow::array::Array;
use lakebed_format::Result;
use lakebed_format::memory::Reservation;
use lakebed_format::spill::Run;

use crate::context::Context;
use crate::pipeline::{Morsel, Pipeline};
use crate::vector::{Batch, Vector};

/// A dictionary that takes no more than this many bytes for each row of a batch is worth holding for it.
const MAX_DICTIONARY_BYTES_PER_ROW: usize = 64;

/// A dictionary, and whether batches are held with codes into it.
type Known = (Weak<dyn Array>, bool);

/// The dictionary that each column had last.
#[derive(Default)]
pub(crate) struct Dictionaries(Vec<Option<Known>>);

impl Dictionaries {
    /// `batch` in a form that keeps little else alive, and the size of the dictionaries that it is the first to hold.
    pub fn hold(&mut self, batch: &Batch) -> Result<(Batch, usize)> {
        self.0.resize(batch.columns.len(), None);
        let mut added_bytes = 0;
        let column = |(column, last): (&Vector, &mut Option<Known>)| {
            let Vector::Coded(coded) = column else { return column.owned() };
            let dictionary = Arc::downgrade(&coded.dictionary);
            if !last.as_ref().is_some_and(|(known, _)| known.ptr_eq(&dictionary)) {
                let bytes = coded.dictionary.get_buffer_memory_size();
                let is_held = coded.widest_bytes > 0 && bytes <= MAX_DICTIONARY_BYTES_PER_ROW * batch.rows;
                added_bytes += if is_held { bytes } else { 0 };
                *last = Some((dictionary, is_held));
            }
            if matches!(last, Some((_, true))) { Ok(column.clone()) } else { column.owned() }
        };
        let columns = batch.columns.iter().zip(&mut self.0).map(column).collect::<Result<_>>()?;
        Ok((Batch { columns, rows: batch.rows }, added_bytes))
    }
}

pub(crate) struct Buffer {
    /// The first rows.
    held: Vec<Batch>,
    spilled: Run,
    reservation: Reservation,
    dictionaries: Dictionaries,
    context: Context,
    pub rows: usize,
}

impl Buffer {
    pub fn new(context: &Context) -> Self {
        let reservation = context.resources.memory.reserve("a subquery");
        Self {
            held: Vec::new(),
            spilled: Run::new(&context.spill),
            reservation,
            dictionaries: Dictionaries::default(),
            context: context.clone(),
            rows: 0,
        }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        let (batch, dictionary_bytes) = self.dictionaries.hold(batch)?;
        let bytes =
            self.reservation.bytes() + dictionary_bytes + batch.size_bytes() + 128 * batch.columns.len();
        self.rows += batch.rows;
        // A plan may have many buffers, which must leave room for the operators that cannot spill as cheaply.
        if self.spilled.is_empty()
            && bytes <= self.context.worker_share_bytes() / 2
            && self.context.resources.memory.used_bytes() <= self.context.resources.memory.limit_bytes() / 2
            && self.reservation.resize(bytes).is_ok()
        {
            self.held.push(batch);
            return Ok(());
        }
        self.context.metrics.spilled_bytes.fetch_add(batch.size_bytes() as u64, Ordering::Relaxed);
        self.spilled.append(&batch.to_arrow()?)
    }

    /// All rows, in order.
    pub fn read(self: &Arc<Self>) -> Pipeline {
        let buffer = self.clone();
        Pipeline::new(self.held.len() + usize::from(!self.spilled.is_empty()), move |morsel| {
            Ok(match buffer.held.get(morsel) {
                Some(batch) => Box::new(std::iter::once(Ok(batch.clone()))) as Morsel,
                None => Box::new(buffer.spilled.clone().read().map(|batch| batch.map(Batch::from))),
            })
        })
    }
}
