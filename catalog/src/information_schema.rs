//! The tables of `information_schema`, which describe one catalog.

use arrow::array::RecordBatch;
use lakebed_format::{Error, Field, Result, Type};
use lakebed_table::engine::{EngineSnapshot, INFORMATION_SCHEMA};
use lakebed_txlog::{Kind, Object, Totals};

use crate::catalog::Catalog;
use crate::gate::Need;
use crate::members::{ColumnsOf, Member};
use crate::report::Report;

/// The tables of `information_schema`.
pub const INFORMATION_TABLES: [&str; 6] =
    ["columns", "key_column_usage", "schemata", "table_constraints", "tables", "views"];

/// A column's position, the column, and the name of its type.
type Column = (u64, Field, String);

fn named<'a, T>(rows: Vec<(Member<'a>, T)>, catalog: &Object) -> Report<(Member<'a>, T)> {
    Report::of(rows)
        .text("table_catalog", |_| catalog.name.clone())
        .text("table_schema", |(member, _)| member.schema.clone())
        .text("table_name", |(member, _)| member.name.clone())
}

/// The columns of a table's primary key, and whether it is enforced.
fn primary_key(member: &Member<'_>) -> Option<(Vec<String>, bool)> {
    let table = member.object?.as_table()?;
    let key = table.key.as_ref()?;
    let names = key.fields.iter().filter_map(|id| Some(table.schema.field_of(*id).ok()?.name.clone()));
    Some((names.collect(), key.is_enforced))
}

/// A primary key is named after its table, as in PostgreSQL.
fn key_name(member: &Member<'_>) -> String {
    format!("{}_pkey", member.name)
}

fn constraint_names<'a, T>(
    report: Report<(Member<'a>, T)>,
    catalog: &Object,
    name: impl Fn(&(Member<'a>, T)) -> String,
) -> Report<(Member<'a>, T)> {
    report
        .text("constraint_catalog", |_| catalog.name.clone())
        .text("constraint_schema", |(member, _)| member.schema.clone())
        .text("constraint_name", name)
}

/// The name, the type and the enforcement of each constraint of a table.
fn constraints(member: &Member<'_>) -> Vec<(String, &'static str, bool)> {
    let key = primary_key(member).map(|(_, is_enforced)| (key_name(member), "PRIMARY KEY", is_enforced));
    let checks = member.object.and_then(Object::as_table).into_iter().flat_map(|table| &table.checks);
    key.into_iter().chain(checks.map(|check| (check.name.clone(), "CHECK", true))).collect()
}

/// The rows of `table` for the catalog `name`. `typed_columns` gives the columns of a table or a view.
pub fn information_schema(
    catalog: &Catalog,
    name: &str,
    table: &str,
    typed_columns: &ColumnsOf<'_>,
) -> Result<RecordBatch> {
    let log = catalog.snapshot.log();
    let described = catalog.find(lakebed_syntax::ObjectKind::Catalog, &[name.to_owned()], Need::Sight)?;
    let owner = |object: Option<&Object>| object.and_then(|object| catalog.owner_name(object));
    let schemas = catalog.schemas_of(described)?;
    let members = if table == "schemata" { Vec::new() } else { catalog.members_of(described, &schemas)? };
    let view = |member: &Member<'_>| {
        member.object.and_then(|object| {
            if let Kind::View(view) = &object.kind {
                Some(catalog.allows(object, Need::Definition).then(|| view.sql.clone()))
            } else {
                None
            }
        })
    };
    match INFORMATION_TABLES.into_iter().find(|known| *known == table).unwrap_or_default() {
        "schemata" => Report::of(schemas.into_iter().chain([(INFORMATION_SCHEMA.to_owned(), None)]))
            .text("catalog_name", |_| described.name.clone())
            .text("schema_name", |(name, _)| name.clone())
            .text("schema_owner", |(_, schema)| owner(*schema))
            .text("comment", |(_, schema)| schema.and_then(|schema| schema.comment.clone()))
            .finish(),
        "tables" => {
            let totals = |member: &Member<'_>| -> Result<Option<Totals>> {
                member
                    .object
                    .filter(|object| object.as_table().is_some() && catalog.allows(object, Need::Statistics))
                    .map(|object| log.table(object.id)?.totals())
                    .transpose()
            };
            named(
                members
                    .into_iter()
                    .map(|member| totals(&member).map(|totals| (member, totals)))
                    .collect::<Result<_>>()?,
                described,
            )
            .text("table_type", |(member, _)| {
                if member.noun == "table" { "base table" } else { member.noun }.to_uppercase()
            })
            .number("row_count", |(_, totals)| totals.map(|totals| totals.rows))
            .number("bytes", |(_, totals)| totals.map(|totals| totals.bytes))
            .text("table_owner", |(member, _)| owner(member.object))
            .text("comment", |(member, _)| member.object.and_then(|object| object.comment.clone()))
            .finish()
        }
        "table_constraints" => {
            let mut rows = Vec::new();
            for member in members {
                rows.extend(constraints(&member).into_iter().map(|constraint| (member.clone(), constraint)));
            }
            constraint_names(named(rows, described), described, |(_, (name, ..))| name.clone())
                .text("constraint_type", |(_, (_, kind, _))| (*kind).to_owned())
                .text("enforced", |(_, (.., is_enforced))| if *is_enforced { "YES" } else { "NO" }.to_owned())
                .finish()
        }
        "key_column_usage" => {
            let mut columns = Vec::new();
            for member in members {
                let names = primary_key(&member).map(|(names, _)| names).unwrap_or_default();
                columns.extend((1u64..).zip(names).map(|column| (member.clone(), column)));
            }
            constraint_names(named(columns, described), described, |(member, _)| key_name(member))
                .text("column_name", |(_, (_, name))| name.clone())
                .number("ordinal_position", |(_, (position, _))| *position)
                .finish()
        }
        "views" => named(
            members.into_iter().filter_map(|member| view(&member).map(|sql| (member, sql))).collect(),
            described,
        )
        .text("view_definition", |(_, sql)| sql.clone())
        .finish(),
        "columns" => {
            let mut columns = Vec::new();
            for member in members {
                for (position, (field, data_type)) in
                    (1..).zip(catalog.columns_of(described, &member, typed_columns))
                {
                    columns.push((member.clone(), (position, field, data_type)));
                }
            }
            columns_report(named(columns, described))
        }
        _ => Err(Error::not_found(format!(
            "{INFORMATION_SCHEMA} has no table {table}; it has {}",
            INFORMATION_TABLES.join(", ")
        ))),
    }
}

fn columns_report(report: Report<(Member<'_>, Column)>) -> Result<RecordBatch> {
    report
        .text("column_name", |(_, (_, field, _))| field.name.clone())
        .number("ordinal_position", |(_, (position, ..))| *position)
        .text("column_default", |(_, (_, field, _))| field.default.clone())
        .text("is_nullable", |(_, (_, field, _))| if field.takes_null() { "YES" } else { "NO" }.to_owned())
        .text("data_type", |(_, (.., data_type))| data_type.clone())
        .number("character_maximum_length", |(_, (_, field, _))| {
            if let Type::Varchar(length) | Type::Char(length) = field.data_type {
                Some(length.into())
            } else {
                None
            }
        })
        .number("numeric_precision", |(_, (_, field, _))| {
            if let Type::Decimal { precision, .. } = field.data_type { Some(precision.into()) } else { None }
        })
        .number("numeric_scale", |(_, (_, field, _))| field.data_type.exact_scale().map(u64::from))
        .text("comment", |(_, (_, field, _))| field.comment.clone())
        .finish()
}
