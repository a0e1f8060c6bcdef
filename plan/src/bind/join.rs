//! FROM clauses and their joins.

use std::collections::BTreeSet;

use lakebed_format::{Comparison, Error, Result, same_name};
use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use super::Binder;
use super::asof_join::with_spans;
use super::deferred::Deferred;
use super::level::Clause;
use super::names::{NamedColumn, Names, path_of};
use crate::logical::{Column, Expr, JoinKind, Operator, Plan};
use crate::types::TextAmongNumbers;

/// A part of a FROM clause.
pub(super) type Joined = (Plan, Names);

/// The kind of a join, whether its right side is the one that the kind calls left, and what pairs must meet.
fn kind_of(operator: &JoinOperator) -> Result<(JoinKind, bool, &JoinConstraint)> {
    Ok(match operator {
        JoinOperator::Join(on)
        | JoinOperator::Inner(on)
        | JoinOperator::CrossJoin(on)
        | JoinOperator::StraightJoin(on) => (JoinKind::Inner, false, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, false, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Left, true, on),
        JoinOperator::FullOuter(on) => (JoinKind::Full, false, on),
        JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinKind::Semi, false, on),
        JoinOperator::RightSemi(on) => (JoinKind::Semi, true, on),
        JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinKind::Anti, false, on),
        JoinOperator::RightAnti(on) => (JoinKind::Anti, true, on),
        JoinOperator::AsOf { match_condition: _, constraint } => (JoinKind::Left, false, constraint),
        JoinOperator::CrossApply | JoinOperator::OuterApply => {
            return Err(Error::unsupported("APPLY (LATERAL is)"));
        }
        JoinOperator::ArrayJoin | JoinOperator::LeftArrayJoin | JoinOperator::InnerArrayJoin => {
            return Err(Error::unsupported("ARRAY JOIN"));
        }
    })
}

/// A join whose condition may have subqueries. Each is computed on the left side if it can be, and else on the right.
fn join_on(deferred: &mut Deferred, left: Plan, right: Plan, kind: JoinKind, condition: &Expr) -> Plan {
    let of_right = right.column_set();
    let on_left = condition
        .columns()
        .into_iter()
        .filter(|column| deferred.reads_of([&column.into()]).is_disjoint(&of_right))
        .collect();
    let left = deferred.provide(left, on_left);
    left.join(
        deferred.provide(right, condition.columns()),
        kind,
        condition.conjuncts().into_iter().cloned().collect(),
    )
}

