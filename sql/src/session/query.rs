//! Queries and EXPLAIN, which may be answered by the result cache or from a materialized view.

use arrow::array::RecordBatch;
use lakebed_catalog::Report;
use lakebed_format::{Result, lock};
use lakebed_plan::{Bound, Executable, Planner};
use lakebed_table::Batches;
use sqlparser::ast;

use super::Session;
use crate::cache::Key;

/// The query as it was written, and its key in the cache.
fn bind(planner: &Planner, session: &Session, query: &ast::Query) -> Result<(Bound, Option<Key>)> {
    let bound = planner.bind(query)?;
    let key = (session.settings.result_cache && !session.is_in_transaction())
        .then(|| Key::of(&bound, &session.settings));
    Ok((bound, key.flatten()))
}

/// The operators, and the materialized views that they read instead of tables.
fn compile(planner: &Planner, session: &Session, mut bound: Bound) -> Result<(Executable, Vec<String>)> {
    let views = if session.settings.materialized_view_rewrite {
        crate::answer::from_views(planner, &mut bound)?
    } else {
        Vec::new()
    };
    Ok((planner.compile(bound)?, views))
}

pub(super) fn run(planner: &Planner, session: &mut Session, query: &ast::Query) -> Result<Batches> {
    let (bound, key) = bind(planner, session, query)?;
    if let Some(batches) = key.as_ref().and_then(|key| lock(&session.cache).get(key)) {
        return Ok(batches);
    }
    let batches = compile(planner, session, bound)?.0.execute(&planner.context)?;
    Ok(match key {
        Some(key) => lock(&session.cache).keep(key, batches, &session.settings.resources.memory),
        None => batches,
    })
}

pub(super) fn explain(
    planner: &Planner,
    session: &mut Session,
    query: &ast::Query,
    analyzes: bool,
) -> Result<RecordBatch> {
    let (bound, key) = bind(planner, session, query)?;
    let (Executable { plan, .. }, views) = compile(planner, session, bound)?;
    if analyzes {
        plan.execute(&planner.context)?.try_for_each(|batch| batch.map(drop))?;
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
