//! Follows the changes of tables through a plan, and keeps the state of its aggregates and windows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_plan::logical::{
    Candidates, Column, Operator, Plan as LogicalPlan, Relation, Scan, Source, Window,
};
use lakebed_plan::lower::{Layout, types_of, with_types};
use lakebed_query::{self as query, Plan};
use lakebed_table::engine::{EngineSnapshot, EngineTable, EngineTransaction, RowSet};
use lakebed_table::{Table, Transaction};
use lakebed_txlog::{ObjectId, Version};

use super::bags::{Delta, among};
use super::grouping::Grouping;
use super::prepare::{Prepared, first_column, hash, reads_tables, table_of};
use super::stored;

/// Before the changes, or after.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Era {
    Old,
    New,
}

/// For each table that has changed: its old version, and the rows that went and came.
pub(super) type Changes = BTreeMap<ObjectId, (Version, [RowSet; 2])>;

pub(super) struct Follower<'a> {
    pub prepared: &'a Prepared,
    pub planner: &'a Planner,
    pub transaction: &'a mut Transaction,
    /// The derived table.
    pub owner: ObjectId,
    pub changes: Changes,
}

/// An operator that keeps its rows.
pub(super) enum Stateful<'a> {
    Grouping(&'a LogicalPlan, Box<Grouping>),
    /// With the filter above it, if there is one, which often leaves one row of many.
    Window {
        node: &'a LogicalPlan,
        input: &'a LogicalPlan,
        window: &'a Window,
        name: String,
    },
}

/// The node of the window that `node` is, or filters.
fn window_of(node: &LogicalPlan) -> Option<(&LogicalPlan, &Window)> {
    match node.operator() {
        Operator::Window(window) => Some((node, window)),
        Operator::Filter(_) if let Operator::Window(window) = node.input().operator() => {
            Some((node.input(), window))
        }
        _ => None,
    }
}

fn is_stateful(node: &LogicalPlan) -> bool {
    (matches!(node.operator(), Operator::Aggregate(_)) || window_of(node).is_some()) && reads_tables(node)
}

/// The name of the state of an aggregation or a window. It says which of them that is, and what its columns are.
fn state_name(prepared: &Prepared, node: &LogicalPlan, columns: &[Column], types: &[DataType]) -> String {
    let rank = first_column(node).map(|first| prepared.first_columns.range(..first).count());
    let labels: Vec<&str> = columns.iter().map(Column::label).collect();
    let types: Vec<String> = types.iter().map(lakebed_format::Type::describe).collect();
    hash(&format!("{rank:?} {labels:?} {types:?}"))
}

/// The columns of a window's state. They are in the order of their creation, which no order of joins changes.
fn state_columns(node: &LogicalPlan) -> Vec<Column> {
    node.column_set().into_iter().collect()
}

/// `rows`, whose columns are `from`, with the columns `to`.
fn rearranged(rows: Plan, from: &[Column], to: &[Column]) -> Result<Plan> {
    let layout = Layout::of(from);
    Ok(rows.project(
        to.iter().map(|column| layout.position(column).map(query::Expr::Column)).collect::<Result<_>>()?,
    ))
}

impl<'a> Stateful<'a> {
    fn of(prepared: &Prepared, node: &'a LogicalPlan) -> Result<Option<Self>> {
        Ok(match (node.operator(), window_of(node)) {
            _ if !is_stateful(node) => None,
            (Operator::Aggregate(aggregate), _) => {
                let name = |types: &[DataType]| state_name(prepared, node, node.columns(), types);
                Some(Self::Grouping(
                    node.input(),
                    Box::new(Grouping::new(&prepared.planner, aggregate, node.input(), name)?),
                ))
            }
            (_, window) => window.map(|(own, window)| {
                let columns = state_columns(node);
                Self::Window {
                    node,
                    input: own.input(),
                    window,
                    name: state_name(prepared, own, &columns, &types_of(&columns)),
                }
            }),
        })
    }

