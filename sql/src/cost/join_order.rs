//! Orders each tree of inner joins by cost: exactly for a few relations, and greedily for many.

use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{JoinConstraint, JoinType, NullEquality, Result};
use datafusion_expr::utils::{conjunction, split_conjunction};
use datafusion_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder};

use super::selectivity::UNKNOWN_SHARE;
use super::{Domain, Estimate, combinations};

/// The exact search takes 3^n steps.
const MAX_EXACT_RELATIONS: usize = 10;
/// What a row costs to build into a table and to probe with, beside 1 for a row of the result.
const BUILD_COST: f64 = 3.0;
const PROBE_COST: f64 = 0.3;

/// A set of relations, one bit for each.
type Set = u128;

pub(crate) fn order_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut graph = Graph::default();
    let (mut equalities, mut conditions) = (Vec::new(), Vec::new());
    flatten(&plan, &mut graph.relations, &mut equalities, &mut conditions);
    if !(3..=Set::BITS as usize).contains(&graph.relations.len()) {
        let ordered = |inner| order_joins(inner).map(Transformed::yes);
        return Ok(plan.map_subqueries(ordered)?.data.map_children(ordered)?.data);
    }
    graph.relations = graph.relations.into_iter().map(order_joins).collect::<Result<_>>()?;
    graph.estimates = graph.relations.iter().map(Estimate::of).collect();
    for (a, b) in equalities {
        if graph.relations_of(a).is_power_of_two() && graph.relations_of(b).is_power_of_two() {
            graph.equate(a, b);
        } else {
            graph.add_condition(a.clone().eq(b.clone()));
        }
    }
    conditions.into_iter().for_each(|condition| graph.add_condition(condition.clone()));
    graph.find_foreign_keys();
    let tree =
        if graph.relations.len() <= MAX_EXACT_RELATIONS { graph.best_tree() } else { graph.greedy_tree() };
    LogicalPlanBuilder::from(graph.plan(&tree)?)
        .project(plan.schema().columns().into_iter().map(Expr::Column))?
        .build()
}

fn flatten<'a>(
    plan: &'a LogicalPlan,
    relations: &mut Vec<LogicalPlan>,
    equalities: &mut Vec<&'a (Expr, Expr)>,
    conditions: &mut Vec<&'a Expr>,
) {
    match plan {
        LogicalPlan::Join(join)
            if join.join_type == JoinType::Inner
                && join.null_equality == NullEquality::NullEqualsNothing
                && !join.filter.iter().any(Expr::is_volatile) =>
        {
            flatten(&join.left, relations, equalities, conditions);
            flatten(&join.right, relations, equalities, conditions);
            equalities.extend(&join.on);
            conditions.extend(join.filter.iter().flat_map(split_conjunction));
        }
        other => relations.push(other.clone()),
    }
}

/// An expression of one relation.
struct Member {
    relation: Set,
    expression: Expr,
    domain: Domain,
}

#[derive(Default)]
struct Graph {
    relations: Vec<LogicalPlan>,
    estimates: Vec<Estimate>,
    /// Sets of expressions that are all equal.
    classes: Vec<Vec<Member>>,
    /// Other conditions, with the relations that they read.
    conditions: Vec<(Set, Expr)>,
    /// Pairs of relations, and the factor by which independent keys would underestimate their join.
    corrections: Vec<(Set, f64)>,
}

enum Tree {
    Relation(usize),
    Join(Set, Box<[Tree; 2]>),
}

impl Tree {
    fn set(&self) -> Set {
        match self {
            Self::Relation(relation) => 1 << relation,
            Self::Join(set, _) => *set,
        }
    }

    fn join(left: Self, right: Self) -> Self {
        Self::Join(left.set() | right.set(), Box::new([left, right]))
    }
}

fn join_cost(left_rows: f64, right_rows: f64, rows: f64) -> f64 {
    rows + BUILD_COST * left_rows.min(right_rows) + PROBE_COST * left_rows.max(right_rows)
}

impl Graph {
    fn relations_of(&self, expression: &Expr) -> Set {
        let owner = |column| {
            self.relations
                .iter()
                .position(|relation| relation.schema().has_column(column))
                .map_or(0, |relation| 1 << relation)
        };
        expression.column_refs().into_iter().map(owner).fold(0, |set, relation| set | relation)
    }

    fn add_condition(&mut self, condition: Expr) {
        self.conditions.push((self.relations_of(&condition), condition));
    }

    fn equate(&mut self, a: &Expr, b: &Expr) {
        let mut class: Vec<Member> = self
            .classes
            .extract_if(.., |class| class.iter().any(|member| [a, b].contains(&&member.expression)))
            .flatten()
            .collect();
        for expression in [a, b] {
            if !class.iter().any(|member| member.expression == *expression) {
                let relation = self.relations_of(expression);
                let position = relation.trailing_zeros() as usize;
                let domain = self.estimates[position].domain(expression, self.relations[position].schema());
                class.push(Member { relation, expression: expression.clone(), domain });
            }
        }
        self.classes.push(class);
    }

