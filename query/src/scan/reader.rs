//! Walks the row groups of a split, a batch's worth of rows at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::Int64Array;
use lakebed_format::convert::native_values;
use lakebed_format::memory::{BATCH_BYTES, MemoryBudget, Reservation};
use lakebed_format::read::ParquetFile;
use lakebed_format::{BATCH_ROWS, ErrorKind, FieldId, Result, contain_panic, lineage};
use rayon::ThreadPool;
use rayon::prelude::*;

use super::column::ColumnReader;
use super::fetch::Fetching;
use super::filter::CodeFilter;
use super::gaps::select_in_any_order;
use super::windows::Windows;
use super::{Scan, Selection, Split};
use crate::cutoff::ColumnCutoff;
use crate::expr::narrow_mask;
use crate::vector::{Batch, Mask, Vector};

/// Less is decoded sooner than a worker wakes.
const MIN_SHARED_ROWS: usize = BATCH_ROWS / 8;
const MIN_SHARED_COLUMNS: usize = 6;

pub(super) struct SplitReader {
    scan: Arc<Scan>,
    file: Arc<ParquetFile>,
    split: Split,
    groups: Range<usize>,
    group: usize,
    windows: std::vec::IntoIter<Range<usize>>,
    /// Each is opened when it is first needed in the row group.
    readers: Vec<Option<ColumnReader>>,
    /// For each part of the filter, the columns that it reads and its verdicts on a dictionary.
    parts: Vec<(Vec<usize>, CodeFilter)>,
    cutoff: Option<ColumnCutoff>,
    /// Workers that have no split of their own, and decode the columns side by side.
    idle_pool: Option<Arc<ThreadPool>>,
    is_order_free: bool,
    /// The most rows in a window of the row group.
    window_rows: usize,
    /// For the pages of a row group whose values are long.
    reservation: Option<Reservation>,
    /// The most that one column of a window may take.
    max_column_bytes: usize,
    fetching: Fetching,
}

impl SplitReader {
    pub fn new(scan: Arc<Scan>, split: &Split, cutoff: Option<ColumnCutoff>) -> Result<Self> {
        let file = split.open()?;
        let groups = split.groups_in(&file);
        let parts = scan
            .filter
            .parts
            .iter()
            .map(|part| (part.columns().into_iter().collect(), CodeFilter::default()))
            .collect();
        Ok(Self {
            scan,
            file,
            split: split.clone(),
            groups,
            group: 0,
            windows: Vec::new().into_iter(),
            readers: Vec::new(),
            parts,
            cutoff,
            idle_pool: None,
            is_order_free: false,
            window_rows: BATCH_ROWS,
            reservation: None,
            max_column_bytes: usize::MAX,
            fetching: Fetching::default(),
        })
    }

    /// Shares the columns out to `pool`, if all are needed whatever their values.
    pub fn helped_by(self, pool: Option<Arc<ThreadPool>>) -> Self {
        let is_worth_it =
            self.scan.columns.len() >= MIN_SHARED_COLUMNS && self.parts.is_empty() && self.cutoff.is_none();
        Self { idle_pool: pool.filter(|_| is_worth_it), ..self }
    }

    pub fn fetched_by(self, fetching: Fetching) -> Self {
        Self { fetching, ..self }
    }

    pub fn in_any_order(self, is_order_free: bool) -> Self {
        Self { is_order_free, ..self }
    }

    pub fn charged_to(self, memory: &MemoryBudget) -> Self {
        let max_column_bytes = (memory.limit_bytes() / 4).max(4 * BATCH_BYTES);
        Self { reservation: Some(memory.reserve("reading a page of each column")), max_column_bytes, ..self }
    }

    fn enter_group(&mut self, group: usize) -> Result<()> {
        let Windows { window_rows, windows, pages_pruned } =
            self.scan.windows(&self.file, &self.split, group)?;
        let (metrics, is_read) = (&self.scan.metrics, pages_pruned.is_some());
        metrics.row_groups_read.fetch_add(is_read.into(), Ordering::Relaxed);
        metrics
            .row_groups_pruned
            .fetch_add((!is_read && self.split.only_rows().is_none()).into(), Ordering::Relaxed);
        metrics.pages_pruned.fetch_add(pages_pruned.unwrap_or(0) as u64, Ordering::Relaxed);
        self.window_rows = window_rows;
        if self.file.source().is_remote() {
            self.fetching.enter(&self.file, self.file.byte_ranges(group, self.scan.wholes.iter(), &windows)?);
        }
        if let Some(reservation) = &mut self.reservation {
            let is_heavy = self.window_rows < BATCH_ROWS && !windows.is_empty();
            let bytes = if is_heavy { self.file.page_bytes(group, self.scan.wholes.iter())? } else { 0 };
            reservation.resize(bytes.saturating_sub(BATCH_BYTES))?;
        }
        self.windows = windows.into_iter();
        self.readers = self.scan.columns.iter().map(|_| None).collect();
        self.group = group;
        Ok(())
    }

