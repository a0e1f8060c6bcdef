//! Where the log's files are, and how they are listed.

use lakebed_format::store::Store;
use lakebed_format::{Error, Result};

use crate::Version;

pub(crate) const RECORDS: &str = "log";

pub(crate) fn record_path(version: Version) -> String {
    if version.0 == 0 { MARKER.to_owned() } else { format!("{RECORDS}/{:020}.commit", version.0) }
}

pub(crate) fn missing(store: &dyn Store, record: Version) -> Error {
    Error::corrupt(format!("{}/{} is missing", store.location(), record_path(record)))
}

/// Names the lake that is being copied into a folder, until the copy has its `lakebed.lake`.
pub(crate) const CLAIM: &str = "lakebed.copying";

pub(crate) const ROOTS: &str = "checkpoints";

pub(crate) const PARTS: &str = "metadata";

pub(crate) fn root_path(version: Version) -> String {
    format!("{ROOTS}/{:020}.checkpoint", version.0)
}

/// The versions that have a checkpoint, newest first.
pub(crate) fn list(store: &dyn Store) -> Result<Vec<Version>> {
    numbered(store, ROOTS, ".checkpoint")
}

pub(crate) const FLOORS: &str = "floor";

/// The versions in the names of a folder's files, newest first.
pub(crate) fn numbered(store: &dyn Store, folder: &str, extension: &str) -> Result<Vec<Version>> {
    Ok(versions_in(&store.list(folder)?, extension))
}

pub(crate) fn version_in(name: &str, extension: &str) -> Option<Version> {
    let version = name.strip_suffix(extension).filter(|digits| digits.len() == 20)?.parse().ok();
    version.filter(|version| *version < u64::MAX).map(Version)
}

pub(crate) fn versions_in(names: &[String], extension: &str) -> Vec<Version> {
    let mut versions: Vec<_> = names.iter().filter_map(|name| version_in(name, extension)).collect();
    versions.sort_unstable_by(|a, b| b.cmp(a));
    versions
}

/// The records up to this version may have been deleted, and their names taken again by stalled writers.
pub(crate) fn floor(store: &dyn Store) -> Result<Version> {
    Ok(numbered(store, FLOORS, ".floor")?.first().copied().unwrap_or_default())
}

pub(crate) fn floor_path(version: Version) -> String {
    format!("{FLOORS}/{:020}.floor", version.0)
}

/// The record of version 0. It marks the folder as a lake.
pub(crate) const MARKER: &str = "lakebed.lake";
