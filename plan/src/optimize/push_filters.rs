//! Moves each condition down to where its columns come from.
//!
//! A volatile condition stays. One that can fail never meets a row that would not have reached it: only a
//! [lenient](Function::Lenient) copy of it goes on ahead.

use std::collections::{HashMap, HashSet};

use lakebed_format::{Cancellation, Result};

use crate::logical::{
    Column, ColumnSet, DefinitionId, Expr, Function, Join, JoinKey, JoinKind, Operator, Plan, Query,
};

/// A condition does not pass the computation of its columns if it would grow by more nodes than this, or past twice that.
const MAX_ADDED_NODES: usize = 64;

/// The most nodes of the condition that a definition gets from its references.
const MAX_WANTED_NODES: usize = 256;

pub(super) fn rewrite(mut query: Query, cancellation: &Cancellation) -> Result<Query> {
    let mut pushing = Pushing { cancellation, wanted: HashMap::new() };
    query.root = pushing.push(&query.root, Vec::new())?;
    for definition in query.definitions.iter_mut().rev() {
        // A row that none of its references wants need not be computed.
        let wanted = pushing
            .wanted
            .remove(&definition.id)
            .filter(|wanted| wanted.iter().all(|wanted| wanted.as_truth().is_none()));
        let wanted = wanted.map(Expr::or).filter(|wanted| wanted.size() <= MAX_WANTED_NODES);
        definition.plan =
            pushing.push(&definition.plan, wanted.iter().flat_map(Expr::conjuncts).cloned().collect())?;
    }
    Ok(query)
}

/// `conditions` without repeats, and without the lenient copies of those among them.
fn distinct(conditions: Vec<Expr>) -> Vec<Expr> {
    let all: HashSet<&Expr> = conditions.iter().collect();
    let mut seen = HashSet::new();
    let is_copy = |condition: &Expr| matches!(condition.as_call(), Some((Function::Lenient, [original])) if all.contains(original));
    conditions
        .iter()
        .filter(|condition| !is_copy(condition) && (condition.is_volatile() || seen.insert(*condition)))
        .cloned()
        .collect()
}

/// Divides `conditions` into those that pass an operator and those that stay above it. `beneath` gives a
/// condition as it reads beneath the operator, if it can be tested there.
fn divide(
    conditions: Vec<Expr>,
    drops_rows: bool,
    beneath: impl Fn(&Expr) -> Option<Expr>,
) -> [Vec<Expr>; 2] {
    let mut passing = Vec::new();
    let mut staying = Vec::new();
    for condition in conditions {
        match beneath(&condition).filter(|moved| !moved.is_volatile()) {
            Some(moved) if !moved.can_fail() || (!drops_rows && staying.is_empty()) => passing.push(moved),
            moved => {
                passing.extend(moved.map(Expr::lenient));
                staying.push(condition);
            }
        }
    }
    [passing, staying]
}

fn within(columns: &ColumnSet) -> impl Fn(&Expr) -> Option<Expr> {
    |condition| condition.reads_only(columns).then(|| condition.clone())
}

/// `condition` with `values` in place of their columns, unless it would grow too much.
fn substituted(condition: &Expr, values: &HashMap<Column, Expr>) -> Option<Expr> {
    let mut added = 0usize;
    condition.visit(&mut |part| {
        added = added.saturating_add(
            part.as_column().and_then(|column| values.get(column)).map_or(0, |value| value.size() - 1),
        )
    });
    (added == 0 || (added <= MAX_ADDED_NODES && condition.size() <= MAX_ADDED_NODES))
        .then(|| condition.substitute(values))
}

/// What an OR over both sides of a join demands of the side with `columns`.
fn implied_by(condition: &Expr, columns: &ColumnSet) -> Option<Expr> {
    let (Function::Or, alternatives) = condition.as_call().filter(|_| !condition.reads_only(columns))? else {
        return None;
    };
    let demand = |alternative: &Expr| {
        let own = |part: &Expr| {
            if part.reads_only(columns) { Some(part.clone()) } else { implied_by(part, columns) }
        };
        let parts: Vec<Expr> = alternative
            .conjuncts()
            .into_iter()
            .filter_map(own)
            .filter(|part| !part.can_fail() && !part.is_volatile())
            .collect();
        (!parts.is_empty()).then(|| Expr::and(parts))
    };
    alternatives.iter().map(demand).collect::<Option<Vec<_>>>().map(Expr::or)
}

/// What `conditions` on one column of `side` say of the other side's column that a key sets equal to it.
fn across(keys: &[JoinKey], side: usize, conditions: &[Expr]) -> Vec<Expr> {
    let mut inferred = Vec::new();
    for key in keys {
        let (Some(own), Some(_)) = (key.sides[side].as_column(), key.sides[1 - side].as_column()) else {
            continue;
        };
        // Equal values of the other types can still be told apart, as 0.0 and -0.0 can.
        if own.data_type().is_floating() || own.data_type().is_nested() {
            continue;
        }
        let (only, other) =
            (ColumnSet::from([own.clone()]), HashMap::from([(own.clone(), key.sides[1 - side].clone())]));
        let about_it = conditions.iter().filter(|condition| {
            !condition.can_fail() && condition.reads_only(&only) && condition.reads_any(&only)
        });
        inferred.extend(about_it.map(|condition| condition.substitute(&other)));
    }
    inferred
}

