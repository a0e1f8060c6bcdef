//! Keeps expired rows out of the tables that are derived from them.
//!
//! Once a source row has passed its TTL, the stored rows are not used until the next refresh. The
//! query runs in their place, over the sources as that refresh saw them, less what has expired.

use std::sync::Arc;

use lakebed_format::{Error, Result};
use lakebed_query::Plan;
use lakebed_table::internal::{ExpiryClock, Feed};
use lakebed_table::{ChangeMode, Table, Version};

use super::bags::{Delta, columns};
use super::prepare::{bind, bind_at};
use super::stored;
use crate::bind::{Reads, Scope};
use crate::lower::{Lowering, with_types};

/// The tables that the rows of `table` were computed from, each with the version that was read.
fn sources(scope: &Scope, table: &Table) -> Result<Vec<(Table, Version)>> {
    let offsets =
        table.object().derivation().map(|derivation| derivation.offsets.clone()).unwrap_or_default();
    let mut offsets = Vec::from_iter(offsets);
    // A query that is always run in full has no offsets. One that no longer binds names no source.
    if offsets.is_empty()
        && let Some(refresh) = table.view().last_change(|entry| entry.changes_rows())?
        && let Ok((bound, _)) = bind(scope, table.object())
    {
        offsets.extend(bound.reads().tables.keys().map(|id| (*id, refresh.version)));
    }
    let mut sources = Vec::new();
    for (id, offset) in offsets {
        let source = scope.catalog.snapshot.table_even_if_dropped(id)?;
        sources.extend(source.map(|source| (source.with_expiry_clock(scope.expiry_clock), offset)));
    }
    Ok(sources)
}

/// Whether the query of `table` has read rows that have expired in an earlier version of a table, or in another lake.
fn reads_other_expired_rows(scope: &Scope, table: &Table) -> Result<bool> {
    let Some(derivation) = table.object().derivation().filter(|derivation| derivation.plan.is_none()) else {
        return Ok(false);
    };
    let Ok((bound, _)) = bind(scope, table.object()) else { return Ok(false) };
    let Reads { mut earlier, foreign, .. } = bound.reads().clone();
    for source in foreign {
        match source.at_time(derivation.refresh.start_micros) {
            Ok(then) => earlier.push(then),
            Err(_) if source.has_ttl()? => return Ok(true),
            Err(_) => {}
        }
    }
    for source in earlier {
        if source.with_expiry_clock(scope.expiry_clock).has_expired_rows()? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `table` is a derived table whose stored rows were computed from rows that have expired since.
fn is_outlived(scope: &Scope, table: &Table) -> Result<bool> {
    Ok(table.object().derivation().is_some()
        && !matches!(scope.expiry_clock, ExpiryClock::Ignored)
        && (scope.catalog.snapshot.has_any_ttl()
            || lakebed_catalog::external::has_other_lakes(&scope.catalog.snapshot))
        && has_expired_sources(scope, table, crate::bind::MAX_VIEW_DEPTH)?)
}

fn has_expired_sources(scope: &Scope, table: &Table, depth: usize) -> Result<bool> {
    if reads_other_expired_rows(scope, table)? {
        return Ok(true);
    }
    for (source, offset) in sources(scope, table)? {
        if source.had_expired_rows_at(offset)?
            || (source.object().derivation().is_some()
                && depth > 0
                && has_expired_sources(scope, &source, depth - 1)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The rows to give in place of the stored ones, if `table` is derived from rows that have expired.
pub(crate) fn rows_in_place_of(scope: &Scope, table: &Table) -> Result<Option<Plan>> {
    if !is_outlived(scope, table)? {
        return Ok(None);
    }
    let mut pinned = std::collections::BTreeMap::new();
    for (source, offset) in sources(scope, table)? {
        pinned.extend(source.as_source_at(offset)?.map(|then| (source.object().id, then)));
    }
    let mut outer = scope.nested()?;
    outer.pinned = Arc::new(pinned);
    let (inner, plan) = bind_at(&outer, table.object(), scope.expiry_clock)?;
    let rows = stored::converted(&inner, table, Lowering::query(&inner, &inner.simplify(plan)?)?)?;
    let types: Vec<_> =
        table.schema().fields().iter().map(|field| scope.arrow_type(&field.data_type)).collect();
    Ok(Some(with_types(rows, &types)))
}

/// The changes of `table`. It refuses to give a row that would not be there without rows that have expired:
/// a stream would never get that row if it were left out now and the next refresh gave it again.
pub(crate) fn feed(
    scope: &Scope,
    table: &Table,
    from: Version,
    mode: ChangeMode,
    has_initial_rows: bool,
) -> Result<Feed> {
    let feed = |mode| Feed::new(table, from, mode, has_initial_rows, &|then| is_outlived(scope, then));
    if is_outlived(scope, table)? {
        let inserts = feed(ChangeMode::Standard)?.inserts();
        if inserts.count() > 0 {
            let scan = stored::scan(scope, table.schema().fields().iter().cloned());
            let came = inserts.plan(&scan).project(columns(0..table.schema().fields().len()));
            let surplus = Delta { went: rows_in_place_of(scope, table)?, came: Some(came) };
            if surplus.netted(&scope.context)?.came.is_some() {
                return Err(Error::invalid(format!(
                    "the changes of {} {} were computed from rows that have since passed their TTL; REFRESH it first",
                    table.object().kind.noun(),
                    table.object().name
                )));
            }
        }
    }
    feed(mode)
}
