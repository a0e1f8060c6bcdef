//! The files, the deleted rows, the key runs and the history of a table, as of one version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use lakebed_format::key::KeyRun;
use lakebed_format::store::Store;
use lakebed_format::{
    ColumnStats, DataFile, DeletionVector, FieldId, FileId, PartitionValues, Result, Sketch, SpecId,
};

use super::spare::Spare;
use crate::contents::Contents;
use crate::contents::manifest::Manifest;
use crate::entries::{FileEntry, HistoryEntry, Inlined, RunEntry, Totals};
use crate::segment::Segment;
use crate::{Horizon, RowId, Snapshot, Version};

/// A table as of one version.
#[derive(Clone)]
pub struct TableView {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) version: Version,
    contents: Arc<Contents>,
    spare: Arc<Spare>,
    /// `contents` without their checkpoint, once that has proved damaged.
    replayed: Arc<OnceLock<Contents>>,
}

impl TableView {
    pub(crate) fn new(lake: &Snapshot, contents: Arc<Contents>) -> Self {
        let (store, spare) = (lake.store.clone(), lake.spare.clone());
        Self { store, version: lake.version(), contents, spare, replayed: Arc::default() }
    }

    /// The version that it shows.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The same table at an earlier version, which must be retained.
    pub fn at(&self, version: Version) -> Self {
        Self { version, ..self.clone() }
    }

    /// Looks into the manifest and its segments, or where those are damaged into what the log gives.
    pub(crate) fn read<'a, T>(&'a self, read: impl Fn(&'a Manifest) -> Result<T>) -> Result<T> {
        let read = |contents: &'a Contents| read(contents.load(&*self.store)?);
        self.replayed.get().map_or_else(|| read(&self.contents), read).or_else(|error| {
            self.spare.instead(&self.store, error, |base| {
                read(self.replayed.get_or_init(|| self.contents.on(|branch, id| base.contents(branch, id))))
            })
        })
    }

    fn shows(&self, manifest: &Manifest, entry: &FileEntry) -> bool {
        entry.added <= self.version && manifest.removal(entry).is_none_or(|removed| removed > self.version)
    }

    /// The files, of tombstones too, that `is_wanted` picks from the segments that `may_hold` picks.
    fn select(
        &self,
        may_hold: impl Fn(&Segment<FileEntry>) -> bool,
        is_wanted: impl Fn(&FileEntry) -> bool,
    ) -> Result<Vec<Arc<FileEntry>>> {
        self.read(|manifest| {
            let store = &*self.store;
            let may_hold =
                |segment: &Segment<FileEntry>| segment.first_version <= self.version && may_hold(segment);
            let dead = manifest
                .dead
                .read(store, |segment| segment.last_version > self.version && may_hold(segment))?;
            let entries = manifest.live.read(store, may_hold)?.chain(dead);
            let mut files: Vec<_> =
                entries.filter(|entry| is_wanted(entry) && self.shows(manifest, entry)).cloned().collect();
            files.sort_by_key(|entry| entry.first_row_id);
            Ok(files)
        })
    }

    /// Its files of rows in the order in which they were added, but for segments that `may_hold`
    /// rules out by their spec and the bounds of each of its fields.
    pub fn files(&self, may_hold: impl Fn(SpecId, &[ColumnStats]) -> bool) -> Result<Vec<Arc<FileEntry>>> {
        let may_hold = |segment: &Segment<FileEntry>| {
            segment.files.as_ref().is_none_or(|files| {
                let with_rows =
                    |bounds: &ColumnStats| ColumnStats { rows: segment.entries as u64, ..bounds.clone() };
                files.spec != SpecId::TOMBSTONES
                    && may_hold(files.spec, &files.partitions.iter().map(with_rows).collect::<Vec<_>>())
            })
        };
        self.select(may_hold, |entry| !entry.file.is_tombstones())
    }

    /// Its files of tombstones.
    pub fn tombstone_files(&self) -> Result<Vec<Arc<FileEntry>>> {
        let may_hold = |segment: &Segment<FileEntry>| {
            segment.files.as_ref().is_none_or(|files| files.spec == SpecId::TOMBSTONES)
        };
        self.select(may_hold, |entry| entry.file.is_tombstones())
    }

    /// Its files, of tombstones too, that came inside records.
    pub fn inlined_files(&self) -> Result<Vec<Arc<FileEntry>>> {
        self.select(
            |segment| segment.files.as_ref().is_none_or(|files| files.inlined > 0),
            |entry| entry.file.location.is_inlined(),
        )
    }

    /// Its files, of tombstones too, that were added after `version`.
    pub fn files_after(&self, version: Version) -> Result<Vec<Arc<FileEntry>>> {
        self.select(|segment| segment.last_version > version, |entry| entry.added > version)
    }

