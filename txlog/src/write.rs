//! The action that changes the rows of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use lakebed_format::key::{KeyRun, RunId};
use lakebed_format::{
    DataFile, Error, FieldId, FileId, Location, PartitionValues, Positions, Result, Sketch, SpecId,
    decode_positions, encode_positions, limits,
};
use serde::{Deserialize, Serialize};

use crate::frame::{self, Content};
use crate::{ObjectId, RowId, Version};

/// What a transaction does to the files, the deleted rows and the key index of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    /// The table.
    pub table: ObjectId,
    /// What later commits must know of it to find their conflicts.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub marks: BTreeSet<Mark>,
    /// The state whose files and runs it brings back or shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Files of that state, with the addresses that they had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revive_files: Vec<RevivedFile>,
    /// New files, which are durable or attached. Their rows get the next addresses, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add_files: Vec<Arc<DataFile>>,
    /// The distinct values in them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sketches: BTreeMap<FieldId, Sketch>,
    /// Newly deleted rows of files that keep others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delete_rows: Vec<Deletion>,
    /// Deleted rows that come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undelete_rows: Vec<Deletion>,
    /// Live files that go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_files: Vec<RemovedFile>,
    /// New key runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add_runs: Vec<Arc<KeyRun>>,
    /// Live key runs that go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_runs: Vec<RunId>,
    /// Whether the runs of all earlier versions are given up, as they may be damaged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgets_runs: bool,
    /// The partitions whose rows it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub touches: Vec<Touch>,
    /// The commit of another engine that it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// The Iceberg snapshot that a write was imported from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Its id.
    pub snapshot_id: i64,
    /// What its writer noted in it.
    pub summary: BTreeMap<String, String>,
}

/// A table at a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The table.
    pub table: ObjectId,
    /// The version.
    pub version: Version,
    /// An address above all of its rows'.
    pub next_row_id: RowId,
}

/// A file that a table has had, or that another has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevivedFile {
    /// The file.
    pub file: Arc<DataFile>,
    /// The address of its first row.
    pub first_row_id: RowId,
    /// The version that last changed the rows for which it stores none.
    pub changed: Version,
    /// Its rows, without those that this table had deleted when it last had the file.
    #[serde(deserialize_with = "limits::read::<{ limits::ROWS }, _>")]
    pub rows: u64,
}

/// A write to a partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Touch {
    /// The partition's spec.
    pub spec: SpecId,
    /// Its values, without the bucket.
    pub partition: PartitionValues,
    /// When it was written, unless that is the time of the commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_micros: Option<i64>,
}

/// A kind of write that has a conflict rule of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// It inserts rows because it found none like them, other than by key.
    Merge,
    /// It replaces partitions.
    Overwrite,
    /// It moves rows to other files, and changes none.
    Rewrite,
    /// It deletes rows because they have expired.
    Expiry,
    /// It brings back an earlier version.
    Restore,
}

/// Rows that a write deletes from one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    /// The file.
    pub file: FileId,
    /// Whether that holds tombstones, which are in no totals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tombstones: bool,
    /// The length of `positions` in the attachment.
    size_bytes: u64,
    /// The rows.
    #[serde(skip)]
    pub positions: Arc<Positions>,
}

/// What the totals of a table lose with a file, so that replay need not look for its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedFile {
    /// The file.
    pub id: FileId,
    /// Its rows that were not deleted.
    #[serde(deserialize_with = "limits::read::<{ limits::ROWS }, _>")]
    pub rows: u64,
    /// Its length.
    #[serde(deserialize_with = "limits::read::<{ limits::LENGTH }, _>")]
    pub size_bytes: u64,
    /// Whether it holds tombstones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tombstones: bool,
    /// Whether it came inside a record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inlined: bool,
}

impl Deletion {
    /// Deletes the rows of `file` at `positions`.
    pub fn new(file: &DataFile, mut positions: Positions) -> Self {
        positions.optimize();
        let size_bytes = positions.serialized_size() as u64;
        Self {
            file: file.id,
            is_tombstones: file.is_tombstones(),
            size_bytes,
            positions: Arc::new(positions),
        }
    }
}

