//! The catalogs, schemas and tables that a session's user sees, for the drivers that list them.

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Schema};
use lakebed_catalog::hidden;
use lakebed_format::{Result, Type};
use lakebed_syntax::compose::quoted;

use super::{Session, with_stack};

/// A table or a view.
#[derive(Clone, Debug, Default)]
pub struct ListedTable {
    /// The name of its schema.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// Whether it is a view or a stream.
    pub is_view: bool,
    /// Its columns, if they were asked for, each with the name of its type and its comment.
    pub columns: Vec<(Field, String, Option<String>)>,
    /// The columns of its primary key, if columns were asked for.
    pub key: Vec<String>,
}

impl ListedTable {
    /// Its kind, as JDBC calls it.
    pub fn kind(&self) -> &'static str {
        if self.is_view { "VIEW" } else { "TABLE" }
    }

    /// Its columns.
    pub fn arrow_schema(&self) -> Schema {
        crate::plain::plain_schema(&Schema::new(Vec::from_iter(
            self.columns.iter().map(|(field, ..)| field.clone()),
        )))
    }
}

/// Whether `name` matches a driver's pattern for LIKE. Without a pattern, every name does.
pub fn matches_pattern(pattern: Option<&str>, name: &str) -> bool {
    let [name, pattern] = [name, pattern.unwrap_or("%")].map(arrow::array::StringArray::new_scalar);
    arrow::compute::kernels::comparison::like(&name, &pattern).is_ok_and(|matched| matched.value(0))
}

#[doc(hidden)]
impl Session {
    /// Calls `visit` with each row of a table of a catalog's `information_schema`. That is no job.
    fn visit(&self, catalog: &str, table: &str, mut visit: impl FnMut(hidden::Row<'_>)) -> Result<()> {
        let sql = format!("FROM {}.information_schema.{table}", quoted(&[catalog.to_owned()]));
        self.monitor.cancellation.reset();
        with_stack(sql.len(), || {
            let planner = self.own_planner()?;
            for batch in planner.query(&*lakebed_syntax::parse_query(&sql)?)?.execute(&planner.context)? {
                hidden::rows(&batch?).for_each(&mut visit);
            }
            Ok(())
        })
    }

    /// The names of the catalogs.
    pub fn list_catalogs(&self) -> Result<Vec<String>> {
        Ok(self.catalog()?.children(None).map(|catalog| catalog.name.clone()).collect())
    }

    /// The names of the schemas of `catalog`.
    pub fn list_schemas(&self, catalog: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.visit(catalog, "schemata", |row| names.push(row.text("schema_name")))?;
        Ok(names)
    }

    /// The tables and views of `catalog`, in the order of their schemas and names.
    pub fn list_tables(&self, catalog: &str, has_columns: bool) -> Result<Vec<ListedTable>> {
        let mut tables = BTreeMap::new();
        let name_in = |row: &hidden::Row<'_>| [row.text("table_schema"), row.text("table_name")];
        self.visit(catalog, "tables", |row| {
            let (is_view, [schema, name]) =
                (["VIEW", "STREAM"].contains(&&*row.text("table_type")), name_in(&row));
            tables.insert(name_in(&row), ListedTable { schema, name, is_view, ..ListedTable::default() });
        })?;
        if has_columns {
            self.visit(catalog, "columns", |row| {
                let (name, type_name, comment) =
                    (row.text("column_name"), row.text("data_type"), row.text("comment"));
                let column = lakebed_format::Field::new(
                    name,
                    lakebed_syntax::parse_type(&type_name).unwrap_or(Type::String),
                );
                let field = column.to_arrow().with_nullable(row.text("is_nullable") == "YES");
                let comment = (!comment.is_empty()).then_some(comment);
                tables.get_mut(&name_in(&row)).into_iter().for_each(|table| {
                    table.columns.push((field.clone(), type_name.clone(), comment.clone()))
                });
            })?;
            self.visit(catalog, "key_column_usage", |row| {
                tables
                    .get_mut(&name_in(&row))
                    .into_iter()
                    .for_each(|table| table.key.push(row.text("column_name")));
            })?;
        }
        Ok(tables.into_values().collect())
    }
}