    /// The files, of tombstones too, that it had at `version` and that have been removed since. One
    /// that came back is among these, and among [`files_after`](Self::files_after).
    pub fn files_removed_after(&self, version: Version) -> Result<Vec<Arc<FileEntry>>> {
        self.read(|manifest| {
            let dead = manifest.dead.read(&*self.store, |segment| {
                segment.first_version <= version && version < segment.last_version
            })?;
            let unburied = manifest.entries_by_id(
                &*self.store,
                &manifest.removals.iter().map(|(id, _)| *id).collect(),
                |_| false,
            )?;
            let is_wanted = |entry: &&Arc<FileEntry>| {
                entry.added <= version
                    && manifest
                        .removal(entry)
                        .is_some_and(|removed| version < removed && removed <= self.version)
            };
            Ok(dead.chain(unburied).filter(is_wanted).cloned().collect())
        })
    }

    /// The files whose deleted rows have changed after `version`.
    pub fn flipped_after(&self, version: Version) -> Result<BTreeSet<FileId>> {
        self.read(|manifest| manifest.deletes.flipped(&*self.store, version, self.version))
    }

    /// Its files, of tombstones too, for whose first and last address `has_any` holds.
    pub fn files_at(&self, has_any: impl Fn(u64, u64) -> bool) -> Result<Vec<Arc<FileEntry>>> {
        self.select(
            |segment| {
                segment.files.as_ref().is_none_or(|files| has_any(files.addresses[0].0, files.addresses[1].0))
            },
            |entry| entry.file.rows > 0 && has_any(entry.first_row_id.0, entry.last_address().0),
        )
    }

    /// Those of `ids` that are its files, of rows or of tombstones.
    pub fn files_by_id(&self, ids: &BTreeSet<FileId>) -> Result<BTreeMap<FileId, Arc<FileEntry>>> {
        self.read(|manifest| {
            let entries = manifest
                .entries_by_id(&*self.store, ids, |segment| segment.last_version > self.version)?
                .into_iter();
            Ok(entries
                .filter(|entry| self.shows(manifest, entry))
                .map(|entry| (entry.file.id, entry.clone()))
                .collect())
        })
    }

    /// The versions after `version` that removed one of `ids`.
    pub fn removals_after(&self, version: Version, ids: &BTreeSet<FileId>) -> Result<BTreeSet<Version>> {
        self.read(|manifest| {
            let entries =
                manifest.entries_by_id(&*self.store, ids, |segment| segment.last_version > version)?;
            Ok(entries
                .into_iter()
                .filter_map(|entry| manifest.removal(entry))
                .filter(|removed| *removed > version)
                .collect())
        })
    }

    /// The files, of tombstones too, that any version within `horizon` has. One that came back is there twice.
    pub fn files_within(&self, horizon: &Horizon) -> Result<Vec<Arc<FileEntry>>> {
        self.read(|manifest| {
            let store = &*self.store;
            let entries = manifest.live.read(store, |_| true)?.chain(manifest.dead.read(store, |_| true)?);
            Ok(entries.filter(|entry| horizon.keeps(entry.added, manifest.removal(entry))).cloned().collect())
        })
    }

    /// The distinct values that `pick` gives for [those files](Self::files_within), which are not all
    /// brought into memory for it.
    pub fn gather_files_within<V: Ord + Send, I: IntoIterator<Item = V>>(
        &self,
        horizon: &Horizon,
        pick: impl Fn(&DataFile) -> I + Sync,
    ) -> Result<BTreeSet<V>> {
        self.read(|manifest| {
            let pick = |entry: &FileEntry| {
                let is_kept = horizon.keeps(entry.added, manifest.removal(entry));
                is_kept.then(|| pick(&entry.file)).into_iter().flatten()
            };
            let mut values = manifest.dead.gather(&*self.store, pick)?;
            values.extend(manifest.live.read(&*self.store, |_| true)?.flat_map(|entry| pick(entry)));
            Ok(values)
        })
    }

    /// The paths of the data files and key runs that any version within `horizon` has, apart from inlined ones.
    pub fn paths_within(&self, horizon: &Horizon) -> Result<BTreeSet<String>> {
        let mut paths = self.gather_files_within(horizon, |file| Vec::from_iter(file.own_paths()))?;
        let path = |entry: &RunEntry| {
            let own = entry.run.location.own_path();
            own.filter(|_| horizon.keeps(entry.added, entry.removed)).map(str::to_owned)
        };
        paths.extend(self.read(|manifest| {
            let past = manifest.dead_runs.gather(&*self.store, path)?;
            Ok(past.into_iter().chain(manifest.runs.iter().filter_map(|entry| path(entry))))
        })?);
        Ok(paths)
    }

    /// About how many files it keeps for the sake of the versions before `version` alone.
    pub fn past_files(&self, version: Version) -> Result<u64> {
        self.read(|manifest| {
            let past = manifest.dead.segments.iter().filter(|segment| segment.last_version <= version);
            Ok(past.map(|segment| segment.entries as u64).sum())
        })
    }

    /// The key runs that any version within `horizon` has.
    pub fn runs_within(&self, horizon: &Horizon) -> Result<Vec<Arc<KeyRun>>> {
        self.read(|manifest| {
            let entries = manifest.dead_runs.read(&*self.store, |_| true)?.chain(&manifest.runs);
            Ok(entries
                .filter(|entry| horizon.keeps(entry.added, entry.removed))
                .map(|entry| entry.run.clone())
                .collect())
        })
    }

