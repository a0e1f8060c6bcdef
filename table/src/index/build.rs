//! Builds key runs from files, and merges them in tiers.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::key::{KeyRun, Keys, OpenRun, RunId, RunWriter, Target};
use lakebed_format::{DataFile, DeletionVector, FileId, Result, lineage};
use lakebed_query::LakeFile;
use lakebed_txlog::FileEntry;

use crate::Table;
use crate::rows::{new_lake_files, numbers};
use crate::writer::Staged;

/// A tier's runs are this many times as long as those of the one below, and so many are merged.
/// More would make look-ups slower, and fewer would copy each entry more often.
const TIER_RATIO: u64 = 4;
/// Keys are sorted in at most this much memory, and in an eighth of the limit.
const MAX_SORT_BYTES: usize = 128 << 20;
/// An entry's address and id, and its word while it is sorted.
const BYTES_PER_ENTRY: usize = 36;
const FETCHED_ENTRIES: usize = 512;

/// Entries in the order of their rows.
#[derive(Default)]
struct Unsorted {
    keys: Keys,
    /// Addresses and ids.
    rows: Vec<(u64, u64)>,
}

impl Table {
    fn run_writer(&self, is_small: bool) -> RunWriter {
        // A run is a fraction of its rows.
        let max_attached_bytes = if is_small { self.settings.max_inlined_bytes / 4 } else { 0 };
        RunWriter::new(
            self.snapshot.lake.store(),
            &format!("{}/keys", self.object().folder()),
            RunId(self.lake().store().environment().new_id().not_before(self.fence_micros())),
            max_attached_bytes,
        )
    }

    pub(crate) fn finish_run(&self, writer: RunWriter, staged: &Staged) -> Result<Option<Arc<KeyRun>>> {
        Ok(writer.finish()?.inspect(|run| staged.add(&run.location)).map(Arc::new))
    }

    /// Runs `write`, and meanwhile fills a run for one file that has no id yet. `entries` ascend by key.
    pub(crate) fn index_beside<'a, T>(
        &self,
        entries: impl Iterator<Item = (&'a [u8], Target)> + Send,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<(T, RunWriter)> {
        let (mut run, mut filled, mut entries) = (self.run_writer(true), Ok(()), entries);
        let written = self.lake().resources.pool.in_place_scope(|scope| {
            scope.spawn(|_| filled = entries.try_for_each(|(key, target)| run.push(key, target)));
            write()
        })?;
        filled.map(|()| (written, run))
    }

    /// The run of files that are not yet part of the table.
    pub(crate) fn index_new_files(
        &self,
        files: &[Arc<DataFile>],
        staged: &Staged,
    ) -> Result<Option<Arc<KeyRun>>> {
        self.index_files(&new_lake_files(files), staged)
    }

    /// The run of the selected rows of `files`, whose addresses ascend.
    pub(crate) fn index_files(
        &self,
        files: &[Arc<LakeFile>],
        staged: &Staged,
    ) -> Result<Option<Arc<KeyRun>>> {
        let (key, lake) = (self.key_fields()?, &self.snapshot.lake);
        let fields: Vec<_> =
            key.iter().cloned().chain([lineage::ADDRESS, lineage::ROW_ID].map(lineage::field)).collect();
        let max_bytes = (lake.resources.memory.limit_bytes() / 8).min(MAX_SORT_BYTES);
        let (mut unsorted, mut parts, scratch) = (Unsorted::default(), Vec::new(), Staged::new(lake.store()));
        for batch in self.read(files, &fields)? {
            let batch = batch?;
            let (columns, lineage) = batch.columns().split_at(key.len());
            unsorted
                .keys
                .extend(&key, columns)
                .map_err(|error| error.within(format!("table {}", self.object().name)))?;
            unsorted
                .rows
                .extend(numbers(&lineage[0]).iter().copied().zip(numbers(&lineage[1]).iter().copied()));
            if unsorted.keys.size_bytes() + BYTES_PER_ENTRY * unsorted.rows.len() > max_bytes {
                parts.extend(self.sorted_run(&unsorted, files, &scratch)?);
                unsorted.keys.clear();
                unsorted.rows.clear();
            }
        }
        if parts.is_empty() {
            return self.sorted_run(&unsorted, files, staged);
        }
        parts.extend(self.sorted_run(&std::mem::take(&mut unsorted), files, &scratch)?);
        let parts =
            parts.iter().map(|part| OpenRun::open(&**lake.store(), part)).collect::<Result<Vec<_>>>()?;
        let mut writer = self.run_writer(false);
        writer.merge(&parts, |_| Some(DeletionVector::default()), &lake.resources.cancellation)?;
        self.finish_run(writer, staged)
    }

