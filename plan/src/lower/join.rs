//! Lowers joins. The side with fewer estimated rows is built into the table.

use std::sync::Arc;

use arrow::array::BooleanArray;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Keep, Plan as Physical};
use lakebed_table::engine::EngineSnapshot;

use super::{Layout, Lowering, first_columns, project};
use crate::logical::{Column, Expr, Join, JoinKey, JoinKind, Operator, Plan, listed};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug)]
pub struct JoinShape {
    /// Whether it gives the pairs that match.
    pub emits_pairs: bool,
    /// What else it gives of the left side and of the right.
    pub keep: [Keep; 2],
}

impl JoinShape {
    /// The shape of a join of this kind.
    pub fn of(kind: &JoinKind) -> Self {
        let (emits_pairs, keep) = match kind {
            JoinKind::Inner => (true, [Keep::Nothing, Keep::Nothing]),
            JoinKind::Left => (true, [Keep::Unmatched, Keep::Nothing]),
            JoinKind::Full => (true, [Keep::Unmatched, Keep::Unmatched]),
            JoinKind::Semi => (false, [Keep::Matched, Keep::Nothing]),
            JoinKind::Anti => (false, [Keep::Unmatched, Keep::Nothing]),
            JoinKind::Mark(_) => (false, [Keep::Marked, Keep::Nothing]),
        };
        Self { emits_pairs, keep }
    }

    /// The rows of one side that have a match, or with `Keep::Unmatched` those that have none.
    pub fn of_side(side: usize, kept: Keep) -> Self {
        let mut keep = [Keep::Nothing; 2];
        keep[side] = kept;
        Self { emits_pairs: false, keep }
    }
}

fn join_in(plan: &Plan) -> Result<&Join> {
    if let Operator::Join(join) = plan.operator() {
        Ok(join)
    } else {
        Err(Error::internal("the node is no join"))
    }
}

/// `key` for the rows of `input` that pass those of a join's `conditions` which read it alone, and else NULL.
/// The other rows can have no match, and the key may fail on them.
fn guarded(key: &Expr, conditions: &[Expr], input: &Plan) -> Expr {
    if !key.can_fail() {
        return key.clone();
    }
    let columns = input.column_set();
    let own =
        conditions.iter().filter(|condition| condition.reads_only(&columns) && !condition.is_volatile());
    let guards: Vec<Expr> = own.cloned().map(Expr::lenient).collect();
    if guards.is_empty() {
        key.clone()
    } else {
        Expr::case([(Expr::and(guards), key.clone())], Expr::null(key.data_type()))
    }
}

/// `rows`, computed once for all their readers, unless each step of a recursion gives `input` other rows.
fn held(input: &Plan, rows: Physical) -> Physical {
    if input.is_closed() { rows.shared() } else { rows }
}

fn truth(value: Option<bool>) -> query::Expr {
    query::Expr::Literal(Arc::new(BooleanArray::from(vec![value])))
}

