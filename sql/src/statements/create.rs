//! CREATE.

use lakebed_catalog::{Catalog, Flow, Need};
use lakebed_format::{Error, Field, Result, Schema, Transform, Type};
use lakebed_plan::{Executable, Planner};
use lakebed_syntax::{CheckClause, Create, Definition, IfExists, ObjectKind, Privileges, TableClauses};
use lakebed_table::engine::{EngineTable, EngineTableOptions, EngineTransaction};
use lakebed_table::{Table, TableOptions, Transaction};
use lakebed_txlog::{Action, ExternalTable, Kind, Object, ViewDefinition};

use crate::loading;
use crate::loading::defaults::settle_default;
use crate::loading::formulas::{settle_check, settle_generated};
use crate::loading::rows::Loader;
use crate::output::{Output, rows_written};

const DEFAULT_BUCKETS: u32 = 16;

pub(super) fn create(planner: &Planner, transaction: &mut Transaction, create: &Create) -> Result<Output> {
    let kind = create.definition.kind();
    let name = planner.catalog.name(&create.name, kind.levels());
    let described = format!("{} {}", kind.noun(), create.name.join("."));
    let replaced = match (planner.catalog.check_creation(kind, &name)?, create.if_exists) {
        (true, IfExists::Skip) => return Ok(Output::done(format!("{described} exists already"))),
        (true, IfExists::Replace) => Some(planner.catalog.find(kind, &create.name, Privileges::DROP)?),
        _ => None,
    };
    if let Some(old) =
        replaced.filter(|_| !matches!(kind, ObjectKind::Pipe | ObjectKind::Sync) && !kind.is_job())
    {
        transaction.push("", vec![Action::Drop(old.id)])?;
    }
    let reach = || planner.catalog.through(create.connection.as_deref());
    let (mut edition, mut flow) = (None, Flow::default());
    let object_kind = match &create.definition {
        Definition::Table(clauses) => return create_table(planner, transaction, create, clauses),
        Definition::Derived(clauses, refreshing) => {
            return super::derived::create(planner, transaction, create, clauses, refreshing);
        }
        Definition::Pipe(sql) => {
            super::pipe::create(planner, transaction, create, sql, replaced.map(|pipe| &**pipe))?;
            return Ok(Output::done(format!("{described} created")));
        }
        Definition::Sync(clauses) => {
            return super::sync::create(
                planner,
                transaction,
                (create, clauses),
                replaced.map(|sync| &**sync),
            );
        }
        Definition::Task(_) | Definition::QualityRule(_) | Definition::Alert(_) => {
            return super::jobs::create(planner, transaction, create, replaced.map(|old| &**old));
        }
        Definition::Adopted(source) => return super::adopt::adopt(planner, transaction, create, source),
        Definition::External(table) => {
            let planner = &planner.with_catalog(reach()?);
            let table =
                ExternalTable { location: location(&planner.catalog, &table.location)?, ..table.clone() };
            (!table.columns.is_empty()).then(|| Schema::new(table.columns.clone())).transpose()?;
            lakebed_plan::sources::external_table(planner, &table).map(|_| Kind::ExternalTable(table))?
        }
        Definition::Volume(url) => {
            Kind::Volume { location: url.as_ref().map(|url| location(&reach()?, url)).transpose()? }
        }
        Definition::Stream(table, version) => {
            Kind::Stream(super::stream::definition(planner, table, version.as_deref(), &create.properties)?)
        }
        Definition::Clone(source, _) if planner.for_other_lake(source).is_some() => {
            return Err(Error::unsupported(
                "CLONE between temporary tables and others (use CREATE TABLE AS)",
            ));
        }
        Definition::Clone(source, version) => {
            let source = planner.table_as_of(&planner.catalog.name(source, 3), version.as_deref())?;
            let mut object = transaction.clone_table(&name, &source)?.object().clone();
            let (flow, columns) = planner.catalog.flow_of_table(source.object());
            planner.catalog.note_flow(&object, &columns, &flow, "CLONE");
            if create.comment.is_some() || !create.properties.is_empty() {
                object.comment = create.comment.clone().or(object.comment);
                object.properties.extend(create.properties.iter().cloned());
                transaction.push("", vec![Action::Alter(object)])?;
            }
            return Ok(Output::done(format!("{described} created")));
        }
        Definition::ExternalCatalog => Kind::ExternalCatalog,
        Definition::Catalog(_) => Kind::Catalog,
        Definition::Schema | Definition::SharedSchema(_) => Kind::Schema,
        Definition::Model => Kind::Model(Default::default()),
        Definition::View { columns, query, sql } => {
            let mut stored =
                if create.is_temporary { planner.clone() } else { planner.for_text(planner.catalog.clone()) };
            stored.catalog.origin.is_stored = true;
            let bound = stored.bind(query)?;
            (edition, flow) = (bound.edition_property(), bound.flow());
            let names = stored.compile(bound)?.names;
            if !columns.is_empty() && columns.len() != names.len() {
                return Err(Error::invalid(format!(
                    "{described} names {} columns, but its query gives {}",
                    columns.len(),
                    names.len()
                )));
            }
            let view = ViewDefinition {
                sql: sql.clone(),
                context: planner.permanent().search_path.clone(),
                is_named_by_query: columns.is_empty(),
                columns: if columns.is_empty() { names } else { columns.clone() },
            };
            Schema::new(view.columns.iter().map(|name| Field::new(name, Type::Int)))
                .map_err(|error| error.within(&described))?;
            Kind::View(view)
        }
    };
    let mut object = Object {
        comment: create.comment.clone(),
        properties: create
            .properties
            .iter()
            .filter(|_| kind != ObjectKind::Stream)
            .cloned()
            .chain(edition)
            .collect(),
        asset_type: if let Definition::Catalog(asset_type) = create.definition { asset_type } else { None },
        ..transaction.new_object(&name, kind.levels(), object_kind)?
    };
    if object.kind == Kind::ExternalCatalog {
        planner.catalog.settle_new_external(&mut object, create.connection.as_deref())?;
    }
    transaction.create_object(object.clone())?;
    match (&create.definition, &create.connection, &object.kind) {
        (Definition::SharedSchema(source), ..) => {
            planner.catalog.attach_share(transaction, &object, source)?
        }
        (_, Some(connection), _) => planner.catalog.attach_connection(transaction, &object, connection)?,
        (.., Kind::View(view)) => planner.catalog.note_flow(&object, &view.columns, &flow, "VIEW"),
        _ => {}
    }
    if let (Definition::View { query, .. }, Some(_)) = (&create.definition, replaced) {
        // The query was bound beside the view that it replaces, and may now refer to itself.
        planner.at(transaction.snapshot()).bind(query)?;
    }
    Ok(Output::done(format!("{described} created")))
}

