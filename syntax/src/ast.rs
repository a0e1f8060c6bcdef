//! Statements, parsed.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Field, Transform};
use lakebed_table::{Alteration, KeyMode};
use lakebed_txlog::{AssetType, ExternalTable, Kind, Object};
use serde::{Deserialize, Serialize};
use sqlparser::ast::{Expr, Ident, Query, SelectItem, TableFactor, TableVersion, TableWithJoins, With};

use crate::{
    Administration, CopyIn, CopyOut, EntityKind, EntityName, FileClause, Grant, GrantFilter, GrantObject,
    Grantee, ModelChange, ModelVersionName,
};

/// The parts of a dotted name, as written.
pub type Path = Vec<String>;
pub type Properties = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    Model,
    Sync,
    Task,
    QualityRule,
    Alert,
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
            "model",
            "sync",
            "task",
            "quality rule",
            "alert",
        ][self as usize]
    }

    /// The noun with its article.
    pub fn described(self) -> String {
        format!(
            "{} {}",
            if matches!(self, Self::ExternalTable | Self::Alert) { "an" } else { "a" },
            self.noun()
        )
    }

    /// Whether it is a task, a quality rule or an alert.
    pub fn is_job(self) -> bool {
        matches!(self, Self::Task | Self::QualityRule | Self::Alert)
    }

    /// The narrowest kind that `object` is of.
    pub fn of(object: &Object) -> Self {
        match &object.kind {
            Kind::Catalog | Kind::ExternalCatalog => Self::Catalog,
            Kind::Schema => Self::Schema,
            Kind::Table(table) => match &table.derivation {
                None => Self::Table,
                Some(derivation) if derivation.is_view => Self::MaterializedView,
                Some(_) => Self::DynamicTable,
            },
            Kind::View(_) => Self::View,
            Kind::Stream(_) => Self::Stream,
            Kind::ExternalTable(_) => Self::ExternalTable,
            Kind::Volume { .. } => Self::Volume,
            Kind::Pipe(_) => Self::Pipe,
            Kind::Model(_) => Self::Model,
            Kind::Sync(_) => Self::Sync,
            Kind::Task(_) => Self::Task,
            Kind::QualityRule(_) => Self::QualityRule,
            Kind::Alert(_) => Self::Alert,
        }
    }

    /// Whether `object` is one. Derived and external tables are tables too.
    pub fn holds(self, object: &Object) -> bool {
        Self::of(object) == self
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
    Summarize(Box<Query>),
    /// A change of rows after WITH.
    With(Box<With>, Box<Statement>),
    /// A change of rows before RETURNING.
    Returning(Box<Statement>, Vec<SelectItem>),
    Create(Create),
    CreateFunction {
        name: Path,
        if_exists: IfExists,
        /// The text from its parameters on.
        sql: String,
    },
    DropFunction {
        name: Path,
        if_exists: bool,
    },
    /// Exchanges the names of two tables.
    Swap([Path; 2]),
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
    Branch(BranchStatement),
    ExecuteTask {
        name: Path,
        execution: crate::Execution,
    },
    CheckTable {
        table: Path,
        version: Option<Box<TableVersion>>,
    },
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Release(String),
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
    AlterModel {
        name: Path,
        if_exists: bool,
        change: ModelChange,
    },
    GetModel {
        name: Path,
        version: ModelVersionName,
        to: Box<FileClause>,
        overwrites: bool,
    },
    Administer(Administration),
    Grant(Grant),
    SetOwner {
        object: GrantObject,
        if_exists: bool,
        owner: Grantee,
    },
    SetAuthorization(String),
    UseWorkspace(String),
    UseVcluster(String),
    UseBranch(String),
    CancelJob(String),
    CancelAllJobs {
        cluster: EntityName,
        if_exists: bool,
    },
    /// Sets the prices of the bill.
    AlterAccount(Properties),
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

impl Statement {
    /// The table whose rows it changes, and what it calls that table, if it is such a statement.
    pub fn target(&self) -> Option<(&Path, Option<&Ident>)> {
        let target = match self {
            Self::With(_, change) | Self::Returning(change, _) => return change.target(),
            Self::Insert(insert) => return Some((&insert.table, insert.alias.as_ref())),
            Self::Truncate { table, .. } => return Some((table, None)),
            Self::Update { target, .. } | Self::Delete { target, .. } => target,
            Self::Merge(merge) => &merge.target,
            _ => return None,
        };
        Some((&target.table, target.alias.as_ref()))
    }
}

#[derive(Debug)]
pub enum BranchStatement {
    Create {
        name: String,
        if_not_exists: bool,
        scope: Option<(ObjectKind, Path)>,
        version: Option<Box<TableVersion>>,
    },
    Merge {
        name: String,
        on_conflict: lakebed_table::OnConflict,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
}

#[derive(Debug)]
pub struct Create {
    pub name: Path,
    pub if_exists: IfExists,
    pub is_temporary: bool,
    pub comment: Option<String>,
    pub properties: Properties,
    /// The connection through which an external catalog, table or volume is reached, or an alert is sent.
    pub connection: Option<String>,
    pub definition: Definition,
}

#[derive(Debug)]
pub enum Definition {
    Catalog(Option<AssetType>),
    ExternalCatalog,
    Schema,
    /// With the provider, the share, and the provider's schema.
    SharedSchema(Path),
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
    Model,
    Sync(crate::SyncClauses),
    Adopted(crate::Adopted),
    Task(crate::TaskClauses),
    QualityRule(crate::RuleClauses),
    Alert(crate::AlertClauses),
}

impl Definition {
    /// The kind of object that it defines.
    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Catalog(_) | Self::ExternalCatalog => ObjectKind::Catalog,
            Self::Schema | Self::SharedSchema(_) => ObjectKind::Schema,
            Self::Table(_) | Self::Clone(..) | Self::Adopted(_) => ObjectKind::Table,
            Self::View { .. } => ObjectKind::View,
            Self::Stream(..) => ObjectKind::Stream,
            Self::Derived(_, Refreshing { is_view: true, .. }) => ObjectKind::MaterializedView,
            Self::Derived(..) => ObjectKind::DynamicTable,
            Self::External(_) => ObjectKind::ExternalTable,
            Self::Volume(_) => ObjectKind::Volume,
            Self::Pipe(_) => ObjectKind::Pipe,
            Self::Model => ObjectKind::Model,
            Self::Sync(_) => ObjectKind::Sync,
            Self::Task(_) => ObjectKind::Task,
            Self::QualityRule(_) => ObjectKind::QualityRule,
            Self::Alert(_) => ObjectKind::Alert,
        }
    }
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
    pub checks: Vec<CheckClause>,
    pub query: Option<Box<Query>>,
    /// Whether the query gives only the columns, as WITH NO DATA says.
    pub takes_no_rows: bool,
}

