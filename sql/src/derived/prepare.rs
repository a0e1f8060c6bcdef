//! The plan of a derived table's query, and what stands in the way of following its changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan, TableScan};
use lakebed_format::{Error, Result};
use lakebed_table::internal::ExpiryClock;
use lakebed_txlog::{Derivation, Object};

use crate::bind::{Reads, Scope};
use crate::error::IntoOurs;
use crate::functions::apply::is_subquery;
use crate::sources::Source;
use lakebed_syntax::parse_query;

pub(super) struct Prepared {
    pub scope: Scope,
    /// Optimized, and with the table's columns.
    pub plan: LogicalPlan,
    pub reads: Reads,
    /// The same for two plans only if, on the same rows, they give the same. None if it is unsteady.
    pub digest: Option<String>,
    /// Why it cannot be refreshed incrementally.
    pub obstacle: Option<String>,
}

pub(super) fn derivation(object: &Object) -> Result<&Derivation> {
    object.derivation().ok_or_else(|| Error::invalid(format!("{} has no query", object.name)))
}

/// An error of a query that once ran, with the way out.
pub(super) fn broken(object: &Object, error: &Error) -> Error {
    let noun = object.kind.noun().to_uppercase();
    Error::new(
        error.kind(),
        format!(
            "its query no longer runs: {error}; bring back what it reads, or give it another with CREATE OR REPLACE {noun}"
        ),
    )
}

/// The query as written, with its types settled and the columns of the table, and the scope that it is bound in.
/// It sees expired rows until they are deleted, so that the table's rows follow from the log alone.
pub(crate) fn bind(scope: &Scope, object: &Object) -> Result<(Scope, LogicalPlan)> {
    bind_at(scope, object, ExpiryClock::Ignored)
}

pub(super) fn bind_at(scope: &Scope, object: &Object, clock: ExpiryClock) -> Result<(Scope, LogicalPlan)> {
    let Derivation { query, time_zone, source_columns, .. } = derivation(object)?;
    let mut scope = scope.for_stored(&query.context, time_zone)?;
    scope.visible_columns = Arc::new(source_columns.clone());
    scope.expiry_clock = clock;
    let bind = || {
        let (plan, names) = scope.bind(&*parse_query(&query.sql)?)?;
        if !query.has_columns(&names) {
            let (now, then) = (names.join(", "), query.columns.join(", "));
            return Err(Error::invalid(format!("it gives the columns {now}, and not {then}")));
        }
        scope.settle(plan)
    };
    let plan = bind().map_err(|error| broken(object, &error))?;
    if !scope.reads().streams.is_empty() {
        return Err(Error::invalid(
            "its query reads a stream, which it would never consume; read the stream's table",
        ));
    }
    Ok((scope, plan))
}

impl Prepared {
    pub fn new(scope: &Scope, object: &Object) -> Result<Self> {
        let (scope, plan) = bind(scope, object)?;
        let mut ordinals = 0..;
        let number = |node: LogicalPlan| {
            let (Some((source, table)), LogicalPlan::TableScan(scan)) = (Source::table_of(&node), &node)
            else {
                return Ok(Transformed::no(node));
            };
            let mut source = source.of_rows(table.clone(), None);
            source.ordinal = ordinals.next().unwrap_or_default();
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source: Arc::new(source),
                ..scan.clone()
            })))
        };
        let reads = scope.reads().clone();
        let plan = if reads.unsteady.is_some() {
            plan
        } else {
            plan.transform_up_with_subqueries(number).ours()?.data
        };
        let plan = scope.simplify(plan)?;
        let obstacle = obstacle(&plan).map(|what| format!("its query has {what}"));
        let digest = reads.unsteady.is_none().then(|| digest(&plan, &reads, obstacle.is_some()));
        Ok(Self { scope, plan, reads, digest, obstacle })
    }
}

