//! Has the pages of remote files on their way before a worker needs them.

use std::ops::Range;
use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::read::ParquetFile;
use lakebed_format::store::{Lease, ReadAhead, Wanted};

use super::{Scan, Split};
use crate::context::Context;

/// The most that a reader asks for at once, where it knows of no memory limit.
const DEFAULT_MAX_BYTES: usize = 64 << 20;

/// The reading ahead of one scan.
pub(super) struct Fetcher {
    ahead: Arc<ReadAhead>,
    /// For the row group of each worker. The pages of a larger one are fetched as they are read.
    max_bytes: usize,
}

/// What the reader of one split has asked for.
pub(super) struct Fetching {
    ahead: Option<Arc<ReadAhead>>,
    max_bytes: usize,
    _of_split: Lease,
    _of_group: Lease,
}

impl Fetcher {
    /// There is none where no split is remote.
    pub fn start(scan: &Arc<Scan>, splits: &Arc<[Split]>, context: &Context) -> Option<Self> {
        let first = splits.iter().find(|split| split.is_remote())?;
        let (memory, (scan, surveyed)) = (&context.resources.memory, (scan.clone(), splits.clone()));
        let cancellation = context.resources.cancellation.clone();
        let survey = move |place: usize| cancellation.during(|| scan.wanted(&surveyed[place]));
        let ahead = Arc::new(ReadAhead::new(splits.len(), memory, context.may_stop_early, survey));
        if first.needs_footer() {
            ahead.wake();
        }
        Some(Self { ahead, max_bytes: 2 * ReadAhead::max_bytes(memory) / context.threads().max(2) })
    }

    /// Says that a worker has come to `split`, which has this `place`.
    pub fn take(&self, place: usize, split: &Split) -> Fetching {
        let lease = self.ahead.take(place);
        if split.needs_footer() {
            self.ahead.wake();
        }
        Fetching {
            ahead: Some(self.ahead.clone()),
            max_bytes: self.max_bytes,
            _of_split: lease,
            ..Fetching::default()
        }
    }
}

impl Default for Fetching {
    fn default() -> Self {
        Self {
            ahead: None,
            max_bytes: DEFAULT_MAX_BYTES,
            _of_split: Lease::default(),
            _of_group: Lease::default(),
        }
    }
}

impl Fetching {
    /// Asks for the `ranges` of the next row group, unless that has been done.
    pub fn enter(&mut self, file: &ParquetFile, ranges: Vec<Range<u64>>) {
        let wanted = Wanted { source: file.source().clone(), ranges };
        let fits = wanted.bytes() <= self.max_bytes;
        self._of_group = if fits { wanted.source.prefetch(&wanted.ranges) } else { Lease::default() };
        // A scan whose bytes are all in the cache on disk starts no threads.
        if let Some(ahead) = self.ahead.as_ref().filter(|_| !fits || self._of_group.bytes() > 0) {
            ahead.wake();
        }
    }
}

impl Scan {
    fn wanted(&self, split: &Split) -> Result<Wanted> {
        let (file, mut ranges) = (split.open()?, Vec::new());
        for group in split.groups_in(&file) {
            let windows = self.windows(&file, split, group)?.windows;
            ranges.extend(file.byte_ranges(group, self.wholes.iter(), &windows)?);
        }
        Ok(Wanted { source: file.source().clone(), ranges })
    }
}
