//! Which files to rewrite together.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::key::KeyRun;
use lakebed_format::{Datum, Result, lineage};
use lakebed_table::Table;
use lakebed_table::engine::EngineTable;
use lakebed_txlog::FileEntry;

/// So many files of a partition are merged unasked, or more.
const MIN_MERGED_FILES: usize = 5;
/// A file costs a scan about as much as this many of its bytes, so smaller ones count as this large.
const FILE_COST_BYTES: u64 = 64 << 10;
/// A file is rewritten unasked once one in so many of its rows is deleted. By then they cost a scan a fifth.
const DELETED_SHARE: u64 = 16;
/// The same for the entries of an index, which cost only room.
const DEAD_SHARE: u64 = 6;
/// Half of what makes a writer flush by itself, so that mostly it need not.
pub(crate) const FLUSH_WRITES: u64 = 32;

pub(crate) type Group = Vec<Arc<FileEntry>>;

/// How much a rewrite must gain.
#[derive(Clone, Copy)]
pub(crate) enum Aim<'a> {
    /// Enough to bound how often a row is copied.
    Due,
    /// That, and all small writes, as a long run of them has ended.
    Quiet,
    /// Anything.
    Packed,
    /// Each partition is one clustering whose name starts so.
    Clustered(&'a str),
}

struct File {
    entry: Arc<FileEntry>,
    deleted: u64,
}

impl File {
    fn live_bytes(&self) -> u64 {
        let file = &self.entry.file;
        (u128::from(file.size_bytes) * u128::from(file.rows.saturating_sub(self.deleted))
            / u128::from(file.rows.max(1))) as u64
    }

    fn is_inlined(&self) -> bool {
        self.entry.file.location.is_inlined()
    }

    fn has_expired(&self, table: &Table) -> bool {
        let newest = self.entry.file.stats.get(&lineage::DELETED_AT).and_then(|stats| stats.upper.as_ref());
        newest.is_some_and(|newest| *newest <= Datum::Int(table.tombstone_horizon().into()))
    }
}

/// The groups among `entries`. Each is of one partition and bucket, but for the files of earlier partitionings.
pub(crate) fn groups(table: &Table, entries: Vec<Arc<FileEntry>>, aim: Aim<'_>) -> Result<Vec<Group>> {
    let deleted = table.view().deleted(&entries.iter().map(|entry| entry.file.id).collect())?;
    let (spec, mut partitions) = (table.definition().current_spec()?.id, BTreeMap::<_, Vec<File>>::new());
    for entry in entries {
        let file = &entry.file;
        let partition =
            (file.spec == spec || file.is_tombstones()).then(|| (file.spec, file.partition.clone()));
        partitions
            .entry(partition)
            .or_default()
            .push(File { deleted: deleted.get(&file.id).map_or(0, |rows| rows.count()), entry });
    }
    let is_flush_due = table.view().inlined()?.writes >= FLUSH_WRITES;
    let pick = |(partition, files): (Option<_>, Vec<File>)| {
        let mut group: Group = match aim {
            Aim::Due => due(table, files, partition.is_some(), is_flush_due),
            Aim::Quiet => due(table, files, partition.is_some(), true),
            _ if partition.is_none() => files,
            Aim::Clustered(name) if !files[0].entry.file.is_tombstones() => unclustered(files, name),
            _ => unpacked(table, files),
        }
        .into_iter()
        .map(|file| file.entry)
        .collect();
        group.sort_by_key(|entry| entry.first_row_id);
        group
    };
    Ok(partitions.into_iter().map(pick).filter(|group| !group.is_empty()).collect())
}

fn is_small(table: &Table, file: &File) -> bool {
    file.live_bytes() < table.settings().target_file_bytes / 2
}

