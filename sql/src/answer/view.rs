//! One materialized view, and the nodes of a query whose rows follow from its own.

use lakebed_format::Field;
use lakebed_plan::logical::{
    Aggregate, AggregateCall, Column, ColumnSet, Expr, Fingerprints, Operator, Plan, SortKey,
};
use lakebed_plan::{Planner, normalized};
use lakebed_table::Table;
use lakebed_table::engine::EngineTable;

use super::block::{Block, Known, Leaves, express};
use super::implication::implies;
use super::rollup::{KnownAggregates, Rollup, map_call};

pub(super) struct View {
    scan: Plan,
    leaves: Leaves,
    block: Block,
    known: Known,
    /// The order of a view that ends in ORDER BY and LIMIT.
    order: Vec<SortKey>,
    groups: Option<Groups>,
}

/// A view that has every group of an aggregate.
struct Groups {
    input: Block,
    keys: Vec<Expr>,
    known_keys: Known,
    known_aggregates: KnownAggregates,
}

/// A plan on the view, and the values of some columns in it.
type Answer = (Plan, Vec<Expr>);

fn keys_and_aggregates(node: &Aggregate, input: &Block) -> Option<(Vec<Expr>, Vec<AggregateCall>)> {
    let keys = node.keys.iter().map(|(_, key)| input.over(key)).collect::<Option<_>>()?;
    Some((
        keys,
        node.calls
            .iter()
            .map(|(_, call)| map_call(call, |value| input.over(value)))
            .collect::<Option<_>>()?,
    ))
}

fn express_all(values: &[Expr], known: &Known) -> Option<Vec<Expr>> {
    values.iter().map(|value| express(value, known)).collect()
}

impl View {
    /// None if its rows are not just its query's: it converts them, or forgets their order.
    pub fn new(planner: &Planner, table: &Table) -> Option<Self> {
        let query =
            normalized(planner.bind_derived(table.object(), &Default::default()).ok()?.1.query).ok()?;
        let mut leaves = Leaves::default();
        let mut fingerprints = Fingerprints::new(&query.definitions);
        let block = Block::of(&query.root, &mut leaves, &mut fingerprints, true)?;
        let stored = planner.bind_table(table).ok()?.query;
        let mut known = Known::new();
        for ((field, column), given) in
            table.schema().fields().iter().zip(&stored.outputs).zip(&query.outputs)
        {
            if Field::of_query("", given.data_type()).ok()?.data_type.to_string()
                == field.data_type.to_string()
            {
                known.push((block.over(&given.into())?, Expr::from(column).cast(given.data_type())));
            }
        }
        let mut order = Vec::new();
        let mut groups = None;
        for &leaf in &block.leaves {
            let node = leaves.0[leaf].plan.clone();
            match node.operator() {
                Operator::Limit { .. } if !node.order().is_empty() => {
                    let key = |key: &SortKey| {
                        Some(SortKey {
                            value: express(&block.over(&key.value)?, &known)?,
                            options: key.options,
                        })
                    };
                    order = node.order().iter().map(key).collect::<Option<_>>()?;
                }
                Operator::Limit { .. } | Operator::Sort(_) => return None,
                _ if !node.order().is_empty() => return None,
                Operator::Aggregate(aggregate) if block.leaves.len() == 1 && block.conditions.is_empty() => {
                    let columns: Vec<Option<Expr>> =
                        leaves.0[leaf].uses[0].iter().map(|column| express(&column.into(), &known)).collect();
                    groups = Block::of(node.input(), &mut leaves, &mut fingerprints, false)
                        .and_then(|input| Groups::new(aggregate, input, columns));
                }
                _ => {}
            }
        }
        Some(Self { scan: stored.root, leaves, block, known, order, groups })
    }

    /// A plan on the view with the rows of `node`, and with those of its columns that are `needed`.
    pub fn answer(
        &mut self,
        node: &Plan,
        needed: &ColumnSet,
        fingerprints: &mut Fingerprints<'_>,
    ) -> Option<Plan> {
        let mut columns: Vec<Column> =
            node.columns().iter().filter(|column| needed.contains(column)).cloned().collect();
        let (rows, values) = self.by_rows(node, &columns, fingerprints).or_else(|| {
            columns = node.columns().to_vec();
            self.by_aggregate(node, fingerprints)
        })?;
        let own = columns.iter().map(|column| (column.clone(), column.clone())).collect();
        let typed = |(column, value): (Column, Expr)| (column.clone(), value.cast(column.data_type()));
        // The view may answer several parts of one query, so each gets a scan of its own.
        Some(rows.compute(columns.into_iter().zip(values).map(typed).collect()).duplicate_as(own).0)
    }