impl Binder<'_> {
    /// FROM, with Spark's LATERAL VIEW clauses after it.
    pub(super) fn from(
        &mut self,
        from: &[ast::TableWithJoins],
        views: &[ast::LateralView],
    ) -> Result<Joined> {
        views.iter().try_fold(self.listed_tables(from)?, |(plan, names), view| {
            let (right, right_names) = self.lateral_view(view, &names)?;
            Ok((plan.join(right, JoinKind::Inner, Vec::new()), names.and(right_names)))
        })
    }

    fn listed_tables(&mut self, from: &[ast::TableWithJoins]) -> Result<Joined> {
        let Some((first, others)) = from.split_first() else {
            return Ok((Plan::leaf(Operator::OneRow), Names::default()));
        };
        let (mut plan, mut names) = self.joined(first, &[])?;
        for table in others {
            let (right, right_names) = self.joined(table, &[&names])?;
            plan = plan.join(right, JoinKind::Inner, Vec::new());
            names = names.and(right_names);
        }
        Ok((plan, names))
    }

    /// A table and what is joined to it. LATERAL sees the tables that are `preceding`.
    pub(super) fn joined(
        &mut self,
        ast::TableWithJoins { relation, joins }: &ast::TableWithJoins,
        preceding: &[&Names],
    ) -> Result<Joined> {
        let mut left = self.table_factor(relation, preceding)?;
        for ast::Join { relation, global, join_operator } in joins {
            let right = self.table_factor(relation, &[preceding, &[&left.1]].concat())?;
            left = self.join(left, right, join_operator, *global)?;
        }
        Ok(left)
    }

    /// The parser hands DuckDB's ASOF JOIN on as a plain join that `is_marked_asof`.
    fn join(
        &mut self,
        (left, left_names): Joined,
        (right, right_names): Joined,
        operator: &JoinOperator,
        is_marked_asof: bool,
    ) -> Result<Joined> {
        let (kind, is_swapped, constraint) = kind_of(operator)?;
        if (is_swapped || kind == JoinKind::Full)
            && left.columns().iter().any(|column| right.outer_columns().contains(column))
        {
            return Err(Error::invalid(
                "the right side of a RIGHT or FULL JOIN cannot refer to its left side",
            ));
        }
        let pairs = shared_columns(constraint, [&left_names, &right_names])?;
        let kept = matches!(kind, JoinKind::Semi | JoinKind::Anti)
            .then(|| if is_swapped { &right_names } else { &left_names }.clone());
        let sides = if is_swapped { [right, left] } else { [left, right] };
        let (plan, names) =
            self.within(left_names.and(right_names), Clause::Other("the condition of a join"), |binder| {
                let condition = match constraint {
                    JoinConstraint::On(condition) => binder.condition(condition, "ON")?,
                    JoinConstraint::Using(_) | JoinConstraint::Natural | JoinConstraint::None => {
                        // The last column of an ASOF JOIN's USING is its time.
                        let test = |(place, [a, b]): (usize, &[NamedColumn; 2])| {
                            let is_time = is_marked_asof && place + 1 == pairs.len();
                            let comparison =
                                if is_time { Comparison::GreaterOrEqual } else { Comparison::Equal };
                            binder.typing().compare(comparison, Expr::from(&a.column), Expr::from(&b.column))
                        };
                        Expr::and(pairs.iter().enumerate().map(test).collect::<Result<Vec<_>>>()?)
                    }
                };
                let [left, right] = sides;
                let (right, condition) = match operator {
                    JoinOperator::AsOf { match_condition, constraint: _ } => {
                        let time = binder.condition(match_condition, "MATCH_CONDITION")?;
                        with_spans(&left, right, &Expr::and([condition, time]))?
                    }
                    _ if is_marked_asof => with_spans(&left, right, &condition)?,
                    _ => (right, condition),
                };
                let sides = [left, right];
                Ok((
                    binder.join_sides(sides, kind.clone(), &condition)?,
                    std::mem::take(&mut binder.level().names),
                ))
            })?;
        match kept {
            Some(names) => Ok((plan, names)),
            None => self.merge_columns((plan, names), &pairs, &kind, is_swapped),
        }
    }

    fn join_sides(&mut self, [left, right]: [Plan; 2], kind: JoinKind, condition: &Expr) -> Result<Plan> {
        let deferred = &mut self.level().deferred;
        if condition.as_truth() == Some(true) {
            return Ok(left.join(right, kind, Vec::new()));
        }
        if kind == JoinKind::Inner && !deferred.columns_of(|_| true).is_empty() {
            return Ok(deferred.filter(left.join(right, kind, Vec::new()), condition));
        }
        let join = |left: &Plan, right: &Plan, kind| {
            join_on(&mut deferred.clone(), left.clone(), right.clone(), kind, condition)
        };
        let plan = join(&left, &right, kind.clone());
        if kind != JoinKind::Full || !plan.is_dependent_join() {
            return Ok(plan);
        }
        // A subquery reads both sides, so the unmatched rows of the right side need a join of their own.
        let columns = [left.columns(), right.columns()].concat();
        let nulls = left.columns().iter().map(|column| Expr::null(column.data_type()));
        let (unmatched, padded) = join(&right, &left, JoinKind::Anti)
            .with_columns(nulls.chain(right.columns().iter().map(Expr::from)));
        let matched = join(&left, &right, JoinKind::Left);
        Ok(Plan::union(vec![self.copy(&matched, &columns)?, self.copy(&unmatched, &padded)?], columns))
    }

    /// Puts one column in the place of each of `pairs`, before all others.
    fn merge_columns(
        &self,
        (plan, mut names): Joined,
        pairs: &[[NamedColumn; 2]],
        kind: &JoinKind,
        is_swapped: bool,
    ) -> Result<Joined> {
        let value = |pair: &[NamedColumn; 2]| {
            if *kind != JoinKind::Full {
                return Ok(Expr::from(&pair[usize::from(is_swapped)].column));
            }
            let sides = pair.iter().map(|side| Expr::from(&side.column)).collect();
            let mut sides = self.typing().unify(sides, TextAmongNumbers::IsParsed, "USING")?;
            Ok(sides.remove(0).or_else(sides.remove(0)))
        };
        let (plan, merged) = plan.with_columns(pairs.iter().map(value).collect::<Result<Vec<_>>>()?);
        let paired: BTreeSet<&Column> = pairs.iter().flatten().map(|side| &side.column).collect();
        names.columns.retain(|named| !paired.contains(&named.column));
        names.columns.splice(
            0..0,
            pairs
                .iter()
                .zip(merged)
                .map(|([left, _], column)| NamedColumn { name: left.name.clone(), column }),
        );
        Ok((plan, names))
    }
}

/// The columns of the two sides that USING or NATURAL sets equal.
fn shared_columns(constraint: &JoinConstraint, sides: [&Names; 2]) -> Result<Vec<[NamedColumn; 2]>> {
    let names: Vec<String> = match constraint {
        JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        JoinConstraint::Using(names) => names.iter().map(|name| path_of(name).join(".")).collect(),
        JoinConstraint::Natural => {
            let names = sides[0].columns.iter().map(|named| named.name.clone());
            names.filter(|name| sides[1].columns.iter().any(|other| same_name(&other.name, name))).collect()
        }
    };
    let pair = |(position, name): (usize, &String)| {
        let find = |side: &Names| side.pick(&side.columns, &Ident::new(name)).ok().flatten().cloned();
        let pair = find(sides[0]).zip(find(sides[1])).ok_or_else(|| {
            Error::invalid(format!("each side of the join needs exactly one column {name}"))
        })?;
        if names[..position].iter().any(|other| same_name(other, name)) {
            return Err(Error::invalid(format!("USING has the column {name} twice")));
        }
        Ok(pair.into())
    };
    names.iter().enumerate().map(pair).collect()
}