/// A rewrite leaves at most one small file, which alone is no reason for another.
fn unpacked(table: &Table, mut files: Vec<File>) -> Vec<File> {
    let is_flawed = |file: &File| file.deleted > 0 || file.is_inlined() || file.has_expired(table);
    files.retain(|file| is_flawed(file) || is_small(table, file));
    let clustering = files.first().and_then(|file| file.entry.file.clustering.as_ref());
    let is_settled = files.len() == 1
        || (clustering.is_some()
            && files.iter().all(|file| file.entry.file.clustering.as_ref() == clustering));
    if is_settled && !files.iter().any(is_flawed) { Vec::new() } else { files }
}

fn unclustered(files: Vec<File>, name: &str) -> Vec<File> {
    let clustering =
        files[0].entry.file.clustering.as_ref().filter(|clustering| clustering.starts_with(name));
    let is_settled = clustering.is_some()
        && files.iter().all(|file| file.deleted == 0 && file.entry.file.clustering.as_ref() == clustering);
    if is_settled { Vec::new() } else { files }
}

/// The smallest files, as far as none is larger than the smaller ones together. So a row's file
/// at least doubles each time that it is merged.
fn due(table: &Table, files: Vec<File>, may_merge: bool, is_flush_due: bool) -> Vec<File> {
    let (mut inlined, files): (Vec<_>, Vec<_>) = files.into_iter().partition(File::is_inlined);
    inlined.retain(|_| is_flush_due);
    let is_worn =
        |file: &File| file.deleted * DELETED_SHARE >= file.entry.file.rows || file.has_expired(table);
    let (mut worn, mut small): (Vec<_>, Vec<_>) = files.into_iter().partition(is_worn);
    // A tiny file gains too little for a commit, unless there is one anyway.
    if inlined.is_empty()
        && worn.iter().map(|file| file.entry.file.size_bytes).sum::<u64>() < FILE_COST_BYTES
        && !worn.iter().any(|file| file.has_expired(table))
    {
        small.append(&mut worn);
    }
    small.retain(|file| may_merge && is_small(table, file));
    small.sort_by_key(File::live_bytes);
    let (mut merged, mut bytes) = (0, 0);
    for (place, cost) in small.iter().map(|file| file.live_bytes().max(FILE_COST_BYTES)).enumerate() {
        if place + 1 >= MIN_MERGED_FILES && cost <= bytes {
            merged = place + 1;
        }
        bytes += cost;
    }
    small.truncate(merged);
    [inlined, worn, small].into_iter().flatten().collect()
}

/// The runs to merge for the sake of the entries that no longer count, and how many those are.
pub(crate) fn worn_runs(table: &Table, aim: Aim<'_>) -> Result<Option<(Vec<Arc<KeyRun>>, u64)>> {
    let mut runs = table.view().runs()?;
    let entries: u64 = runs.iter().map(|run| run.entries).sum();
    let tombstones: u64 = table.view().tombstone_files()?.iter().map(|entry| entry.file.rows).sum();
    let dead = entries.saturating_sub(table.totals()?.rows + tombstones);
    if matches!(aim, Aim::Due | Aim::Quiet) {
        // Writers merge the small runs all the time, which would void this merge.
        runs.retain(|run| run.entries * 8 * DEAD_SHARE * DEAD_SHARE > entries);
        if dead * DEAD_SHARE < entries || runs.iter().map(|run| run.size_bytes).sum::<u64>() < FILE_COST_BYTES
        {
            return Ok(None);
        }
        // The run that a compaction has just written has nothing to lose.
        let worn = |run: Arc<KeyRun>| {
            let dead = table.dead_entries(&run).ok().filter(|dead| 2 * dead * DEAD_SHARE >= run.entries)?;
            Some((run, dead))
        };
        let (runs, dead): (Vec<_>, Vec<_>) = runs.into_iter().filter_map(worn).unzip();
        return Ok((!runs.is_empty()).then(|| (runs, dead.into_iter().sum())));
    }
    Ok((dead > 0).then_some((runs, dead)))
}
