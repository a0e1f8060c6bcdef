//! A table's manifest without the versions after a given one.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::Store;

use super::manifest::Manifest;
use crate::entries::{FileEntry, Inlined, RunEntry};
use crate::segment::Shelf;
use crate::{Mark, Version};

impl Manifest {
    /// The manifest as it was at `version`, with all its entries in memory. Addresses, sketches and the times of
    /// partitions stay as they are, since they may always be ahead of the rows.
    pub fn up_to(&self, store: &dyn Store, version: Version) -> Result<Self> {
        let ended = |removed: Option<Version>| removed.filter(|removed| *removed <= version);
        let files = self.dead.read(store, |_| true)?.chain(self.live.read(store, |_| true)?);
        let files = files.filter(|entry| entry.added <= version);
        let files =
            Vec::from_iter(files.map(|entry| {
                Arc::new(FileEntry { removed: ended(self.removal(entry)), ..(**entry).clone() })
            }));
        let ids = BTreeSet::from_iter(files.iter().map(|entry| entry.file.id));
        let (live, dead): (Vec<_>, Vec<_>) = files.into_iter().partition(|entry| entry.removed.is_none());
        let runs =
            self.dead_runs.read(store, |_| true)?.chain(&self.runs).filter(|entry| entry.added <= version);
        let runs =
            runs.map(|entry| Arc::new(RunEntry { removed: ended(entry.removed), ..(**entry).clone() }));
        let (runs, dead_runs): (Vec<_>, Vec<_>) = runs.partition(|entry| entry.removed.is_none());
        let history = Vec::from_iter(
            self.history.read(store, |_| true)?.filter(|entry| entry.version <= version).cloned(),
        );
        let inlined = live.iter().filter(|entry| entry.file.location.is_inlined());
        let (files, bytes) =
            inlined.fold((0, 0), |(files, bytes), entry| (files + 1, bytes + entry.file.size_bytes));
        let restores = history.iter().filter(|entry| entry.marks.contains(&Mark::Restore));
        Ok(Self {
            created: self.created,
            next_row_id: self.next_row_id,
            totals: history.last().map(|entry| entry.total).unwrap_or_default(),
            inlined: Inlined { files, bytes, writes: 0 },
            sketches: self.sketches.clone(),
            live: Shelf::from_iter(live),
            dead: Shelf::from_iter(dead),
            deletes: self.deletes.up_to(store, version, &ids)?,
            runs,
            dead_runs: Shelf::from_iter(dead_runs),
            runs_since: self.runs_since.min(version),
            last_restore: restores.map(|entry| entry.version).max().unwrap_or_default(),
            touches: self.touches.read(store, |_| true)?.cloned().collect(),
            history: Shelf::from_iter(history),
            removals: BTreeSet::new(),
        })
    }
}
