//! Commit records: the transactions of the log, and their actions.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use lakebed_format::store::Store;
use lakebed_format::{Error, Id, Result, limits};
use serde::{Deserialize, Serialize};

use crate::anchor::Anchor;
use crate::frame::{self, Content};
use crate::ids::Version;
use crate::layout::record_path;
use crate::{BranchAction, Kind, Object, ObjectId, Vacuum, Write};

/// The features beyond the base format that this release implements.
const KNOWN_FEATURES: [&str; 7] = [CONSTRAINTS, CATALOG_PREFIXES, MODELS, SYNCS, TASKS, BRANCHES, BACKUP];
/// The writer feature of CHECK, SET NOT NULL, generated columns and identities.
const CONSTRAINTS: &str = "constraints";
/// The writer feature of catalogs with a storage prefix or a type.
pub(crate) const CATALOG_PREFIXES: &str = "catalog_prefixes";
/// The reader feature of syncs, which are a kind of object.
const SYNCS: &str = "syncs";
/// The reader feature of tasks, quality rules and alerts, which are kinds of object.
const TASKS: &str = "tasks";
/// The reader feature of models, which are a kind of object.
const MODELS: &str = "models";
/// The reader feature of branches, whose transactions are not the trunk's.
const BRANCHES: &str = "branches";
/// The writer feature of a backup, which nobody commits to.
pub(crate) const BACKUP: &str = "backup";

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
    /// Puts a dropped table back into the catalog.
    Undrop(Object),
    /// Gives up history. It ends its record.
    Vacuum(Vacuum),
    /// Starts or ends a branch.
    Branch(BranchAction),
    /// Changes the rows of a table.
    Write(Box<Write>),
    /// Notes how far an application has come. The transaction is void unless that is further than before.
    Progress {
        /// The application.
        application: String,
        /// The number of its batch.
        sequence: u64,
    },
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
    /// The features that `actions` use.
    fn of(actions: &[Action]) -> Self {
        let named_if = |feature: &str, uses: fn(&Object) -> bool| {
            let is_used = |action: &Action| matches!(action, Action::Create(object) | Action::Alter(object) if uses(object));
            actions.iter().any(is_used).then(|| feature.to_owned())
        };
        let reader = [
            named_if(MODELS, |object| matches!(object.kind, Kind::Model(_))),
            named_if(SYNCS, |object| matches!(object.kind, Kind::Sync(_))),
            named_if(TASKS, |object| object.job_settings().is_some()),
            actions.iter().any(|action| matches!(action, Action::Branch(_))).then(|| BRANCHES.to_owned()),
        ];
        let writer = [
            named_if(CONSTRAINTS, |object| object.as_table().is_some_and(|table| table.has_constraints())),
            named_if(CATALOG_PREFIXES, |object| object.prefix.is_some() || object.asset_type.is_some()),
        ];
        Self {
            reader: reader.into_iter().flatten().collect(),
            writer: writer.into_iter().flatten().collect(),
        }
    }

    pub fn check_readable(&self) -> Result<()> {
        check_known(&self.reader, "reading")
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.writer.contains(BACKUP) {
            return Err(Error::invalid(
                "this is a backup, which can only be read; `lakebed restore` makes a lake from it",
            ));
        }
        check_known(&self.writer, "writing")
    }
}

pub(crate) fn check_time(micros: i64) -> Result<()> {
    limits::check(micros.unsigned_abs(), limits::COUNT).map(drop)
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
    /// The branch that it is on, unless that is the trunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<ObjectId>,
    pub actions: Vec<Action>,
}

/// One file of the log: transactions with consecutive versions. It is named for the first.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The id of the transaction before, so that records of two histories never mix.
    pub follows: Id,
    pub transactions: Vec<Transaction>,
    /// Its file, if it was read from one.
    #[serde(skip)]
    pub anchor: Option<Arc<Anchor>>,
}

/// The part of a transaction or a checkpoint that every future release keeps readable.
#[derive(Deserialize)]
pub(crate) struct Needs {
    pub features: Features,
}

impl Transaction {
    pub fn new(id: Id, version: Version, time_micros: i64, operation: &str, actions: Vec<Action>) -> Self {
        let (operation, features) = (operation.to_owned(), Features::of(&actions));
        Self { id, version, time_micros, user: None, operation, features, branch: None, actions }
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.actions
            .iter()
            .filter_map(|action| if let Action::Write(write) = action { Some(&**write) } else { None })
    }
}

impl Record {
    pub fn new(follows: Id, transactions: Vec<Transaction>) -> Self {
        Self { follows, transactions, anchor: None }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        frame::encode(Content::Record, frame::to_json(self)?.as_bytes(), &self.attachment())
    }

    pub fn attachment(&self) -> Vec<Bytes> {
        self.transactions.iter().flat_map(Transaction::writes).flat_map(Write::attachment).collect()
    }

    /// The record, if it has transactions and their versions count up from `first`.
    pub fn starting_at(self, first: Version) -> Result<Self> {
        let is_in_sequence = !self.transactions.is_empty()
            && self
                .transactions
                .iter()
                .zip(first.0..)
                .all(|(transaction, version)| transaction.version.0 == version);
        if is_in_sequence { Ok(self) } else { Err(Error::corrupt("its versions are out of sequence")) }
    }

    pub fn decode(body: &[u8], mut attachment: Bytes) -> Result<Self> {
        let mut record = Self::parse(body)?;
        for transaction in &mut record.transactions {
            transaction.features.check_readable()?;
            check_time(transaction.time_micros)?;
            for action in &mut transaction.actions {
                if let Action::Write(write) = action {
                    write.take_attachment(&mut attachment)?;
                }
            }
        }
        Ok(record)
    }

    fn parse(body: &[u8]) -> Result<Self> {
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

pub(crate) fn read_record(store: &dyn Store, first: Version) -> Result<Option<Record>> {
    store.read(&record_path(first))?.map(|frame| decode_record(store, first, frame)).transpose()
}

/// The record whose file, named for the version `first`, has the bytes `frame`.
pub(crate) fn decode_record(store: &dyn Store, first: Version, frame: Bytes) -> Result<Record> {
    frame::decode_anchored(store, &record_path(first), Content::Record, frame, |body, attachment, anchor| {
        Record { anchor: Some(Arc::new(anchor)), ..Record::decode(&body, attachment)? }.starting_at(first)
    })
}
