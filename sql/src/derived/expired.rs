//! Keeps expired rows out of the tables that are derived from them.
//!
//! Once a source row has passed its TTL, the stored rows are not used until the next refresh. The
//! query runs in their place, over the sources as that refresh saw them, less what has expired.

use std::sync::Arc;

use lakebed_format::Result;
use lakebed_query::Plan;
use lakebed_table::internal::ExpiryClock;
use lakebed_table::{Table, Version};

use super::prepare::{bind, bind_at};
use super::stored;
use crate::bind::Scope;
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
        let source = scope.snapshot.table_with_id(id)?;
        sources.extend(source.map(|source| (source.with_expiry_clock(scope.expiry_clock), offset)));
    }
    Ok(sources)
}

/// Whether the query of `table` reads an earlier version of a table, which has rows that have expired.
fn reads_expired_history(scope: &Scope, table: &Table) -> Result<bool> {
    let is_steady = table.object().derivation().is_none_or(|derivation| derivation.plan.is_some());
    let Some((bound, _)) = (!is_steady).then(|| bind(scope, table.object()).ok()).flatten() else {
        return Ok(false);
    };
    let earlier = bound.reads().earlier.clone();
    for source in earlier {
        if source.with_expiry_clock(scope.expiry_clock).has_expired_rows()? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_outlived(scope: &Scope, table: &Table, depth: usize) -> Result<bool> {
    if reads_expired_history(scope, table)? {
        return Ok(true);
    }
    for (source, offset) in sources(scope, table)? {
        if source.had_expired_rows_at(offset)?
            || (source.object().derivation().is_some()
                && depth > 0
                && is_outlived(scope, &source, depth - 1)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The rows to give in place of the stored ones, if `table` is derived from rows that have expired.
pub(crate) fn rows_in_place_of(scope: &Scope, table: &Table) -> Result<Option<Plan>> {
    if table.object().derivation().is_none()
        || matches!(scope.expiry_clock, ExpiryClock::Ignored)
        || scope.snapshot.tables_with_ttl()?.is_empty()
        || !is_outlived(scope, table, crate::bind::MAX_VIEW_DEPTH)?
    {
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