    /// When each partition of the table's newest state was last written, maintenance aside.
    pub fn written(&self) -> Result<BTreeMap<(SpecId, PartitionValues), i64>> {
        self.read(|manifest| {
            let mut written = BTreeMap::new();
            for touch in manifest.touches.read(&*self.store, |_| true)? {
                let micros = written.entry((touch.spec, touch.partition.clone())).or_insert(i64::MIN);
                *micros = touch.time_micros.unwrap_or(i64::MAX).max(*micros);
            }
            Ok(written)
        })
    }

    /// The last of its versions that `is_early` holds for, as it does for all before.
    pub fn last_change(&self, is_early: impl Fn(&HistoryEntry) -> bool) -> Result<Option<Arc<HistoryEntry>>> {
        self.read(|manifest| {
            manifest
                .history
                .last_where(&*self.store, |entry| entry.version <= self.version && is_early(entry))
        })
    }

    /// The last version that restored the table, or 0.
    pub fn last_restore(&self) -> Result<Version> {
        self.read(|manifest| Ok(manifest.last_restore))
    }

    /// The version that created the table, and its time.
    pub fn created(&self) -> Result<(Version, i64)> {
        self.read(|manifest| Ok(manifest.created.unwrap_or_default()))
    }

    /// False for a version from before its key index was rebuilt.
    pub fn has_runs(&self) -> Result<bool> {
        self.read(|manifest| Ok(manifest.runs_since <= self.version))
    }

    /// The distinct values that its columns have ever had.
    pub fn sketches(&self) -> Result<BTreeMap<FieldId, Sketch>> {
        self.read(|manifest| {
            Ok(manifest.sketches.iter().map(|(field, sketch)| (*field, (**sketch).clone())).collect())
        })
    }

    /// Whether any of `ids` is or was one of its files.
    pub fn has_had_any(&self, ids: &BTreeSet<FileId>) -> Result<bool> {
        self.read(|manifest| Ok(!manifest.entries_by_id(&*self.store, ids, |_| true)?.is_empty()))
    }

    /// Whether a version within `horizon` has `file`, in just that place.
    pub(crate) fn keeps(&self, file: &DataFile, horizon: &Horizon) -> Result<bool> {
        self.read(|manifest| {
            let entries = manifest.entries_by_id(&*self.store, &[file.id].into(), |_| true)?;
            Ok(entries.iter().any(|entry| {
                entry.file.location == file.location && horizon.keeps(entry.added, manifest.removal(entry))
            }))
        })
    }

    /// The deleted rows of those of `files` that have any.
    pub fn deleted(&self, files: &BTreeSet<FileId>) -> Result<BTreeMap<FileId, DeletionVector>> {
        self.read(|manifest| manifest.deletes.at(&*self.store, self.version, files))
    }

    /// The runs of its key index.
    pub fn runs(&self) -> Result<Vec<Arc<KeyRun>>> {
        self.read(|manifest| {
            let holds = |added, removed| added <= self.version && self.version < removed;
            let dead = manifest
                .dead_runs
                .read(&*self.store, |segment| holds(segment.first_version, segment.last_version))?;
            let is_visible =
                |entry: &&Arc<RunEntry>| holds(entry.added, entry.removed.unwrap_or(Version(u64::MAX)));
            Ok(dead.chain(&manifest.runs).filter(is_visible).map(|entry| entry.run.clone()).collect())
        })
    }

    /// The versions that changed it, oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.history_after(Version(0))
    }

    /// The versions after `version` that changed it, oldest first.
    pub fn history_after(&self, version: Version) -> Result<Vec<HistoryEntry>> {
        self.read(|manifest| {
            let overlaps = |first, last| version < last && first <= self.version;
            let entries = manifest
                .history
                .read(&*self.store, |segment| overlaps(segment.first_version, segment.last_version))?;
            Ok(entries
                .filter(|entry| overlaps(entry.version, entry.version))
                .map(|entry| (**entry).clone())
                .collect())
        })
    }

    /// Its size.
    pub fn totals(&self) -> Result<Totals> {
        self.read(|manifest| {
            let last_stored = manifest.history.segments.last().map(|segment| segment.last_version);
            if manifest.history.recent.last().map(|entry| entry.version).or(last_stored) <= Some(self.version)
            {
                return Ok(manifest.totals);
            }
            Ok(manifest
                .history
                .last_where(&*self.store, |entry| entry.version <= self.version)?
                .map(|entry| entry.total)
                .unwrap_or_default())
        })
    }

    /// The address that the next row added to the table's newest state gets.
    pub fn next_address(&self) -> Result<RowId> {
        self.read(|manifest| Ok(manifest.next_row_id))
    }

    /// The inlined files of the table's newest state.
    pub fn inlined(&self) -> Result<Inlined> {
        self.read(|manifest| Ok(manifest.inlined))
    }

    /// About how many distinct values a column has ever had, if that is known.
    pub fn distinct_values(&self, field: FieldId) -> Result<Option<u64>> {
        self.read(|manifest| Ok(manifest.sketches.get(&field).map(|sketch| sketch.estimate())))
    }
}