impl Lowering<'_> {
    pub(super) fn build_side(&self, plan: &Plan) -> usize {
        let [left, right] = [0, 1].map(|side| self.estimator.of(&plan.inputs()[side]).rows);
        usize::from(left >= right)
    }

    /// Of the join's columns, only those that are `read` get their values.
    pub(super) fn join(&self, plan: &Plan, read: &[Column]) -> Result<Physical> {
        let join = join_in(plan)?;
        let shape = JoinShape::of(&join.kind);
        let mut sides = [self.plan(plan.input())?, self.plan(&plan.inputs()[1])?];
        let mut build_side = self.build_side(plan);
        if !shape.emits_pairs && join.conditions.is_empty() && join.test.is_none() {
            // Any one row of the right side settles it.
            sides[1] = held(&plan.inputs()[1], sides[1].clone().limit(0, 1));
            build_side = 1;
        }
        let is_noted = self.prepare_to_repeat(plan, &mut sides);
        let rows = self.join_of(plan, shape, sides.clone(), build_side, Some(read))?;
        if is_noted {
            self.snapshot.note_join(rows.clone());
            // The rows of a side that only decides about the other's matter if they match.
            if shape.keep[0] != Keep::Nothing && shape.keep[1] == Keep::Nothing && join.test.is_none() {
                let matches = JoinShape::of_side(1, Keep::Matched);
                self.snapshot.note_join(self.join_of(plan, matches, sides, build_side, Some(&[]))?);
            }
        }
        Ok(rows)
    }

    /// The keys of the join `plan` on each of its sides, and whether NULL equals NULL in any of them.
    pub fn keys_of(&self, plan: &Plan) -> Result<([Vec<query::Expr>; 2], bool)> {
        let join = self.describe(plan, &join_in(plan)?.conditions, JoinShape::of(&JoinKind::Inner), 1)?;
        Ok((join.keys, join.nulls_match))
    }

    /// A join on `conditions` between the inputs of `plan`, all of whose columns are read.
    fn describe(
        &self,
        plan: &Plan,
        conditions: &[Expr],
        shape: JoinShape,
        build_side: usize,
    ) -> Result<query::Join> {
        let (keys, mut others) = plan.join_keys(conditions);
        let nulls_match = keys.iter().any(|key| key.is_null_safe);
        let strict = keys.iter().filter(|key| nulls_match && !key.is_null_safe);
        others.extend(strict.map(|key| key.sides[0].clone().is_null().negated()));
        let keys_on = |side: usize| {
            let input = &plan.inputs()[side];
            let guarded: Vec<Expr> =
                keys.iter().map(|key| guarded(&key.sides[side], conditions, input)).collect();
            self.expressions(&guarded, &Layout::of(input.columns()))
        };
        let mut join = query::Join {
            emits_pairs: shape.emits_pairs,
            keep: shape.keep,
            keys: [keys_on(0)?, keys_on(1)?],
            inequalities: Vec::new(),
            alternatives: Vec::new(),
            condition: None,
            nulls_match,
            is_null_aware: false,
            build_side,
            // The joins of a three-valued test put two marks after the columns.
            is_read: vec![true; plan.inputs().iter().map(|input| input.columns().len()).sum::<usize>() + 3],
        };
        self.add_conditions(plan, others, join_in(plan)?.test.is_none(), &mut join)?;
        // Probing can stop at a row's first match, while a build row learns of every one.
        if !shape.emits_pairs && keys.is_empty() && !join.inequalities.is_empty() {
            join.build_side = usize::from(shape.keep[0] != Keep::Nothing);
        }
        Ok(join)
    }

    /// The join `plan` in any `shape`, over `sides` in place of its inputs.
    pub fn join_of(
        &self,
        plan: &Plan,
        shape: JoinShape,
        [left, right]: [Physical; 2],
        build_side: usize,
        read: Option<&[Column]>,
    ) -> Result<Physical> {
        let Join { kind, conditions, test } = join_in(plan)?;
        let all: Vec<Expr> =
            conditions.iter().chain(test.iter().flat_map(Expr::conjuncts)).cloned().collect();
        let build_side = if test.is_some() { 1 } else { build_side };
        let mut join = self.describe(plan, &all, shape, build_side)?;
        let name = match kind {
            JoinKind::Inner => "Inner",
            JoinKind::Left => "Left",
            JoinKind::Full => "Full",
            JoinKind::Semi => "LeftSemi",
            JoinKind::Anti => "LeftAnti",
            JoinKind::Mark(_) => "LeftMark",
        };
        let on = if all.is_empty() { String::new() } else { format!(" on {}", listed(&all)) };
        let detail = format!("{name}{on}; builds the {} side", ["left", "right"][join.build_side]);
        if let Some(test) = test {
            join.is_null_aware = join.keys[0].len() == 1 && join.condition.is_none() && conditions.is_empty();
            if !join.is_null_aware {
                return Ok(self.three_valued(plan, test, join, [left, right])?.described(detail));
            }
        }
        if let Some(read) = read {
            let read: std::collections::HashSet<&Column> = read.iter().collect();
            join.is_read
                .iter_mut()
                .zip(plan.columns())
                .for_each(|(is_read, column)| *is_read = read.contains(column));
        }
        Ok(left.join(right, join).described(detail))
    }

    /// NOT IN, or IN or ANY as a value. The executor knows the case of one key. In the others, `sure` finds
    /// the rows that match. Two more joins find those that may, because of a NULL on the right or on the
    /// left, and look only at the rows that have one.
    fn three_valued(
        &self,
        plan: &Plan,
        test: &Expr,
        sure: query::Join,
        [left, right]: [Physical; 2],
    ) -> Result<Physical> {
        let mut conditions = join_in(plan)?.conditions.clone();
        conditions.push(test.clone().is_null());
        let unsure =
            self.describe(plan, &conditions, JoinShape { emits_pairs: false, keep: sure.keep }, 1)?;
        let has_null = |side: usize| {
            let layout = Layout::of(plan.inputs()[side].columns());
            let operands = test.columns().into_iter().filter_map(|column| layout.position(&column).ok());
            query::Expr::Or(
                operands.map(|column| query::Expr::IsNull(Box::new(query::Expr::Column(column)))).collect(),
            )
        };
        let mut from_left = unsure.clone();
        from_left.keys[0].push(has_null(0));
        from_left.keys[1].push(truth(Some(true)));
        let width = left.types().len();
        let is_mark = sure.keep[0] == Keep::Marked;
        let right = held(&plan.inputs()[1], right);
        let mut rows = left.join(right.clone(), sure);
        for (candidates, mut join) in [(right.clone().filter(has_null(1)), unsure), (right, from_left)] {
            // The marks so far stand between the two sides' columns.
            let marks = rows.types().len() - width;
            let moved = |column: usize| if column < width { column } else { column + marks };
            join.condition = join.condition.map(|condition| condition.with_columns(&moved));
            rows = rows.join(candidates, join);
        }
        let outcomes = [Some(true), None, None].into_iter().enumerate();
        let branches = outcomes.map(|(mark, outcome)| [query::Expr::Column(width + mark), truth(outcome)]);
        let mark = is_mark.then(|| query::Expr::Case(branches.collect(), Box::new(truth(Some(false)))));
        Ok(project(rows, first_columns(width).chain(mark).collect(), String::new))
    }
}

/// The pairs of columns that the join `plan` needs to be equal.
pub(super) fn equal_columns(plan: &Plan, join: &Join) -> Vec<[Column; 2]> {
    let columns = |key: JoinKey| Some([key.sides[0].as_column()?.clone(), key.sides[1].as_column()?.clone()]);
    plan.join_keys(&join.conditions).0.into_iter().filter_map(columns).collect()
}
