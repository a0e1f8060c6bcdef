//! Manifests and their lists, which are Avro files.

mod header;
mod read;
mod write;

use std::collections::BTreeMap;

use lakebed_format::{FieldId, PartitionValues};

pub(crate) use read::{read_entries, read_list, unlisted};
pub(crate) use write::{Header, write_entries, write_list};

/// What a file has, by Iceberg's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Content {
    #[default]
    Data = 0,
    Positions = 1,
    Equality = 2,
}

/// What the snapshot that wrote a manifest did to a file, by Iceberg's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Status {
    Existing = 0,
    #[default]
    Added = 1,
    Deleted = 2,
}

/// A manifest, as its list describes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Manifest {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    pub has_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub snapshot_id: i64,
    /// By status.
    pub files: [i64; 3],
    pub rows: [i64; 3],
    pub partitions: Vec<Summary>,
    pub first_row_id: Option<i64>,
}

/// The values of one partition field in a manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub bounds: [Option<Vec<u8>>; 2],
}

/// What is known of a column in a file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics {
    /// Values, NULLs and NaNs.
    pub counts: [Option<i64>; 3],
    pub bounds: [Option<Vec<u8>>; 2],
}

/// A file in a manifest. What it may inherit is filled in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    pub sequence: i64,
    pub content: Content,
    pub path: String,
    pub format: String,
    pub spec_id: i32,
    pub partition: PartitionValues,
    pub rows: i64,
    pub size_bytes: i64,
    pub metrics: BTreeMap<FieldId, Metrics>,
    pub equality_ids: Vec<FieldId>,
    pub first_row_id: Option<i64>,
    /// The one data file that its positions are of.
    pub referenced: Option<String>,
    /// The offset and the length of a deletion vector.
    pub blob: Option<(i64, i64)>,
    pub is_encrypted: bool,
}

/// The names and ids of the maps of metrics: each, its keys and its values.
const COUNTS: [(&str, [u32; 3]); 3] = [
    ("value_counts", [109, 119, 120]),
    ("null_value_counts", [110, 121, 122]),
    ("nan_value_counts", [137, 138, 139]),
];
const BOUNDS: [(&str, [u32; 3]); 2] = [("lower_bounds", [125, 126, 127]), ("upper_bounds", [128, 129, 130])];
/// By number.
const STATUS_NAMES: [&str; 3] = ["existing", "added", "deleted"];
