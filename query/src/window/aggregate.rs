//! Any aggregate over frames. A wide frame is made of a few rows at each end and of whole blocks between them, whose
//! states are found in the same way from larger blocks. Many frames share those, so the work is linear in the rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use lakebed_format::memory::{BATCH_BYTES, Reservation, widest_value_bytes};
use lakebed_format::{BATCH_ROWS, Result};

use super::{ForeignWindowFunction, Layout};
use crate::aggregate::{Accumulator, Aggregate, Function, Grouper, Groups, slide};
use crate::context::Context;
use crate::expr::as_i64;
use crate::vector::{Batch, Coded, Mask, Vector};

/// The items of one level in a block of the next.
const BLOCK_ITEMS: usize = 8;
/// So many frames share an accumulator.
const SLICE_FRAMES: usize = 1024;

/// What EXCLUDE leaves out of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exclusion {
    /// The row itself.
    CurrentRow,
    /// The row and its peers.
    Group,
    /// Its peers alone.
    Ties,
}

/// An aggregate as a window function. It takes the aggregate's arguments, and then whether each row counts.
#[derive(Debug)]
pub struct OverFrames {
    /// The aggregate, whose arguments are the first columns in order, and which has no filter.
    pub aggregate: Aggregate,
    /// The types of those arguments.
    pub types: Vec<DataType>,
    /// The rows that each frame lacks.
    pub exclusion: Option<Exclusion>,
}

/// Ranges of items, `parts` for each result.
struct Frames {
    ranges: Vec<Range<usize>>,
    parts: usize,
}

impl Frames {
    /// Drops the frames that repeat the one before, and returns the place that each has now.
    fn deduplicate(&mut self) -> Vec<u32> {
        let (mut kept, mut places): (Vec<Range<usize>>, _) =
            (Vec::new(), Vec::with_capacity(self.ranges.len() / self.parts));
        for frame in self.ranges.chunks(self.parts) {
            if !kept.ends_with(frame) {
                kept.extend_from_slice(frame);
            }
            places.push((kept.len() / self.parts - 1) as u32);
        }
        self.ranges = kept;
        places
    }
}

/// The rows of a window, or the states of blocks of them.
struct Items {
    batch: Batch,
    are_states: bool,
    /// So many fit a batch.
    batch_items: usize,
}

impl Items {
    fn new(batch: Batch, are_states: bool) -> Self {
        let widest: usize = batch.columns.iter().map(|column| widest_value_bytes(column.values())).sum();
        Self { batch, are_states, batch_items: (BATCH_BYTES / widest.max(1)).clamp(1, BATCH_ROWS) }
    }
}

/// One evaluation.
struct Work<'a> {
    aggregate: &'a Aggregate,
    types: &'a [DataType],
    context: &'a Context,
    /// For the states of blocks and for the results.
    reservation: Reservation,
}

