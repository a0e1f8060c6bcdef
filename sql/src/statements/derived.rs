//! CREATE, ALTER and REFRESH of dynamic tables and materialized views.

use lakebed_catalog::Copying;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{Change, Create, Refreshing, TableClauses};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;
use lakebed_txlog::{Derivation, Kind, Object, Refresh, Trigger, ViewDefinition};

use crate::derived;
use crate::output::{Output, rows_written};

pub(super) fn create(
    planner: &Planner,
    transaction: &mut Transaction,
    create: &Create,
    clauses: &TableClauses,
    refreshing: &Refreshing,
) -> Result<Output> {
    let is_named_by_query = refreshing.names.is_empty() && clauses.columns.is_empty();
    let mut definition = ViewDefinition {
        sql: refreshing.sql.clone(),
        context: planner.catalog.search_path.clone(),
        columns: Vec::new(),
        is_named_by_query,
    };
    let mut stored = planner.for_stored(&planner.catalog.search_path, &planner.time_zone);
    stored.catalog.origin.is_authored = true;
    stored.catalog.origin.copying = Copying::Asked;
    let bound = stored.bind(&*lakebed_syntax::parse_query(&definition.sql)?)?;
    let source_columns = bound.reads.columns.clone();
    let (edition, flow) = (bound.edition_property(), bound.flow());
    let mut query = stored.compile(bound)?;
    if !refreshing.names.is_empty() {
        query.names.clone_from(&refreshing.names);
    }
    let options = super::create::options(planner, create, clauses, Some(&query))?;
    let name = planner.catalog.name(&create.name, 3);
    let mut object = transaction.new_table(&name, options)?;
    object.properties.extend(edition);
    crate::host::cluster_of(&object).map(|name| planner.catalog.cluster_to_use(name)).transpose()?;
    if let Kind::Table(table) = &mut object.kind {
        definition.columns = table.schema.fields().iter().map(|field| field.name.clone()).collect();
        let columns = refreshing.names.len().max(definition.columns.len());
        if columns != query.plan.types().len() || columns != query.names.len() {
            return Err(Error::invalid(format!(
                "{} names {} columns, but its query gives {}",
                object.name,
                query.names.len().min(columns),
                query.plan.types().len()
            )));
        }
        table.derivation = Some(Box::new(Derivation {
            query: definition,
            source_columns,
            is_typed_by_query: clauses.columns.is_empty(),
            time_zone: planner.time_zone.to_string(),
            is_view: refreshing.is_view,
            may_answer: refreshing.is_view && !refreshing.forbids_rewrite,
            interval_micros: refreshing.interval_micros,
            is_suspended: false,
            offsets: Default::default(),
            plan: None,
            refresh: Refresh::default(),
        }));
    }
    let (id, noun) = (object.id, object.kind.noun());
    planner.catalog.note_flow(
        &object,
        &planner.catalog.flow_of_table(&object).1,
        &flow,
        &noun.to_uppercase(),
    );
    transaction.create_object(object)?;
    // Beside the table that it replaces, the query may now lead to itself.
    let planner = &Planner { is_tracing: false, ..planner.at(transaction.snapshot()) };
    derived::check_acyclic(planner, id)?;
    let rows =
        derived::refresh(planner, transaction, id, &Default::default(), Trigger::Initial)?.rows_inserted;
    Ok(rows_written(rows, &format!("inserted into the new {noun} {}", create.name.join("."))))
}

/// Returns the name of the operation.
pub(super) fn alter(object: &mut Object, change: &Change) -> Result<&'static str> {
    let refusal =
        Error::invalid(format!("that clause is not for a {}, which {} is", object.kind.noun(), object.name));
    let Some(derivation) = object.derivation_mut() else { return Err(refusal) };
    match *change {
        Change::Suspend(is_suspended) => derivation.is_suspended = is_suspended,
        Change::SetInterval(micros) => derivation.interval_micros = Some(micros),
        Change::AllowRewrite(is_allowed) if derivation.is_view => derivation.may_answer = is_allowed,
        _ => return Err(refusal),
    }
    Ok(match change {
        Change::Suspend(true) => "SUSPEND",
        Change::Suspend(false) => "RESUME",
        _ => "ALTER",
    })
}
