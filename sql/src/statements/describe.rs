//! DESC, and the statement that creates an object again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_catalog::{Catalog, Need, Report};
use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, Field, Generated, Identity, Result, Transform, Type, quote_name, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{ObjectKind, Path, compose, interval_text};
use lakebed_table::KeyMode;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, INFORMATION_SCHEMA};
use lakebed_txlog::{FileEntry, Kind, Object, StreamDefinition, tables_folder};

use super::create::layout_of;
use super::jobs::describe as jobs;
use super::stream::{INITIAL_ROWS, MODE};

use crate::syncs;

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// The properties of `object`, without the encrypted secrets of a catalog.
fn shown_properties(object: &Object) -> impl Iterator<Item = (&String, &String)> {
    let is_secret =
        |key: &str| object.kind == Kind::ExternalCatalog && key == lakebed_catalog::external::SEALED;
    object.properties.iter().filter(move |(key, _)| !is_secret(key))
}

pub(super) fn columns(planner: &Planner, name: &Path, extended: bool) -> Result<RecordBatch> {
    let (catalog, full) = (&planner.catalog, planner.catalog.name(name, 3));
    let object = catalog.visible(&full, 3);
    let fields = match (object, full.parts()) {
        (Some(object), _) if matches!(object.kind, Kind::Model(_)) => {
            return Err(Error::invalid(format!(
                "{} is a model, and has no columns; use DESC MODEL",
                object.name
            )));
        }
        (Some(object), _) => planner.typed_columns_of(object)?,
        (None, [first, schema, table])
            if !same_name(schema, INFORMATION_SCHEMA)
                && let Some(external) = catalog.external(first) =>
        {
            external.table(schema, table, Need::Sight)?.typed_columns()
        }
        (None, [_, _, table]) if let Some(shared) = catalog.shared_schema(&full.parts()[..2])? => {
            let (provider, table) = shared.table(table, Need::Sight)?;
            planner.for_text(provider).typed_columns_of(&table)?
        }
        // What is no object may still be read: `t$files`, or a table of `information_schema`.
        _ => return query_columns(planner, &*compose::all_of(name)?),
    };
    let facts =
        object.filter(|_| extended).map(|object| facts(planner, object)).transpose()?.unwrap_or_default();
    report_of_columns(fields, facts)
}

/// The clause that makes `field` a generated column.
fn generation(field: &Field) -> Option<String> {
    Some(match field.generated.as_deref()? {
        Generated::Formula(formula) => format!("GENERATED ALWAYS AS ({})", formula.sql),
        Generated::Identity(Identity { start, step, is_always, .. }) => {
            let when = if *is_always { "ALWAYS" } else { "BY DEFAULT" };
            format!("GENERATED {when} AS IDENTITY (START WITH {start} INCREMENT BY {step})")
        }
    })
}

/// DESCRIBE of a query, which does not run it.
pub(super) fn query_columns(planner: &Planner, query: &sqlparser::ast::Query) -> Result<RecordBatch> {
    let bound = planner.bind(query)?;
    let column =
        |(name, data_type): (&String, _)| (Field::new(name, Type::String), Type::describe(&data_type));
    report_of_columns(bound.names.iter().zip(bound.types()).map(column).collect(), Vec::new())
}

fn report_of_columns(fields: Vec<(Field, String)>, facts: Vec<(String, String)>) -> Result<RecordBatch> {
    let column = |(field, data_type): (Field, String)| {
        let nullable = if field.takes_null() { "YES" } else { "NO" };
        let default = generation(&field).or(field.default);
        [Some(field.name), Some(data_type), Some(nullable.to_owned()), default, field.comment]
    };
    let facts =
        facts.into_iter().map(|(name, value)| [Some(format!("# {name}")), Some(value), None, None, None]);
    let report = Report::of(fields.into_iter().map(column).chain(facts));
    ["column_name", "data_type", "nullable", "default", "comment"]
        .into_iter()
        .enumerate()
        .fold(report, |report, (position, name)| report.text(name, |row| row[position].clone()))
        .finish()
}