impl Work<'_> {
    /// Gives each of so many `groups` the items in its one of `ranges`.
    fn feed(
        &self,
        state: &mut dyn Accumulator,
        groups: usize,
        items: &Items,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<()> {
        let mut reservation = self.context.reserve("an aggregate over frames");
        let mut flush = |ids: &mut Vec<u32>, rows: &mut Vec<u32>| {
            self.context.resources.cancellation.check()?;
            let taken = items.batch.take(&ScalarBuffer::from(std::mem::take(rows)))?;
            let groups = Groups::new(ids, groups, false);
            if items.are_states {
                state.merge(&taken.columns, &groups)
            } else {
                state.update(&taken.columns, &groups)
            }?;
            ids.clear();
            reservation.resize(state.size_bytes())
        };
        let (mut ids, mut rows) = (Vec::new(), Vec::new());
        for (group, mut range) in (0..).zip(ranges) {
            while !range.is_empty() {
                let count = range.len().min(items.batch_items - ids.len());
                ids.resize(ids.len() + count, group);
                rows.extend(range.start as u32..(range.start + count) as u32);
                range.start += count;
                if ids.len() == items.batch_items {
                    flush(&mut ids, &mut rows)?;
                }
            }
        }
        if ids.is_empty() { Ok(()) } else { flush(&mut ids, &mut rows) }
    }

    /// The states of `frames`, or with `is_final` their results as one column.
    fn compute(&mut self, items: &Items, frames: &Frames, is_final: bool) -> Result<Batch> {
        let is_wide = |range: &Range<usize>| range.len() >= 2 * BLOCK_ITEMS && !self.aggregate.keeps_rows();
        let blocks = |range: &Range<usize>| {
            is_wide(range).then(|| range.start.div_ceil(BLOCK_ITEMS)..range.end / BLOCK_ITEMS)
        };
        // For each part of the frames, its blocks.
        let middles: Vec<Vec<Option<Range<usize>>>> = (0..frames.parts)
            .map(|part| frames.ranges.iter().skip(part).step_by(frames.parts).map(blocks).collect())
            .collect();
        let mut wide = Frames { ranges: middles.iter().flatten().flatten().cloned().collect(), parts: 1 };
        let mut places = wide.deduplicate().into_iter();
        let mut place = |blocks: &Option<Range<usize>>| blocks.as_ref().and_then(|_| places.next());
        let places: Vec<Vec<Option<u32>>> =
            middles.iter().map(|part| part.iter().map(&mut place).collect()).collect();
        let middle_states = (!wide.ranges.is_empty()).then(|| self.of_blocks(items, &wide)).transpose()?;

        let count = frames.ranges.len() / frames.parts;
        let (mut results, mut start) = (Vec::new(), 0);
        while start < count {
            let frame = |position: usize| &frames.ranges[position * frames.parts..][..frames.parts];
            let mut kept_rows = 0;
            let has_room = |position: &usize| {
                let is_full = self.aggregate.keeps_rows() && kept_rows > items.batch_items;
                kept_rows += frame(*position).iter().map(Range::len).sum::<usize>();
                !is_full
            };
            let slice = start..start + (start..count).take(SLICE_FRAMES).take_while(has_room).count();
            let mut state = self.aggregate.accumulator(self.types)?;
            for (part, (middles, places)) in middles.iter().zip(&places).enumerate() {
                let ends = |position: usize| {
                    let whole = &frame(position)[part];
                    match &middles[position] {
                        Some(blocks) => {
                            (whole.start..blocks.start * BLOCK_ITEMS, blocks.end * BLOCK_ITEMS..whole.end)
                        }
                        None => (whole.clone(), 0..0),
                    }
                };
                self.feed(&mut *state, slice.len(), items, slice.clone().map(|position| ends(position).0))?;
                if let Some(states) = &middle_states {
                    let middle =
                        |place: &Option<u32>| place.map_or(0..0, |place| place as usize..place as usize + 1);
                    self.feed(&mut *state, slice.len(), states, places[slice.clone()].iter().map(middle))?;
                    self.feed(
                        &mut *state,
                        slice.len(),
                        items,
                        slice.clone().map(|position| ends(position).1),
                    )?;
                }
            }
            let columns =
                if is_final { vec![state.finish(slice.len())?] } else { state.state(slice.len())? };
            let batch = Batch { columns: columns.into_iter().map(Vector::Flat).collect(), rows: slice.len() };
            // The slices are joined in the end.
            self.reservation.grow(2 * batch.size_bytes())?;
            results.push(batch);
            start = slice.end;
        }
        Batch::concat(&results)
    }

    /// The states of `frames`, which are ranges of the blocks of `items`.
    fn of_blocks(&mut self, items: &Items, frames: &Frames) -> Result<Items> {
        let ranges =
            (0..items.batch.rows / BLOCK_ITEMS).map(|block| block * BLOCK_ITEMS..(block + 1) * BLOCK_ITEMS);
        let blocks = self.compute(items, &Frames { ranges: ranges.collect(), parts: 1 }, false)?;
        self.compute(&Items::new(blocks, true), frames, false).map(|states| Items::new(states, true))
    }
}

/// A number for each row that equal rows share, and how many numbers there are.
fn numbered(rows: &Batch, types: &[DataType]) -> Result<(Vec<u32>, usize)> {
    let (mut grouper, mut numbers) = (Grouper::new(types)?, Vec::with_capacity(rows.rows));
    for slice in rows.clone().into_slices() {
        numbers.extend(grouper.group(&slice)?);
    }
    Ok((numbers, grouper.len()))
}

impl OverFrames {
    fn frames(&self, layout: &Layout, frames: &[Range<usize>]) -> Frames {
        let Some(exclusion) = self.exclusion else { return Frames { ranges: frames.to_vec(), parts: 1 } };
        let peers_of_rows = layout.peers.iter().flat_map(|peers| peers.clone().map(move |row| (row, peers)));
        let parts = |(frame, (row, peers)): (&Range<usize>, (usize, &Range<usize>))| {
            let gap = if exclusion == Exclusion::CurrentRow { row..row + 1 } else { peers.clone() };
            let itself = row..row + usize::from(exclusion == Exclusion::Ties);
            let within = |row: usize| row.clamp(frame.start, frame.end);
            [0..gap.start, itself, gap.end..usize::MAX].map(|part| within(part.start)..within(part.end))
        };
        Frames { ranges: frames.iter().zip(peers_of_rows).flat_map(parts).collect(), parts: 3 }
    }

    /// Clears the bits of the rows that repeat an earlier one of their partition, among those that are set.
    fn drop_repeats(&self, rows: &Batch, layout: &Layout, counted: &mut Mask) -> Result<()> {
        let mut partitions = Vec::with_capacity(rows.rows);
        (0u32..).zip(&layout.partitions).for_each(|(number, rows)| partitions.resize(rows.end, number));
        let columns =
            [rows.columns.clone(), vec![Vector::Flat(Arc::new(UInt32Array::from(partitions)))]].concat();
        let (numbers, count) =
            numbered(&Batch { columns, rows: rows.rows }, &[&self.types[..], &[DataType::UInt32]].concat())?;
        let (mut is_seen, was_counted) = (vec![false; count], counted.clone().into_bits());
        let is_first = |row: usize| {
            was_counted.value(row) && !std::mem::replace(&mut is_seen[numbers[row] as usize], true)
        };
        *counted = Mask::from_bits(&BooleanBuffer::collect_bool(rows.rows, is_first));
        Ok(())
    }

