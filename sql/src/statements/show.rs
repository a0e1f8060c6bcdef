//! SHOW.

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use lakebed_format::{Error, Result};
use lakebed_txlog::Kind;

use super::catalog::{find, place};
use super::describe;
use crate::bind::Scope;
use crate::settings::Settings;
use crate::sources::{INFORMATION_SCHEMA, INFORMATION_TABLES, Report, metadata_table};
use crate::syntax::{ObjectKind, Path, Show};

const DATA_TYPES: [&str; 23] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
    "STRING",
    "VARCHAR",
    "CHAR",
    "BINARY",
    "UUID",
    "DATE",
    "TIME",
    "TIMESTAMP",
    "DATETIME",
    "TIMESTAMPTZ",
    "TIMESTAMP_NS",
    "TIMESTAMPTZ_NS",
    "ARRAY",
    "MAP",
    "STRUCT",
];

pub(super) fn show(scope: &Scope, settings: &Settings, show: &Show) -> Result<RecordBatch> {
    let table = |name: &Path| scope.snapshot.table(scope.name(name, 3));
    match show {
        Show::Objects { kind, within, like } => objects(scope, *kind, within.as_ref(), like.as_deref()),
        Show::Create(kind, name) => Report::of([describe::create_statement(scope, *kind, name)?])
            .text("statement", String::clone)
            .finish(),
        Show::Columns { name, extended } => describe::columns(scope, name, *extended),
        Show::Container(kind, name) => {
            let facts = describe::facts(scope, find(scope, *kind, name)?)?;
            Report::of(facts)
                .text("name", |(name, _)| name.clone())
                .text("value", |(_, value)| value.clone())
                .finish()
        }
        Show::History(name) => Report::of(table(name)?.history()?.into_iter().rev())
            .number("version", |entry| entry.version.0)
            .instant("time", &scope.time_zone, |entry| entry.time_micros)
            .number("total_rows", |entry| entry.total.rows)
            .number("total_bytes", |entry| entry.total.bytes)
            .text("user", |entry| entry.user.clone())
            .text("operation", |entry| entry.operation.clone())
            .finish(),
        Show::Partitions(name) => {
            let table = table(name)?;
            if table.definition().specs.iter().all(|spec| spec.fields.is_empty()) {
                return Err(Error::invalid(format!("table {} is not partitioned", table.object().name)));
            }
            metadata_table(scope, &table, "partitions")
        }
        Show::Indexes(name) => Report::of(super::create::layout_of(&table(name)?)?.bloom_filters)
            .text("index_name", |(name, _)| name.clone())
            .text("index_type", |_| "bloom_filter".to_owned())
            .text("column_name", |(_, column)| column.clone())
            .finish(),
        Show::Properties(name) => Report::of(table(name)?.properties())
            .text("key", |(key, _)| (*key).clone())
            .text("value", |(_, value)| (*value).clone())
            .finish(),
        Show::DataTypes => Report::of(DATA_TYPES).text("type_name", |name| (*name).to_owned()).finish(),
        Show::Settings => Report::of(settings.all())
            .text("name", |(name, _)| (*name).to_owned())
            .text("value", |(_, value)| value.clone())
            .finish(),
    }
}

fn objects(
    scope: &Scope,
    kind: ObjectKind,
    within: Option<&Path>,
    like: Option<&str>,
) -> Result<RecordBatch> {
    let children = |parent| {
        scope
            .snapshot
            .log()
            .children(parent)
            .filter(|object| kind != ObjectKind::View || matches!(object.kind, Kind::View(_)))
            .map(|object| object.name.clone())
    };
    let (column, mut names): (_, Vec<String>) = match (kind, within) {
        (ObjectKind::Catalog, Some(_)) => {
            return Err(Error::invalid("catalogs are in nothing; leave out IN"));
        }
        (ObjectKind::Catalog, None) => ("catalog_name", children(None).collect()),
        (ObjectKind::Schema, _) => {
            let catalog = find(scope, ObjectKind::Catalog, within.unwrap_or(&Vec::new()))?;
            ("schema_name", children(Some(catalog.id)).chain([INFORMATION_SCHEMA.to_owned()]).collect())
        }
        _ => match place(scope, Some(ObjectKind::Schema), within.unwrap_or(&Vec::new()))? {
            [_, schema] if schema == INFORMATION_SCHEMA => {
                ("table_name", INFORMATION_TABLES.map(str::to_owned).to_vec())
            }
            place => {
                ("table_name", children(Some(find(scope, ObjectKind::Schema, &place.to_vec())?.id)).collect())
            }
        },
    };
    names.sort_by_key(|name| name.to_lowercase());
    let all = Report::of(names).text(column, String::clone).finish()?;
    let Some(pattern) = like else { return Ok(all) };
    let matches = arrow::compute::ilike(
        all.column(0).as_string_view(),
        &StringViewArray::new_scalar(pattern.replace('*', "%")),
    )?;
    Ok(arrow::compute::filter_record_batch(&all, &matches)?)
}
