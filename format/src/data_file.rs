//! What the log records of a data file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Checksums, ColumnStats, FieldId, Id, Location, PartitionValues, SpecId, limits};

/// The identity of a data file, wherever its bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub Id);

/// A Parquet file with rows of one partition and bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// Its identity.
    pub id: FileId,
    /// Its place.
    pub location: Location,
    /// Its length.
    #[serde(deserialize_with = "limits::read::<{ limits::LENGTH }, _>")]
    pub size_bytes: u64,
    /// The number of its rows.
    #[serde(deserialize_with = "limits::read::<{ limits::ROWS }, _>")]
    pub rows: u64,
    /// Where its checksums are.
    pub checksums: Checksums,
    /// The partitioning that it was written under.
    pub spec: SpecId,
    /// The partition values of all its rows.
    pub partition: PartitionValues,
    /// The same for the files that one Z-order has made of a partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clustering: Option<String>,
    /// Statistics by column. Read them through [`column_stats`](Self::column_stats).
    pub stats: BTreeMap<FieldId, ColumnStats>,
}

impl DataFile {
    /// Whether it holds the tombstones of deleted keys, and no rows of the table.
    pub fn is_tombstones(&self) -> bool {
        self.spec == SpecId::TOMBSTONES
    }

    /// The files that it has to itself: none if it is inlined, and two if another engine wrote it.
    pub fn own_paths(&self) -> impl Iterator<Item = String> {
        let path = self.location.own_path();
        path.map(str::to_owned)
            .into_iter()
            .chain(path.filter(|_| self.checksums.tail_offset == self.size_bytes).map(Checksums::tail_path))
    }

    /// What is known of a column, with the file's row count filled in.
    pub fn column_stats(&self, field: FieldId) -> Option<ColumnStats> {
        self.stats.get(&field).map(|stats| ColumnStats { rows: self.rows, ..stats.clone() })
    }
}
