//! The rows over which the views of `pg_catalog` are defined.

use arrow::array::{ListArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lakebed_format::{Field, Generated, Result};

use super::model::{Model, Named, Relation, TEMPORARY_SCHEMA};
use super::types::PgType;
use crate::members::{ColumnsOf, Member};
use crate::report::Report;

fn named<T>(items: impl IntoIterator<Item = T>, named: impl Fn(&T) -> &Named) -> Report<T> {
    Report::of(items)
        .integer("oid", |item| named(item).oid)
        .text("name", |item| named(item).name.clone())
        .integer("owner", |item| named(item).owner)
        .text("comment", |item| named(item).comment.clone())
}

impl Model {
    /// The rows of `roles`, `databases`, `schemas`, `relations`, `columns`, `constraints` or `types`.
    pub fn table(&self, name: &str, typed_columns: &ColumnsOf<'_>) -> Option<Result<RecordBatch>> {
        Some(match name {
            "roles" => named(&self.roles, |role| role).finish(),
            "databases" => named(&self.databases, |database| database).finish(),
            "schemas" => named(&self.schemas, |schema| schema).finish(),
            "relations" => named(self.relations.values(), |relation| &relation.named)
                .integer("namespace", |relation| relation.schema)
                .text("kind", |relation| relation.kind.to_owned())
                .flag("is_temporary", |relation| relation.schema == TEMPORARY_SCHEMA)
                .text("definition", |relation| relation.definition.clone())
                .number("row_count", |relation| relation.rows)
                .number("bytes", |relation| relation.bytes)
                .flag("has_key", |relation| table_of(relation).is_some_and(|table| table.key.is_some()))
                .number("checks", |relation| table_of(relation).map_or(0, |table| table.checks.len() as u64))
                .number("width", |relation| {
                    table_of(relation).map_or(0, |table| table.schema.fields().len() as u64)
                })
                .finish(),
            "columns" => self.columns(typed_columns),
            "constraints" => Report::of(&self.constraints)
                .integer("oid", |constraint| constraint.oid)
                .text("name", |constraint| constraint.name.clone())
                .integer("relation", |constraint| constraint.table)
                .integer("namespace", |constraint| {
                    self.relations.get(&constraint.table).map(|table| table.schema)
                })
                .integer("key_index", |constraint| constraint.index)
                .text("definition", |constraint| constraint.definition.clone())
                .column("positions", |constraints| {
                    let positions =
                        constraints.iter().map(|own| Some(own.columns.iter().map(|(place, _)| Some(*place))));
                    ListArray::from_iter_primitive::<Int64Type, _, _>(positions)
                })
                .finish(),
            "types" => Report::of(PgType::all())
                .integer("oid", |own| i64::from(own.oid()))
                .text("name", |own| own.name())
                .text("category", |own| own.category().to_owned())
                .integer("bytes", |own| i64::from(own.bytes()))
                .integer(
                    "element",
                    |own| if own.is_array { PgType::from(own.scalar).oid().into() } else { 0 },
                )
                .integer("array_type", |own| {
                    if own.is_array { 0 } else { PgType { is_array: true, ..*own }.oid().into() }
                })
                .finish(),
            _ => return None,
        })
    }

    fn fields(&self, relation: &Relation, typed_columns: &ColumnsOf<'_>) -> Vec<Field> {
        if let Some(key) = self.constraints.iter().find(|key| key.index == Some(relation.named.oid)) {
            let table = self.relations.get(&key.table).and_then(table_of);
            return key
                .columns
                .iter()
                .filter_map(|(_, name)| table?.schema.field(name).ok().cloned())
                .collect();
        }
        let catalog = self
            .temporaries
            .as_ref()
            .filter(|_| relation.schema == TEMPORARY_SCHEMA)
            .unwrap_or(&self.catalog);
        let member = Member {
            schema: self.fact("name", relation.schema, 0).unwrap_or_default(),
            name: relation.named.name.clone(),
            object: relation.object.as_ref(),
            noun: relation.noun,
        };
        catalog
            .columns_of(&self.described, &member, typed_columns)
            .into_iter()
            .map(|(field, _)| field)
            .collect()
    }

    fn columns(&self, typed_columns: &ColumnsOf<'_>) -> Result<RecordBatch> {
        let of_relation = |relation: &Relation| {
            let oid = relation.named.oid;
            self.fields(relation, typed_columns)
                .into_iter()
                .zip(1u64..)
                .map(move |(field, position)| (oid, position, field))
        };
        let pg_type = |field: &Field| PgType::of_column(&field.data_type);
        Report::of(self.relations.values().flat_map(of_relation))
            .integer("relation", |(oid, ..)| *oid)
            .number("position", |(_, position, _)| *position)
            .text("name", |(.., field)| field.name.clone())
            .integer("type_oid", |(.., field)| i64::from(pg_type(field).0.oid()))
            .text("type_name", |(.., field)| pg_type(field).0.name())
            .integer("modifier", |(.., field)| i64::from(pg_type(field).1))
            .integer("bytes", |(.., field)| i64::from(pg_type(field).0.bytes()))
            .flag("is_array", |(.., field)| pg_type(field).0.is_array)
            .flag("is_required", |(.., field)| !field.takes_null())
            .text("expression", |(.., field)| match field.generated.as_deref() {
                Some(Generated::Formula(formula)) => Some(formula.sql.clone()),
                _ => field.default.clone(),
            })
            .flag("is_computed", |(.., field)| field.is_computed())
            .text("identity", |(.., field)| {
                let is_identity = field.generated.is_some() && !field.is_computed();
                if field.is_always_identity() {
                    "a"
                } else if is_identity {
                    "d"
                } else {
                    ""
                }
                .to_owned()
            })
            .text("comment", |(.., field)| field.comment.clone())
            .finish()
    }
}

fn table_of(relation: &Relation) -> Option<&lakebed_txlog::TableDefinition> {
    relation.object.as_ref()?.as_table()
}
