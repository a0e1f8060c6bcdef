//! Follows the changes of tables through a plan, and keeps the state of its aggregates and windows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, LogicalPlan, TableScan, Window};
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Plan};
use lakebed_table::internal::RowSet;
use lakebed_table::{Table, Transaction};
use lakebed_txlog::{ObjectId, Version};

use super::bags::{Delta, among};
use super::grouping::Grouping;
use super::prepare::{hash, nodes, reads_tables};
use super::stored;
use crate::bind::Scope;
use crate::lower::{Lowering, types_of, with_types};
use crate::sources::Source;

/// Before the changes, or after.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Era {
    Old,
    New,
}

/// For each table that has changed: its old version, and the rows that went and came.
pub(super) type Changes = BTreeMap<ObjectId, (Version, [RowSet; 2])>;

pub(super) struct Follower<'a> {
    pub scope: &'a Scope,
    pub transaction: &'a mut Transaction,
    /// The derived table.
    pub owner: ObjectId,
    pub changes: Changes,
}

/// An operator that keeps its rows.
pub(super) enum Stateful<'a> {
    Grouping(&'a LogicalPlan, Box<Grouping>),
    /// With the filter above it, if there is one, which often leaves one row of many.
    Window(&'a LogicalPlan, &'a Window),
}

/// The window that `node` is, or filters.
fn window_of(node: &LogicalPlan) -> Option<&Window> {
    match node {
        LogicalPlan::Window(window) => Some(window),
        LogicalPlan::Filter(filter) if let LogicalPlan::Window(window) = &*filter.input => Some(window),
        _ => None,
    }
}

fn is_stateful(node: &LogicalPlan) -> bool {
    (matches!(node, LogicalPlan::Aggregate(_)) || window_of(node).is_some()) && reads_tables(node)
}

/// The name of a node's state. It says which tables are beneath the node and what its columns are.
fn state_name(node: &LogicalPlan, types: &[DataType]) -> String {
    let beneath = nodes(node);
    let mut tables: Vec<usize> =
        beneath.iter().filter_map(|node| Some(Source::table_of(node)?.0.ordinal)).collect();
    tables.sort_unstable();
    let height = beneath
        .iter()
        .filter(|node| matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)))
        .count();
    let types: Vec<String> = types.iter().map(lakebed_format::Type::describe).collect();
    hash(&format!("{tables:?} {height} {:?} {types:?}", node.schema().field_names()))
}

impl<'a> Stateful<'a> {
    fn of(scope: &Scope, node: &'a LogicalPlan) -> Result<Option<Self>> {
        Ok(match (node, window_of(node)) {
            _ if !is_stateful(node) => None,
            (LogicalPlan::Aggregate(aggregate), _) => Some(Self::Grouping(
                &aggregate.input,
                Box::new(Grouping::new(scope, aggregate, |types| state_name(node, types))?),
            )),
            (_, window) => window.map(|window| Self::Window(node, window)),
        })
    }

    /// Those of `plan`, each after those beneath it.
    pub fn all(scope: &Scope, plan: &'a LogicalPlan) -> Result<Vec<Self>> {
        let own = Self::of(scope, plan)?;
        let inputs = own.as_ref().map_or_else(|| plan.inputs(), |own| vec![own.input()]);
        let beneath = inputs.into_iter().map(|input| Self::all(scope, input)).collect::<Result<Vec<_>>>()?;
        Ok(beneath.into_iter().flatten().chain(own).collect())
    }

