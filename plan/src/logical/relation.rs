//! What a scan can read.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use lakebed_connect::RemoteTable;
use lakebed_files::{ParquetFiles, TextFiles};
use lakebed_format::{Error, lineage};
use lakebed_iceberg::read::IcebergTable;
use lakebed_table::Table;
use lakebed_table::engine::{Feed, RowSet};

/// The rows that a statement may change. It reads them with their addresses and ids.
#[derive(Clone, Default)]
pub enum Candidates {
    /// All rows of the table.
    #[default]
    All,
    /// These rows, which somebody has picked already.
    Only(Arc<RowSet>),
}

/// The columns that the target of a statement has after its own.
pub fn target_columns() -> [lakebed_format::Field; 2] {
    [lineage::ADDRESS, lineage::ROW_ID].map(lineage::field)
}

/// Rows from a system that the planner does not know.
pub trait RowSource: Send + Sync {
    /// Its columns.
    fn fields(&self) -> Vec<lakebed_format::Field>;

    /// The number of its rows, if that is known.
    fn rows(&self) -> Option<u64>;

    /// The operator that gives the columns at `positions`, in the types of `schema`.
    fn plan(&self, schema: SchemaRef, positions: Vec<usize>) -> lakebed_query::Plan;
}

/// Rows that a scan can read.
pub enum Relation {
    /// A table of this lake or of another.
    Table {
        /// The table, at the version that is read.
        table: Box<Table>,
        /// The only buckets to read, if not all.
        buckets: Option<Vec<i64>>,
        /// Set if the statement changes the table.
        target: Option<Candidates>,
    },
    /// The changes of a table.
    Changes(Box<Feed>),
    /// An Iceberg table.
    Iceberg(Box<IcebergTable>),
    /// A table of a database, of Delta or of Hive, or an index.
    Remote(Arc<dyn RemoteTable>),
    /// Parquet files.
    Parquet(ParquetFiles),
    /// CSV or JSON files.
    Text(TextFiles),
    /// The rows of another system.
    Other(Arc<dyn RowSource>),
    /// Evenly spaced integers.
    Range {
        /// The first of them.
        first: i64,
        /// The distance from one to the next.
        step: i64,
        /// How many there are.
        count: u64,
    },
    /// Rows in memory.
    Rows(RecordBatch),
}

/// A relation with the name under which a plan knows it.
pub struct Source {
    /// The rows.
    pub relation: Relation,
    /// Text that two sources share only if they have the same rows. EXPLAIN shows it.
    pub identity: String,
}

/// `data_type` with its instants, at any depth, on the clock of `zone`.
pub fn in_zone(data_type: &DataType, zone: &Arc<str>) -> DataType {
    let part =
        |field: &Arc<Field>| Arc::new((**field).clone().with_data_type(in_zone(field.data_type(), zone)));
    match data_type {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.clone())),
        DataType::List(element) => DataType::List(part(element)),
        DataType::Map(entries, sorted) => DataType::Map(part(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(part).collect()),
        other => other.clone(),
    }
}

impl Relation {
    /// All rows of `table`.
    pub fn table(table: Table) -> Self {
        Self::Table { table: Box::new(table), buckets: None, target: None }
    }

    /// Whether its scan filters rows as it reads them.
    pub fn takes_filters(&self) -> bool {
        matches!(
            self,
            Self::Table { .. } | Self::Iceberg(_) | Self::Remote(_) | Self::Parquet(_) | Self::Text(_)
        )
    }

    /// The columns of its Parquet files, if the fields of their structs can be read by themselves.
    pub fn parquet_schema(&self) -> Option<&lakebed_format::Schema> {
        match self {
            Self::Table { table, target: None, .. } => Some(table.schema()),
            Self::Iceberg(table) => Some(table.schema()),
            Self::Parquet(files) => Some(&files.schema),
            _ => None,
        }
    }

    /// Why the column at `position` cannot be read, if its type is one that Lakebed lacks.
    pub fn refusal(&self, position: usize) -> Option<&Error> {
        match self {
            Self::Iceberg(table) => table.refusal(table.schema().fields().get(position)?.id),
            Self::Remote(table) => table.refusal(table.schema().fields().get(position)?.id),
            Self::Parquet(files) => files.refusal(files.schema.fields().get(position)?.id),
            _ => None,
        }
    }

    /// Its columns, with their instants on the clock of `zone`.
    pub fn fields(&self, zone: &Arc<str>) -> Vec<Field> {
        let fields = match self {
            Self::Table { table, target: None, .. } => table.schema().fields().to_vec(),
            Self::Table { table, target: Some(_), .. } => {
                [table.schema().fields(), &target_columns()].concat()
            }
            Self::Changes(feed) => [feed.schema.fields(), &feed.own_fields()].concat(),
            Self::Iceberg(table) => table.schema().fields().to_vec(),
            Self::Remote(table) => table.schema().fields().to_vec(),
            Self::Parquet(files) => files.schema.fields().to_vec(),
            Self::Text(files) => files.fields.clone(),
            Self::Other(source) => source.fields(),
            Self::Range { .. } => return vec![Field::new("id", DataType::Int64, false)],
            Self::Rows(batch) => {
                return batch.schema().fields().iter().map(|field| (**field).clone()).collect();
            }
        };
        let field = |field: lakebed_format::Field| {
            Field::new(field.name, in_zone(&field.data_type.to_arrow(), zone), field.nullable)
        };
        fields.into_iter().map(field).collect()
    }
}

impl Source {
    /// The table of a lake that it is.
    pub fn table(&self) -> Option<&Table> {
        if let Relation::Table { table, .. } = &self.relation { Some(table) } else { None }
    }
}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}