/// What the principal may know of an object beside its columns.
pub(super) fn facts(planner: &Planner, object: &Object) -> Result<Vec<(String, String)>> {
    let (catalog, path) = (&planner.catalog, planner.catalog.path(object));
    let is_described = catalog.allows(object, Need::Definition);
    let located = |folder: String| format!("{}/{folder}/", catalog.lake().store().location());
    let mut facts = vec![("name", path.join(".")), ("type", object.kind.noun().to_owned())];
    facts.extend(catalog.owner_name(object).map(|owner| ("owner", owner)));
    facts.extend(object.comment.clone().map(|comment| ("comment", comment)));
    match &object.kind {
        Kind::Catalog => {
            facts.extend(object.asset_type.map(|asset_type| ("asset type", asset_type.keyword().to_owned())));
            facts.extend(
                object
                    .prefix
                    .filter(|_| is_described)
                    .map(|id| ("storage prefix", located(tables_folder(Some(id))))),
            );
        }
        Kind::Schema if is_described && let Some(shared) = catalog.shared_schema(&path)? => facts.push((
            "share",
            shared.source().map_or_else(|error| error.to_string(), |source| source.join(".")),
        )),
        Kind::View(view) if is_described => facts.push(("query", view.sql.clone())),
        Kind::Task(task) if is_described => facts.extend([
            (
                "suspended by alter",
                (task.settings.activity == lakebed_txlog::Activity::Suspended).to_string(),
            ),
            ("retries", task.retries.to_string()),
            ("timeout", lakebed_syntax::duration_text(task.timeout_micros)),
            ("runs in catalog", task.settings.context[0].clone()),
            ("runs in schema", task.settings.context[1].clone()),
            ("time zone", task.settings.time_zone.clone()),
        ]),
        Kind::Table(_) if catalog.allows(object, Need::Statistics) => {
            let table = catalog.table_of(object, Need::Statistics)?;
            facts.extend(
                object.prefix.filter(|_| is_described).map(|_| ("location", located(object.folder()))),
            );
            let totals = table.totals()?;
            facts.extend(key_clause(&table).map(|key| ("primary key", key)));
            facts.extend(layout_clauses(&table)?);
            facts.extend(table.history()?.last().map(|entry| ("version", entry.version.to_string())));
            facts.extend(
                [("rows", totals.rows), ("files", totals.files), ("bytes", totals.bytes)]
                    .map(|(name, count)| (name, count.to_string())),
            );
            facts.extend(storage(&table)?.map(|(name, count)| (name, count.to_string())));
        }
        _ => {}
    }
    facts.extend(progress(planner, object)?.into_iter().filter_map(|(name, value)| Some((name, value?))));
    facts.extend(catalog.connection_of(object)?.filter(|_| is_described).map(|name| ("connection", name)));
    let properties = shown_properties(object)
        .filter(|_| is_described)
        .map(|(key, value)| (format!("property {key}"), value.clone()));
    Ok(facts.into_iter().map(|(name, value)| (name.to_lowercase(), value)).chain(properties).collect())
}

/// What SHOW has of each object of a kind, beside its name.
pub(super) fn fact_names(kind: ObjectKind) -> &'static [&'static str] {
    match kind {
        ObjectKind::Stream => &["table_name", "mode", "offset", "state", "has_changes"],
        ObjectKind::DynamicTable | ObjectKind::MaterializedView => {
            &["refresh_interval", "state", "is_fresh", "last_refresh", "query"]
        }
        ObjectKind::Volume => &["location"],
        ObjectKind::Model => &["last_version", "aliases"],
        ObjectKind::ExternalTable => &["location", "format"],
        ObjectKind::Pipe => &["table_name", "state", "error_message", "offsets", "statement"],
        ObjectKind::Sync => &syncs::FACT_NAMES,
        ObjectKind::Task => &jobs::TASK_FACTS,
        ObjectKind::QualityRule => &jobs::RULE_FACTS,
        ObjectKind::Alert => &jobs::ALERT_FACTS,
        _ => &[],
    }
}

