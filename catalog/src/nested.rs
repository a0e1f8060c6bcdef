//! The lake within the lake. It takes the records that come by the thousand, so that they add no version to the lake itself.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use lakebed_format::{Cancellation, Error, ErrorKind, Resources, Result, Schema, lock};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_table::{Lake, Table, TableOptions};

use crate::hidden;

/// A table of records, which expire.
pub(crate) struct NestedTable {
    pub name: &'static str,
    pub time_column: &'static str,
    pub retention: &'static str,
}

/// The nested lake of one lake, once it has been opened.
#[derive(Default)]
pub(crate) struct NestedLake(Mutex<Option<Lake>>);

/// `lake` for recording what has happened, which goes on even if its statement was cancelled meanwhile.
pub(crate) fn uncancelled(lake: &Lake) -> Lake {
    lake.with_resources(Resources { cancellation: Cancellation::default(), ..lake.resources().clone() })
}

impl NestedLake {
    fn open(&self, lake: &Lake, creates: bool) -> Result<Option<Lake>> {
        let mut known = lock(&self.0);
        if known.is_none() {
            *known = lake.system_lake(creates)?;
        }
        Ok(known.as_ref().map(|nested| nested.with_resources(lake.resources().clone())))
    }

    /// The table, once anything has been recorded in it.
    pub fn table(&self, lake: &Lake, table: &NestedTable) -> Result<Option<Table>> {
        match self.open(lake, false)?.map(|nested| nested.table(table.name)).transpose() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            table => table,
        }
    }

    /// Adds `rows` to the table in one commit, which also creates it if it is missing.
    pub fn append(&self, lake: &Lake, table: &NestedTable, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let nested =
            self.open(lake, true)?.ok_or_else(|| Error::unsupported("keeping records in this store"))?;
        let appended = nested.transact(|transaction| {
            if transaction.snapshot().object(&table.name.into(), 3).is_err() {
                let options = TableOptions::new(Schema::from_arrow(&rows.schema())?)
                    .property("ttl.column", table.time_column)
                    .property("ttl.duration", table.retention);
                transaction.create_table(table.name, options)?;
            }
            transaction.set_operation(&table.name.to_uppercase());
            hidden::append(transaction, &transaction.table(table.name)?, rows)
        });
        appended.map(drop)
    }
}
