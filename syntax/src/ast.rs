//! Statements, parsed.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Field, Transform};
use lakebed_table::{Alteration, KeyMode};
use lakebed_txlog::{ExternalTable, Kind};
use sqlparser::ast::{Expr, Ident, Query, TableFactor, TableVersion, TableWithJoins};

use crate::{CopyIn, CopyOut, FileClause};

/// The parts of a dotted name, as written.
pub type Path = Vec<String>;
pub type Properties = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Catalog,
    Schema,
    Table,
    View,
    Stream,
    DynamicTable,
    MaterializedView,
    ExternalTable,
    Volume,
    Pipe,
}

impl ObjectKind {
    /// The parts of a full name.
    pub fn levels(self) -> usize {
        match self {
            Self::Catalog => 1,
            Self::Schema => 2,
            _ => 3,
        }
    }

    pub fn noun(self) -> &'static str {
        [
            "catalog",
            "schema",
            "table",
            "view",
            "stream",
            "dynamic table",
            "materialized view",
            "external table",
            "volume",
            "pipe",
        ][self as usize]
    }

    /// Whether `object` is one. Derived and external tables are tables too.
    pub fn holds(self, object: &lakebed_txlog::Object) -> bool {
        object.kind.noun() == self.noun()
            || (self == Self::Table && matches!(object.kind, Kind::Table(_) | Kind::ExternalTable(_)))
    }
}

/// What CREATE does about an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Skip,
    Replace,
}

#[derive(Debug)]
pub enum Statement {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        query: Box<Query>,
    },
    Create(Create),
    Drop {
        kind: ObjectKind,
        names: Vec<Path>,
        if_exists: bool,
        cascade: bool,
    },
    Alter {
        kind: ObjectKind,
        name: Path,
        if_exists: bool,
        change: Change,
    },
    AlterTable {
        name: Path,
        if_exists: bool,
        changes: Vec<TableChange>,
    },
    CreateIndex {
        name: String,
        table: Path,
        column: String,
        if_not_exists: bool,
    },
    DropIndex {
        name: Path,
        table: Option<Path>,
        if_exists: bool,
    },
    Insert(Insert),
    Update {
        target: Target,
        assignments: Assignments,
        from: Vec<TableWithJoins>,
        filter: Option<Expr>,
    },
    Delete {
        target: Target,
        using: Vec<TableWithJoins>,
        filter: Option<Expr>,
    },
    Merge(Box<Merge>),
    Truncate {
        table: Path,
        partitions: Vec<PartitionClause>,
    },
    Restore {
        table: Path,
        version: Box<TableVersion>,
    },
    Undrop(Path),
    /// Of a derived table, an external catalog, or something in one.
    Refresh(ObjectKind, Path),
    Upkeep(Upkeep),
    Begin,
    Commit,
    Rollback,
    CopyIn(Box<CopyIn>),
    CopyOut(Box<CopyOut>),
    Put {
        paths: Vec<String>,
        to: Box<FileClause>,
        /// What OVERWRITE says, if it is stated.
        overwrites: Option<bool>,
    },
    Get {
        from: Box<FileClause>,
        path: String,
        overwrites: bool,
    },
    Remove(Box<FileClause>),
    Use {
        kind: Option<ObjectKind>,
        name: Path,
    },
    Set {
        name: String,
        value: String,
    },
    Show(Show),
}

#[derive(Debug)]
pub struct Create {
    pub name: Path,
    pub if_exists: IfExists,
    pub comment: Option<String>,
    pub properties: Properties,
    pub definition: Definition,
}

#[derive(Debug)]
pub enum Definition {
    Catalog {
        is_external: bool,
    },
    Schema,
    Table(TableClauses),
    Clone(Path, Option<Box<TableVersion>>),
    View {
        columns: Vec<String>,
        query: Box<Query>,
        sql: String,
    },
    Stream(Path, Option<Box<TableVersion>>),
    Derived(TableClauses, Refreshing),
    External(ExternalTable),
    /// With its location.
    Volume(Option<String>),
    /// With the text of its COPY.
    Pipe(String),
}

/// The clauses that only a derived table has.
#[derive(Debug, Default)]
pub struct Refreshing {
    pub is_view: bool,
    /// Of columns that are given without types.
    pub names: Vec<String>,
    pub interval_micros: Option<i64>,
    pub forbids_rewrite: bool,
    pub sql: String,
}

#[derive(Debug, Default)]
pub struct TableClauses {
    pub columns: Vec<Field>,
    pub like: Option<Path>,
    pub partitions: Vec<(String, Transform)>,
    pub cluster: Vec<String>,
    pub buckets: Option<u32>,
    /// Each column, and whether it descends.
    pub sort: Vec<(String, bool)>,
    pub key: Option<(Vec<String>, KeyMode)>,
    /// The name and the column of each.
    pub bloom_filters: Vec<(String, String)>,
    pub query: Option<Box<Query>>,
}

#[derive(Debug)]
pub enum Upkeep {
    Optimize { table: Path, filter: Option<Box<Expr>>, zorder: Vec<String> },
    Vacuum { table: Option<Path>, is_dry: bool },
    Maintain(Option<Path>),
    Export(Path),
}

/// `PARTITION (field [= value], …)`.
pub type PartitionClause = Vec<((String, Transform), Option<Expr>)>;

#[derive(Debug)]
pub enum TableChange {
    AddColumn { parent: Path, field: Field, if_not_exists: bool },
    DropColumn { path: Path, if_exists: bool },
    SetDefault(Path, Option<String>),
    DropPartitionField((String, Transform)),
    DropPartition(PartitionClause),
    CreateTag { name: String, version: Option<Box<TableVersion>>, if_not_exists: bool },
    DropTag { name: String, if_exists: bool },
    Other(Alteration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertMode {
    Append,
    Overwrite,
    Upsert,
}

#[derive(Debug)]
pub struct Insert {
    pub mode: InsertMode,
    pub table: Path,
    pub partition: PartitionClause,
    pub columns: Vec<String>,
    pub source: Box<Query>,
}

/// The table whose rows a statement changes.
#[derive(Debug)]
pub struct Target {
    pub table: Path,
    pub alias: Option<Ident>,
}

pub type Assignments = Vec<(Path, Expr)>;

#[derive(Debug)]
pub struct Merge {
    pub target: Target,
    pub source: TableFactor,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
}

/// Which sides of a MERGE have the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sides {
    Both,
    Source,
    Target,
}

#[derive(Debug)]
pub struct MergeClause {
    pub sides: Sides,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

/// `None` stands for `*`.
#[derive(Debug)]
pub enum MergeAction {
    Update(Option<Assignments>),
    Insert(Option<(Vec<String>, Vec<Expr>)>),
    Delete,
    Nothing,
}

#[derive(Debug)]
pub enum Change {
    Rename(Path),
    SetProperties(Properties),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    SetComment(String),
    Suspend(bool),
    SetInterval(i64),
    AllowRewrite(bool),
}

#[derive(Debug)]
pub enum Show {
    Objects { kind: ObjectKind, within: Option<Path>, like: Option<String> },
    Create(ObjectKind, Path),
    Columns { name: Path, extended: bool },
    Container(ObjectKind, Path),
    History(Path),
    Partitions(Path),
    Indexes(Path),
    Tags(Path),
    TablesHistory { within: Option<Path>, like: Option<String> },
    Properties(Path),
    Refreshes { filter: Option<Box<Expr>>, limit: Option<u32> },
    Files(Box<FileClause>),
    DataTypes,
    Settings,
}