/// A location as the log keeps it.
fn location(catalog: &Catalog, url: &str) -> Result<String> {
    if url.split_once("://").is_some_and(|(scheme, rest)| {
        ["s3", "oss", "cos"].iter().any(|start| scheme.starts_with(start))
            && rest.split('/').next().is_some_and(|host| host.contains('@'))
    }) {
        return Err(Error::invalid(
            "the log stores no secret, so leave credentials to a connection or to the environment",
        ));
    }
    let url = lakebed_format::store::absolute(url)?;
    catalog.outside()?.describe(&format!("{url}/")).map(|_| url)
}

/// The options of a table that is created with these clauses, perhaps for the rows of a query.
pub(super) fn options(
    planner: &Planner,
    create: &Create,
    clauses: &TableClauses,
    query: Option<&Executable>,
) -> Result<TableOptions> {
    let mut options = match (&clauses.like, query) {
        (Some(_), _) if !clauses.columns.is_empty() => {
            return Err(Error::invalid("LIKE leaves no room for more columns"));
        }
        (Some(model), _) => like(
            &planner
                .for_other_lake(model)
                .as_ref()
                .unwrap_or(planner)
                .catalog
                .table(model, Need::Definition)?,
            clauses,
        )?,
        (None, Some(query)) if clauses.columns.is_empty() => {
            let columns = query
                .names
                .iter()
                .zip(query.plan.types())
                .map(|(name, data_type)| Field::of_query(name, data_type));
            TableOptions::new(Schema::new(columns.collect::<Result<Vec<_>>>()?)?)
        }
        _ => {
            let mut columns = clauses.columns.clone();
            columns.iter_mut().try_for_each(|column| settle_default(planner, column).map(drop))?;
            settle_generated(planner, &mut columns)?;
            TableOptions::new(Schema::new(columns)?)
        }
    };
    if !clauses.checks.is_empty() {
        if clauses.columns.is_empty() {
            return Err(Error::invalid(
                "a CHECK needs the list of the columns; ALTER TABLE can add it afterwards",
            ));
        }
        let (table, mut checks) = (create.name.last().map_or("", String::as_str), Vec::new());
        for CheckClause { name, sql } in &clauses.checks {
            checks.push(settle_check(planner, (table, &clauses.columns, &checks), name.as_deref(), sql)?);
        }
        options = options.with_checks(checks);
    }
    options = with_indexes(options, clauses);
    options = with_layout(options, &clauses.partitions, &clauses.sort);
    match (&clauses.cluster[..], clauses.buckets) {
        ([], Some(_)) => return Err(Error::invalid("INTO n BUCKETS needs CLUSTERED BY (columns)")),
        ([], None) => {}
        (columns, buckets) => options = options.cluster_by(columns, buckets.unwrap_or(DEFAULT_BUCKETS)),
    }
    options = create.comment.iter().fold(options, TableOptions::comment);
    Ok(create.properties.iter().fold(options, |options, (key, value)| options.property(key, value)))
}

