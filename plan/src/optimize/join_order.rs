//! Orders each tree of inner joins by cost: exactly for a few relations, and greedily for many.
//! No condition of the tree may be volatile, and those that can fail are tested above it, unless they are keys.

use std::collections::HashMap;

use lakebed_format::{Cancellation, Result};

use crate::cost::{Domain, Estimate, Estimator, UNKNOWN_SHARE, combinations};
use crate::logical::{Column, Expr, JoinKey, JoinKind, Operator, Plan, Query};

/// The exact search takes 3^n steps.
const MAX_EXACT_RELATIONS: usize = 10;
/// What a row costs to build into a table and to probe with, beside 1 for a row of the result.
const BUILD_COST: f64 = 3.0;
const PROBE_COST: f64 = 0.3;

/// A set of relations, one bit for each.
type Set = u128;

pub(super) fn rewrite(query: Query, cancellation: &Cancellation) -> Result<Query> {
    let definitions = query.definitions.clone();
    let estimator = Estimator::new(&definitions);
    query.map_plans(|plan| order(plan, &estimator, cancellation))
}

fn order(plan: &Plan, estimator: &Estimator<'_>, cancellation: &Cancellation) -> Result<Plan> {
    cancellation.check()?;
    let mut relations = Vec::new();
    let mut conditions = Vec::new();
    flatten(plan, &mut relations, &mut conditions);
    if !(3..=Set::BITS as usize).contains(&relations.len()) {
        return plan.try_map_inputs(|input| order(input, estimator, cancellation));
    }
    let mut graph = Graph::default();
    for (position, relation) in relations.into_iter().enumerate() {
        graph.owners.extend(relation.columns().iter().map(|column| (column.clone(), position)));
        graph.estimates.push(estimator.of(relation));
        graph.relations.push(order(relation, estimator, cancellation)?);
    }
    let last: Vec<Expr> = conditions.into_iter().filter_map(|condition| graph.add(condition)).collect();
    graph.find_foreign_keys();
    let tree =
        if graph.relations.len() <= MAX_EXACT_RELATIONS { graph.best_tree() } else { graph.greedy_tree() };
    Ok(graph.plan(&tree).filter(last))
}

fn flatten<'a>(plan: &'a Plan, relations: &mut Vec<&'a Plan>, conditions: &mut Vec<&'a Expr>) {
    match plan.operator() {
        Operator::Join(join)
            if join.kind == JoinKind::Inner && !join.conditions.iter().any(Expr::is_volatile) =>
        {
            plan.inputs().iter().for_each(|input| flatten(input, relations, conditions));
            conditions.extend(&join.conditions);
        }
        _ => relations.push(plan),
    }
}

/// An expression of one relation.
struct Member {
    relation: Set,
    expression: Expr,
    domain: Domain,
    /// Whether NULL equals NULL in its class.
    is_null_safe: bool,
}

#[derive(Default)]
struct Graph {
    relations: Vec<Plan>,
    estimates: Vec<std::rc::Rc<Estimate>>,
    /// The relation that each column comes from.
    owners: HashMap<Column, usize>,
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
        expression
            .columns()
            .iter()
            .filter_map(|column| self.owners.get(column))
            .fold(0, |set, relation| set | 1 << relation)
    }

    /// Adds a condition. It comes back if it must be tested after all joins.
    fn add(&mut self, condition: &Expr) -> Option<Expr> {
        let read = self.relations_of(condition);
        let key =
            JoinKey::of(condition).map(|key| (key.sides.each_ref().map(|side| self.relations_of(side)), key));
        match key {
            Some(([a, b], key)) if a != b && a.is_power_of_two() && b.is_power_of_two() => self.equate(key),
            Some(([a, b], _)) if a != 0 && b != 0 && a & b == 0 => {
                self.conditions.push((read, condition.clone()))
            }
            _ if !condition.can_fail() => self.conditions.push((read, condition.clone())),
            _ => {
                // That of one relation has been pushed into it already.
                let is_early = read.count_ones() > 1 && (read.count_ones() as usize) < self.relations.len();
                self.conditions.extend(is_early.then(|| (read, condition.clone().lenient())));
                return Some(condition.clone());
            }
        }
        None
    }

    fn equate(&mut self, JoinKey { sides, is_null_safe }: JoinKey) {
        let is_linked =
            |member: &Member| member.is_null_safe == is_null_safe && sides.contains(&member.expression);
        let mut class: Vec<Member> =
            self.classes.extract_if(.., |class| class.iter().any(is_linked)).flatten().collect();
        for expression in sides {
            if !class.iter().any(|member| member.expression == expression) {
                let relation = self.relations_of(&expression);
                let domain = self.estimates[relation.trailing_zeros() as usize].domain(&expression);
                class.push(Member { relation, expression, domain, is_null_safe });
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
            let domains =
                || class.iter().filter(|member| member.relation & set != 0).map(|member| member.domain);
            if let Some(least) = domains().map(|domain| domain.distinct).reduce(f64::min) {
                rows -= domains().map(|domain| domain.spread(least).ln()).sum::<f64>() - least.ln();
            }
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
        let mut known_rows = HashMap::new();
        let mut rows = |set: Set| *known_rows.entry(set).or_insert_with(|| self.rows(set));
        let set_of = |class: &Vec<Member>| class.iter().fold(0, |set, member| set | member.relation);
        let classes: Vec<Set> = self.classes.iter().map(set_of).collect();
        loop {
            let pairs = || (0..trees.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let with_neighbours = |tree: &Tree| {
                classes.iter().filter(|&class| class & tree.set() != 0).fold(0, |set, class| set | class)
            };
            let neighbours: Vec<Set> = trees.iter().map(with_neighbours).collect();
            let linked = pairs().filter(|&(a, b)| neighbours[a] & trees[b].set() != 0);
            let smallest = linked
                .map(|(a, b)| (rows(trees[a].set() | trees[b].set()), (a, b)))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((earlier, later)) = smallest.map(|(_, pair)| pair).or_else(|| pairs().next()) else {
                return trees.remove(0);
            };
            let (right, left) = (trees.remove(later), trees.remove(earlier));
            trees.push(Tree::join(left, right));
        }
    }

    fn plan(&self, tree: &Tree) -> Plan {
        let (set, [left, right]) = match tree {
            Tree::Relation(relation) => return self.relations[*relation].clone(),
            Tree::Join(set, sides) => (*set, &**sides),
        };
        let mut conditions = Vec::new();
        for class in &self.classes {
            // The members of several relations were made equal further down, so one stands for all.
            let members = |side: &Tree| {
                let mut within: Vec<&Member> =
                    class.iter().filter(|member| member.relation & side.set() != 0).collect();
                if within.iter().any(|member| member.relation != within[0].relation) {
                    within.truncate(1);
                }
                within
            };
            for a in members(left) {
                let key = |b: &Member| JoinKey {
                    sides: [a.expression.clone(), b.expression.clone()],
                    is_null_safe: a.is_null_safe,
                };
                conditions.extend(members(right).into_iter().map(|b| key(b).into_condition()));
            }
        }
        let is_applied_within =
            |read: Set, side: &Tree| matches!(side, Tree::Join(..)) && read & !side.set() == 0;
        let due = self.conditions.iter().filter(|(read, _)| {
            read & !set == 0 && !is_applied_within(*read, left) && !is_applied_within(*read, right)
        });
        conditions.extend(due.map(|(_, condition)| condition.clone()));
        self.plan(left).join(self.plan(right), JoinKind::Inner, conditions)
    }
}