    fn sorted_run(
        &self,
        unsorted: &Unsorted,
        files: &[Arc<LakeFile>],
        staged: &Staged,
    ) -> Result<Option<Arc<KeyRun>>> {
        let (mut writer, mut numbers) = (self.run_writer(true), vec![None; files.len()]);
        let mut keys = Keys::default();
        // Sorted entries lie all over the memory. Fetching many in a short loop lets the cache misses overlap.
        for places in unsorted.keys.order().chunks(FETCHED_ENTRIES) {
            let fetch = |&place: &u32| (unsorted.keys.get(place as usize), unsorted.rows[place as usize]);
            let entries = Vec::from_iter(places.iter().map(fetch));
            keys.clear();
            entries.iter().for_each(|(key, _)| keys.push(key));
            for (place, (_, (address, id))) in entries.into_iter().enumerate() {
                let file = files.partition_point(|file| file.first_row_id <= address) - 1;
                let target = Target {
                    file: *numbers[file].get_or_insert_with(|| writer.file_number(files[file].file.id)),
                    position: (address - files[file].first_row_id) as u32,
                    row_id: (id != address).then_some(id),
                };
                writer.push(keys.get(place), target)?;
            }
        }
        self.finish_run(writer, staged)
    }

    /// The runs of the lowest tier that is full.
    pub(crate) fn runs_to_merge(&self) -> Result<Option<Vec<Arc<KeyRun>>>> {
        let mut tiers = BTreeMap::<u32, Vec<_>>::new();
        for run in self.view().runs()? {
            tiers.entry(run.entries.max(1).ilog(TIER_RATIO)).or_default().push(run);
        }
        Ok(tiers.into_values().find(|runs| runs.len() as u64 >= TIER_RATIO))
    }

    /// How many entries of `run` no longer count, if each of its files has all its entries in it.
    pub(crate) fn dead_entries(&self, run: &KeyRun) -> Result<u64> {
        let ids = self.snapshot.lake.cache.open_run(run)?.files().iter().copied().collect();
        let (files, deleted) = (self.view().files_by_id(&ids)?, self.view().deleted(&ids)?);
        let live_rows = |(id, entry): (&FileId, &Arc<FileEntry>)| {
            entry.file.rows.saturating_sub(deleted.get(id).map_or(0, DeletionVector::count))
        };
        Ok(run.entries.saturating_sub(files.iter().map(live_rows).sum()))
    }

    /// One run with the entries of `runs` that still count, if any does.
    pub(crate) fn merge_runs(&self, runs: &[Arc<KeyRun>], staged: &Staged) -> Result<Option<Arc<KeyRun>>> {
        let lake = &self.snapshot.lake;
        let open = runs.iter().map(|run| lake.cache.open_run(run)).collect::<Result<Vec<_>>>()?;
        let ids = open.iter().flat_map(|run| run.files()).copied().collect();
        let (live, deleted) = (self.view().files_by_id(&ids)?, self.view().deleted(&ids)?);
        let deleted =
            |id: FileId| live.contains_key(&id).then(|| deleted.get(&id).cloned().unwrap_or_default());
        let mut writer = self.run_writer(true);
        writer.merge(&open, deleted, &lake.resources.cancellation)?;
        runs.iter().for_each(|run| lake.cache.close_run(run));
        self.finish_run(writer, staged)
    }
}
