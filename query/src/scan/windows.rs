//! Which rows of a row group a scan has to look at, by the file's statistics and the split's selection.

use std::ops::Range;

use lakebed_format::memory::BATCH_BYTES;
use lakebed_format::read::ParquetFile;
use lakebed_format::{BATCH_ROWS, ErrorKind, Positions, Result, contain_panic};

use super::{Scan, Selection, Split};

/// The rows of a row group that are read, a batch's worth at a time.
pub(super) struct Windows {
    /// The most rows in one.
    pub window_rows: usize,
    pub windows: Vec<Range<usize>>,
    /// How many pages the page index ruled out. It is none if the whole row group was.
    pub pages_pruned: Option<usize>,
}

impl Split {
    /// The row groups of its `file` that it reads.
    pub(super) fn groups_in(&self, file: &ParquetFile) -> Range<usize> {
        let starts = &file.group_starts()[..file.group_starts().len() - 1];
        let first = match self.only_rows() {
            Some(_) => starts.partition_point(|&start| start <= self.rows.start).saturating_sub(1),
            None => starts.partition_point(|&start| start < self.rows.start),
        };
        first..starts.partition_point(|&start| start < self.rows.end)
    }

    pub(super) fn only_rows(&self) -> Option<&Positions> {
        if let Selection::Only(positions) = &self.lake_file()?.selection { Some(positions) } else { None }
    }

    /// From the first to the last of `positions` in each `window_rows` of the row group at `rows`.
    fn windows_around(
        &self,
        rows: Range<u64>,
        positions: &Positions,
        window_rows: usize,
    ) -> Vec<Range<usize>> {
        let mut windows: Vec<Range<usize>> = Vec::new();
        for position in
            positions.range(rows.start.max(self.rows.start) as u32..rows.end.min(self.rows.end) as u32)
        {
            let row = (u64::from(position) - rows.start) as usize;
            match windows.last_mut() {
                Some(last) if last.start / window_rows == row / window_rows => last.end = row + 1,
                _ => windows.push(row..row + 1),
            }
        }
        windows
    }
}

impl Scan {
    pub(super) fn windows(&self, file: &ParquetFile, split: &Split, group: usize) -> Result<Windows> {
        let row_bytes = file.row_bytes(group, self.wholes.iter());
        let window_rows = 1 << (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS).ilog2();
        if let Some(positions) = split.only_rows() {
            let rows = file.group_starts()[group]..file.group_starts()[group + 1];
            let windows = split.windows_around(rows, positions, window_rows);
            return Ok(Windows { window_rows, pages_pruned: (!windows.is_empty()).then_some(0), windows });
        }
        let Self { pruning, pruning_fields, .. } = self;
        if !file.group_may_match(group, pruning, pruning_fields)
            || !contain_panic(ErrorKind::Corrupt, || file.group_may_hold(group, pruning, pruning_fields))?
        {
            return Ok(Windows { window_rows, windows: Vec::new(), pages_pruned: None });
        }
        let (ranges, pages_pruned) = file.matching_rows(group, pruning, pruning_fields)?;
        let cut = |rows: Range<usize>| {
            rows.clone().step_by(window_rows).map(move |start| start..rows.end.min(start + window_rows))
        };
        Ok(Windows {
            window_rows,
            windows: ranges.into_iter().flat_map(cut).collect(),
            pages_pruned: Some(pages_pruned),
        })
    }
}
