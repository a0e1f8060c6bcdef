//! SHOW.

use std::collections::BTreeSet;

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use lakebed_catalog::{INFORMATION_TABLES, Need, Report, SYSTEM_TABLES};
use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::{BindOptions, Planner};
use lakebed_syntax::{ObjectKind, Path, Privileges, Show, compose};
use lakebed_table::Batches;
use lakebed_table::engine::{self, EngineTable, INFORMATION_SCHEMA};
use lakebed_txlog::Kind;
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
    let table = |name: &Path, need: Need| planner.catalog.table(name, need);
    match show {
        Show::Objects {
            kind:
                kind @ (ObjectKind::Stream
                | ObjectKind::DynamicTable
                | ObjectKind::MaterializedView
                | ObjectKind::Volume
                | ObjectKind::Pipe
                | ObjectKind::Model
                | ObjectKind::Sync
                | ObjectKind::Task
                | ObjectKind::QualityRule
                | ObjectKind::Alert),
            within,
            like,
        } => matching(with_facts(planner, *kind, within.as_ref())?, like.as_deref()),
        Show::Branches => planner.catalog.branches(planner.catalog.branch_id(), &planner.time_zone),
        Show::Refreshes { .. } => crate::derived::history(planner),
        Show::Objects { kind, within, like } => objects(planner, *kind, within.as_ref(), like.as_deref()),
        Show::Create(kind, name) => Report::of([describe::create_statement(&planner.catalog, *kind, name)?])
            .text("statement", String::clone)
            .finish(),
        Show::Columns { name, extended } => describe::columns(planner, name, *extended),
        Show::Container(kind, name) => {
            report_of_facts(describe::facts(planner, planner.catalog.find(*kind, name, Need::Sight)?)?)
        }
        Show::Entity(name) => report_of_facts(planner.catalog.describe_entity(name)?),
        Show::Entities { kind, scope, like } => {
            matching(planner.catalog.show_entities(*kind, scope.as_deref())?, like.as_deref())
        }
        Show::Grants { filter, workspace } => {
            planner.catalog.show_grants(filter, workspace.as_deref(), &planner.time_zone)
        }
        Show::Versions(model) => super::model::versions(planner, model),
        Show::History(name) => Report::of(table(name, Need::Statistics)?.history()?.into_iter().rev())
            .number("version", |entry| entry.version.0)
            .instant("time", &planner.time_zone, |entry| entry.time_micros)
            .number("total_rows", |entry| entry.total.rows)
            .number("total_bytes", |entry| entry.total.bytes)
            .text("user", |entry| entry.user.clone())
            .text("operation", |entry| entry.operation.clone())
            .finish(),
        Show::Partitions(name) => {
            let table = table(name, Privileges::SELECT.into())?;
            if table.definition().specs.iter().all(|spec| spec.fields.is_empty()) {
                return Err(Error::invalid(format!("table {} is not partitioned", table.object().name)));
            }
            lakebed_catalog::metadata_table(&table, "partitions", &planner.time_zone)
        }
        Show::Indexes(name) => {
            Report::of(super::create::layout_of(&table(name, Need::Sight)?)?.bloom_filters)
                .text("index_name", |(name, _)| name.clone())
                .text("index_type", |_| "bloom_filter".to_owned())
                .text("column_name", |(_, column)| column.clone())
                .finish()
        }
        Show::Tags(name) => Report::of(table(name, Need::Statistics)?.tags())
            .text("tag", |(tag, _)| (*tag).clone())
            .number("version", |(_, version)| version.0)
            .finish(),
        Show::TablesHistory { within, like } => tables_history(planner, within.as_ref(), like.as_deref()),
        Show::Properties(name) => Report::of(table(name, Need::Definition)?.properties())
            .text("key", |(key, _)| (*key).clone())
            .text("value", |(_, value)| (*value).clone())
            .finish(),
        Show::Query(query) => describe::query_columns(planner, query),
        Show::Functions { like } => matching(super::function::list(planner)?, like.as_deref()),
        Show::CreateFunction(name) => Report::of([super::function::create_statement(planner, name)?])
            .text("statement", String::clone)
            .finish(),
        Show::Files(clause) => lakebed_plan::sources::listing(planner, clause),
        Show::Jobs { cluster } => planner.catalog.show_jobs(cluster.as_deref(), &planner.time_zone),
        Show::Bill => planner.catalog.bill(),
        Show::DataTypes => Report::of(DATA_TYPES).text("type_name", |name| (*name).to_owned()).finish(),
        Show::Settings => Report::of(settings.all())
            .text("name", |(name, _)| (*name).to_owned())
            .text("value", |(_, value)| value.clone())
            .finish(),
    }
}

