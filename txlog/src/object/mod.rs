//! The entries of the catalog.

pub(crate) mod consumer;
pub(crate) mod intake;
pub(crate) mod job;
pub(crate) mod model;
pub(crate) mod sync;

use std::collections::BTreeMap;

use lakebed_format::{
    Error, FieldId, Generated, PartitionSpec, Result, Schema, SortField, SpecId, same_name,
};
use serde::{Deserialize, Deserializer, Serialize};

use crate::ids::ObjectId;

/// The name of a new lake's catalog, and of the first schema of every catalog.
pub const DEFAULT_NAME: &str = "default";

/// A catalog, a schema, or something in a schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Its identity.
    pub id: ObjectId,
    /// What holds it; nothing holds a catalog.
    pub parent: Option<ObjectId>,
    /// Unique within the parent, letter case aside.
    pub name: String,
    /// The user who created it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A description for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// Settings, and whatever else its users note.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// How other engines have written what the lake keeps in a form of its own, such as the name of a tag.
    /// The keys are those of [`Spelling`]. Only Iceberg exports and the Iceberg catalog use them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub spellings: BTreeMap<String, String>,
    /// The id of the catalog under whose prefix a table keeps its files. A catalog with a prefix has its own id here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<ObjectId>,
    /// The only kind of asset that a catalog may hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asset_type: Option<AssetType>,
    /// What it is.
    pub kind: Kind,
}

/// A kind of asset, to which a catalog can be limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AssetType {
    /// Tables of every kind, views, streams, pipes, syncs, tasks, quality rules and alerts.
    Table,
    /// Volumes.
    Volume,
    /// Models.
    Model,
}

impl AssetType {
    /// The word for it after `CREATE CATALOG … TYPE`.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Table => "TABLE",
            Self::Volume => "VOLUME",
            Self::Model => "MODEL",
        }
    }
}

/// The folder, within a lake, of the tables that have `prefix`.
pub fn tables_folder(prefix: Option<ObjectId>) -> String {
    prefix.map_or_else(|| "tables".to_owned(), |catalog| format!("catalogs/{}/tables", catalog.0))
}

/// Something that another engine may write otherwise than the lake does.
#[derive(Clone, Copy, Debug)]
pub enum Spelling<'a> {
    /// The key of a property, in any letter case.
    Property(&'a str),
    /// The name of a tag, in any letter case.
    Tag(&'a str),
    /// The name of a partition field.
    PartitionField(FieldId),
    /// Where NULL comes in the order by a column.
    NullOrder(FieldId),
}

impl Spelling<'_> {
    fn key(self) -> String {
        match self {
            Self::Property(key) => format!("property:{}", key.to_lowercase()),
            Self::Tag(name) => format!("tag:{}", name.to_lowercase()),
            Self::PartitionField(id) => format!("partition:{}", id.0),
            Self::NullOrder(id) => format!("nulls:{}", id.0),
        }
    }
}

impl Object {
    /// How another engine has written `what`, if that differs from the lake's form.
    pub fn spelling(&self, what: Spelling<'_>) -> Option<&str> {
        self.spellings.get(&what.key()).map(String::as_str)
    }

    /// Notes how another engine writes `what`, or with `None` forgets it.
    pub fn set_spelling(&mut self, what: Spelling<'_>, written: Option<&str>) {
        match written {
            Some(written) => self.spellings.insert(what.key(), written.to_owned()),
            None => self.spellings.remove(&what.key()),
        };
    }

    /// Its properties, under the keys that other engines know them by.
    pub fn spelled_properties(&self) -> BTreeMap<String, String> {
        let spelled = |key: &String| self.spelling(Spelling::Property(key)).unwrap_or(key).to_owned();
        self.properties.iter().map(|(key, value)| (spelled(key), value.clone())).collect()
    }
}