    /// The view's rows that meet the conditions of `wanted`, if it has them all.
    fn filtered(&self, own: &Block, wanted: &Block, known: &Known) -> Option<Plan> {
        let is_met = |condition: &Expr| wanted.conditions.iter().any(|given| implies(given, condition));
        if own.leaves != wanted.leaves || !own.conditions.iter().all(is_met) {
            return None;
        }
        let further = wanted
            .conditions
            .iter()
            .filter(|condition| !own.conditions.iter().any(|own| implies(own, condition)));
        Some(
            self.scan
                .clone()
                .filter(further.map(|condition| express(condition, known)).collect::<Option<_>>()?),
        )
    }

    fn by_rows(
        &mut self,
        node: &Plan,
        columns: &[Column],
        fingerprints: &mut Fingerprints<'_>,
    ) -> Option<Answer> {
        let wanted = Block::of(node, &mut self.leaves, fingerprints, false)?;
        let rows = self.filtered(&self.block, &wanted, &self.known)?;
        let rows = if self.order.is_empty() { rows } else { rows.then(Operator::Sort(self.order.clone())) };
        Some((
            rows,
            columns
                .iter()
                .map(|column| express(&wanted.over(&column.into())?, &self.known))
                .collect::<Option<_>>()?,
        ))
    }

    fn by_aggregate(&mut self, node: &Plan, fingerprints: &mut Fingerprints<'_>) -> Option<Answer> {
        let Operator::Aggregate(aggregate) = node.operator() else { return None };
        let wanted = Block::of(node.input(), &mut self.leaves, fingerprints, false)?;
        let (keys, calls) = keys_and_aggregates(aggregate, &wanted)?;
        let mut rollup = Rollup::default();
        if let Some(rows) = self.filtered(&self.block, &wanted, &self.known).filter(|_| self.order.is_empty())
        {
            let result = |call| Some(rollup.add(map_call(call, |value| express(value, &self.known))?));
            let results = calls.iter().map(result).collect::<Option<_>>()?;
            return Some(rollup.finish(rows, express_all(&keys, &self.known)?, results));
        }
        let Groups { input, keys: own_keys, known_keys, known_aggregates } = self.groups.as_ref()?;
        let rows = self.filtered(input, &wanted, known_keys)?;
        // Without keys, the view has a row even where its input has none.
        if own_keys.is_empty() && (!keys.is_empty() || rows.address() != self.scan.address()) {
            return None;
        }
        let held = |call: &AggregateCall| {
            known_aggregates.iter().find(|(held, _)| held == call).map(|(_, column)| column.clone())
        };
        if own_keys.iter().all(|key| keys.contains(key))
            && let Some(results) = calls.iter().map(held).collect::<Option<Vec<_>>>()
        {
            return Some((rows, [express_all(&keys, known_keys)?, results].concat()));
        }
        let never_null = self.leaves.never_null();
        let results = calls
            .iter()
            .map(|call| rollup.coarser(call, known_keys, known_aggregates, &never_null))
            .collect::<Option<_>>()?;
        Some(rollup.finish(rows, express_all(&keys, known_keys)?, results))
    }
}

impl Groups {
    /// `columns` says for each column of `node` which of the view holds it.
    fn new(node: &Aggregate, input: Block, mut columns: Vec<Option<Expr>>) -> Option<Self> {
        let (keys, calls) = keys_and_aggregates(node, &input)?;
        let of_calls = columns.split_off(keys.len());
        Some(Self {
            known_keys: keys
                .iter()
                .zip(columns)
                .filter_map(|(key, column)| Some((key.clone(), column?)))
                .collect(),
            known_aggregates: calls
                .into_iter()
                .zip(of_calls)
                .filter_map(|(call, column)| Some((call, column?)))
                .collect(),
            keys,
            input,
        })
    }
}
