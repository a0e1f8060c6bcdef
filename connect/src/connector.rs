//! What Lakebed asks of a system whose tables it reads.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};

use arrow::datatypes::DataType;
use lakebed_format::{Error, Field, FieldId, Predicate, Result, Schema, lock};
use lakebed_iceberg::read::{AsOf, IcebergTable};
use lakebed_query::{Context, FileSet, Plan};

use crate::changes::{ChangeSource, Description};

/// A system with tables in databases. The levels of a nested database are joined by dots.
pub trait Connector: Send + Sync {
    /// The names of its databases.
    fn databases(&self) -> Result<Vec<String>>;

    /// Some of those names, among which are all that equal `name` but for letter case.
    fn databases_near(&self, _name: &str) -> Result<Vec<String>> {
        self.databases()
    }

    /// The database that is meant where a user names none.
    fn default_database(&self) -> Option<String> {
        None
    }

    /// The names of the tables in a database.
    fn tables(&self, database: &str) -> Result<Vec<String>>;

    /// Those of them that hold rows of their own, and are not views or partitions of another.
    fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        self.tables(database)
    }

    /// A table as it is now.
    fn table(&self, database: &str, name: &str) -> Result<Opened>;

    /// Whether [`table`](Self::table) may be asked for names that no listing gave.
    fn takes_any_name(&self) -> bool {
        false
    }

    /// The databases and tables that the system's own log of events has named since the last call. The empty path
    /// stands for all of them.
    fn changed_paths(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Names for the transactions that are open now, and so may yet commit rows that they wrote earlier.
    fn open_transactions(&self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// The changes of a database, if the system keeps a log of them. `follower` is a name of letters, digits and
    /// underscores for whoever follows it.
    fn changes(&self, _database: &str, _follower: &str) -> Option<Box<dyn ChangeSource>> {
        None
    }
}

/// A table that a connector has opened.
#[derive(Clone)]
pub enum Opened {
    /// An Iceberg table.
    Iceberg(Box<IcebergTable>),
    /// Any other.
    Remote(Arc<dyn RemoteTable>),
}

/// A table of another system.
pub trait RemoteTable: Send + Sync {
    /// What EXPLAIN calls it.
    fn name(&self) -> String;

    /// Its columns.
    fn schema(&self) -> &Schema;

    /// Why a column cannot be read, if its type is one that Lakebed lacks.
    fn refusal(&self, column: FieldId) -> Option<&Error>;

    /// About how many rows it has, if the source says.
    fn estimated_rows(&self) -> Option<u64>;

    /// The columns of its primary key, if it has one.
    fn primary_key(&self) -> Vec<String> {
        Vec::new()
    }

    /// What the source says of it, if that is a SQL database.
    fn description(&self) -> Option<&Description> {
        None
    }

    /// The columns by whose values its files are divided.
    fn partition_columns(&self) -> Vec<String> {
        Vec::new()
    }

    /// The same table at an earlier version.
    fn at(&self, _as_of: AsOf<'_>) -> Result<Arc<dyn RemoteTable>> {
        Err(Error::unsupported(format!("time travel in {}", self.name())))
    }

    /// Plans a scan. It gives at least the rows that the request asks for.
    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)>;
}

/// What a scan needs of a table.
pub struct Request<'a> {
    /// The positions of the columns.
    pub columns: &'a [usize],
    /// It accepts all rows that are needed. The caller filters the rows again.
    pub predicate: &'a Predicate,
    /// How many of the rows that the predicate accepts are enough, if any of them will do.
    pub limit: Option<usize>,
    /// The statement's threads and memory.
    pub context: &'a Context,
    /// What the scans of the statement share.
    pub snapshots: &'a Snapshots,
}

/// How the rows of a scan are got. A scan also gives a sentence on what it sends to the source or leaves out.
pub enum Reading {
    /// From Parquet files, by our own scan.
    Files(FileSet),
    /// From an operator that gives the requested columns.
    Rows(Plan),
}

/// The states of sources that the scans of one statement have agreed to read. Each lasts as long as its scans.
#[derive(Default)]
pub struct Snapshots(Mutex<HashMap<usize, Weak<dyn Any + Send + Sync>>>);

impl Snapshots {
    /// The snapshot of `source`, which `make` gives for its first scan.
    pub(crate) fn of<S, T: Any + Send + Sync>(&self, source: &Arc<S>, make: impl FnOnce() -> T) -> Arc<T> {
        let (mut known, address) = (lock(&self.0), Arc::as_ptr(source).addr());
        let found = known.get(&address).and_then(|snapshot| snapshot.upgrade()?.downcast().ok());
        found.unwrap_or_else(|| {
            let snapshot = Arc::new(make());
            known.insert(address, Arc::downgrade(&snapshot) as Weak<T>);
            snapshot
        })
    }
}

impl Request<'_> {
    /// The requested columns of `schema`.
    pub fn fields(&self, schema: &Schema) -> Vec<Field> {
        self.columns.iter().map(|position| schema.fields()[*position].clone()).collect()
    }
}

pub(crate) fn arrow_types(fields: &[Field]) -> Vec<DataType> {
    fields.iter().map(|field| field.data_type.to_arrow()).collect()
}

impl Reading {
    /// The operator that gives `fields`, which are the requested columns.
    pub fn into_plan(self, fields: &[Field], context: &Context) -> Result<Plan> {
        Ok(match self {
            Self::Rows(plan) => plan,
            Self::Files(files) => Plan::whole_splits(fields, files.splits(&context.resources)?),
        })
    }
}