/// What an [`Object`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It holds schemas.
    Catalog,
    /// A catalog whose schemas are elsewhere. Its properties say where.
    ExternalCatalog,
    /// It holds all that follows.
    Schema,
    /// It holds rows. A derived one also holds the tables in which its refreshes keep their state.
    Table(#[serde(deserialize_with = "TableDefinition::read")] TableDefinition),
    /// A named query.
    View(ViewDefinition),
    /// An offset in the changes of a table.
    Stream(crate::StreamDefinition),
    /// Files elsewhere.
    ExternalTable(crate::ExternalTable),
    /// A folder of files. One of a lake holds the tables that have the files of all those without a location.
    Volume {
        /// An absolute path or a URL.
        location: Option<String>,
    },
    /// It loads a table, and holds the tables in which it keeps its state.
    Pipe(Box<crate::PipeDefinition>),
    /// Numbered versions of some files.
    Model(crate::ModelDefinition),
    /// It keeps tables equal to those of an external catalog, and holds the tables in which it keeps its state.
    Sync(Box<crate::SyncDefinition>),
    /// Statements or a script that run unattended.
    Task(Box<crate::TaskDefinition>),
    /// Something that the rows of a table should meet.
    QualityRule(Box<crate::RuleDefinition>),
    /// It sends a message when something starts to fail, and when it recovers.
    Alert(Box<crate::AlertDefinition>),
}

/// The shape of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// The columns.
    pub schema: Schema,
    /// The greatest field id that the table has ever had.
    pub last_field_id: FieldId,
    /// Every partitioning that a file may have. New files get the last.
    pub specs: Vec<PartitionSpec>,
    /// The order of the rows in new files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sort: Vec<SortField>,
    /// The primary key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<PrimaryKey>,
    /// The Bloom filters of new files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bloom_filters: Vec<BloomFilter>,
    /// The conditions that its rows meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<lakebed_format::Check>,
    /// Versions of the table by their names, which are in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, crate::Version>,
    /// The query whose result it is. Only a refresh then changes its rows and columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub derivation: Option<Box<crate::Derivation>>,
}

/// The columns by which rows are found and replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrimaryKey {
    /// They are flat and hold no NULL.
    pub fields: Vec<FieldId>,
    /// Whether every write keeps the keys unique, or only upserts do.
    pub is_enforced: bool,
}

/// A named Bloom filter on one column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BloomFilter {
    /// Unique within the table, letter case aside.
    pub name: String,
    /// The column.
    pub field: FieldId,
}

/// A view's query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewDefinition {
    /// Its text.
    pub sql: String,
    /// The catalog and the schema in which its unqualified names are looked up.
    pub context: [String; 2],
    /// The names of its columns.
    pub columns: Vec<String>,
    /// Whether those are the query's own names, which it must then keep giving.
    pub is_named_by_query: bool,
}

impl ViewDefinition {
    /// Whether a run of the query that gives the columns `names` gives those of the view.
    pub fn has_columns(&self, names: &[String]) -> bool {
        let is_same = |(now, then): (&String, &String)| !self.is_named_by_query || same_name(now, then);
        names.len() == self.columns.len() && names.iter().zip(&self.columns).all(is_same)
    }
}

impl Object {
    /// An object with no owner, comment or properties.
    pub fn new(id: ObjectId, parent: Option<ObjectId>, name: &str, kind: Kind) -> Self {
        Self {
            id,
            parent,
            name: name.to_owned(),
            owner: None,
            comment: None,
            spellings: BTreeMap::new(),
            properties: BTreeMap::new(),
            prefix: None,
            asset_type: None,
            kind,
        }
    }

    /// The folder of a table's files, within the lake.
    pub fn folder(&self) -> String {
        format!("{}/{}", tables_folder(self.prefix), self.id.0)
    }

    /// Refuses an asset that this catalog may not hold.
    pub fn check_holds(&self, asset: AssetType, described: &str) -> Result<()> {
        match self.asset_type {
            Some(own) if own != asset => Err(Error::invalid(format!(
                "catalog {} is of TYPE {}, so it cannot hold {described}",
                self.name,
                own.keyword()
            ))),
            _ => Ok(()),
        }
    }

    /// Its definition, if it is a table.
    pub fn as_table(&self) -> Option<&TableDefinition> {
        if let Kind::Table(table) = &self.kind { Some(table) } else { None }
    }
}

