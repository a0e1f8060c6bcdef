//! Statements, parsed.

use datafusion_sql::sqlparser::ast::Query;
use lakebed_format::{Field, Transform};

/// The parts of a dotted name, as written.
pub(crate) type Path = Vec<String>;
pub(crate) type Properties = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Catalog,
    Schema,
    Table,
    View,
}

impl ObjectKind {
    /// The parts of a full name.
    pub fn levels(self) -> usize {
        match self {
            Self::Catalog => 1,
            Self::Schema => 2,
            Self::Table | Self::View => 3,
        }
    }

    pub fn noun(self) -> &'static str {
        ["catalog", "schema", "table", "view"][self as usize]
    }
}

/// What CREATE does about an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfExists {
    Fail,
    Skip,
    Replace,
}

#[derive(Debug)]
pub(crate) enum Statement {
    Query(Box<Query>),
    Explain { analyze: bool, query: Box<Query> },
    Create(Create),
    Drop { kind: ObjectKind, names: Vec<Path>, if_exists: bool, cascade: bool },
    Alter { kind: ObjectKind, name: Path, if_exists: bool, change: Change },
    Insert { table: Path, columns: Vec<String>, source: Box<Query> },
    Copy { table: Path, pattern: String, format: Option<String>, options: Properties },
    Use { kind: Option<ObjectKind>, name: Path },
    Set { name: String, value: String },
    Show(Show),
}

#[derive(Debug)]
pub(crate) struct Create {
    pub name: Path,
    pub if_exists: IfExists,
    pub comment: Option<String>,
    pub properties: Properties,
    pub definition: Definition,
}

#[derive(Debug)]
pub(crate) enum Definition {
    Catalog,
    Schema,
    Table(TableClauses),
    View { columns: Vec<String>, query: Box<Query>, sql: String },
}

#[derive(Debug, Default)]
pub(crate) struct TableClauses {
    pub columns: Vec<Field>,
    pub like: Option<Path>,
    pub partitions: Vec<(String, Transform)>,
    pub cluster: Vec<String>,
    pub buckets: Option<u32>,
    /// Each column, and whether it descends.
    pub sort: Vec<(String, bool)>,
    pub query: Option<Box<Query>>,
}

#[derive(Debug)]
pub(crate) enum Change {
    Rename(Path),
    SetProperties(Properties),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    SetComment(String),
}

#[derive(Debug)]
pub(crate) enum Show {
    Objects { kind: ObjectKind, within: Option<Path>, like: Option<String> },
    Create(ObjectKind, Path),
    Columns { name: Path, extended: bool },
    Container(ObjectKind, Path),
    History(Path),
    Partitions(Path),
    Properties(Path),
    DataTypes,
    Settings,
}
