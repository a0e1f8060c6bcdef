//! What a piece of maintenance did.

use std::fmt;
use std::ops::AddAssign;

/// What a piece of maintenance did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Files whose rows were moved to others.
    pub files_removed: u64,
    /// Their bytes.
    pub bytes_removed: u64,
    /// The files that the rows were moved to.
    pub files_added: u64,
    /// Their bytes.
    pub bytes_added: u64,
    /// Deleted rows that were left behind.
    pub rows_dropped: u64,
    /// Entries of the key index that were left behind, as their rows are gone.
    pub index_entries_dropped: u64,
    /// Rows that were deleted because they had expired.
    pub rows_expired: u64,
    /// Files of any kind that were deleted from the store.
    pub files_deleted: u64,
}

impl Report {
    /// Whether there was nothing to do.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.files_removed += other.files_removed;
        self.bytes_removed += other.bytes_removed;
        self.files_added += other.files_added;
        self.bytes_added += other.bytes_added;
        self.rows_dropped += other.rows_dropped;
        self.index_entries_dropped += other.index_entries_dropped;
        self.rows_expired += other.rows_expired;
        self.files_deleted += other.files_deleted;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files_removed, bytes_removed, files_added, bytes_added, .. } = self;
        let parts = [
            (self.rows_expired, ["row", "rows"], "expired".to_owned()),
            (
                *files_removed,
                ["file", "files"],
                format!("({bytes_removed} bytes) rewritten as {files_added} ({bytes_added} bytes)"),
            ),
            (self.rows_dropped, ["deleted row", "deleted rows"], "dropped".to_owned()),
            (self.index_entries_dropped, ["index entry", "index entries"], "dropped".to_owned()),
            (self.files_deleted, ["file", "files"], "deleted".to_owned()),
        ];
        let text = |(count, nouns, verb): &(u64, [&str; 2], String)| {
            (*count > 0).then(|| format!("{count} {} {verb}", nouns[usize::from(*count > 1)]))
        };
        let parts: Vec<String> = parts.iter().filter_map(text).collect();
        f.write_str(&if parts.is_empty() { "nothing to do".to_owned() } else { parts.join(", ") })
    }
}
