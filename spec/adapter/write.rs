//! The operations of a writer's script.

use std::collections::BTreeMap;

use arrow::array::Scalar;
use lakebed_compaction::Vacuum;
use lakebed_format::Datum;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{
    Alteration, Field, KeyMode, Lake, Literal, Result, Schema, TableOptions, Transaction, Transform, Type,
    Version, col,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::value::{Row, to_array, to_batch};

#[derive(Deserialize)]
pub struct Step {
    #[serde(rename = "in")]
    transaction: Option<String>,
    #[serde(default)]
    table: String,
    #[serde(flatten)]
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Operation {
    Commit,
    Create(Definition),
    Append { rows: Vec<Row> },
    Upsert { rows: Vec<Row> },
    Delete { column: String, values: Vec<Datum> },
    DeleteKeys { columns: Vec<String>, rows: Vec<Row> },
    AddColumn { column: String, r#type: Type, default: Option<Datum> },
    DropColumn { column: String },
    RenameColumn { column: String, to: String },
    WidenColumn { column: String, r#type: Type },
    Drop,
    Undrop,
    Restore { version: Version },
    Tag { version: Version, tag: String },
    Clone { version: Version, to: String },
    Progress { application: String, sequence: u64 },
    Rewrite,
    Vacuum,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    columns: Vec<(String, Type)>,
    key: Option<Vec<String>>,
    partition: Vec<(String, Transform)>,
    buckets: Option<(Vec<String>, u32)>,
    properties: BTreeMap<String, String>,
}

pub struct Writer {
    lake: Lake,
    open: BTreeMap<String, Transaction>,
}

impl Writer {
    pub fn new(lake: Lake) -> Self {
        Self { lake, open: BTreeMap::new() }
    }

    pub fn take(&mut self, Step { transaction: name, table, operation }: Step) -> Result<Value> {
        if let Operation::Vacuum = operation {
            Vacuum::lake(&self.lake).run()?;
            return Ok(json!({"version": self.lake.snapshot()?.version()}));
        }
        let open = name.as_ref().and_then(|name| self.open.remove(name));
        let mut transaction = open.map_or_else(|| self.lake.begin(), Ok)?;
        let stays_open = name.filter(|_| !matches!(operation, Operation::Commit));
        let outcome = apply(&mut transaction, &table, operation);
        match stays_open {
            Some(name) => {
                self.open.insert(name, transaction);
                outcome.map(|()| json!({}))
            }
            None => {
                outcome.and_then(|()| transaction.commit()).map(|after| json!({"version": after.version()}))
            }
        }
    }
}

impl Definition {
    fn into_options(self) -> Result<TableOptions> {
        let schema =
            Schema::new(self.columns.into_iter().map(|(name, data_type)| Field::new(name, data_type)))?;
        let options = TableOptions::new(schema);
        let options =
            self.key.into_iter().fold(options, |options, key| options.primary_key(key, KeyMode::Enforced));
        let options =
            self.partition.into_iter().fold(options, |options, (name, by)| options.partition_by(name, by));
        let options = self
            .buckets
            .into_iter()
            .fold(options, |options, (names, count)| options.cluster_by(names, count));
        Ok(self.properties.into_iter().fold(options, |options, (key, value)| options.property(key, value)))
    }
}

fn literal(value: &Datum, field: &Field) -> Result<Literal> {
    to_array(Some(value), field).map(|array| Scalar::new(array).into())
}

fn apply(transaction: &mut Transaction, name: &str, operation: Operation) -> Result<()> {
    let table = transaction.table(name);
    let whole = |rows: &[Row]| to_batch(&table.clone()?.schema().fields().iter().collect::<Vec<_>>(), rows);
    let mut alter = |alteration| transaction.alter_table(name, alteration).map(drop);
    match operation {
        Operation::Commit | Operation::Vacuum => Ok(()),
        Operation::AddColumn { column, r#type, default } => {
            let field = Field::new(column, r#type);
            let default = default.map(|value| literal(&value, &field)).transpose()?;
            alter(Alteration::add_column(field, default))
        }
        Operation::DropColumn { column } => alter(Alteration::drop_column(&*column)),
        Operation::RenameColumn { column, to } => alter(Alteration::rename_column(&*column, to)),
        Operation::WidenColumn { column, r#type } => alter(Alteration::widen_column(&*column, r#type)),
        Operation::Create(definition) => transaction.create_table(name, definition.into_options()?).map(drop),
        Operation::Append { rows } => transaction.append(name, [whole(&rows)?]).map(drop),
        Operation::Upsert { rows } => transaction.upsert(name, [whole(&rows)?]).map(drop),
        Operation::Delete { column, values } => {
            let field = table?.schema().field(&column)?.clone();
            let values = values.iter().map(|value| literal(value, &field)).collect::<Result<Vec<_>>>()?;
            transaction.delete(name, col(column).is_in(values)).map(drop)
        }
        Operation::DeleteKeys { columns, rows } => {
            let table = table?;
            let fields =
                columns.iter().map(|column| table.schema().field(column)).collect::<Result<Vec<_>>>()?;
            transaction.delete_keys(name, [to_batch(&fields, &rows)?]).map(drop)
        }
        Operation::Drop => transaction.drop_table(name),
        Operation::Undrop => transaction.undrop_table(name).map(drop),
        Operation::Restore { version } => transaction.restore_table(name, version).map(drop),
        Operation::Tag { version, tag } => transaction.create_tag(name, &tag, version),
        Operation::Clone { version, to } => {
            transaction.clone_table(&*to, &table?.at_version(version)?).map(drop)
        }
        Operation::Progress { application, sequence } => transaction.once(&application, sequence).map(drop),
        Operation::Rewrite => {
            table.and_then(|table| transaction.rewrite("REWRITE", &table, table.all_files()?))
        }
    }
}
