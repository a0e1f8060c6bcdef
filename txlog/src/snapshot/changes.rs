//! What each version did to the rows of a table's files, from the log alone and in one pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{FileId, Positions, Result};

use super::view::TableView;
use crate::contents::manifest::Manifest;
use crate::entries::{FileEntry, HistoryEntry};
use crate::{Mark, Version};

/// The rows of one file that a version took out of its table, and those that it put in.
pub struct FileChange {
    /// The version.
    pub version: Version,
    /// The file.
    pub entry: Arc<FileEntry>,
    /// Those that went, and those that came.
    pub rows: [Positions; 2],
}

impl HistoryEntry {
    /// Whether it added or deleted any row, and did not only move some.
    #[doc(hidden)]
    pub fn changes_rows(&self) -> bool {
        !self.marks.contains(&Mark::Rewrite) && (self.added.rows > 0 || self.removed.rows > 0)
    }
}

impl TableView {
    /// What `versions` did. They follow `from`, and all from there on are retained.
    pub fn changes(&self, from: Version, versions: &BTreeSet<Version>) -> Result<Vec<FileChange>> {
        self.read(|manifest| self.changes_in(manifest, from, versions))
    }

    fn changes_in(
        &self,
        manifest: &Manifest,
        from: Version,
        versions: &BTreeSet<Version>,
    ) -> Result<Vec<FileChange>> {
        let store = &*self.store;
        let flips = manifest.deletes.flips(store, from, self.version)?;
        let mut ids: BTreeSet<FileId> = flips.keys().copied().collect();
        ids.extend(
            manifest.removals.iter().filter(|(_, version)| versions.contains(version)).map(|(id, _)| *id),
        );
        let is_late = |segment: &crate::segment::Segment<FileEntry>| segment.last_version > from;
        let late = manifest.live.read(store, is_late)?.chain(manifest.dead.read(store, is_late)?);
        let is_touched = |entry: &&Arc<FileEntry>| {
            versions.contains(&entry.added)
                || entry.removed.is_some_and(|removed| versions.contains(&removed))
        };
        ids.extend(late.filter(is_touched).map(|entry| entry.file.id));
        // A file that came back has an entry for each stay.
        let mut stays = BTreeMap::<FileId, Vec<&Arc<FileEntry>>>::new();
        for entry in manifest
            .entries_by_id(store, &ids, is_late)?
            .into_iter()
            .filter(|entry| !entry.file.is_tombstones())
        {
            stays.entry(entry.file.id).or_default().push(entry);
        }
        let (mut deleted, mut changes) = (self.at(from).deleted(&ids)?, Vec::new());
        for (id, stays) in stays {
            let entry = stays[0];
            let mut survivors = deleted.remove(&id).unwrap_or_default().survivors(0..entry.file.rows);
            let is_there = |version| {
                stays.iter().any(|stay| {
                    stay.added <= version && manifest.removal(stay).is_none_or(|removed| version < removed)
                })
            };
            let (flips, none) = (flips.get(&id), Positions::new());
            let moves = stays.iter().flat_map(|stay| [Some(stay.added), manifest.removal(stay)]).flatten();
            let times: BTreeSet<Version> =
                moves.chain(flips.into_iter().flat_map(BTreeMap::keys).copied()).collect();
            for version in times.into_iter().filter(|version| *version > from) {
                let flipped = flips.and_then(|flips| flips.get(&version)).unwrap_or(&none);
                let rows = versions.contains(&version).then(|| {
                    match (is_there(Version(version.0 - 1)), is_there(version)) {
                        (true, true) => [flipped & &survivors, flipped - &survivors],
                        (true, false) => [survivors.clone(), Positions::new()],
                        (false, true) => [Positions::new(), flipped ^ &survivors],
                        (false, false) => Default::default(),
                    }
                });
                survivors ^= flipped;
                changes.extend(rows.map(|rows| FileChange { version, entry: entry.clone(), rows }));
            }
        }
        Ok(changes)
    }
}