/// Those facts of `object`. They tell of what it reads, so they are empty without its definition.
pub(super) fn progress(planner: &Planner, object: &Object) -> Result<Vec<(&'static str, Option<String>)>> {
    let (kind, values) = match &object.kind {
        Kind::Model(model) if planner.catalog.allows(object, Need::Statistics) => {
            let aliases = joined(model.aliases.iter().map(|(alias, number)| format!("{alias} = {number}")));
            (ObjectKind::Model, vec![Some(model.last_version.to_string()), Some(aliases)])
        }
        _ if !planner.catalog.allows(object, Need::Definition) => {
            (ObjectKind::of(object), vec![None; fact_names(ObjectKind::of(object)).len()])
        }
        Kind::Volume { location } => (ObjectKind::Volume, vec![location.clone()]),
        Kind::ExternalTable(table) => {
            (ObjectKind::ExternalTable, vec![Some(table.location.clone()), Some(table.format.clone())])
        }
        Kind::Pipe(pipe) => {
            let state = if pipe.is_paused {
                "PAUSED"
            } else if pipe.error.is_some() {
                "FAILING"
            } else {
                "RUNNING"
            };
            let offsets = (!pipe.offsets.is_empty()).then(|| {
                joined(pipe.offsets.iter().map(|(partition, offset)| format!("{partition}: {}", offset.next)))
            });
            let table =
                planner.catalog.table_with_id(pipe.table, Need::Sight)?.map(|table| table.name().to_string());
            let error = pipe.error.as_ref().map(|message| planner.catalog.recorded_error(object, message));
            (ObjectKind::Pipe, vec![table, Some(state.to_owned()), error, offsets, Some(pipe.sql.clone())])
        }
        Kind::Sync(definition) => (ObjectKind::Sync, syncs::facts(&planner.catalog, object, definition)),
        _ if let Some(settings) = object.job_settings() => {
            (ObjectKind::of(object), jobs::facts(&planner.catalog, object, settings)?)
        }
        Kind::Stream(_) => (ObjectKind::Stream, consumption(planner, object)?.into()),
        _ => (ObjectKind::DynamicTable, consumption(planner, object)?.into()),
    };
    Ok(fact_names(kind).iter().copied().zip(values).collect())
}

fn consumption(planner: &Planner, object: &Object) -> Result<[Option<String>; 5]> {
    if let Some(derivation) = object.derivation() {
        return Ok([
            derivation.interval_micros.map(interval_text),
            Some(if derivation.is_suspended { "SUSPENDED" } else { "ACTIVE" }.to_owned()),
            Some(crate::derived::is_fresh(planner, object).to_string()),
            Some(timestamp_text(derivation.refresh.end_micros, 1_000_000) + " UTC"),
            Some(derivation.query.sql.clone()),
        ]);
    }
    let Kind::Stream(stream) = &object.kind else { return Ok(Default::default()) };
    let table = planner.catalog.table_with_id(stream.table, Need::Sight)?;
    if table.is_none() && !planner.catalog.is_unrestricted() {
        return Ok(Default::default());
    }
    let state = match &table {
        Some(table) if table.has_changes_after(stream.offset)? => "ACTIVE",
        Some(_) => "STALE",
        None => "TABLE DROPPED",
    };
    let is_unchanged = table.as_ref().map(|table| table.is_unchanged_since(stream.offset)).transpose()?;
    Ok([
        table.map(|table| table.name().to_string()),
        Some(stream_mode(stream).to_owned()),
        Some(stream.offset.to_string()),
        Some(state.to_owned()),
        is_unchanged.map(|is_unchanged| (stream.has_initial_rows || !is_unchanged).to_string()),
    ])
}

fn stream_mode(stream: &StreamDefinition) -> &'static str {
    if stream.is_append_only { "APPEND_ONLY" } else { "STANDARD" }
}