/// Divides `conditions` at an operator that computes `values` from `of_input`. Only those that read `passable` can pass.
fn through_values(
    conditions: Vec<Expr>,
    values: &[(Column, Expr)],
    of_input: &ColumnSet,
    passable: &ColumnSet,
) -> [Vec<Expr>; 2] {
    let values = values.iter().cloned().collect();
    divide(conditions, false, |condition| {
        substituted(condition, &values)
            .filter(|moved| condition.reads_only(passable) && moved.reads_only(of_input))
    })
}

struct Pushing<'a> {
    cancellation: &'a Cancellation,
    /// For each definition, what each reference to it demands of its rows.
    wanted: HashMap<DefinitionId, Vec<Expr>>,
}

impl Pushing<'_> {
    /// The rows of `plan` that meet `conditions`, which are tested in order.
    fn push(&mut self, plan: &Plan, conditions: Vec<Expr>) -> Result<Plan> {
        self.cancellation.check()?;
        let of_input = || plan.input().column_set();
        let [passing, staying] = match plan.operator() {
            Operator::Filter(own) => return self.push(plan.input(), [own.clone(), conditions].concat()),
            Operator::Join(join) => return self.push_into_join(plan, join, conditions),
            Operator::Scan(scan) if scan.source.relation.takes_filters() && !conditions.is_empty() => {
                let [passing, staying] = divide(conditions, false, within(&plan.column_set()));
                let mut scan = scan.clone();
                scan.filter = distinct([scan.filter, passing].concat());
                return Ok(Plan::leaf(Operator::Scan(scan)).filter(distinct(staying)));
            }
            Operator::Union { columns, sources } => {
                let [passing, staying] = divide(conditions, false, within(&plan.column_set()));
                let push = |(input, source): (&Plan, &Vec<Column>)| {
                    let own = columns.iter().cloned().zip(source.iter().map(Expr::from)).collect();
                    self.push(input, passing.iter().map(|condition| condition.substitute(&own)).collect())
                };
                return Ok(plan
                    .with_inputs(plan.inputs().iter().zip(sources).map(push).collect::<Result<_>>()?)
                    .filter(distinct(staying)));
            }
            Operator::Reference(id, columns) => {
                let own = plan.column_set();
                let read = columns.iter().map(|(own, read)| (own.clone(), read.into())).collect();
                let safe = conditions.iter().filter(|condition| {
                    condition.reads_only(&own)
                        && !condition.can_fail()
                        && !condition.is_volatile()
                        && !condition.has_scalar()
                });
                self.wanted
                    .entry(*id)
                    .or_default()
                    .push(Expr::and(safe.map(|condition| condition.substitute(&read))));
                [Vec::new(), conditions]
            }
            _ if conditions.is_empty() => [Vec::new(), conditions],
            Operator::Compute(values) => through_values(conditions, values, &of_input(), &plan.column_set()),
            Operator::Aggregate(aggregate) if !aggregate.keys.is_empty() => through_values(
                conditions,
                &aggregate.keys,
                &of_input(),
                &aggregate.keys.iter().map(|(key, _)| key.clone()).collect(),
            ),
            Operator::Window(window) => {
                let own = of_input();
                divide(
                    conditions,
                    false,
                    within(
                        &window
                            .partition
                            .iter()
                            .filter_map(Expr::as_column)
                            .filter(|key| own.contains(key))
                            .cloned()
                            .collect(),
                    ),
                )
            }
            Operator::Sort(_) | Operator::Keep(_) | Operator::Expand { .. } => {
                divide(conditions, false, within(&of_input()))
            }
            Operator::Unnest { keeps_empty, .. } => divide(conditions, !keeps_empty, within(&of_input())),
            _ => [Vec::new(), conditions],
        };
        Ok(plan.try_map_inputs(|input| self.push(input, passing.clone()))?.filter(distinct(staying)))
    }

    fn push_into_join(&mut self, plan: &Plan, join: &Join, mut conditions: Vec<Expr>) -> Result<Plan> {
        let columns = [0, 1].map(|side| plan.inputs()[side].column_set());
        let mut own = join.conditions.clone();
        let mut sides = [Vec::new(), Vec::new()];
        let mut pass = |side: usize, conditions: Vec<Expr>, drops_rows: bool| {
            sides[side]
                .extend(conditions.iter().filter_map(|condition| implied_by(condition, &columns[side])));
            let [passing, staying] = divide(conditions, drops_rows, within(&columns[side]));
            sides[side].extend(passing);
            staying
        };
        match join.kind {
            JoinKind::Inner => {
                // The conditions above an inner join are as good as its own.
                let [passing, staying] = divide(conditions, false, |condition| Some(condition.clone()));
                own.extend(passing);
                conditions = staying;
            }
            JoinKind::Full => {}
            _ => conditions = pass(0, conditions, matches!(join.kind, JoinKind::Semi | JoinKind::Anti)),
        }
        if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            own = pass(0, own, true);
        }
        if join.kind != JoinKind::Full {
            own = pass(1, own, true);
            let keys = plan.join_keys(&own).0;
            let is_left = |key: &JoinKey| key.sides[0].reads_only(&columns[0]);
            let keys: Vec<JoinKey> = keys.into_iter().filter(is_left).collect();
            let for_right = across(&keys, 0, &sides[0]);
            if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
                let for_left = across(&keys, 1, &sides[1]);
                sides[0].extend(for_left);
            }
            sides[1].extend(for_right);
        }
        let inputs = plan
            .inputs()
            .iter()
            .zip(sides)
            .map(|(input, conditions)| self.push(input, distinct(conditions)))
            .collect::<Result<_>>()?;
        Ok(Plan::new(Operator::Join(Join { conditions: distinct(own), ..join.clone() }), inputs)
            .filter(distinct(conditions)))
    }
}
