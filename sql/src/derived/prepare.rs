//! The plan of a derived table's query, and what stands in the way of following its changes.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_catalog::Catalog;
use lakebed_format::{Error, Result};
use lakebed_plan::logical::{Column, Operator, Plan, Query, Scan};
use lakebed_plan::{Bound, Planner, Reads};
use lakebed_table::Table;
use lakebed_table::engine::{EngineSnapshot, EngineTable};
use lakebed_txlog::{Derivation, Object, ObjectId};

/// The start of each digest. It must change whenever the same query would get other tables of state, since
/// a table with another digest is refreshed in full.
pub(super) const DIGEST_TAG: &str = "2-";

pub(super) struct Prepared {
    pub planner: Planner,
    /// Optimized. The columns of its main plan are those of the table.
    pub query: Query,
    pub reads: Reads,
    /// The same for two plans only if, on the same rows, they give the same. None if it is unsteady.
    pub digest: Option<String>,
    /// Why it cannot be refreshed incrementally.
    pub obstacle: Option<String>,
    /// The first column of each aggregation and window. Their order follows from the text of the query,
    /// whatever the order of its joins.
    pub first_columns: BTreeSet<Column>,
}

pub(super) fn derivation(object: &Object) -> Result<&Derivation> {
    object.derivation().ok_or_else(|| Error::invalid(format!("{} has no query", object.name)))
}

impl Prepared {
    /// The tables in `pinned` are read at their versions.
    pub fn new(planner: &Planner, object: &Object, pinned: &BTreeMap<ObjectId, Table>) -> Result<Self> {
        let (planner, Bound { query, reads, .. }) = planner.bind_derived(object, pinned)?;
        let mut query = planner.optimize_into_one_tree(query)?;
        query.root = query.root.then(Operator::Keep(query.outputs.clone()));
        let obstacle = obstacle(&query).map(|what| format!("its query has {what}"));
        let digest = reads.unsteady.is_none().then(|| digest(&query, &reads, obstacle.is_some()));
        let first_columns = query.root.nodes().into_iter().filter_map(first_column).collect();
        Ok(Self { planner, query, reads, digest, obstacle, first_columns })
    }
}

/// The first column that `node` creates, if it is an aggregation or a window.
pub(super) fn first_column(node: &Plan) -> Option<Column> {
    let has_state = matches!(node.operator(), Operator::Aggregate(_) | Operator::Window(_));
    node.operator().created_columns().into_iter().min().filter(|_| has_state)
}

/// The scan that `node` is, if it reads a table.
pub(super) fn table_of(node: &Plan) -> Option<(&Scan, &Table)> {
    let Operator::Scan(scan) = node.operator() else { return None };
    Some((scan, scan.source.table()?))
}

/// The query's text is fixed, so its plan follows from what its names stand for and the columns that it reads.
fn digest(query: &Query, reads: &Reads, may_read_any: bool) -> String {
    let mut parts: BTreeSet<String> =
        reads.names.iter().map(|(name, id)| format!("{name} {}", id.0)).collect();
    let part = |table: &Table, field| format!("{} {}", table.object().id.0, shape(field));
    for table in reads.tables.values().filter(|_| may_read_any) {
        parts.extend(table.schema().fields().iter().map(|field| part(table, field)));
    }
    for (scan, table) in query.root.nodes().into_iter().filter_map(table_of) {
        parts.extend(
            scan.columns.iter().map(|(_, position)| part(table, &table.schema().fields()[*position])),
        );
    }
    format!("{DIGEST_TAG}{}", hash(&Vec::from_iter(parts).join("\n")))
}

fn shape(field: &lakebed_format::Field) -> String {
    let parts: Vec<String> = field.data_type.children().into_iter().map(shape).collect();
    format!("{} {} {} {} ({})", field.id.0, field.name, field.data_type, field.nullable, parts.join(", "))
}

pub(super) fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}

pub(super) fn reads_tables(plan: &Plan) -> bool {
    table_of(plan).is_some() || plan.inputs().iter().any(reads_tables)
}

fn obstacle(query: &Query) -> Option<&'static str> {
    if let Some(definition) = query.definitions.first() {
        return Some(if definition.scalar.is_some() {
            "a subquery that cannot run as a join"
        } else {
            "a CTE that is too large to follow"
        });
    }
    query.root.nodes().into_iter().find_map(|node| match node.operator() {
        Operator::Recursion { .. } => Some("a recursive CTE"),
        _ if !reads_tables(node) => None,
        Operator::Expand { .. } => Some("GROUPING SETS, ROLLUP or CUBE"),
        Operator::Limit { .. } => Some("LIMIT or OFFSET"),
        Operator::Unnest { .. } => Some("UNNEST"),
        _ => None,
    })
}

/// Whether the tables that its rows were computed from still have the same rows.
pub(crate) fn sources_are_unchanged(catalog: &Catalog, derivation: &Derivation) -> bool {
    let is_unchanged = |(id, offset): (_, &_)| match catalog.unguarded().table_with_id(id) {
        Ok(Some(table)) => table.is_unchanged_since(*offset).unwrap_or(false),
        _ => false,
    };
    derivation.plan.is_some() && derivation.offsets.iter().map(|(id, offset)| (*id, offset)).all(is_unchanged)
}

/// Whether its rows are what its query would give now.
pub(crate) fn is_fresh(planner: &Planner, object: &Object) -> bool {
    object.derivation().is_some_and(|derivation| {
        let is_outlived = |table: lakebed_table::Table| table.has_outlived_sources().unwrap_or(true);
        sources_are_unchanged(&planner.catalog, derivation)
            && planner
                .catalog
                .unguarded()
                .table_with_id(object.id)
                .is_ok_and(|table| !table.is_some_and(is_outlived))
            && Prepared::new(planner, object, &BTreeMap::new())
                .is_ok_and(|prepared| prepared.digest == derivation.plan)
    })
}
