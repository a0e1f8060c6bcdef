//! Commit records: the transactions of the log, and their actions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use lakebed_format::{DataFile, Error, FieldId, FileId, Id, Result, Sketch};
use serde::{Deserialize, Serialize};

use crate::frame;
use crate::{Object, ObjectId};

/// The features beyond the base format that this release implements.
const KNOWN_FEATURES: [&str; 0] = [];

/// The number of a transaction. A new lake is at version 0, and each commit adds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(pub u64);

impl Version {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The identity of a row within its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub u64);

/// One step of a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Adds an object to the catalog.
    Create(Object),
    /// Replaces the entry of the object with this id.
    Alter(Object),
    /// Takes an object that holds no others out of the catalog.
    Drop(ObjectId),
    /// Adds files to a table. Their rows get the next row ids, in order.
    AddFiles {
        /// The table.
        table: ObjectId,
        /// The files, which are durable.
        files: Vec<DataFile>,
        /// The distinct values in them.
        sketches: BTreeMap<FieldId, Sketch>,
    },
    /// Takes live files out of a table.
    RemoveFiles {
        /// The table.
        table: ObjectId,
        /// The files.
        files: Vec<RemovedFile>,
    },
}

/// What the totals of a table lose with a file, so that replay need not look for its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedFile {
    /// The file.
    pub id: FileId,
    /// Its rows.
    pub rows: u64,
    /// Its length.
    pub size_bytes: u64,
}

/// What an implementation must know to read the lake, and to write it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub reader: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub writer: BTreeSet<String>,
}

impl Features {
    pub fn check_readable(&self) -> Result<()> {
        check_known(&self.reader, "reading")
    }

    pub fn check_writable(&self) -> Result<()> {
        check_known(&self.writer, "writing")
    }
}

fn check_known(features: &BTreeSet<String>, use_of_lake: &str) -> Result<()> {
    match features.iter().find(|feature| !KNOWN_FEATURES.contains(&feature.as_str())) {
        Some(feature) => Err(Error::new(
            lakebed_format::ErrorKind::Unsupported,
            format!("{use_of_lake} this lake needs the feature {feature}; upgrade Lakebed"),
        )),
        None => Ok(()),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Transaction {
    pub id: Id,
    pub version: Version,
    pub time_micros: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub operation: String,
    pub features: Features,
    pub actions: Vec<Action>,
}

/// One file of the log: transactions with consecutive versions. It is named for the first.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub transactions: Vec<Transaction>,
}

/// The part of a transaction or a checkpoint that every future release keeps readable.
#[derive(Deserialize)]
pub(crate) struct Needs {
    pub features: Features,
}

impl Record {
    pub fn parse(body: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            transactions: Vec<Needs>,
        }
        // An action that we cannot parse comes with a feature that says why.
        frame::from_json(body).or_else(|error| {
            frame::from_json::<Outline>(body)?
                .transactions
                .iter()
                .try_for_each(|needs| needs.features.check_readable())?;
            Err(error)
        })
    }
}
