//! Queries and EXPLAIN, which may be answered by the result cache or from a materialized view.

use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use lakebed_catalog::Report;
use lakebed_format::{Error, Result, lock};
use lakebed_plan::{Bound, Executable, Planner};
use lakebed_table::Batches;
use sqlparser::ast;

use super::Session;
use crate::cache::Key;
use crate::templates::Circumstances;

fn key_of(session: &Session, bound: &Bound) -> Option<Key> {
    (session.settings.result_cache && !session.is_in_transaction())
        .then(|| Key::of(bound, &session.settings))?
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

pub(super) fn run(session: &Session, query: &ast::Query) -> Result<Batches> {
    run_then(session, query, |_| {})
}

/// Runs `query`, and if it could be started, calls `then` with its planner.
fn run_then(session: &Session, query: &ast::Query, then: impl Fn(&Planner)) -> Result<Batches> {
    let rows = session.on_newest(|planner| {
        let rows = execute(planner, session, planner.bind(query)?, false)?;
        then(planner);
        Ok(Some(rows))
    });
    rows?.ok_or_else(|| Error::internal("a query gave no rows"))
}

/// Runs `query`, and notes its `text` with parameters so that it may get a template.
pub(super) fn run_and_note(
    session: &Session,
    text: &str,
    required: usize,
    query: &ast::Query,
) -> Result<Batches> {
    run_then(session, query, |planner| {
        if let Some(circumstances) = Circumstances::of(planner, &session.settings, text, required) {
            lock(&session.templates).note(text, circumstances, planner);
        }
    })
}

/// Runs the query that `text` is, if it has a template that takes the session's parameters.
pub(super) fn run_from_template(session: &Session, text: &str, required: usize) -> Result<Option<Batches>> {
    session.on_newest(|planner| {
        let circumstances = Circumstances::of(planner, &session.settings, text, required);
        let kept = circumstances.and_then(|circumstances| lock(&session.templates).get(text, &circumstances));
        let filled = kept.and_then(|kept| {
            planner.catalog.reads_hidden_rows().store(kept.reads_hidden_rows, Ordering::Relaxed);
            Some((kept.template.fill(planner)?, kept.template.is_optimized()))
        });
        filled.map(|(bound, is_optimized)| execute(planner, session, bound, is_optimized)).transpose()
    })
}

fn execute(planner: &Planner, session: &Session, bound: Bound, is_optimized: bool) -> Result<Batches> {
    let key = key_of(session, &bound);
    if let Some(batches) = key.as_ref().and_then(|key| lock(&session.cache).get(key)) {
        return Ok(batches);
    }
    let executable = match is_optimized {
        true => Executable { plan: planner.lowering().query(&bound.query)?, names: bound.names },
        false => compile(planner, session, bound)?.0,
    };
    let batches = executable.execute(&planner.context)?;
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
    let bound = planner.bind(query)?;
    // A plan names the tables beneath its views, and counts their rows.
    if let Some(own) = planner.catalog.without_lent_rights() {
        let mut planner = planner.with_catalog(own);
        planner.temporaries.other = planner.temporaries.other.and_then(|other| other.without_lent_rights());
        planner
            .bind(query)
            .map_err(|_| Error::denied("EXPLAIN needs SELECT on all that the query's views read"))?;
    }
    let key = key_of(session, &bound);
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
