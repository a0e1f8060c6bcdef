//! The tables in which derived tables, volumes and pipes keep their state. No statement can name them.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use lakebed_format::{Field, Result, Schema, Type};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Snapshot, Table, TableOptions, Transaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId};

/// The hidden volume in `default.default` with this name, which owns the tables that the whole lake shares.
pub fn holder(snapshot: &Snapshot, name: &str) -> Option<ObjectId> {
    snapshot.object(&name.into(), 3).ok().map(|holder| holder.id)
}

/// The same, which is created if it is missing.
pub fn created_holder(transaction: &mut Transaction, name: &str) -> Result<ObjectId> {
    if let Some(holder) = holder(transaction.snapshot(), name) {
        return Ok(holder);
    }
    let volume = transaction.new_object(&"holder".into(), 3, Kind::Volume { location: None })?;
    let holder = Object { name: name.to_owned(), ..volume };
    transaction.push("", vec![Action::Create(holder.clone())]).map(|()| holder.id)
}

/// The table with this name that belongs to `owner`.
pub fn find(snapshot: &Snapshot, owner: ObjectId, name: &str) -> Result<Option<Table>> {
    snapshot.log().find(Some(owner), name).map_or(Ok(None), |table| snapshot.table_with_id(table.id))
}

/// The options of a table with these columns.
pub fn options(columns: &[(&str, Type)]) -> Result<TableOptions> {
    Schema::new(columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone())))
        .map(TableOptions::new)
}

/// A table that is yet to be created.
pub fn new(transaction: &Transaction, owner: ObjectId, name: &str, options: TableOptions) -> Result<Object> {
    let table = transaction.new_table(&"hidden".into(), options.property("data_retention_days", "0"))?;
    let prefix = transaction.snapshot().log().catalog_of(owner).and_then(|catalog| catalog.prefix);
    Ok(Object { parent: Some(owner), prefix, name: name.to_owned(), ..table })
}

/// The table with this name that belongs to `owner`, which is created if it is missing.
pub fn find_or_create(
    transaction: &mut Transaction,
    owner: ObjectId,
    name: &str,
    options: impl Fn() -> Result<TableOptions>,
) -> Result<Table> {
    loop {
        match find(transaction.snapshot(), owner, name)? {
            Some(table) => return Ok(table),
            None => transaction.push("", vec![Action::Create(new(transaction, owner, name, options()?)?)])?,
        }
    }
}

/// Adds `rows` to `table`.
pub fn append(transaction: &mut Transaction, table: &Table, rows: &RecordBatch) -> Result<()> {
    let mut writer = transaction.small_writer(table, false)?;
    writer.write(rows)?;
    transaction.add_files(writer.finish()?)
}

/// The cells of a batch, by the names of their columns.
pub struct Row<'a>(&'a RecordBatch, usize);

/// Each row of `batch`.
pub fn rows(batch: &RecordBatch) -> impl Iterator<Item = Row<'_>> {
    (0..batch.num_rows()).map(move |row| Row(batch, row))
}

impl Row<'_> {
    fn datum(&self, name: &str) -> Option<lakebed_format::Datum> {
        lakebed_format::Datum::from_array(self.0.column_by_name(name)?, self.1)
    }

    /// NULL is empty.
    pub fn text(&self, name: &str) -> String {
        self.datum(name)
            .and_then(|text| String::from_utf8(text.as_bytes()?.to_vec()).ok())
            .unwrap_or_default()
    }

    /// NULL is 0.
    pub fn double(&self, name: &str) -> f64 {
        let column = self.0.column_by_name(name).and_then(|column| column.as_primitive_opt::<Float64Type>());
        column.filter(|column| column.is_valid(self.1)).map_or(0.0, |column| column.value(self.1))
    }

    /// NULL is 0.
    pub fn number(&self, name: &str) -> i64 {
        self.datum(name).and_then(|number| number.as_int()).unwrap_or_default() as i64
    }
}
