//! The recorded edges. They are in hidden tables without keys, so statements that record some never conflict for it.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_format::{Filter, Result, Type, col};
use lakebed_table::engine::{Comparison, EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Snapshot, Table, Transaction};
use lakebed_txlog::{DEFAULT_NAME, Object};

use crate::access::Securable;
use crate::assets::{Asset, Edge};
use crate::hidden;
use crate::report::Report;
use crate::state::{decoded, encoded, unobserved};

/// The name of each holder starts with this. Of two transactions that record a lake's first edges, each makes its own.
const HOLDER_PREFIX: &str = "$lineage ";
const TABLE: &str = "edges";

fn tables(snapshot: &Snapshot) -> Result<Vec<Table>> {
    let schema = snapshot.object(&[DEFAULT_NAME; 2].into(), 2)?.id;
    let early = snapshot.log().children(Some(schema)).take_while(|object| object.name.as_str() < "%");
    let holders = early.filter(|object| object.name.starts_with(HOLDER_PREFIX));
    holders.filter_map(|holder| hidden::find(snapshot, holder.id, TABLE).transpose()).collect()
}

/// Those that a transaction can change. A branch has one of its own, and sees the trunk's too.
fn own_tables(snapshot: &Snapshot) -> Result<Vec<Table>> {
    Ok(tables(snapshot)?.into_iter().filter(|table| snapshot.log().is_own(table.object())).collect())
}

/// The edges that a branch has recorded, as they are on the trunk after its merge.
pub(crate) fn of_merge(comparison: &Comparison) -> Result<Vec<Edge>> {
    let tables = own_tables(&comparison.head)?;
    let edges = tables.iter().map(|table| decoded::<Edge>(table, col("target").starts_with("")));
    let mut edges = edges.collect::<Result<Vec<_>>>()?.concat();
    for end in edges.iter_mut().flat_map(|edge| [&mut edge.source, &mut edge.target]) {
        let Some(Securable::Object(id)) = &mut end.asset.id else { continue };
        if let Some(change) = comparison.changes.iter().find(|change| change.object().id == *id) {
            (*id, end.field) =
                (comparison.id_on_trunk(*id), end.field.map(|field| change.merged_field(field)));
        }
    }
    Ok(edges)
}

fn edges_where(snapshot: &Snapshot, filter: &Filter) -> Result<Vec<Edge>> {
    let tables = tables(&unobserved(snapshot))?;
    Ok(tables.iter().map(|table| decoded(table, filter.clone())).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn all(snapshot: &Snapshot) -> Result<Vec<Edge>> {
    edges_where(snapshot, &col("target").starts_with(""))
}

fn remove_where(transaction: &mut Transaction, filter: &Filter) -> Result<()> {
    own_tables(transaction.snapshot())?
        .iter()
        .try_for_each(|table| transaction.delete_from(table, filter.clone()).map(drop))
}

/// Stores those of `edges` that are not stored yet.
pub(crate) fn record(transaction: &mut Transaction, edges: Vec<Edge>) -> Result<()> {
    if edges.is_empty() {
        return Ok(());
    }
    let targets = BTreeSet::from_iter(edges.iter().map(|edge| edge.target.asset.key()));
    let mut new = BTreeMap::from_iter(edges.into_iter().map(|edge| (edge.key(), edge)));
    for known in edges_where(transaction.snapshot(), &col("target").is_in(targets))? {
        new.remove(&known.key());
    }
    if new.is_empty() {
        return Ok(());
    }
    let table = match own_tables(transaction.snapshot())?.into_iter().next() {
        Some(table) => table,
        None => {
            let lake = transaction.snapshot().lake();
            let name =
                format!("{HOLDER_PREFIX}{}", lake.branch_id().unwrap_or_else(|| lake.log().new_id()).0);
            let holder = hidden::created_holder(transaction, &name)?;
            let options = || hidden::options(&["source", "target", "entry"].map(|name| (name, Type::String)));
            hidden::find_or_create(transaction, holder, TABLE, options)?
        }
    };
    let rows = new.values().map(|edge| Ok((edge, encoded(edge)?))).collect::<Result<Vec<_>>>()?;
    let rows = Report::of(rows)
        .text("source", |(edge, _)| edge.source.asset.key())
        .text("target", |(edge, _)| edge.target.asset.key())
        .text("entry", |(_, entry)| entry.clone());
    hidden::append(transaction, &table, &rows.finish()?)
}

/// Makes what came from `old` come from `new`, which replaces it. Unless `new` is filled from it, its own sources go.
pub(crate) fn carry_over(
    transaction: &mut Transaction,
    old: &Object,
    new: (&Object, Asset),
    noted: &[Edge],
) -> Result<()> {
    let key = Securable::Object(old.id).key();
    let feeds_new = noted.iter().any(|edge| edge.source.asset.key() == key);
    let outgoing = col("source").eq(key.as_str());
    let ended = if feeds_new { outgoing } else { outgoing.or(col("target").eq(key.as_str())) };
    let mut edges = edges_where(transaction.snapshot(), &ended)?;
    if edges.is_empty() {
        return Ok(());
    }
    remove_where(transaction, &ended)?;
    edges.retain(|edge| edge.target.asset.key() != key);
    let ((new, asset), old_schema) = (new, old.as_table().map(|table| &table.schema));
    for edge in &mut edges {
        let renamed = edge.source.field.zip(old_schema).and_then(|(id, schema)| schema.field_of(id).ok());
        edge.source = match renamed.map(|field| &field.name).or(edge.source.column.as_ref()) {
            Some(column) => asset.column(column, new.as_table().map(|table| &table.schema)),
            None => asset.whole(),
        };
    }
    record(transaction, edges)
}

/// Removes the edges into objects that are gone for good, unless they lead on to something else.
pub(crate) fn sweep(transaction: &mut Transaction) -> Result<()> {
    let (edges, log) = (all(transaction.snapshot())?, transaction.snapshot().log());
    let is_gone = |asset: &&Asset| {
        asset
            .id
            .as_ref()
            .and_then(Securable::object)
            .is_some_and(|id| log.object_even_if_dropped(id).is_none())
    };
    let mut gone =
        BTreeSet::from_iter(edges.iter().map(|edge| &edge.target.asset).filter(is_gone).map(Asset::key));
    edges.iter().for_each(|edge| _ = gone.remove(&edge.source.asset.key()));
    if gone.is_empty() { Ok(()) } else { remove_where(transaction, &col("target").is_in(gone)) }
}
