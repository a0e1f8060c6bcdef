//! Queries and EXPLAIN, which may be answered by the result cache or from a materialized view.

use arrow::array::RecordBatch;
use datafusion_expr::LogicalPlan;
use lakebed_format::{Result, lock};
use lakebed_table::Batches;
use sqlparser::ast;

use crate::bind::{Query, Scope};
use crate::cache::Key;
use crate::lower::Lowering;
use crate::session::Session;
use lakebed_catalog::Report;

/// The query as written with its types settled, the names of its columns, and its key in the cache.
fn settle(
    scope: &Scope,
    session: &Session,
    query: &ast::Query,
) -> Result<(LogicalPlan, Vec<String>, Option<Key>)> {
    let (plan, names) = scope.bind(query)?;
    let plan = scope.settle(plan)?;
    let key = (session.settings.result_cache && !session.is_in_transaction())
        .then(|| Key::of(scope, &session.settings, &plan, &names));
    Ok((plan, names, key.flatten()))
}

/// The operators, and the materialized views that they read instead of tables.
fn plan(
    scope: &Scope,
    session: &Session,
    mut plan: LogicalPlan,
) -> Result<(lakebed_query::Plan, Vec<String>)> {
    let mut views = Vec::new();
    if session.settings.materialized_view_rewrite {
        (plan, views) = crate::answer::from_views(scope, plan)?;
    }
    Ok((Lowering::query(scope, &scope.simplify(plan)?)?, views))
}

pub(super) fn run(scope: &Scope, session: &mut Session, query: &ast::Query) -> Result<Batches> {
    let (logical, names, key) = settle(scope, session, query)?;
    if let Some(batches) = key.as_ref().and_then(|key| lock(&session.cache).get(key)) {
        return Ok(batches);
    }
    let batches = Query { plan: plan(scope, session, logical)?.0, names }.execute(&scope.context)?;
    Ok(match key {
        Some(key) => lock(&session.cache).keep(key, batches, session.settings.resources.memory.limit_bytes()),
        None => batches,
    })
}

pub(super) fn explain(
    scope: &Scope,
    session: &mut Session,
    query: &ast::Query,
    analyzes: bool,
) -> Result<RecordBatch> {
    let (logical, _, key) = settle(scope, session, query)?;
    let (plan, views) = plan(scope, session, logical)?;
    if analyzes {
        plan.execute(&scope.context)?.try_for_each(|batch| batch.map(drop))?;
    }
    let views = views.into_iter().map(|view| format!("Rewritten to read the materialized view {view}"));
    let cached = key
        .and_then(|key| lock(&session.cache).get(&key))
        .filter(|_| !analyzes)
        .map(|_| "The result cache has the rows".to_owned());
    Report::of(plan.explain(analyzes).into_iter().chain(views).chain(cached))
        .text("plan", String::clone)
        .finish()
}