    /// For each frame, the number of its distinct rows and the sum of their `weight`. None of `rows` has a NULL.
    fn distinct_totals(
        &self,
        rows: &Batch,
        frames: &[Range<usize>],
        weight: impl Fn(usize) -> i64,
    ) -> Result<impl Iterator<Item = (i64, i128)>> {
        let (numbers, count) = numbered(rows, &self.types)?;
        let (mut copies, mut distinct, mut sum, mut covered) = (vec![0u32; count], 0, 0, 0..0);
        Ok(frames.iter().map(move |frame| {
            slide(&mut covered, frame, |row, comes| {
                let copies = &mut copies[numbers[row] as usize];
                let had_any = *copies > 0;
                *copies = if comes { *copies + 1 } else { *copies - 1 };
                let change = i64::from(*copies > 0) - i64::from(had_any);
                distinct += change;
                sum += i128::from(change) * i128::from(weight(row));
            });
            (distinct, sum)
        }))
    }

    fn count_distinct(&self, rows: &Batch, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let counts = self.distinct_totals(rows, frames, |_| 0)?.map(|(count, _)| count);
        Ok(Arc::new(Int64Array::from_iter_values(counts)))
    }

    /// Only exact sums can take back a value, so others give `None`.
    fn sum_distinct(&self, rows: &Batch, frames: &[Range<usize>]) -> Result<Option<ArrayRef>> {
        let values = as_i64(&rows.columns[0].flat()?).filter(|_| !self.aggregate.data_type.is_floating());
        let Some(values) = values else { return Ok(None) };
        let sums = self.distinct_totals(rows, frames, |row| values[row])?;
        let sums: Decimal128Array = sums.map(|(count, sum)| (count > 0).then_some(sum)).collect();
        let (mut state, ids) = (self.aggregate.plain()?, Vec::from_iter(0..frames.len() as u32));
        state.merge(&[Vector::Flat(Arc::new(sums))], &Groups::new(&ids, ids.len(), true))?;
        state.finish(ids.len()).map(Some)
    }
}

impl ForeignWindowFunction for OverFrames {
    fn reads_peers(&self) -> bool {
        self.exclusion.is_some()
    }

    fn evaluate(
        &self,
        arguments: &[ArrayRef],
        layout: &Layout,
        frames: &[Range<usize>],
        context: &Context,
    ) -> Result<Vector> {
        let mut columns: Vec<Vector> = arguments.iter().cloned().map(Vector::Flat).collect();
        let mut counted = Mask::from_truth(&columns.remove(self.types.len()))?;
        let rows = Batch { columns, rows: layout.rows() };
        let mut aggregate = self.aggregate.clone();
        if matches!(aggregate.function, Function::Count | Function::Sum) {
            rows.columns
                .iter()
                .filter_map(Vector::nulls)
                .for_each(|nulls| counted.and(&Mask::from_bits(nulls.inner())));
        }
        let only_grows = || {
            layout
                .partitions
                .iter()
                .all(|rows| frames[rows.clone()].iter().all(|frame| frame.start == rows.start))
        };
        if aggregate.is_distinct && self.exclusion.is_none() && only_grows() {
            self.drop_repeats(&rows, layout, &mut counted)?;
            aggregate.is_distinct = false;
        }
        let mut frames = self.frames(layout, frames);
        if counted.count() < rows.rows {
            let mut earlier = vec![0];
            counted
                .clone()
                .into_bits()
                .iter()
                .enumerate()
                .for_each(|(row, counts)| earlier.push(earlier[row] + usize::from(counts)));
            frames.ranges.iter_mut().for_each(|range| *range = earlier[range.start]..earlier[range.end]);
        }
        let (rows, places) = (rows.select(&counted)?, frames.deduplicate());
        let are_long = frames.ranges.iter().map(Range::len).sum::<usize>() > BLOCK_ITEMS * rows.rows;
        let slid = match (&aggregate.function, aggregate.is_distinct) {
            _ if frames.parts > 1 => None,
            (Function::Count, true) => Some(self.count_distinct(&rows, &frames.ranges)?),
            (Function::Sum, true) => self.sum_distinct(&rows, &frames.ranges)?,
            (Function::Other(function), false) if are_long => {
                function.slide(&rows.columns, &frames.ranges)?
            }
            _ => None,
        };
        let results = match slid {
            Some(results) => results,
            None => {
                let reservation = context.reserve("the result of a window");
                let mut work = Work { aggregate: &aggregate, types: &self.types, context, reservation };
                work.compute(&Items::new(rows, false), &frames, true)?.columns[0].array()?
            }
        };
        Ok(if results.len() == places.len() {
            Vector::Flat(results)
        } else {
            Vector::Coded(Coded::new(places.into(), results, true))
        })
    }
}
