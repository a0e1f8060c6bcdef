//! The description of the driver, and of the lake's objects.

use std::collections::HashSet;
use std::sync::Arc;

use adbc_core::options::{InfoCode, ObjectDepth};
use adbc_core::schemas::{GET_INFO_SCHEMA, GET_OBJECTS_SCHEMA};
use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array, UnionArray, new_empty_array};
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_sql::Session;
use lakebed_sql::internal::{ListedTable, matches_pattern};
use serde_json::{Value, json};

pub(crate) fn info(wanted: Option<&HashSet<InfoCode>>) -> Result<RecordBatch> {
    let mut facts = vec![
        (InfoCode::VendorName, "Lakebed"),
        (InfoCode::VendorVersion, env!("CARGO_PKG_VERSION")),
        (InfoCode::DriverName, "Lakebed ADBC driver"),
        (InfoCode::DriverVersion, env!("CARGO_PKG_VERSION")),
        (InfoCode::DriverArrowVersion, arrow::ARROW_VERSION),
    ];
    facts.retain(|(code, _)| wanted.is_none_or(|wanted| wanted.contains(code)));
    let DataType::Union(kinds, _) = GET_INFO_SCHEMA.field(1).data_type() else {
        return Err(Error::internal("the values are no union"));
    };
    // The first kind of value is a string.
    let mut children = Vec::from_iter(kinds.iter().map(|(_, kind)| new_empty_array(kind.data_type())));
    children[0] = Arc::new(StringArray::from_iter_values(facts.iter().map(|(_, text)| text)));
    let values = UnionArray::try_new(
        kinds.clone(),
        vec![0; facts.len()].into(),
        Some((0..facts.len() as i32).collect()),
        children,
    )?;
    let codes: ArrayRef =
        Arc::new(UInt32Array::from_iter_values(facts.iter().map(|(code, _)| u32::from(code))));
    Ok(RecordBatch::try_new(GET_INFO_SCHEMA.clone(), vec![codes, Arc::new(values)])?)
}

/// Which objects are asked for. The names are patterns for LIKE.
pub(crate) struct Filter<'a> {
    pub depth: ObjectDepth,
    pub catalog: Option<&'a str>,
    pub schema: Option<&'a str>,
    pub table: Option<&'a str>,
    pub table_types: Option<Vec<&'a str>>,
    pub column: Option<&'a str>,
}

impl Filter<'_> {
    fn has_columns(&self) -> bool {
        matches!(self.depth, ObjectDepth::All | ObjectDepth::Columns)
    }

    fn described(&self, table: &ListedTable) -> Value {
        let mut described = json!({"table_name": table.name, "table_type": table.kind()});
        if self.has_columns() {
            let columns = (1..)
                .zip(&table.columns)
                .filter(|(_, (field, ..))| matches_pattern(self.column, field.name()));
            described["table_columns"] =
                Value::from_iter(columns.map(|(position, (field, type_name, comment))| {
                    json!({
                        "column_name": field.name(),
                        "ordinal_position": position,
                        "remarks": comment,
                        "xdbc_type_name": type_name,
                        "xdbc_nullable": i16::from(field.is_nullable()),
                        "xdbc_is_nullable": if field.is_nullable() { "YES" } else { "NO" },
                    })
                }));
            let key = json!({"constraint_name": format!("{}_pkey", table.name), "constraint_type": "PRIMARY KEY", "constraint_column_names": table.key});
            described["table_constraints"] = Value::from_iter((!table.key.is_empty()).then_some(key));
        }
        described
    }

    fn schemas(&self, session: &Session, catalog: &str) -> Result<Value> {
        let has_tables = !matches!(self.depth, ObjectDepth::Schemas);
        let mut tables =
            if has_tables { session.list_tables(catalog, self.has_columns())? } else { Vec::new() };
        tables.retain(|table| {
            matches_pattern(self.table, &table.name)
                && self.table_types.as_ref().is_none_or(|kinds| kinds.contains(&table.kind()))
        });
        let described = |schema: String| {
            let own = tables.iter().filter(|table| table.schema == schema).map(|table| self.described(table));
            json!({"db_schema_name": schema, "db_schema_tables": has_tables.then(|| Value::from_iter(own))})
        };
        Ok(session
            .list_schemas(catalog)?
            .into_iter()
            .filter(|schema| matches_pattern(self.schema, schema))
            .map(described)
            .collect())
    }

    pub fn objects(&self, session: &Session) -> Result<RecordBatch> {
        let mut catalogs = Vec::new();
        for catalog in
            session.list_catalogs()?.into_iter().filter(|catalog| matches_pattern(self.catalog, catalog))
        {
            let schemas = (!matches!(self.depth, ObjectDepth::Catalogs))
                .then(|| self.schemas(session, &catalog))
                .transpose()?;
            catalogs.push(json!({"catalog_name": catalog, "catalog_db_schemas": schemas}));
        }
        let mut decoder = arrow::json::ReaderBuilder::new(GET_OBJECTS_SCHEMA.clone()).build_decoder()?;
        decoder.serialize(&catalogs)?;
        Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(GET_OBJECTS_SCHEMA.clone())))
    }
}