    /// Those of `plan`, each after those beneath it.
    pub fn all(prepared: &Prepared, plan: &'a LogicalPlan) -> Result<Vec<Self>> {
        let own = Self::of(prepared, plan)?;
        let inputs = own.as_ref().map_or_else(|| plan.inputs(), |own| std::slice::from_ref(own.input()));
        let beneath = inputs.iter().map(|input| Self::all(prepared, input)).collect::<Result<Vec<_>>>()?;
        Ok(beneath.into_iter().flatten().chain(own).collect())
    }

    fn input(&self) -> &'a LogicalPlan {
        match self {
            Self::Grouping(input, _) | Self::Window { input, .. } => input,
        }
    }

    /// The names and the types of its tables of state, its own first.
    pub fn states(&self) -> Vec<(String, Vec<DataType>)> {
        match self {
            Self::Grouping(_, grouping) => {
                grouping.all().map(|grouping| (grouping.name.clone(), grouping.types.clone())).collect()
            }
            Self::Window { node, name, .. } => vec![(name.clone(), types_of(&state_columns(node)))],
        }
    }
}

impl Follower<'_> {
    pub fn state(&self, name: &str, era: Era) -> Result<Table> {
        let snapshot = if era == Era::Old { self.transaction.base() } else { self.transaction.snapshot() };
        let table = snapshot
            .log()
            .find(Some(self.owner), name)
            .map(|state| snapshot.table_with_id(state.id))
            .transpose()?;
        table.flatten().ok_or_else(|| Error::invalid("a table of its state is gone"))
    }

    /// Replaces `old` rows of a state, which have their addresses, by `new` ones, and returns that change.
    pub fn replace(&mut self, state: &Table, old: Plan, new: Plan) -> Result<Delta> {
        stored::remove(self.planner, self.transaction, state, old.clone())?;
        stored::append(self.planner, self.transaction, state, new.clone())?;
        Ok(Delta { went: Some(stored::without_address(old)), came: Some(new) })
    }

    /// Fills the empty state of an operator.
    pub fn fill(&mut self, operator: &Stateful<'_>) -> Result<()> {
        for (position, (name, _)) in operator.states().iter().enumerate() {
            let input = self.rows(operator.input(), Era::New)?;
            let rows = match operator {
                Stateful::Grouping(_, grouping) => {
                    grouping.all().nth(position).unwrap_or(grouping).whole(input)
                }
                Stateful::Window { node, .. } => {
                    rearranged(self.windowed(node, input)?, node.columns(), &state_columns(node))?
                }
            };
            stored::append(self.planner, self.transaction, &self.state(name, Era::New)?, rows)?;
        }
        Ok(())
    }

    /// The operators from a window up to `node`, over `input`.
    fn windowed(&self, node: &LogicalPlan, input: Plan) -> Result<Plan> {
        let input = if let Operator::Window(_) = node.operator() {
            input
        } else {
            self.windowed(node.input(), input)?
        };
        self.planner.lowering().over(node, vec![input])
    }

    /// `scan` over other rows: all of `table`, or only `rows`.
    fn scan(&self, scan: &Scan, table: Table, rows: Option<RowSet>) -> Result<Plan> {
        let target = rows.map(|rows| Candidates::Only(Arc::new(rows)));
        let relation = Relation::Table { table: Box::new(table), buckets: None, target };
        let source = Arc::new(Source { relation, identity: scan.source.identity.clone() });
        self.planner.lowering().plan(&LogicalPlan::leaf(Operator::Scan(Scan { source, ..scan.clone() })))
    }

    /// All rows of `node`. Those of the new era are known once its [delta](Self::delta) is.
    pub fn rows(&self, node: &LogicalPlan, era: Era) -> Result<Plan> {
        let old_version = |table: &Table| {
            self.changes.get(&table.object().id).filter(|_| era == Era::Old).map(|(version, _)| *version)
        };
        let is_special = |node: &LogicalPlan| {
            is_stateful(node) || table_of(node).is_some_and(|(_, table)| old_version(table).is_some())
        };
        if !node.nodes().into_iter().any(is_special) {
            return self.planner.lowering().plan(node);
        }
        if let Some((scan, table)) = table_of(node) {
            return self.scan(scan, table.with_rows_of(old_version(table).unwrap_or(table.version())), None);
        }
        let Some(operator) = Stateful::of(self.prepared, node)? else {
            let inputs = node.inputs().iter().map(|input| self.rows(input, era)).collect::<Result<_>>()?;
            return self.planner.lowering().over(node, inputs);
        };
        let (name, types) = operator.states().swap_remove(0);
        let rows = stored::without_address(stored::read(self.planner, &self.state(&name, era)?, &types)?);
        Ok(match operator {
            Stateful::Grouping(_, grouping) => with_types(grouping.finish(rows), &types_of(node.columns())),
            Stateful::Window { .. } => rearranged(rows, &state_columns(node), node.columns())?,
        })
    }

    /// What the changes do to the rows of `node`. It brings the state beneath up to date.
    pub fn delta(&mut self, node: &LogicalPlan) -> Result<Delta> {
        self.delta_for(node, false)
    }

    /// An operator with state gives rows that both go and come, which are netted if they would cost work above.
    fn delta_for(&mut self, node: &LogicalPlan, has_work_above: bool) -> Result<Delta> {
        if let Some((whole, table)) = table_of(node) {
            let Some((_, [went, came])) = self.changes.get(&table.object().id) else {
                return Ok(Delta::default());
            };
            let scan = |rows: &RowSet| {
                (rows.count() > 0).then(|| self.scan(whole, table.clone(), Some(rows.clone()))).transpose()
            };
            return Ok(Delta { went: scan(went)?, came: scan(came)? });
        }
        if let Some(operator) = Stateful::of(self.prepared, node)? {
            let delta = match (self.delta_for(operator.input(), true)?, &operator) {
                (delta, _) if delta.is_empty() => delta,
                (delta, Stateful::Grouping(input, grouping)) => grouping
                    .update(self, input, delta)?
                    .map(|rows| Ok(with_types(grouping.finish(rows), &types_of(node.columns()))))?,
                (delta, Stateful::Window { input, window, name, .. }) => {
                    self.window(node, input, window, name, delta)?
                }
            };
            return if has_work_above { delta.netted(&self.planner.context) } else { Ok(delta) };
        }
        let has_work_above = has_work_above || matches!(node.operator(), Operator::Join(_));
        let mut inputs = node
            .inputs()
            .iter()
            .map(|input| self.delta_for(input, has_work_above))
            .collect::<Result<Vec<_>>>()?;
        Ok(match node.operator() {
            _ if inputs.iter().all(Delta::is_empty) => Delta::default(),
            Operator::Join(join) => self.join(node, join, [inputs.remove(0), inputs.remove(0)])?,
            Operator::Union { sources, .. } => {
                let parts = inputs.into_iter().zip(node.inputs()).zip(sources);
                let in_order = parts.map(|((delta, input), source)| {
                    delta.map(|rows| rearranged(rows, input.columns(), source))
                });
                Delta::sum(in_order.collect::<Result<_>>()?)
            }
            Operator::Sort(_) => inputs.remove(0),
            _ => inputs.remove(0).map(|rows| self.planner.lowering().over(node, vec![rows]))?,
        })
    }

    /// Computes the touched partitions again.
    fn window(
        &mut self,
        node: &LogicalPlan,
        input: &LogicalPlan,
        window: &Window,
        name: &str,
        delta: Delta,
    ) -> Result<Delta> {
        let Some(touched) = delta.settled(&self.planner.context)?.touched() else {
            return Ok(Delta::default());
        };
        let columns = state_columns(node);
        let keys_in =
            |columns: &[Column]| self.planner.lowering().expressions(&window.partition, &Layout::of(columns));
        let keys = keys_in(input.columns())?;
        let state = self.state(name, Era::Old)?;
        let old = stored::read(self.planner, &state, &types_of(&columns))?;
        let old = among(old, &keys_in(&columns)?, touched.clone(), &keys, true).shared();
        let new = self.windowed(node, among(self.rows(input, Era::New)?, &keys, touched, &keys, true))?;
        let new = rearranged(new, node.columns(), &columns)?.shared();
        self.replace(&state, old, new)?.map(|rows| rearranged(rows, &columns, node.columns()))
    }
}
