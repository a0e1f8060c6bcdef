//! SHOW.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use lakebed_catalog::{INFORMATION_TABLES, Report, is_hidden};
use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::{BindOptions, Planner};
use lakebed_syntax::{ObjectKind, Path, Show, compose};
use lakebed_table::Batches;
use lakebed_table::engine::{self, EngineSnapshot, EngineTable, INFORMATION_SCHEMA};
use lakebed_txlog::{Kind, Object};
use sqlparser::ast::Expr;

use super::catalog::place;
use super::describe;
use crate::settings::Settings;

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

pub(crate) fn show(planner: &Planner, settings: &Settings, show: &Show) -> Result<RecordBatch> {
    let table = |name: &Path| planner.catalog.snapshot.table(planner.catalog.name(name, 3));
    match show {
        Show::Objects {
            kind:
                kind @ (ObjectKind::Stream
                | ObjectKind::DynamicTable
                | ObjectKind::MaterializedView
                | ObjectKind::Volume
                | ObjectKind::Pipe),
            within,
            like,
        } => matching(with_facts(planner, *kind, within.as_ref())?, like.as_deref()),
        Show::Refreshes { .. } => crate::derived::history(planner),
        Show::Objects { kind, within, like } => objects(planner, *kind, within.as_ref(), like.as_deref()),
        Show::Create(kind, name) => Report::of([describe::create_statement(&planner.catalog, *kind, name)?])
            .text("statement", String::clone)
            .finish(),
        Show::Columns { name, extended } => describe::columns(planner, name, *extended),
        Show::Container(kind, name) => {
            let facts = describe::facts(planner, planner.catalog.find(*kind, name)?)?;
            Report::of(facts)
                .text("name", |(name, _)| name.clone())
                .text("value", |(_, value)| value.clone())
                .finish()
        }
        Show::History(name) => Report::of(table(name)?.history()?.into_iter().rev())
            .number("version", |entry| entry.version.0)
            .instant("time", &planner.time_zone, |entry| entry.time_micros)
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
            lakebed_catalog::metadata_table(&table, "partitions", &planner.time_zone)
        }
        Show::Indexes(name) => Report::of(super::create::layout_of(&table(name)?)?.bloom_filters)
            .text("index_name", |(name, _)| name.clone())
            .text("index_type", |_| "bloom_filter".to_owned())
            .text("column_name", |(_, column)| column.clone())
            .finish(),
        Show::Tags(name) => Report::of(table(name)?.tags())
            .text("tag", |(tag, _)| (*tag).clone())
            .number("version", |(_, version)| version.0)
            .finish(),
        Show::TablesHistory { within, like } => tables_history(planner, within.as_ref(), like.as_deref()),
        Show::Properties(name) => Report::of(table(name)?.properties())
            .text("key", |(key, _)| (*key).clone())
            .text("value", |(_, value)| (*value).clone())
            .finish(),
        Show::Query(query) => describe::query_columns(planner, query),
        Show::Functions { like } => matching(super::function::list(planner)?, like.as_deref()),
        Show::CreateFunction(name) => Report::of([super::function::create_statement(planner, name)?])
            .text("statement", String::clone)
            .finish(),
        Show::Files(clause) => lakebed_plan::sources::listing(planner, clause),
        Show::DataTypes => Report::of(DATA_TYPES).text("type_name", |name| (*name).to_owned()).finish(),
        Show::Settings => Report::of(settings.all())
            .text("name", |(name, _)| (*name).to_owned())
            .text("value", |(_, value)| value.clone())
            .finish(),
    }
}

fn objects(
    planner: &Planner,
    kind: ObjectKind,
    within: Option<&Path>,
    like: Option<&str>,
) -> Result<RecordBatch> {
    let children = |parent| {
        planner
            .catalog
            .snapshot
            .log()
            .children(parent)
            .filter(|object| match object.kind {
                Kind::Stream(_) | Kind::Volume { .. } | Kind::Pipe(_) => false,
                Kind::View(_) => true,
                _ => kind != ObjectKind::View,
            })
            .map(|object| object.name.clone())
    };
    let (column, mut names): (_, Vec<String>) = match (kind, within) {
        (ObjectKind::Catalog, Some(_)) => {
            return Err(Error::invalid("catalogs are in nothing; leave out IN"));
        }
        (ObjectKind::Catalog, None) => ("catalog_name", children(None).collect()),
        (ObjectKind::Schema, _) => {
            let catalog = planner.catalog.find(ObjectKind::Catalog, within.unwrap_or(&Vec::new()))?;
            let names = planner
                .catalog
                .external(&catalog.name)?
                .map_or_else(|| Ok(children(Some(catalog.id)).collect()), |external| external.databases())?;
            ("schema_name", names.into_iter().chain([INFORMATION_SCHEMA.to_owned()]).collect())
        }
        _ => match place(planner, Some(ObjectKind::Schema), within.unwrap_or(&Vec::new()))? {
            [_, schema] if schema == INFORMATION_SCHEMA => {
                ("table_name", INFORMATION_TABLES.map(str::to_owned).to_vec())
            }
            [catalog, schema] if let Some(external) = planner.catalog.external(&catalog)? => {
                ("table_name", if kind == ObjectKind::View { Vec::new() } else { external.tables(&schema)? })
            }
            place => {
                ("table_name", children(Some(planner.catalog.find(ObjectKind::Schema, &place)?.id)).collect())
            }
        },
    };
    names.sort_by_key(|name| name.to_lowercase());
    matching(Report::of(names).text(column, String::clone).finish()?, like)
}