impl Kind {
    /// The word for it.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Catalog | Self::ExternalCatalog => "catalog",
            Self::Schema => "schema",
            Self::Table(table) => match &table.derivation {
                None => "table",
                Some(derivation) if derivation.is_view => "materialized view",
                Some(_) => "dynamic table",
            },
            Self::Stream(_) => "stream",
            Self::View(_) => "view",
            Self::ExternalTable(_) => "external table",
            Self::Volume { .. } => "volume",
            Self::Pipe(_) => "pipe",
            Self::Model(_) => "model",
            Self::Sync(_) => "sync",
            Self::Task(_) => "task",
            Self::QualityRule(_) => "quality rule",
            Self::Alert(_) => "alert",
        }
    }

    /// The kind of asset that it is, unless it is a catalog or a schema.
    pub fn asset_type(&self) -> Option<AssetType> {
        match self {
            Self::Catalog | Self::ExternalCatalog | Self::Schema => None,
            Self::Table(_)
            | Self::View(_)
            | Self::Stream(_)
            | Self::ExternalTable(_)
            | Self::Pipe(_)
            | Self::Sync(_)
            | Self::Task(_)
            | Self::QualityRule(_)
            | Self::Alert(_) => Some(AssetType::Table),
            Self::Volume { .. } => Some(AssetType::Volume),
            Self::Model(_) => Some(AssetType::Model),
        }
    }

    /// The word with its article.
    pub fn described(&self) -> String {
        format!(
            "{} {}",
            if matches!(self, Self::ExternalTable(_) | Self::Alert(_)) { "an" } else { "a" },
            self.noun()
        )
    }

    /// Whether lists of tables have it.
    pub fn is_table_or_view(&self) -> bool {
        matches!(self, Self::Table(_) | Self::View(_) | Self::ExternalTable(_))
    }

    /// Whether it may hold hidden tables, which go with it.
    pub fn holds_state(&self) -> bool {
        matches!(self, Self::Volume { .. } | Self::Pipe(_) | Self::Sync(_))
            || matches!(self, Self::Table(table) if table.derivation.is_some())
    }
}

impl TableDefinition {
    /// Refuses a shape that the code for keys, partitions and new fields cannot work with.
    pub(crate) fn check(&self) -> Result<()> {
        let is_flat =
            |id: &FieldId| self.schema.field_of(*id).is_ok_and(|field| !field.data_type.is_nested());
        let partition_fields = || self.specs.iter().flat_map(PartitionSpec::all_fields);
        let mut ids =
            partition_fields().map(|field| field.id).chain([self.last_field_id, self.schema.last_id()]);
        let problem = if self.schema.fields().is_empty() {
            "a table needs a column"
        } else if self
            .key
            .as_ref()
            .is_some_and(|key| key.fields.is_empty() || !key.fields.iter().all(is_flat))
        {
            "a primary key needs columns of the table that are not nested"
        } else if partition_fields().any(|field| field.sources.is_empty()) {
            "a partition field needs a source"
        } else if self.schema.fields().iter().any(|field| match field.generated.as_deref() {
            Some(Generated::Identity(identity)) => {
                identity.step == 0 || !field.data_type.to_arrow().is_integer()
            }
            _ => false,
        }) {
            "an identity needs a column of integers, and a step that is not 0"
        } else if ids.any(|id| i32::try_from(id.0).is_err()) {
            "a field id is out of range"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    /// Whether a writer must know the feature `constraints`.
    pub(crate) fn has_constraints(&self) -> bool {
        let mut fields = self.schema.fields().iter();
        !self.checks.is_empty() || fields.any(|field| field.refuses_new_nulls || field.generated.is_some())
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = Self::deserialize(deserializer)?;
        table.check().map(|()| table).map_err(serde::de::Error::custom)
    }

    /// The partitioning of new files.
    pub fn current_spec(&self) -> Result<&PartitionSpec> {
        self.specs.last().ok_or_else(|| Error::corrupt("a table has no partition spec"))
    }

    /// The partitioning of a file.
    pub fn spec(&self, id: SpecId) -> Result<&PartitionSpec> {
        static TOMBSTONES: PartitionSpec =
            PartitionSpec { id: SpecId::TOMBSTONES, fields: Vec::new(), buckets: None };
        self.specs
            .iter()
            .chain([&TOMBSTONES])
            .find(|spec| spec.id == id)
            .ok_or_else(|| Error::corrupt(format!("the table has no partition spec {}", id.0)))
    }
}
