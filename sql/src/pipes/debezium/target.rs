//! The table that events go into: its columns, and the values of events in their types.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use lakebed_files::Names;
use lakebed_files::values::{Bytes, Cell, Guess, Rules};
use lakebed_files::write::Render;
use lakebed_format::{Error, Field, Result, Type};
use lakebed_table::{Alteration, Table, Transaction};

use super::event::Row;
use super::schema::Schema;
use crate::pipes::settings::Cdc;

pub(super) type Value<'a> = (Cell<'a>, Option<Arc<Schema>>);
/// Each with the place of its column.
pub(super) type Values<'a> = Vec<(usize, Value<'a>)>;

pub(super) struct Target<'a> {
    pub cdc: &'a Cdc,
    pub table: Table,
    names: Names,
    /// The places of the key's columns.
    pub key: Vec<usize>,
}

/// The text of each key. It has no names, which may change.
pub(super) fn key_texts(keys: &RecordBatch) -> Result<Vec<String>> {
    let numbered =
        keys.columns().iter().enumerate().map(|(number, column)| (number.to_string(), column.clone(), true));
    Render::faithful().objects(RecordBatch::try_from_iter_with_nullable(numbered)?)
}

impl<'a> Target<'a> {
    pub fn new(cdc: &'a Cdc, table: Table) -> Self {
        let mut names = Names::strict();
        table.schema().fields().iter().for_each(|field| names.push(&field.name));
        let key = table
            .primary_key()
            .into_iter()
            .flat_map(|(key, _)| key)
            .filter_map(|name| names.exact(name))
            .collect();
        Self { cdc, table, names, key }
    }

    pub fn field(&self, place: usize) -> &Field {
        &self.table.schema().fields()[place]
    }

    /// The values of `row` that the table has columns for.
    pub fn values<'b>(&self, row: &Row<'b>) -> Result<Values<'b>> {
        let (mut values, mut is_given) = (Vec::new(), vec![false; self.table.schema().fields().len()]);
        for (name, cell) in &row.values {
            let Some(place) = self.names.find(name) else { continue };
            if std::mem::replace(&mut is_given[place], true) {
                return Err(Error::invalid(format!(
                    "the event has two columns called {name}, letter case aside"
                )));
            }
            values.push((place, (*cell, row.schema_of(name))));
        }
        Ok(values)
    }

    pub fn key_of<'b>(&self, values: &Values<'b>) -> Option<Vec<Value<'b>>> {
        let value =
            |place: &usize| values.iter().find(|(other, (cell, _))| other == place && !cell.is_null());
        self.key.iter().map(|place| value(place).map(|(_, value)| value.clone())).collect()
    }

    pub fn add_columns(&mut self, transaction: &mut Transaction, row: &Row<'_>) -> Result<()> {
        for (name, cell) in &row.values {
            let schema = match self.names.find(name) {
                Some(_) => continue,
                None => row.schema_of(name),
            };
            let data_type = match &schema {
                Some(schema) => schema.to_type(),
                None if cell.is_null() => continue,
                None if cell.raw.starts_with(['"', '[', '{']) => Type::String,
                None => Guess::of(*cell, &Default::default()).to_type(),
            };
            let field = Field::new(&**name, data_type);
            // The source's older rows have the default.
            let default = schema
                .as_ref()
                .and_then(|schema| schema.constant_default())
                .filter(|_| !field.data_type.is_nested());
            let default =
                default.map(|default| self.column(&field, &[&(default, schema.clone())])).transpose()?;
            let alteration =
                Alteration::add_column(field, default.map(|default| Scalar::new(default).into()));
            self.table = transaction.alter_table(self.table.name(), alteration)?;
            self.names.push(name);
        }
        Ok(())
    }

    fn column(&self, field: &Field, values: &[&Value<'_>]) -> Result<ArrayRef> {
        let mut rules = Rules { is_exact: true, bytes: Bytes::Base64, ..Rules::default() };
        rules.spelling.has_decimal_comma = Some(false);
        let build = || {
            let texts = values
                .iter()
                .map(|(cell, schema)| self.cdc.decoded(*cell, schema.as_deref(), &field.data_type));
            let (texts, mut misfits) = (texts.collect::<Result<Vec<_>>>()?, Vec::new());
            let cells: Vec<_> = texts.iter().map(|text| Cell::json(text)).collect();
            let column = rules.column(&cells, &field.data_type.to_arrow(), &mut misfits)?;
            misfits.pop().map_or(Ok(column), |misfit| Err(Error::invalid(misfit.why)))
        };
        build().map_err(|error| error.within(format!("column {}", field.name)))
    }

    /// Each of `rows` has the values of the columns at `places`.
    pub fn batch(&self, places: &[usize], rows: &[Vec<&Value<'_>>]) -> Result<RecordBatch> {
        let column = |(position, place): (usize, &usize)| {
            let (field, values) = (self.field(*place), Vec::from_iter(rows.iter().map(|row| row[position])));
            Ok((&field.name, self.column(field, &values)?, true))
        };
        Ok(RecordBatch::try_from_iter_with_nullable(
            places.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?,
        )?)
    }
}