/// What a table holds beside its live rows.
fn storage(table: &lakebed_table::Table) -> Result<[(&'static str, u64); 3]> {
    let (view, horizon) = (table.view(), table.snapshot().log().horizon(Some(table.object().id)));
    let (live, runs) = (table.all_files()?, view.runs()?);
    let files = |entries: &[Arc<FileEntry>]| {
        entries.iter().map(|entry| (entry.file.id.0, entry.file.size_bytes)).collect::<BTreeMap<_, _>>()
    };
    let mut past = files(&view.files_within(&horizon)?);
    past.extend(view.runs_within(&horizon)?.iter().map(|run| (run.id.0, run.size_bytes)));
    live.iter()
        .map(|entry| entry.file.id.0)
        .chain(runs.iter().map(|run| run.id.0))
        .for_each(|id| _ = past.remove(&id));
    let (tombstones, rows): (Vec<_>, Vec<_>) =
        live.iter().map(|entry| &entry.file).partition(|file| file.is_tombstones());
    Ok([
        ("deleted_rows", rows.iter().map(|file| file.rows).sum::<u64>().saturating_sub(table.totals()?.rows)),
        (
            "index_bytes",
            runs.iter().map(|run| run.size_bytes).chain(tombstones.iter().map(|file| file.size_bytes)).sum(),
        ),
        ("time_travel_bytes", past.values().sum()),
    ])
}

/// What follows PRIMARY KEY.
fn key_clause(table: &lakebed_table::Table) -> Option<String> {
    let (columns, mode) = table.primary_key()?;
    let mode = if mode == KeyMode::Enforced { "ENABLE VALIDATE RELY" } else { "DISABLE NOVALIDATE RELY" };
    Some(format!("({}) {mode}", joined(columns.into_iter().map(quote_name))))
}

/// Each clause of a table's layout: its keywords, and what follows them.
fn layout_clauses(table: &lakebed_table::Table) -> Result<Vec<(&'static str, String)>> {
    let layout = layout_of(table)?;
    let partition = |(column, transform): &(String, Transform)| {
        let column = quote_name(column);
        match transform {
            Transform::Year => format!("years({column})"),
            Transform::Month => format!("months({column})"),
            Transform::Day => format!("days({column})"),
            Transform::Hour => format!("hours({column})"),
            Transform::Bucket(count) => format!("bucket({count}, {column})"),
            Transform::Truncate(width) => format!("truncate({column}, {width})"),
            _ => column,
        }
    };
    let lists = [
        ("PARTITIONED BY", joined(layout.partitions.iter().map(partition))),
        ("CLUSTERED BY", joined(layout.cluster.iter().map(|column| quote_name(column)))),
        (
            "SORTED BY",
            joined(
                layout
                    .sort
                    .iter()
                    .map(|(column, descending)| quote_name(column) + if *descending { " DESC" } else { "" }),
            ),
        ),
    ];
    let clauses = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(keywords, list)| (keywords, format!("({list})")));
    Ok(clauses.chain(layout.buckets.map(|count| ("INTO", format!("{count} BUCKETS")))).collect())
}

