//! What VACUUM must keep for a table's exports, and which of their files it may delete.
//!
//! A file is named for the export that it was written for, and an export inherits only from the one
//! before. So a file that is no later than the oldest export that stays, and not in it, is in none.
//! But a stalled exporter may publish under a number that was deleted, so the newest is asked too.

use std::collections::BTreeSet;

use lakebed_format::{Id, Result};
use lakebed_txlog::Version;

use super::folder::{HINT, export_number, metadata_number};
use super::{EXPORTED_MS, Export, Folder};
use crate::manifest::{read_entries, read_list};

/// The versions of the snapshots that were current after `since_micros`.
pub fn pinned_versions(folder: &Folder, since_micros: i64) -> Result<BTreeSet<Version>> {
    let mut pins = BTreeSet::new();
    for snapshot in folder.current()?.iter().flat_map(|export| export.metadata.snapshots.iter().rev()) {
        pins.insert(Version(snapshot.sequence_number as u64));
        if snapshot.summary.get(EXPORTED_MS).and_then(|text| text.parse::<i64>().ok())
            <= Some(since_micros / 1000)
        {
            break;
        }
    }
    Ok(pins)
}

pub(super) fn copied(name: &str) -> Option<Id> {
    name.strip_prefix("inlined-")?.strip_suffix(".parquet")?.parse().ok()
}

/// The inlined files that have copies, or none if the table was never exported.
pub fn copies(folder: &Folder) -> Result<Option<Vec<Id>>> {
    let names = folder.store.list(&folder.path)?;
    Ok((!names.is_empty()).then(|| names.iter().filter_map(|name| copied(name)).collect()))
}

/// The export that was current at `since_micros`, or else the first.
fn oldest_in_use(folder: &Folder, numbers: &[u64], since_micros: i64) -> Result<Option<Export>> {
    let is_early = |number: &u64| matches!(folder.export(*number), Ok(Some(export)) if export.metadata.last_updated_ms <= since_micros / 1000);
    numbers
        .get(numbers.partition_point(is_early).saturating_sub(1))
        .map_or(Ok(None), |number| folder.export(*number))
}

pub(super) fn names_in(folder: &Folder, export: &Export) -> Result<BTreeSet<String>> {
    let (mut names, name) =
        (BTreeSet::new(), |url: &str| url.rsplit('/').next().unwrap_or_default().to_owned());
    for list in export.metadata.snapshots.iter().map(|snapshot| &snapshot.manifest_list) {
        names.insert(name(list));
        for manifest in read_list(list, &folder.read(list)?)? {
            if names.insert(name(&manifest.path)) && manifest.has_deletes {
                names.extend(
                    read_entries(&manifest, &folder.read(&manifest.path)?)?
                        .iter()
                        .map(|entry| name(&entry.path)),
                );
            }
        }
    }
    Ok(names)
}

/// The paths that no export has needed since `since_micros`, in the order in which to delete them; all,
/// if that is none. `is_kept` knows the ids of the table's retained files.
pub fn garbage(
    folder: &Folder,
    since_micros: Option<i64>,
    is_kept: impl Fn(Id) -> bool,
) -> Result<Vec<String>> {
    let mut names = folder.store.list(&folder.path)?;
    let mut numbers: Vec<u64> = names.iter().filter_map(|name| metadata_number(name)).collect();
    numbers.sort_unstable();
    let (oldest, needed) =
        match since_micros.map(|micros| oldest_in_use(folder, &numbers, micros)).transpose()? {
            None => (u64::MAX, BTreeSet::new()),
            Some(None) => return Ok(Vec::new()),
            Some(Some(export)) => {
                // A stalled exporter may have set it back.
                let newest = numbers.last().copied().unwrap_or(export.number);
                folder.raise_hint(newest)?;
                let mut needed = names_in(folder, &export)?;
                if newest != export.number {
                    let Some(newest) = folder.export(newest)? else { return Ok(Vec::new()) };
                    needed.extend(names_in(folder, &newest)?);
                }
                (export.number, needed)
            }
        };
    names.retain(|name| {
        metadata_number(name).is_some_and(|number| number < oldest)
            || (export_number(name).is_some_and(|number| number <= oldest) && !needed.contains(name))
            || copied(name).is_some_and(|id| !is_kept(id))
            || (name == HINT && since_micros.is_none())
    });
    // The metadata files go first, the oldest first, so that none is left without its parts.
    names.sort_by_key(|name| metadata_number(name).unwrap_or(u64::MAX));
    let mut paths = Vec::new();
    for name in names {
        let spent = name
            .ends_with(".spent")
            .then(|| folder.store.read(&folder.path_of(&name)))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let table = folder.path.trim_end_matches("metadata");
        paths.extend(
            String::from_utf8_lossy(&spent).lines().filter(|path| path.starts_with(table)).map(str::to_owned),
        );
        paths.push(folder.path_of(&name));
    }
    Ok(paths)
}
