//! Walks the row groups of a split, a batch's worth of rows at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_format::read::ParquetFile;
use lakebed_format::{BATCH_ROWS, ErrorKind, Result, contain_panic};

use super::column::ColumnReader;
use super::filter::CodeFilter;
use super::{Scan, Split};
use crate::expr::narrow_mask;
use crate::vector::{Batch, Mask, Vector};

pub(super) struct SplitReader {
    scan: Arc<Scan>,
    file: Arc<ParquetFile>,
    groups: Range<usize>,
    group: usize,
    windows: std::vec::IntoIter<Range<usize>>,
    /// Each is opened when it is first needed in the row group.
    readers: Vec<Option<ColumnReader>>,
    /// For each part of the filter, the columns that it reads and its verdicts on a dictionary.
    parts: Vec<(Vec<usize>, CodeFilter)>,
}

impl SplitReader {
    pub fn new(scan: Arc<Scan>, split: &Split) -> Result<Self> {
        let file = split.open()?;
        let starts = &file.group_starts()[..file.group_starts().len() - 1];
        let groups = starts.partition_point(|&start| start < split.rows.start)
            ..starts.partition_point(|&start| start < split.rows.end);
        let parts = scan
            .filter
            .parts
            .iter()
            .map(|part| (part.columns().into_iter().collect(), CodeFilter::default()))
            .collect();
        Ok(Self { scan, file, groups, group: 0, windows: Vec::new().into_iter(), readers: Vec::new(), parts })
    }

    fn enter_group(&mut self, group: usize) -> Result<()> {
        let Scan { pruning, pruning_fields, metrics, .. } = &*self.scan;
        if !self.file.group_may_match(group, pruning, pruning_fields) {
            metrics.row_groups_pruned.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
        let (ranges, pages_pruned) = self.file.matching_rows(group, pruning, pruning_fields)?;
        metrics.row_groups_read.fetch_add(1, Ordering::Relaxed);
        metrics.pages_pruned.fetch_add(pages_pruned as u64, Ordering::Relaxed);
        let windows = |rows: Range<usize>| {
            rows.clone().step_by(BATCH_ROWS).map(move |start| start..rows.end.min(start + BATCH_ROWS))
        };
        self.windows = ranges.into_iter().flat_map(windows).collect::<Vec<_>>().into_iter();
        self.readers = self.scan.columns.iter().map(|_| None).collect();
        self.group = group;
        Ok(())
    }

    fn read_window(&mut self, window: Range<usize>) -> Result<Batch> {
        let Self { scan, file, group, readers, parts, .. } = self;
        let rows = window.len();
        scan.metrics.rows_read.fetch_add(rows as u64, Ordering::Relaxed);
        let mut batch = Batch { columns: vec![Vector::unused(rows); scan.columns.len()], rows };
        let mut loaded: Vec<Option<Result<()>>> = vec![None; scan.columns.len()];
        let mut load = |batch: &mut Batch, column: usize| {
            let read = || {
                let reader = readers[column]
                    .take()
                    .map_or_else(|| ColumnReader::open(file, *group, &scan.columns[column]), Ok)?;
                batch.columns[column] = readers[column].insert(reader).read(window.clone())?;
                Ok(())
            };
            let place = || format!("{}, column {}", file.name(), scan.columns[column].field.name);
            loaded[column]
                .get_or_insert_with(|| {
                    contain_panic(ErrorKind::Corrupt, read).map_err(|error| error.within(place()))
                })
                .clone()
        };
        let mask = scan.filter.apply(Mask::all(rows), |part, mask| {
            let (condition, (columns, codes)) = (&scan.filter.parts[part], &mut parts[part]);
            columns.iter().try_for_each(|&column| load(&mut batch, column))?;
            match columns[..] {
                [column] if codes.narrow(condition, column, &batch, mask) => Ok(()),
                _ => narrow_mask(condition, &batch, mask),
            }
        })?;
        let count = mask.count();
        if count == 0 {
            return Ok(Batch { columns: Vec::new(), rows: 0 });
        }
        let output = |&column: &usize| {
            load(&mut batch, column).and_then(|()| batch.columns[column].select(&mask, count))
        };
        Ok(Batch { columns: scan.outputs.iter().map(output).collect::<Result<_>>()?, rows: count })
    }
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