    fn find_foreign_keys(&mut self) {
        for (a, b) in (0..self.relations.len()).flat_map(|a| (0..a).map(move |b| (1 << a, 1 << b))) {
            let domain = |class: &[Member], relation: Set| {
                class.iter().find(|member| member.relation == relation).map(|member| member.domain)
            };
            let keys: Vec<[Domain; 2]> = self
                .classes
                .iter()
                .filter_map(|class| Some([domain(class, a)?, domain(class, b)?]))
                .collect();
            if keys.len() > 1 {
                self.corrections.push((
                    a | b,
                    keys.iter().map(|key| combinations(&[*key])).product::<f64>() / combinations(&keys),
                ));
            }
        }
    }

    /// The rows of the join of a set of relations, in whatever order.
    fn rows(&self, set: Set) -> f64 {
        // In logarithms, as the products of many relations overflow.
        let mut rows: f64 = self
            .estimates
            .iter()
            .enumerate()
            .filter(|(relation, _)| set >> relation & 1 == 1)
            .map(|(_, estimate)| estimate.rows.ln())
            .sum();
        for class in &self.classes {
            let distinct = || {
                class
                    .iter()
                    .filter(|member| member.relation & set != 0)
                    .map(|member| member.domain.distinct.ln())
            };
            rows -= distinct().sum::<f64>() - distinct().reduce(f64::min).unwrap_or(0.0);
        }
        rows += self
            .corrections
            .iter()
            .filter(|(pair, _)| pair & !set == 0)
            .map(|(_, factor)| factor.ln())
            .sum::<f64>();
        rows +=
            self.conditions.iter().filter(|(read, _)| read & !set == 0).count() as f64 * UNKNOWN_SHARE.ln();
        rows.clamp(0.0, 300.0).exp()
    }

    fn best_tree(&self) -> Tree {
        let all: usize = (1 << self.relations.len()) - 1;
        let rows: Vec<f64> = (0..=all).map(|set| self.rows(set as Set)).collect();
        // For each set, the cost of its best tree, and that tree's left side.
        let mut best = vec![(0.0, 0); all + 1];
        for set in (1..=all).filter(|set| !set.is_power_of_two()) {
            let lefts = std::iter::successors(Some(set), |left| Some((left - 1) & set))
                .skip(1)
                .take_while(|&left| left > set ^ left);
            let cost = |left: usize| {
                (best[left].0 + best[set ^ left].0 + join_cost(rows[left], rows[set ^ left], rows[set]), left)
            };
            best[set] = lefts.map(cost).min_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0)).unwrap_or_default();
        }
        fn tree(best: &[(f64, usize)], set: usize) -> Tree {
            if set.is_power_of_two() {
                Tree::Relation(set.trailing_zeros() as usize)
            } else {
                Tree::join(tree(best, set ^ best[set].1), tree(best, best[set].1))
            }
        }
        tree(&best, all)
    }

    /// Joins the two trees with the smallest result, among those that have a key in common if any do.
    fn greedy_tree(&self) -> Tree {
        let mut trees: Vec<Tree> = (0..self.relations.len()).map(Tree::Relation).collect();
        loop {
            let pairs = || (0..trees.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let touches = |class: &[Member], tree: usize| {
                class.iter().any(|member| member.relation & trees[tree].set() != 0)
            };
            let linked = pairs()
                .filter(|&(a, b)| self.classes.iter().any(|class| touches(class, a) && touches(class, b)));
            let smallest = linked
                .map(|(a, b)| (self.rows(trees[a].set() | trees[b].set()), (a, b)))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((earlier, later)) = smallest.map(|(_, pair)| pair).or_else(|| pairs().next()) else {
                return trees.remove(0);
            };
            let (right, left) = (trees.remove(later), trees.remove(earlier));
            trees.push(Tree::join(left, right));
        }
    }

    fn plan(&self, tree: &Tree) -> Result<LogicalPlan> {
        let (set, [left, right]) = match tree {
            Tree::Relation(relation) => return Ok(self.relations[*relation].clone()),
            Tree::Join(set, sides) => (*set, &**sides),
        };
        let mut on = Vec::new();
        for class in &self.classes {
            // The members of several relations were made equal further down, so one stands for all.
            let members = |side: &Tree| {
                let within: Vec<&Member> =
                    class.iter().filter(|member| member.relation & side.set() != 0).collect();
                let count = if within.iter().all(|member| member.relation == within[0].relation) {
                    within.len()
                } else {
                    1
                };
                within.into_iter().take(count).map(|member| member.expression.clone()).collect::<Vec<_>>()
            };
            on.extend(
                members(left)
                    .into_iter()
                    .flat_map(|a| members(right).into_iter().map(move |b| (a.clone(), b))),
            );
        }
        let is_applied_within =
            |read: Set, side: &Tree| matches!(side, Tree::Join(..)) && read & !side.set() == 0;
        let due = self.conditions.iter().filter(|(read, _)| {
            read & !set == 0 && !is_applied_within(*read, left) && !is_applied_within(*read, right)
        });
        let filter = conjunction(due.map(|(_, condition)| condition.clone()));
        let [left, right] = [self.plan(left)?, self.plan(right)?].map(Arc::new);
        Join::try_new(
            left,
            right,
            on,
            filter,
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )
        .map(LogicalPlan::Join)
    }
}