    fn input(&self) -> &'a LogicalPlan {
        match self {
            Self::Grouping(input, _) => input,
            Self::Window(_, window) => &window.input,
        }
    }

    /// The names and the types of its tables of state, its own first.
    pub fn states(&self) -> Vec<(String, Vec<DataType>)> {
        match self {
            Self::Grouping(_, grouping) => {
                grouping.all().map(|grouping| (grouping.name.clone(), grouping.types.clone())).collect()
            }
            Self::Window(node, _) => {
                vec![(state_name(node, &types_of(node.schema())), types_of(node.schema()))]
            }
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
        stored::remove(self.scope, self.transaction, state, old.clone())?;
        stored::append(self.scope, self.transaction, state, new.clone())?;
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
                Stateful::Window(node, _) => self.windowed(node, input)?,
            };
            stored::append(self.scope, self.transaction, &self.state(name, Era::New)?, rows)?;
        }
        Ok(())
    }

    fn windowed(&self, node: &LogicalPlan, input: Plan) -> Result<Plan> {
        let input =
            if let LogicalPlan::Filter(filter) = node { self.windowed(&filter.input, input)? } else { input };
        Lowering::over(self.scope, node, vec![input])
    }

    fn scan(&self, node: &LogicalPlan, source: Source) -> Result<Plan> {
        let LogicalPlan::TableScan(scan) = node else { return Err(Error::invalid("the node is no scan")) };
        Lowering::query(
            self.scope,
            &LogicalPlan::TableScan(TableScan { source: Arc::new(source), ..scan.clone() }),
        )
    }

    /// All rows of `node`. Those of the new era are known once its [delta](Self::delta) is.
    pub fn rows(&self, node: &LogicalPlan, era: Era) -> Result<Plan> {
        let old_version = |table: &Table| {
            self.changes.get(&table.object().id).filter(|_| era == Era::Old).map(|(version, _)| *version)
        };
        let is_special = |node: &LogicalPlan| {
            is_stateful(node) || Source::table_of(node).is_some_and(|(_, table)| old_version(table).is_some())
        };
        if !nodes(node).into_iter().any(is_special) {
            return Lowering::query(self.scope, node);
        }
        if let Some((source, table)) = Source::table_of(node) {
            return self.scan(
                node,
                source.of_rows(table.with_rows_of(old_version(table).unwrap_or(table.version())), None),
            );
        }
        let Some(operator) = Stateful::of(self.scope, node)? else {
            let inputs =
                node.inputs().into_iter().map(|input| self.rows(input, era)).collect::<Result<_>>()?;
            return Lowering::over(self.scope, node, inputs);
        };
        let (name, types) = operator.states().swap_remove(0);
        let rows = stored::without_address(stored::read(self.scope, &self.state(&name, era)?, &types)?);
        Ok(match operator {
            Stateful::Grouping(_, grouping) => with_types(grouping.finish(rows), &types_of(node.schema())),
            Stateful::Window(..) => rows,
        })
    }

    /// What the changes do to the rows of `node`. It brings the state beneath up to date.
    pub fn delta(&mut self, node: &LogicalPlan) -> Result<Delta> {
        self.delta_for(node, false)
    }

    /// An operator with state gives rows that both go and come, which are netted if they would cost work above.
    fn delta_for(&mut self, node: &LogicalPlan, has_work_above: bool) -> Result<Delta> {
        if let Some((source, table)) = Source::table_of(node) {
            let Some((_, [went, came])) = self.changes.get(&table.object().id) else {
                return Ok(Delta::default());
            };
            let scan = |rows: &RowSet| {
                (rows.count() > 0)
                    .then(|| self.scan(node, source.of_rows(table.clone(), Some(rows.clone()))))
                    .transpose()
            };
            return Ok(Delta { went: scan(went)?, came: scan(came)? });
        }
        if let Some(operator) = Stateful::of(self.scope, node)? {
            let delta = match (self.delta_for(operator.input(), true)?, &operator) {
                (delta, _) if delta.is_empty() => delta,
                (delta, Stateful::Grouping(input, grouping)) => grouping
                    .update(self, input, delta)?
                    .map(|rows| Ok(with_types(grouping.finish(rows), &types_of(node.schema()))))?,
                (delta, Stateful::Window(_, window)) => {
                    self.window(node, window, &operator.states()[0].0, delta)?
                }
            };
            return if has_work_above { delta.netted(&self.scope.context) } else { Ok(delta) };
        }
        let has_work_above = has_work_above || matches!(node, LogicalPlan::Join(_));
        let mut inputs = node
            .inputs()
            .into_iter()
            .map(|input| self.delta_for(input, has_work_above))
            .collect::<Result<Vec<_>>>()?;
        let delta = match node {
            _ if inputs.iter().all(Delta::is_empty) => Delta::default(),
            LogicalPlan::Join(join) => self.join(join, [inputs.remove(0), inputs.remove(0)])?,
            LogicalPlan::Union(_) => {
                let typed = |delta: Delta| delta.map(|rows| Ok(with_types(rows, &types_of(node.schema()))));
                Delta::sum(inputs.into_iter().map(typed).collect::<Result<_>>()?)
            }
            LogicalPlan::Sort(_) => inputs.remove(0),
            _ => inputs.remove(0).map(|rows| Lowering::over(self.scope, node, vec![rows]))?,
        };
        Ok(delta)
    }

    /// Computes the touched partitions again.
    fn window(&mut self, node: &LogicalPlan, window: &Window, name: &str, delta: Delta) -> Result<Delta> {
        let Some(touched) = delta.settled(&self.scope.context)?.touched() else {
            return Ok(Delta::default());
        };
        let partitions = |call: &Expr| match call.clone().unalias_nested().data {
            Expr::WindowFunction(call) => call.params.partition_by,
            _ => Vec::new(),
        };
        let shared = window
            .window_expr
            .iter()
            .map(partitions)
            .reduce(|all, own| all.into_iter().filter(|key| own.contains(key)).collect());
        // The window's rows start with its input's columns.
        let keys: Vec<query::Expr> =
            Lowering::new(self.scope).expressions(&shared.unwrap_or_default(), window.input.schema())?;
        let within = |rows| among(rows, &keys, touched.clone(), &keys, true);
        let state = self.state(name, Era::Old)?;
        let old = within(stored::read(self.scope, &state, &types_of(node.schema()))?).shared();
        let new = self.windowed(node, within(self.rows(&window.input, Era::New)?))?.shared();
        self.replace(&state, old, new)
    }
}
