//! What the log knows of a table's files, runs and versions.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use lakebed_format::key::KeyRun;
use lakebed_format::{DataFile, FileId, limits};
use serde::{Deserialize, Serialize};

use crate::{Mark, Object, Origin, RowId, Version};

/// A file, with the versions in which it belongs to its table.
#[derive(Clone, Debug, PartialEq)]
pub struct FileEntry {
    /// The file.
    pub file: Arc<DataFile>,
    /// The address of its first row. The others follow.
    pub first_row_id: RowId,
    /// The version that last changed the rows for which it stores none.
    pub changed: Version,
    /// The first version that has it.
    pub added: Version,
    /// The first version that no longer has it.
    pub removed: Option<Version>,
}

impl FileEntry {
    /// The address of its last row.
    pub fn last_address(&self) -> RowId {
        RowId(self.first_row_id.0.saturating_add(self.file.rows.saturating_sub(1)))
    }
}

/// The size of a set of files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// How many they are.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub files: u64,
    /// Their rows that are not deleted.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub rows: u64,
    /// Their lengths.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub bytes: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, rows: u64, bytes: u64) {
        *self = Self {
            files: self.files + 1,
            rows: self.rows.saturating_add(rows),
            bytes: self.bytes.saturating_add(bytes),
        };
    }

    pub(crate) fn changed(self, added: Self, removed: Self) -> Self {
        let net =
            |part: fn(Self) -> u64| part(self).saturating_add(part(added)).saturating_sub(part(removed));
        Self {
            files: net(|totals| totals.files),
            rows: net(|totals| totals.rows),
            bytes: net(|totals| totals.bytes),
        }
    }
}

/// One version that changed a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version.
    pub version: Version,
    /// When it was committed, in microseconds since 1970.
    pub time_micros: i64,
    /// Who committed it.
    pub user: Option<String>,
    /// What was done, such as `INSERT`.
    pub operation: String,
    /// The files that it added.
    pub added: Totals,
    /// The files that it removed, and all rows that it deleted.
    pub removed: Totals,
    /// The table afterwards.
    pub total: Totals,
    #[doc(hidden)]
    pub marks: BTreeSet<Mark>,
    #[doc(hidden)]
    pub origin: Option<Origin>,
}

/// The live files of a table that came inside records.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Inlined {
    /// How many they are.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub files: u64,
    /// Their lengths.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub bytes: u64,
    /// The writes that added any since the last rewrite that removed any.
    #[serde(deserialize_with = "limits::read::<{ limits::COUNT }, _>")]
    pub writes: u64,
}

/// A key run, with the versions in which it belongs to its table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunEntry {
    pub run: Arc<KeyRun>,
    pub added: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<Version>,
}

/// Positions of a file that one version deleted or brought back.
#[derive(Clone, Debug)]
pub(crate) struct Flip {
    pub file: FileId,
    pub version: Version,
    pub positions: Bytes,
}

/// The flips of several versions of one file in one. Its version is the last of them.
#[derive(Clone, Debug)]
pub(crate) struct Layer(pub Flip);

/// One state of an object, and the versions in which it held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ObjectEntry {
    pub added: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<Version>,
    pub object: Arc<Object>,
}

/// When a version was committed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    pub version: Version,
    pub time_micros: i64,
    /// The end of its transaction's id, by which a writer knows its commit once the record is gone.
    pub id: u64,
}