    fn read_window(&mut self, window: Range<usize>) -> Result<Batch> {
        let Self {
            scan,
            file,
            split,
            group,
            readers,
            parts,
            cutoff,
            idle_pool,
            is_order_free,
            window_rows,
            max_column_bytes,
            ..
        } = self;
        let (rows, first_position) = (window.len(), file.group_starts()[*group] + window.start as u64);
        let selected = selected(split, first_position, rows);
        let selected_rows = selected.count();
        if selected_rows == 0 {
            return Ok(Batch { columns: Vec::new(), rows: 0 });
        }
        scan.metrics.rows_read.fetch_add(selected_rows as u64, Ordering::Relaxed);
        let mut batch = Batch { columns: vec![Vector::unused(rows); scan.columns.len()], rows };
        let read = |reader: &mut Option<ColumnReader>, column: usize| {
            let wanted = &scan.columns[column];
            contain_panic(ErrorKind::Corrupt, || {
                let open = reader.take().map_or_else(
                    || {
                        ColumnReader::open(
                            file,
                            *group,
                            wanted,
                            &scan.wholes[column],
                            *window_rows,
                            *max_column_bytes,
                        )
                    },
                    Ok,
                )?;
                with_lineage(
                    reader.insert(open).read(window.clone())?,
                    wanted.field.id,
                    split,
                    first_position,
                )
            })
            .map_err(|error| error.within(format!("{}, column {}", file.name(), wanted.field.name)))
        };
        let mut loaded: Vec<Option<Result<()>>> = vec![None; scan.columns.len()];
        if let Some(pool) = idle_pool
            .as_ref()
            .filter(|pool| selected_rows >= MIN_SHARED_ROWS && pool.current_thread_index().is_none())
        {
            let columns = readers.par_iter_mut().zip(&mut batch.columns).zip(&mut loaded).enumerate();
            pool.install(|| {
                columns.with_max_len(1).for_each(|(column, ((reader, vector), loaded))| {
                    *loaded = Some(read(reader, column).map(|read| *vector = read));
                });
            });
        }
        let mut load = |batch: &mut Batch, column: usize| {
            let read = || read(&mut readers[column], column).map(|read| batch.columns[column] = read);
            loaded[column].get_or_insert_with(read).clone()
        };
        let mut mask = scan.filter.apply(selected, |part, mask| {
            let (condition, (columns, codes)) = (&scan.filter.parts[part], &mut parts[part]);
            columns.iter().try_for_each(|&column| load(&mut batch, column))?;
            match columns[..] {
                [column] if codes.narrow(condition, column, &batch, mask) => Ok(()),
                _ => narrow_mask(condition, &batch, mask),
            }
        })?;
        if let Some((column, cutoff)) = cutoff.as_ref().filter(|_| mask.count() > 0) {
            load(&mut batch, *column)?;
            cutoff.narrow(&batch.columns[*column], &mut mask)?;
        }
        let count = mask.count();
        if count == 0 {
            return Ok(Batch { columns: Vec::new(), rows: 0 });
        }
        let output = |&column: &usize| {
            load(&mut batch, column)?;
            let whole = &batch.columns[column];
            if *is_order_free { Ok(whole.clone()) } else { whole.select(&mask, count) }
        };
        let columns = scan.outputs.iter().map(output).collect::<Result<_>>()?;
        drop(batch);
        match is_order_free {
            true => select_in_any_order(Batch { columns, rows }, &mask),
            false => Ok(Batch { columns, rows: count }),
        }
    }
}

/// Which of `rows` rows from `first_position` on the scan may return.
fn selected(split: &Split, first_position: u64, rows: usize) -> Mask {
    let (mut mask, range) = (Mask::all(rows), first_position as u32..(first_position + rows as u64) as u32);
    match split.lake_file().map(|file| &file.selection) {
        None => {}
        Some(Selection::AllBut(deleted)) => deleted.flip(range, &mut mask.words),
        Some(Selection::Only(positions)) => {
            mask.words.fill(0);
            for bit in positions.range(range.clone()).map(|position| (position - range.start) as usize) {
                mask.words[bit / 64] |= 1 << (bit % 64);
            }
        }
    }
    mask
}

/// Fills in what a column of lineage leaves to the file's entry.
fn with_lineage(stored: Vector, field: FieldId, split: &Split, first_position: u64) -> Result<Vector> {
    let (first, step) = match (field, split.lake_file()) {
        (lineage::ROW_ID | lineage::ADDRESS, Some(file)) => (file.first_row_id + first_position, 1),
        (lineage::CHANGED, Some(file)) => (file.changed, 0),
        _ => return Ok(stored),
    };
    let Some(nulls) = stored.nulls() else { return Ok(stored) };
    let mut values: Vec<i64> = (0..stored.rows() as u64).map(|row| (first + step * row) as i64).collect();
    if nulls.null_count() < nulls.len() {
        let known = native_values::<i64>(&stored.flat()?);
        nulls.valid_indices().for_each(|row| values[row] = known[row]);
    }
    Ok(Vector::Flat(Arc::new(Int64Array::from(values))))
}

impl Iterator for SplitReader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let batch = loop {
            if let Some(window) = self.windows.next() {
                break self.read_window(window);
            }
            let group = self.groups.next()?;
            if let Err(error) = self.enter_group(group) {
                break Err(error.within(self.file.name()));
            }
        };
        if batch.is_err() {
            (self.groups, self.windows) = Default::default();
        }
        Some(batch)
    }
}