/// `[CONSTRAINT name] CHECK (sql)`.
#[derive(Clone, Debug)]
pub struct CheckClause {
    pub name: Option<String>,
    pub sql: String,
}

#[derive(Debug)]
pub enum Upkeep {
    Optimize { table: Path, filter: Option<Box<Expr>>, zorder: Vec<String> },
    Vacuum { table: Option<Path>, is_dry: bool },
    Maintain(Option<Path>),
    Export(Path),
    Backup { target: String, connection: Option<String>, keep: Option<std::num::NonZeroUsize> },
}

/// `PARTITION (field [= value], …)`.
pub type PartitionClause = Vec<((String, Transform), Option<Expr>)>;

#[derive(Debug)]
pub enum TableChange {
    /// `then` has what its other clauses ask for, once the column is there.
    AddColumn {
        parent: Path,
        field: Field,
        if_not_exists: bool,
        then: Vec<Self>,
    },
    DropColumn {
        path: Path,
        if_exists: bool,
    },
    SetDefault(Path, Option<String>),
    /// COMMENT ON COLUMN, which a view takes too.
    SetComment(String, Option<String>),
    AddCheck(CheckClause),
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    DropPartitionField((String, Transform)),
    DropPartition(PartitionClause),
    CreateTag {
        name: String,
        version: Option<Box<TableVersion>>,
        if_not_exists: bool,
    },
    DropTag {
        name: String,
        if_exists: bool,
    },
    Other(Alteration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertMode {
    Append,
    Overwrite,
    Upsert,
    /// Like an upsert, but the columns that are left out get their defaults.
    Replace,
}

#[derive(Debug)]
pub struct Insert {
    pub mode: InsertMode,
    pub table: Path,
    pub partition: PartitionClause,
    pub columns: Vec<String>,
    /// Whether the source's columns go to those of their names.
    pub is_by_name: bool,
    /// The condition of the rows that the new ones take the place of.
    pub replaced: Option<Box<Expr>>,
    /// None for DEFAULT VALUES.
    pub source: Option<Box<Query>>,
    /// What the statement calls the table.
    pub alias: Option<Ident>,
    pub on_conflict: Option<Box<OnConflict>>,
}

/// What INSERT does with a row whose primary key is taken.
#[derive(Debug, Default)]
pub struct OnConflict {
    /// The columns of that key, if the statement names them.
    pub key: Vec<String>,
    /// None if the row is left out. The values call the new row by [`Self::NEW_ROW`].
    pub assignments: Option<Assignments>,
    pub condition: Option<Expr>,
}

impl OnConflict {
    pub const NEW_ROW: &str = "excluded";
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
    /// Whether the table gets the columns that it lacks.
    pub evolves_schema: bool,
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
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    SetComment(Option<String>),
    Suspend(bool),
    SetInterval(i64),
    AllowRewrite(bool),
    /// Makes a sync copy all its tables again.
    Restart,
    SetJobOptions(Vec<crate::JobOption>),
}

#[derive(Debug)]
pub enum Show {
    Branches,
    Objects {
        kind: ObjectKind,
        within: Option<Path>,
        like: Option<String>,
    },
    Create(ObjectKind, Path),
    Columns {
        name: Path,
        extended: bool,
    },
    Container(ObjectKind, Path),
    History(Path),
    Partitions(Path),
    Indexes(Path),
    Tags(Path),
    TablesHistory {
        within: Option<Path>,
        like: Option<String>,
    },
    Properties(Path),
    Refreshes {
        filter: Option<Box<Expr>>,
        limit: Option<u32>,
    },
    Files(Box<FileClause>),
    /// The columns of a query.
    Query(Box<Query>),
    Functions {
        like: Option<String>,
    },
    CreateFunction(Path),
    /// Those of a model.
    Versions(Path),
    Entities {
        kind: EntityKind,
        /// The user of the tokens, or the workspace of the roles.
        scope: Option<String>,
        like: Option<String>,
    },
    Entity(EntityName),
    Grants {
        filter: GrantFilter,
        workspace: Option<String>,
    },
    Jobs {
        cluster: Option<String>,
    },
    Bill,
    DataTypes,
    Settings,
}
