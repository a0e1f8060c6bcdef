//! CREATE, ALTER and REFRESH of dynamic tables and materialized views.

use lakebed_format::{Error, Result};
use lakebed_table::Transaction;
use lakebed_txlog::{Derivation, Kind, Object, Refresh, Trigger, ViewDefinition};

use crate::bind::Scope;
use crate::derived::{self, Refresher};
use crate::session::{Output, Session};
use lakebed_catalog::Copying;
use lakebed_syntax::{Change, Create, Refreshing, TableClauses};

pub(super) fn create(
    scope: &Scope,
    transaction: &mut Transaction,
    create: &Create,
    clauses: &TableClauses,
    refreshing: &Refreshing,
) -> Result<Output> {
    let is_named_by_query = refreshing.names.is_empty() && clauses.columns.is_empty();
    let mut definition = ViewDefinition {
        sql: refreshing.sql.clone(),
        context: scope.catalog.search_path.clone(),
        columns: Vec::new(),
        is_named_by_query,
    };
    let mut stored = scope.for_stored(&scope.catalog.search_path, &scope.time_zone)?;
    stored.catalog.origin.is_authored = true;
    stored.catalog.origin.copying = Copying::Asked;
    let mut query = stored.query(&*lakebed_syntax::parse_query(&definition.sql)?)?;
    if !refreshing.names.is_empty() {
        query.names.clone_from(&refreshing.names);
    }
    let options = super::create::options(scope, create, clauses, Some(&query))?;
    let name = scope.catalog.name(&create.name, 3);
    let mut object = transaction.new_table(&name, options)?;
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
            source_columns: stored.reads().columns.clone(),
            is_typed_by_query: clauses.columns.is_empty(),
            time_zone: scope.time_zone.to_string(),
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
    transaction.create_object(object)?;
    // Beside the table that it replaces, the query may now lead to itself.
    let scope = &scope.at(transaction.snapshot());
    derived::check_acyclic(scope, id)?;
    let rows = derived::refresh(scope, transaction, id, Trigger::Initial)?.rows_inserted;
    Ok(super::rows_written(rows, &format!("inserted into the new {noun} {}", create.name.join("."))))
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

pub(super) fn refresh(session: &mut Session, object: &Object) -> Result<Output> {
    if session.is_in_transaction() {
        return Err(Error::invalid("REFRESH commits by itself; end the transaction first"));
    }
    let mut last = None;
    for (id, outcome) in Refresher::new(session, Trigger::Manual).run(&[object.id])? {
        last = (id == object.id).then_some(outcome).or(last);
    }
    let (message, rows) =
        last.unwrap_or_else(|| Err(Error::not_found(format!("{} was dropped", object.name))))?;
    Ok(Output::Done { message, rows })
}