pub(super) fn create_statement(catalog: &Catalog, kind: ObjectKind, name: &Path) -> Result<String> {
    // SHOW CREATE TABLE answers for a view too.
    let object = catalog.find(kind, name, Need::Sight).or_else(|error| {
        if kind == ObjectKind::Table {
            catalog.find(ObjectKind::View, name, Need::Sight).map_err(|_| error)
        } else {
            Err(error)
        }
    })?;
    catalog.check(object, Need::Definition)?;
    let mut lines =
        vec![format!("CREATE {} {}", object.kind.noun().to_uppercase(), quote_name(&object.name))];
    match &object.kind {
        Kind::Table(definition) => {
            let column = |field: &Field| {
                let not_null = (!field.takes_null()).then(|| " NOT NULL".to_owned());
                let default = field.default.as_ref().map(|default| format!(" DEFAULT {default}"));
                let default = default.or(generation(field).map(|clause| format!(" {clause}")));
                let comment = field.comment.as_ref().map(|comment| format!(" COMMENT {}", quoted(comment)));
                format!(
                    "  {} {}{}",
                    quote_name(&field.name),
                    field.data_type,
                    [not_null, default, comment].into_iter().flatten().collect::<String>()
                )
            };
            let table = catalog.table_of(object, Need::Definition)?;
            let key = key_clause(&table).map(|key| format!("  PRIMARY KEY {key}"));
            let index = |(name, column): (String, String)| {
                format!("  INDEX {} ({}) BLOOMFILTER", quote_name(&name), quote_name(&column))
            };
            let elements = definition
                .schema
                .fields()
                .iter()
                .map(column)
                .chain(key)
                .chain(definition.checks.iter().map(|check| {
                    format!("  CONSTRAINT {} CHECK ({})", quote_name(&check.name), check.formula.sql)
                }))
                .chain(layout_of(&table)?.bloom_filters.into_iter().map(index));
            lines[0] += &format!(" (\n{}\n)", elements.collect::<Vec<_>>().join(",\n"));
            lines.extend(
                layout_clauses(&table)?.into_iter().map(|(keywords, rest)| format!("{keywords} {rest}")),
            );
        }
        Kind::Stream(stream) => {
            let table =
                lakebed_plan::sources::stream_table(catalog, &object.name, stream, Need::Sight)?.name();
            let path: Vec<String> = table.parts().iter().map(|part| quote_name(part)).collect();
            lines[0] =
                format!("CREATE TABLE STREAM {} ON TABLE {}", quote_name(&object.name), path.join("."));
            let (mode, initial) = (stream_mode(stream), stream.has_initial_rows);
            lines.push(format!("WITH PROPERTIES ('{MODE}' = '{mode}', '{INITIAL_ROWS}' = '{initial}')"));
        }
        Kind::Volume { location: Some(location) } => {
            lines[0] =
                format!("CREATE EXTERNAL VOLUME {} LOCATION {}", quote_name(&object.name), quoted(location))
        }
        Kind::ExternalTable(table) => {
            let columns = joined(
                table.columns.iter().map(|field| format!("{} {}", quote_name(&field.name), field.data_type)),
            );
            let options = joined(
                table.options.iter().map(|(key, value)| format!("{} = {}", quoted(key), quoted(value))),
            );
            lines.extend((!columns.is_empty()).then(|| format!("({columns})")));
            lines.push(format!("USING {} LOCATION {}", table.format.to_uppercase(), quoted(&table.location)));
            lines.extend((!options.is_empty()).then(|| format!("OPTIONS ({options})")));
        }
        Kind::Sync(definition) => lines.push(syncs::clauses(catalog, definition)),
        Kind::Catalog => {
            lines.extend(object.asset_type.map(|asset_type| format!("TYPE {}", asset_type.keyword())))
        }
        Kind::Schema if let Some(shared) = catalog.shared_schema(&catalog.path(object))? => {
            lines.push(format!(
                "FROM SHARE {}",
                Vec::from_iter(shared.source()?.iter().map(|part| quote_name(part))).join(".")
            ))
        }
        Kind::View(view) if !view.is_named_by_query => {
            lines[0] += &format!(" ({})", joined(view.columns.iter().map(|column| quote_name(column))))
        }
        _ => {}
    }
    let [first_clauses, last_clauses] = match ObjectKind::of(object).is_job() {
        true => jobs::clauses(catalog, object)?,
        false => {
            let connection = catalog.connection_of(object)?;
            [
                Vec::from_iter(connection.map(|name| format!("USING CONNECTION {}", quote_name(&name)))),
                Vec::new(),
            ]
        }
    };
    lines.extend(first_clauses);
    lines.extend(object.comment.iter().map(|comment| format!("COMMENT {}", quoted(comment))));
    if shown_properties(object).next().is_some() {
        lines.push(format!(
            "PROPERTIES ({})",
            joined(shown_properties(object).map(|(key, value)| format!(
                "{} = {}",
                quoted(key),
                quoted(value)
            )))
        ));
    }
    if let Some(derivation) = object.derivation() {
        lines.extend(
            derivation.interval_micros.map(|micros| format!("REFRESH INTERVAL {}", interval_text(micros))),
        );
        lines.extend(
            (derivation.is_view && !derivation.may_answer).then(|| "DISABLE QUERY REWRITE".to_owned()),
        );
        lines.push(format!("AS {}", derivation.query.sql));
    }
    match &object.kind {
        Kind::View(view) => lines.push(format!("AS {}", view.sql)),
        Kind::Pipe(pipe) => lines.push(format!("AS {}", pipe.sql)),
        _ => lines.extend(last_clauses),
    }
    Ok(lines.join("\n"))
}
