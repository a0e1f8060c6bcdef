//! A tree of scans, filters, projections and inner joins, as a product of leaves, conditions and columns.

use std::collections::HashMap;

use lakebed_format::Comparison;
use lakebed_plan::logical::{
    Column, ColumnSet, Expr, Fingerprint, Fingerprints, Function, JoinKind, Operator, Plan,
};

/// The most nodes that an expression may have once it reads the leaves directly.
const MAX_EXPRESSION_NODES: usize = 1000;

/// The nodes that are taken whole. Equal ones have one number, in the view and in the query.
#[derive(Default)]
pub(super) struct Leaves(pub Vec<Leaf>);

pub(super) struct Leaf {
    pub plan: Plan,
    fingerprint: Fingerprint,
    /// For each use of it within one block, the columns that stand for its own.
    pub uses: Vec<Vec<Column>>,
}

/// Its expressions read the columns that stand for those of its leaves.
#[derive(Default)]
pub(super) struct Block {
    /// In order of their numbers.
    pub leaves: Vec<usize>,
    pub conditions: Vec<Expr>,
    /// What each column of the tree is.
    values: HashMap<Column, Expr>,
}

/// What some columns of a view hold, and those columns.
pub(super) type Known = Vec<(Expr, Expr)>;

/// `expression` in terms of a view's columns.
pub(super) fn express(expression: &Expr, known: &Known) -> Option<Expr> {
    let column_for = |part: &Expr| {
        known
            .iter()
            .find(|(held, _)| held == part && !held.columns().is_empty())
            .map(|(_, column)| column.clone())
    };
    let expressed = expression.replace(&mut |part| column_for(part));
    expressed
        .reads_only(&known.iter().flat_map(|(_, column)| column.columns()).collect())
        .then_some(expressed)
}

/// Whether it may be copied and moved.
fn is_plain(expression: &Expr) -> bool {
    !expression.is_volatile() && !expression.has_scalar()
}

/// An equality of two columns with the earlier one first.
fn in_order(condition: &Expr) -> Expr {
    match condition.as_call() {
        Some((Function::Compare(Comparison::Equal), [left @ Expr::Column(a), right @ Expr::Column(b)]))
            if b < a =>
        {
            right.clone().compare(Comparison::Equal, left.clone())
        }
        _ => condition.map_arguments(in_order),
    }
}

impl Leaves {
    /// The columns that stand for those of a table which cannot be NULL.
    pub fn never_null(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        for leaf in &self.0 {
            let Operator::Scan(scan) = leaf.plan.operator() else { continue };
            let Some(table) = scan.source.table() else { continue };
            let is_required = |position: &usize| {
                table.schema().fields().get(scan.columns[*position].1).is_some_and(|field| !field.nullable)
            };
            columns.extend(
                leaf.uses
                    .iter()
                    .flat_map(|own| (0..own.len()).filter(is_required).map(|position| own[position].clone())),
            );
        }
        columns
    }
}

impl Block {
    /// With `ignores_order`, it looks through ORDER BY.
    pub fn of(
        plan: &Plan,
        leaves: &mut Leaves,
        fingerprints: &mut Fingerprints<'_>,
        ignores_order: bool,
    ) -> Option<Self> {
        let mut block = Self::default();
        plan.is_closed().then(|| block.add(plan, leaves, fingerprints, ignores_order))??;
        block.leaves.sort_unstable();
        Some(block)
    }

    /// `expression`, which reads the columns of the tree, in terms of the leaves.
    pub fn over(&self, expression: &Expr) -> Option<Expr> {
        let is_known = is_plain(expression)
            && expression.columns().iter().all(|column| self.values.contains_key(column));
        is_known
            .then(|| expression.substitute(&self.values))
            .filter(|value| value.size() <= MAX_EXPRESSION_NODES)
            .map(|value| in_order(&value))
    }

    fn add(
        &mut self,
        plan: &Plan,
        leaves: &mut Leaves,
        fingerprints: &mut Fingerprints<'_>,
        ignores_order: bool,
    ) -> Option<()> {
        let is_open = match plan.operator() {
            Operator::Sort(_) => ignores_order,
            Operator::Compute(_) | Operator::Filter(_) => true,
            Operator::Join(join) => join.kind == JoinKind::Inner && !plan.is_dependent_join(),
            _ => false,
        };
        if !is_open || !plan.operator().expressions().iter().all(is_plain) {
            self.add_leaf(plan, leaves, fingerprints.of(plan));
            return Some(());
        }
        plan.inputs().iter().try_for_each(|input| self.add(input, leaves, fingerprints, ignores_order))?;
        match plan.operator() {
            Operator::Sort(_) => {}
            Operator::Compute(values) => {
                for (column, value) in values {
                    self.values.insert(column.clone(), self.over(value)?);
                }
            }
            filter => {
                for condition in filter.expressions() {
                    let condition = self.over(&condition)?;
                    self.conditions.extend(condition.conjuncts().into_iter().cloned());
                }
            }
        }
        Some(())
    }

    fn add_leaf(&mut self, plan: &Plan, Leaves(leaves): &mut Leaves, fingerprint: Fingerprint) {
        let number = leaves.iter().position(|leaf| leaf.fingerprint == fingerprint).unwrap_or(leaves.len());
        if number == leaves.len() {
            leaves.push(Leaf { plan: plan.clone(), fingerprint, uses: Vec::new() });
        }
        let earlier_uses = self.leaves.iter().filter(|other| **other == number).count();
        let uses = &mut leaves[number].uses;
        if earlier_uses == uses.len() {
            uses.push(plan.columns().iter().map(Column::twin).collect());
        }
        self.values.extend(plan.columns().iter().cloned().zip(uses[earlier_uses].iter().map(Expr::from)));
        self.leaves.push(number);
    }
}