impl RemovedFile {
    /// Removes `file`, of which so many rows are live.
    pub fn new(file: &DataFile, rows: u64) -> Self {
        let (is_tombstones, is_inlined) = (file.is_tombstones(), file.location.is_inlined());
        Self { id: file.id, rows, size_bytes: file.size_bytes, is_tombstones, is_inlined }
    }
}

impl Write {
    /// A write that does nothing yet.
    pub fn new(table: ObjectId) -> Self {
        Self {
            table,
            marks: BTreeSet::new(),
            add_files: Vec::new(),
            sketches: BTreeMap::new(),
            delete_rows: Vec::new(),
            remove_files: Vec::new(),
            add_runs: Vec::new(),
            remove_runs: Vec::new(),
            source: None,
            revive_files: Vec::new(),
            undelete_rows: Vec::new(),
            forgets_runs: false,
            touches: Vec::new(),
            origin: None,
        }
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.add_files.is_empty()
            && self.delete_rows.is_empty()
            && self.remove_files.is_empty()
            && self.add_runs.is_empty()
            && self.remove_runs.is_empty()
            && !self.forgets_runs
            && self.origin.is_none()
    }

    /// The places of the files and the runs that it adds.
    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        let files = self.revive_files.iter().map(|revived| &revived.file).chain(&self.add_files);
        files.map(|file| &file.location).chain(self.add_runs.iter().map(|run| &run.location))
    }

    /// The files and the runs that travel with it.
    pub(crate) fn attached(&self) -> impl Iterator<Item = &Bytes> {
        self.locations()
            .filter_map(|location| if let Location::Attached(bytes) = location { Some(bytes) } else { None })
    }

    /// Its part of a record's attachment.
    pub(crate) fn attachment(&self) -> impl Iterator<Item = Bytes> {
        let positions = self
            .delete_rows
            .iter()
            .chain(&self.undelete_rows)
            .map(|deletion| encode_positions(&deletion.positions).into());
        self.attached().cloned().chain(positions)
    }

    /// Takes its part from the start of `attachment`.
    pub(crate) fn take_attachment(&mut self, attachment: &mut Bytes) -> Result<()> {
        let mut take = |size_bytes: u64| match size_bytes <= attachment.len() as u64 {
            true => Ok(attachment.split_to(size_bytes as usize)),
            false => Err(Error::corrupt("its attachment is too short")),
        };
        let files = self
            .revive_files
            .iter_mut()
            .map(|revived| &mut revived.file)
            .chain(&mut self.add_files)
            .map(Arc::make_mut)
            .map(|file| (&mut file.location, file.size_bytes));
        let runs = self.add_runs.iter_mut().map(Arc::make_mut).map(|run| (&mut run.location, run.size_bytes));
        for (location, size_bytes) in files.chain(runs) {
            if let Location::Attached(bytes) = location {
                *bytes = take(size_bytes)?;
            }
        }
        for deletion in self.delete_rows.iter_mut().chain(&mut self.undelete_rows) {
            deletion.positions = Arc::new(decode_positions(&take(deletion.size_bytes)?)?);
        }
        Ok(())
    }

    /// The write and a `note` as one frame, for another process. No lake holds such a frame.
    pub fn to_transfer(&self, note: &impl Serialize) -> Result<Vec<u8>> {
        frame::encode(
            Content::Transfer,
            frame::to_json(&(self, note))?.as_bytes(),
            &self.attachment().collect::<Vec<_>>(),
        )
    }

    /// The inverse of [`to_transfer`](Self::to_transfer).
    pub fn from_transfer<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<(Self, T)> {
        let (body, mut attachment) = frame::decode(Content::Transfer, &Bytes::copy_from_slice(bytes))?;
        let (mut write, note): (Self, T) = frame::from_json(&body)?;
        write.take_attachment(&mut attachment).map(|()| (write, note))
    }
}
