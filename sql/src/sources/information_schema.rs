//! The tables of `information_schema`, which describe one catalog.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Error, Field, Result, Type};
use lakebed_txlog::{Kind, Object};

use super::{INFORMATION_SCHEMA, Report};
use crate::bind::Scope;

pub(crate) const INFORMATION_TABLES: [&str; 4] = ["columns", "schemata", "tables", "views"];

/// The name of a schema, and something in it.
type Member<'a> = (&'a str, &'a Arc<Object>);

fn named<'a, T>(rows: Vec<(Member<'a>, T)>, catalog: &Object) -> Report<(Member<'a>, T)> {
    Report::of(rows)
        .text("table_catalog", |_| catalog.name.clone())
        .text("table_schema", |((schema, _), _)| (*schema).to_owned())
        .text("table_name", |((_, object), _)| object.name.clone())
}

pub(crate) fn information_schema(scope: &Scope, catalog: &str, table: &str) -> Result<RecordBatch> {
    let (log, catalog) = (scope.snapshot.log(), scope.snapshot.object(&[catalog].into(), 1)?);
    let members = log
        .children(Some(catalog.id))
        .flat_map(|schema| log.children(Some(schema.id)).map(|object| (schema.name.as_str(), object)));
    match table {
        "schemata" => Report::of(log.children(Some(catalog.id)).map(Some).chain([None]))
            .text("catalog_name", |_| catalog.name.clone())
            .text("schema_name", |schema| schema.map_or(INFORMATION_SCHEMA, |schema| &schema.name).to_owned())
            .text("schema_owner", |schema| schema.and_then(|schema| schema.owner.clone()))
            .text("comment", |schema| schema.and_then(|schema| schema.comment.clone()))
            .finish(),
        "tables" => {
            let totals =
                |object: &Object| object.as_table().map(|_| log.table(object.id)?.totals()).transpose();
            named(members.map(|member| Ok((member, totals(member.1)?))).collect::<Result<_>>()?, catalog)
                .text("table_type", |(_, totals)| {
                    if totals.is_some() { "BASE TABLE" } else { "VIEW" }.to_owned()
                })
                .number("row_count", |(_, totals)| totals.map(|totals| totals.rows))
                .number("bytes", |(_, totals)| totals.map(|totals| totals.bytes))
                .text("table_owner", |((_, object), _)| object.owner.clone())
                .text("comment", |((_, object), _)| object.comment.clone())
                .finish()
        }
        "views" => named(
            members
                .filter_map(
                    |member| if let Kind::View(view) = &member.1.kind { Some((member, view)) } else { None },
                )
                .collect(),
            catalog,
        )
        .text("view_definition", |(_, view)| view.sql.clone())
        .finish(),
        "columns" => {
            // A view that no longer binds has no columns, and must not hide the others'.
            let columns = members.flat_map(|member| {
                (1..).zip(scope.columns_of(member.1).unwrap_or_default()).map(move |column| (member, column))
            });
            columns_report(named(columns.collect(), catalog))
        }
        _ => Err(Error::not_found(format!(
            "{INFORMATION_SCHEMA} has no table {table}; it has {}",
            INFORMATION_TABLES.join(", ")
        ))),
    }
}

fn columns_report(report: Report<(Member<'_>, (u64, Field))>) -> Result<RecordBatch> {
    report
        .text("column_name", |(_, (_, field))| field.name.clone())
        .number("ordinal_position", |(_, (position, _))| *position)
        .text("column_default", |(_, (_, field))| field.default.clone())
        .text("is_nullable", |(_, (_, field))| if field.nullable { "YES" } else { "NO" }.to_owned())
        .text("data_type", |(_, (_, field))| field.data_type.to_string())
        .number("character_maximum_length", |(_, (_, field))| {
            if let Type::Varchar(length) | Type::Char(length) = field.data_type {
                Some(length.into())
            } else {
                None
            }
        })
        .number("numeric_precision", |(_, (_, field))| {
            if let Type::Decimal { precision, .. } = field.data_type { Some(precision.into()) } else { None }
        })
        .number("numeric_scale", |(_, (_, field))| field.data_type.exact_scale().map(u64::from))
        .text("comment", |(_, (_, field))| field.comment.clone())
        .finish()
}