/// The objects of one kind in a schema, each with the facts that the kind has.
fn with_facts(planner: &Planner, kind: ObjectKind, within: Option<&Path>) -> Result<RecordBatch> {
    let schema = planner.catalog.find(ObjectKind::Schema, within.unwrap_or(&Vec::new()))?;
    let objects = planner
        .catalog
        .snapshot
        .log()
        .children(Some(schema.id))
        .filter(|object| kind.holds(object) && !is_hidden(object));
    let rows = objects
        .map(|object| Ok((object.name.clone(), describe::progress(planner, object)?)))
        .collect::<Result<Vec<_>>>()?;
    let report = Report::of(rows).text("name", |(name, _)| name.clone());
    describe::fact_names(kind)
        .iter()
        .enumerate()
        .fold(report, |report, (position, name)| report.text(name, |(_, facts)| facts[position].1.clone()))
        .finish()
}

/// SHOW DYNAMIC TABLE REFRESH HISTORY.
pub(crate) fn refreshes(planner: &Planner, filter: Option<&Expr>, limit: Option<u32>) -> Result<Batches> {
    let options =
        BindOptions { source_rows: Some(crate::derived::history(planner)?), ..BindOptions::default() };
    let from = compose::alone(compose::hinted_table(&["history".to_owned()], None, compose::SOURCE_HINT));
    let mut query =
        planner.query_with(&*compose::select(true, Vec::new(), vec![from], filter.cloned())?, &options)?;
    query.plan = query.plan.limit(0, limit.map_or(usize::MAX, |limit| limit as usize));
    query.execute(&planner.context)
}

/// The tables of a schema, then the dropped ones that UNDROP can bring back, the newest first.
fn tables_history(planner: &Planner, within: Option<&Path>, like: Option<&str>) -> Result<RecordBatch> {
    let (log, schema) = (
        planner.catalog.snapshot.log(),
        planner.catalog.find(ObjectKind::Schema, within.unwrap_or(&Vec::new()))?,
    );
    let (path, dropped) = (log.path(schema), planner.catalog.snapshot.dropped());
    let dropped = dropped.into_iter().filter(|dropped| {
        planner.catalog.snapshot.path_of(dropped).iter().zip(&path).all(|(a, b)| same_name(a, b))
    });
    let live = log
        .children(Some(schema.id))
        .filter(|object| object.as_table().is_some())
        .map(|object| (object, None));
    let row = |(object, micros): (&Arc<Object>, _)| {
        Ok((
            object.clone(),
            log.table(object.id)?.totals()?,
            engine::Settings::of_object(object)?.retention_micros,
            micros,
        ))
    };
    let rows = live
        .chain(dropped.map(|dropped| (&dropped.object, Some(dropped.time_micros))))
        .map(row)
        .collect::<Result<Vec<_>>>()?;
    let dropped_at = |rows: &[(_, _, _, Option<i64>)]| {
        rows.iter()
            .map(|row| row.3)
            .collect::<TimestampMicrosecondArray>()
            .with_timezone(planner.time_zone.clone())
    };
    let report = Report::of(rows)
        .text("table_name", |(object, ..)| object.name.clone())
        .number("rows", |(_, totals, ..)| totals.rows)
        .number("bytes", |(_, totals, ..)| totals.bytes)
        .number("retention_days", |(_, _, micros, _)| (micros / DAY_MICROS) as u64)
        .column("delete_time", dropped_at);
    matching(report.finish()?, like)
}

/// The rows whose first column is like a pattern.
fn matching(all: RecordBatch, like: Option<&str>) -> Result<RecordBatch> {
    let Some(pattern) = like else { return Ok(all) };
    let matches = arrow::compute::ilike(
        all.column(0).as_string_view(),
        &StringViewArray::new_scalar(pattern.replace('*', "%")),
    )?;
    Ok(arrow::compute::filter_record_batch(&all, &matches)?)
}