fn report_of_facts(facts: Vec<(String, String)>) -> Result<RecordBatch> {
    Report::of(facts)
        .text("name", |(name, _)| name.clone())
        .text("value", |(_, value)| value.clone())
        .finish()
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
            .children(parent)
            .filter(|object| match object.kind {
                Kind::Stream(_) | Kind::Volume { .. } | Kind::Pipe(_) | Kind::Model(_) | Kind::Sync(_) => {
                    false
                }
                Kind::Task(_) | Kind::QualityRule(_) | Kind::Alert(_) => false,
                Kind::View(_) => true,
                _ => kind != ObjectKind::View,
            })
            .map(|object| object.name.clone())
    };
    let (column, mut names): (_, Vec<String>) = match (kind, within) {
        (ObjectKind::Catalog, Some(_)) => {
            return Err(Error::invalid("catalogs are in nothing; leave out IN"));
        }
        (ObjectKind::Catalog, None) => (
            "catalog_name",
            children(None).chain(planner.catalog.listed_system_name().map(str::to_owned)).collect(),
        ),
        (ObjectKind::Schema, _)
            if planner
                .catalog
                .is_system(&planner.catalog.name(within.unwrap_or(&Vec::new()), 1).to_string()) =>
        {
            (
                "schema_name",
                SYSTEM_TABLES
                    .map(|[schema, _]| schema.to_owned())
                    .into_iter()
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .collect(),
            )
        }
        (ObjectKind::Schema, _) => {
            let catalog =
                planner.catalog.find(ObjectKind::Catalog, within.unwrap_or(&Vec::new()), Need::Sight)?;
            let names = planner
                .catalog
                .external(&catalog.name)
                .map_or_else(|| Ok(children(Some(catalog.id)).collect()), |external| external.databases())?;
            ("schema_name", names.into_iter().chain([INFORMATION_SCHEMA.to_owned()]).collect())
        }
        _ => match place(planner, Some(ObjectKind::Schema), within.unwrap_or(&Vec::new()))? {
            [_, schema] if schema == INFORMATION_SCHEMA => {
                ("table_name", INFORMATION_TABLES.map(str::to_owned).to_vec())
            }
            [catalog, schema] if let Some(external) = planner.catalog.external(&catalog) => {
                ("table_name", if kind == ObjectKind::View { Vec::new() } else { external.tables(&schema)? })
            }
            [catalog, schema] if planner.catalog.is_system(&catalog) => {
                let tables =
                    SYSTEM_TABLES.into_iter().filter(|[own, _]| *own == schema && kind != ObjectKind::View);
                ("table_name", tables.map(|[_, table]| table.to_owned()).collect())
            }
            place if let Some(shared) = planner.catalog.shared_schema(&place)? => {
                let tables = shared
                    .tables()?
                    .1
                    .into_iter()
                    .filter(|table| kind != ObjectKind::View || kind.holds(table));
                ("table_name", tables.map(|table| table.name.clone()).collect())
            }
            place => (
                "table_name",
                children(Some(planner.catalog.find(ObjectKind::Schema, &place, Need::Sight)?.id)).collect(),
            ),
        },
    };
    names.sort_by_key(|name| name.to_lowercase());
    matching(Report::of(names).text(column, String::clone).finish()?, like)
}

/// The objects of one kind in a schema, each with the facts that the kind has.
fn with_facts(planner: &Planner, kind: ObjectKind, within: Option<&Path>) -> Result<RecordBatch> {
    let schema = planner.catalog.find(ObjectKind::Schema, within.unwrap_or(&Vec::new()), Need::Sight)?;
    let objects = planner.catalog.children(Some(schema.id)).filter(|object| kind.holds(object));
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
    let catalog = &planner.catalog;
    let schema = catalog.find(ObjectKind::Schema, within.unwrap_or(&Vec::new()), Need::Sight)?;
    let (path, dropped) = (catalog.path(schema), catalog.dropped_tables(Need::Statistics));
    let dropped = dropped.into_iter().filter(|(_, own)| own.iter().zip(&path).all(|(a, b)| same_name(a, b)));
    let live = catalog
        .children(Some(schema.id))
        .filter(|object| object.as_table().is_some() && catalog.allows(object, Need::Statistics));
    let mut rows = Vec::new();
    for (object, micros) in live
        .map(|object| (object, None))
        .chain(dropped.map(|(dropped, _)| (&dropped.object, Some(dropped.time_micros))))
    {
        rows.push((
            object,
            catalog.totals(object)?,
            engine::Settings::of_object(object)?.retention_micros,
            micros,
        ));
    }
    let report = Report::of(rows)
        .text("table_name", |(object, ..)| object.name.clone())
        .number("rows", |(_, totals, ..)| totals.rows)
        .number("bytes", |(_, totals, ..)| totals.bytes)
        .number("retention_days", |(_, _, micros, _)| (micros / DAY_MICROS) as u64)
        .instant("delete_time", &planner.time_zone, |(.., micros)| *micros);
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