fn create_table(
    planner: &Planner,
    transaction: &mut Transaction,
    create: &Create,
    clauses: &TableClauses,
) -> Result<Output> {
    // A query whose rows are not taken consumes no stream.
    let reader = if clauses.takes_no_rows {
        &Planner { streams_read: Default::default(), ..planner.clone() }
    } else {
        planner
    };
    let (query, flow) = clauses.query.as_ref().map(|query| reader.traced(query)).transpose()?.unzip();
    let table = transaction.create_table(
        planner.catalog.name(&create.name, 3),
        options(planner, create, clauses, query.as_ref())?,
    )?;
    let Some(query) = query.filter(|_| !clauses.takes_no_rows) else {
        return Ok(Output::done(format!("table {} created", table.object().name)));
    };
    let mut loader = Loader::new(planner, &table)?;
    loader.load(query.plan, &loading::rows::targets(&table, &[])?)?;
    transaction.set_operation("CREATE TABLE AS");
    let columns = Vec::from_iter(table.schema().fields().iter().map(|field| &field.name));
    planner.catalog.note_flow(table.object(), &columns, &flow.unwrap_or_default(), "CREATE TABLE AS");
    Ok(rows_written(
        loader.finish(transaction)?,
        &format!("inserted into the new table {}", table.object().name),
    ))
}

fn with_indexes(options: TableOptions, clauses: &TableClauses) -> TableOptions {
    let options =
        clauses.key.iter().fold(options, |options, (columns, mode)| options.primary_key(columns, *mode));
    clauses.bloom_filters.iter().fold(options, |options, (name, column)| options.bloom_filter(name, column))
}

fn with_layout(
    options: TableOptions,
    partitions: &[(String, Transform)],
    sort: &[(String, bool)],
) -> TableOptions {
    let options = partitions
        .iter()
        .fold(options, |options, (column, transform)| options.partition_by(column, *transform));
    sort.iter().fold(options, |options, (column, descending)| {
        if *descending { options.sort_by_descending(column) } else { options.sort_by(column) }
    })
}

/// The clauses that would create `table` again, its columns aside.
pub(super) fn layout_of(table: &Table) -> Result<TableClauses> {
    let (schema, spec) = (table.schema(), table.definition().current_spec()?);
    let name = |id| schema.field_of(id).map(|field| field.name.clone());
    Ok(TableClauses {
        partitions: spec
            .fields
            .iter()
            .map(|field| Ok((name(field.sources[0])?, field.transform)))
            .collect::<Result<_>>()?,
        cluster: spec
            .buckets
            .iter()
            .flat_map(|field| &field.sources)
            .map(|&id| name(id))
            .collect::<Result<_>>()?,
        buckets: spec.buckets.as_ref().and(spec.bucket_field()).map(|(_, count)| count),
        sort: table
            .definition()
            .sort
            .iter()
            .map(|sort| Ok((name(sort.field)?, sort.descending)))
            .collect::<Result<_>>()?,
        key: table
            .primary_key()
            .map(|(columns, mode)| (columns.into_iter().map(str::to_owned).collect(), mode)),
        bloom_filters: table
            .definition()
            .bloom_filters
            .iter()
            .map(|filter| Ok((filter.name.clone(), name(filter.field)?)))
            .collect::<Result<_>>()?,
        ..TableClauses::default()
    })
}

/// The options of `model`, but for the clauses that the statement has itself.
fn like(model: &Table, own: &TableClauses) -> Result<TableOptions> {
    let layout = layout_of(model)?;
    let partitions = if own.partitions.is_empty() { &layout.partitions[..] } else { &[] };
    let options = with_layout(
        with_indexes(
            TableOptions::new(model.schema().clone()).with_checks(model.definition().checks.clone()),
            &layout,
        ),
        partitions,
        if own.sort.is_empty() { &layout.sort } else { &[] },
    );
    let options = layout
        .buckets
        .into_iter()
        .fold(options, |options, buckets| options.cluster_by(&layout.cluster, buckets));
    let options = model.object().comment.iter().fold(options, TableOptions::comment);
    Ok(model.properties().iter().fold(options, |options, (key, value)| options.property(key, value)))
}
