//! Drops the rows that cannot be among the first of their partition, before a window sorts and ranks the others.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::memory::Reservation;
use lakebed_format::sort::SortKey;

use crate::aggregate::{DirectIndex, Grouper};
use crate::buffer::{Buffer, Dictionaries};
use crate::context::Context;
use crate::expr::key_filter::on_partitions;
use crate::kernels::{self, Isa};
use crate::ordering::coarse_order;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Mask};

/// The rows that are held are sifted again once there are four times as many as after the last time, and so many more.
const MIN_SIFTED_ROWS: usize = 1 << 20;

struct Leading {
    partition: Vec<usize>,
    types: Vec<DataType>,
    key: SortKey,
    count: usize,
    /// Whether equal keys count once.
    is_dense: bool,
}

/// Rows that may lead, each with its partition and its [key](coarse_order).
struct Candidates {
    morsel: usize,
    batch: Batch,
    partitions: Vec<u32>,
    keys: Vec<i64>,
}

impl Candidates {
    fn sift(self, limits: &[i64]) -> Result<Self> {
        let may_lead = |row: usize| self.keys[row] <= limits[self.partitions[row] as usize];
        let mask = Mask::from_bits(&BooleanBuffer::collect_bool(self.batch.rows, may_lead));
        Ok(Self {
            morsel: self.morsel,
            batch: self.batch.select(&mask)?,
            partitions: kernels::select_32(Isa::best(), &self.partitions, &mask.words),
            keys: mask.indices().into_iter().map(|row| self.keys[row as usize]).collect(),
        })
    }
}

/// What one worker knows of the rows that it has seen.
struct Board {
    grouper: Option<Grouper>,
    direct: DirectIndex,
    /// For each partition, its least keys in order, and the last of them once there are enough.
    best: Vec<Vec<i64>>,
    limits: Vec<i64>,
    held: Vec<Candidates>,
    dictionaries: Dictionaries,
    held_rows: usize,
    held_bytes: usize,
    sifted_rows: usize,
    keys_held: usize,
}

struct Worker {
    board: Board,
    /// The rows of the boards that outgrew the memory.
    overflow: Buffer,
    reservation: Reservation,
}

impl Board {
    fn new(types: &[DataType]) -> Result<Self> {
        Ok(Self {
            grouper: (!types.is_empty()).then(|| Grouper::new(types)).transpose()?,
            direct: DirectIndex::default(),
            best: Vec::new(),
            limits: Vec::new(),
            held: Vec::new(),
            dictionaries: Dictionaries::default(),
            held_rows: 0,
            held_bytes: 0,
            sifted_rows: 0,
            keys_held: 0,
        })
    }

    fn size_bytes(&self) -> usize {
        let table_bytes = self.grouper.as_ref().map_or(0, Grouper::size_bytes) + self.direct.size_bytes();
        table_bytes + self.held_bytes + 64 * self.best.len() + 8 * self.limits.len() + 16 * self.keys_held
    }

    fn hold(&mut self, rows: Candidates) -> Result<()> {
        let rows = rows.sift(&self.limits)?;
        if rows.batch.rows > 0 {
            let (batch, dictionary_bytes) = self.dictionaries.hold(&rows.batch)?;
            self.held_rows += batch.rows;
            self.held_bytes +=
                dictionary_bytes + batch.size_bytes() + 12 * batch.rows + 128 * batch.columns.len();
            self.held.push(Candidates { batch, ..rows });
        }
        Ok(())
    }

    fn sift(&mut self) -> Result<()> {
        (self.held_rows, self.held_bytes, self.dictionaries) = (0, 0, Dictionaries::default());
        std::mem::take(&mut self.held).into_iter().try_for_each(|rows| self.hold(rows))?;
        self.sifted_rows = self.held_rows;
        Ok(())
    }
}

impl Leading {
    fn enter(&self, board: &mut Board, morsel: usize, batch: Batch) -> Result<()> {
        let columns = self.partition.iter().map(|&column| batch.columns[column].clone()).collect();
        let partitions = match &mut board.grouper {
            Some(grouper) => board.direct.group(&Batch { columns, rows: batch.rows }, grouper)?,
            None => vec![0; batch.rows],
        };
        let keys = coarse_order(&batch.columns[self.key.column], self.key.options)?;
        board.limits.resize(board.grouper.as_ref().map_or(1, Grouper::len), i64::MAX);
        board.best.resize(if self.count > 1 { board.limits.len() } else { 0 }, Vec::new());
        for (&partition, &key) in partitions.iter().zip(&keys) {
            let limit = &mut board.limits[partition as usize];
            if self.count == 1 {
                *limit = key.min(*limit);
            } else if key < *limit {
                let best = &mut board.best[partition as usize];
                let place = best.partition_point(|&other| other < key);
                if !(self.is_dense && best.get(place) == Some(&key)) {
                    board.keys_held += usize::from(best.len() < self.count);
                    best.truncate(self.count - 1);
                    best.insert(place, key);
                    *limit = best.get(self.count - 1).copied().unwrap_or(i64::MAX);
                }
            }
        }
        board.hold(Candidates { morsel, batch, partitions, keys })
    }

    fn push(&self, worker: &mut Worker, morsel: usize, batch: Batch, context: &Context) -> Result<()> {
        let Worker { board, overflow, reservation } = worker;
        self.enter(board, morsel, batch)?;
        let mut fits =
            |bytes: usize| bytes <= context.worker_share_bytes() && reservation.resize(bytes).is_ok();
        if board.held_rows > 4 * board.sifted_rows + MIN_SIFTED_ROWS || !fits(board.size_bytes()) {
            board.sift()?;
            if !fits(2 * board.size_bytes()) {
                let full = std::mem::replace(board, Board::new(&self.types)?);
                reservation.resize(0)?;
                full.held.iter().try_for_each(|rows| overflow.push(&rows.batch))?;
            }
        }
        Ok(())
    }
}

impl Operator for Leading {
    fn name(&self) -> &'static str {
        "LeadingRows"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let new_worker = || {
            let reservation = context.reserve("the first rows of each partition");
            Ok(Worker { board: Board::new(&self.types)?, overflow: Buffer::new(context), reservation })
        };
        let push = |worker: &mut Worker, morsel, batch| self.push(worker, morsel, batch, context);
        let (mut parts, mut held) = (Vec::new(), Vec::new());
        let filters = on_partitions(&context.key_filters, |column| self.partition.contains(&column));
        for Worker { board, overflow, reservation } in
            inputs[0].start_filtered(context, filters)?.fold(context, new_worker, push)?
        {
            parts.push(Arc::new(overflow).read());
            let shared = Arc::new((board.limits, reservation));
            held.extend(board.held.into_iter().map(|rows| (rows, shared.clone())));
        }
        // The window breaks ties by the order of its input.
        held.sort_by_key(|(rows, _)| rows.morsel);
        parts.push(Pipeline::from_parts(held, |(rows, shared)| {
            Ok(Box::new(std::iter::once(rows.sift(&shared.0).map(|rows| rows.batch))))
        }));
        Ok(Pipeline::chain(parts))
    }
}

impl Plan {
    /// At least the rows that fewer than `count` others of their partition come before, in an order that starts with
    /// `key`. With `is_dense`, equal rows count once. `count` is not 0.
    pub fn leading_rows(self, partition: Vec<usize>, key: SortKey, count: usize, is_dense: bool) -> Self {
        let columns = self.types().to_vec();
        let types = partition.iter().map(|&column| columns[column].clone()).collect();
        Self::new(Leading { partition, types, key, count, is_dense }, vec![self], columns)
    }
}