/// The query's text is fixed, so its plan follows from what its names stand for and the columns that it reads.
fn digest(plan: &LogicalPlan, reads: &Reads, may_read_any: bool) -> String {
    let mut parts: BTreeSet<String> =
        reads.names.iter().map(|(name, id)| format!("{name} {}", id.0)).collect();
    let mut note = |table: &lakebed_table::Table, is_read: &dyn Fn(usize) -> bool| {
        for (_, field) in
            table.schema().fields().iter().enumerate().filter(|(position, _)| is_read(*position))
        {
            parts.insert(format!("{} {}", table.object().id.0, shape(field)));
        }
    };
    reads.tables.values().for_each(|table| note(table, &|_| may_read_any));
    for node in nodes(plan) {
        if let (Some((_, table)), LogicalPlan::TableScan(scan)) = (Source::table_of(node), node) {
            let schema = scan.source.schema();
            let tested: Vec<_> = scan
                .filters
                .iter()
                .flat_map(Expr::column_refs)
                .filter_map(|column| schema.index_of(&column.name).ok())
                .collect();
            note(table, &|column| {
                tested.contains(&column) || scan.projection.as_ref().is_none_or(|kept| kept.contains(&column))
            });
        }
    }
    hash(&Vec::from_iter(parts).join("\n"))
}

fn shape(field: &lakebed_format::Field) -> String {
    let parts: Vec<String> = field.data_type.children().into_iter().map(shape).collect();
    format!("{} {} {} {} ({})", field.id.0, field.name, field.data_type, field.nullable, parts.join(", "))
}

pub(super) fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}

/// `plan` and all nodes beneath it, each after its inputs.
pub(super) fn nodes(plan: &LogicalPlan) -> Vec<&LogicalPlan> {
    plan.inputs().into_iter().flat_map(nodes).chain([plan]).collect()
}

pub(super) fn reads_tables(plan: &LogicalPlan) -> bool {
    Source::table_of(plan).is_some() || plan.inputs().into_iter().any(reads_tables)
}

fn obstacle(plan: &LogicalPlan) -> Option<&'static str> {
    let search = |expression: &Expr| {
        Ok(if expression.exists(|part| Ok(is_subquery(part)))? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    nodes(plan).into_iter().find_map(|node| match node {
        _ if !matches!(node.apply_expressions(search), Ok(TreeNodeRecursion::Continue)) => {
            Some("a subquery that cannot run as a join")
        }
        LogicalPlan::RecursiveQuery(_) => Some("a recursive CTE"),
        LogicalPlan::MaterializedCte(_) => Some("a materialized CTE"),
        _ if !reads_tables(node) => None,
        LogicalPlan::Aggregate(node) if matches!(node.group_expr[..], [Expr::GroupingSet(_)]) => {
            Some("GROUPING SETS, ROLLUP or CUBE")
        }
        LogicalPlan::Limit(_) | LogicalPlan::Sort(datafusion_expr::Sort { fetch: Some(_), .. }) => {
            Some("LIMIT or OFFSET")
        }
        LogicalPlan::Unnest(_) => Some("UNNEST"),
        LogicalPlan::TableScan(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_) => None,
        _ => Some("a LATERAL subquery"),
    })
}

/// Whether the tables that its rows were computed from still have the same rows.
pub(crate) fn sources_are_unchanged(scope: &Scope, derivation: &Derivation) -> bool {
    let is_unchanged = |(id, offset): (_, &_)| match scope.catalog.snapshot.table_with_id(id) {
        Ok(Some(table)) => table.is_unchanged_since(*offset).unwrap_or(false),
        _ => false,
    };
    derivation.plan.is_some() && derivation.offsets.iter().map(|(id, offset)| (*id, offset)).all(is_unchanged)
}

/// Whether its rows are what its query would give now.
pub(crate) fn is_fresh(scope: &Scope, object: &Object) -> bool {
    object.derivation().is_some_and(|derivation| {
        let is_outlived = |table: lakebed_table::Table| table.has_outlived_sources().unwrap_or(true);
        sources_are_unchanged(scope, derivation)
            && scope
                .catalog
                .snapshot
                .table_with_id(object.id)
                .is_ok_and(|table| !table.is_some_and(is_outlived))
            && Prepared::new(scope, object).is_ok_and(|prepared| prepared.digest == derivation.plan)
    })
}
