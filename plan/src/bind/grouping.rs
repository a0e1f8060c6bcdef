//! GROUP BY, with grouping sets.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result};
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::Binder;
use super::deferred::Step;
use super::level::{Clause, Level};
use super::select::Results;
use crate::logical::{AggregateCall, Column, Expr, JoinKind, Operator, Plan};
use crate::types::{fields_of_row, folded};

const MAX_SETS: usize = 4096;

/// The keys of one grouping, by their positions among all keys.
type Set = Vec<usize>;

fn too_many_sets() -> Error {
    Error::invalid(format!("GROUP BY has more than {MAX_SETS} grouping sets"))
}

fn rollup(parts: &[Set]) -> Vec<Set> {
    (0..=parts.len()).rev().map(|length| parts[..length].concat()).collect()
}

fn cube(parts: &[Set]) -> Result<Vec<Set>> {
    product(parts.iter().map(|part| vec![part.clone(), Vec::new()]).collect())
}

/// The unions of one set from each of `factors`.
fn product(factors: Vec<Vec<Set>>) -> Result<Vec<Set>> {
    factors.into_iter().try_fold(vec![Vec::new()], |sets: Vec<Set>, factor| {
        if sets.len() * factor.len() > MAX_SETS {
            return Err(too_many_sets());
        }
        Ok(sets.iter().flat_map(|set| factor.iter().map(move |more| [&set[..], more].concat())).collect())
    })
}

/// The keys that `group_by` has in any of its sets, in the order in which they first appear.
pub(super) fn written_keys(group_by: &GroupByExpr, projection: &[ast::SelectItem]) -> Vec<ast::Expr> {
    let GroupByExpr::Expressions(elements, _) = group_by else { return Vec::new() };
    let mut pending = Vec::from_iter(elements.iter().rev());
    let mut keys = Vec::new();
    while let Some(element) = pending.pop() {
        match element {
            ast::Expr::GroupingSets(lists) | ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) => {
                pending.extend(lists.iter().flatten().rev());
            }
            ast::Expr::Tuple(parts) => pending.extend(parts.iter().rev()),
            ast::Expr::Value(number)
                if let Some(
                    ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. },
                ) = number
                    .to_string()
                    .parse()
                    .ok()
                    .and_then(|number: usize| projection.get(number.checked_sub(1)?)) =>
            {
                keys.extend((!keys.contains(expr)).then(|| expr.clone()));
            }
            key if !keys.contains(key) => keys.push(key.clone()),
            _ => {}
        }
    }
    keys
}

impl Binder<'_> {
    /// Binds the level's keys, and returns its grouping sets if it has a GROUP BY.
    pub(super) fn group_by(
        &mut self,
        group_by: &GroupByExpr,
        written: &[Option<&ast::Expr>],
    ) -> Result<Option<Vec<Set>>> {
        self.level().clause = Clause::GroupBy;
        let mut keys = Vec::new();
        let (factors, modifiers) = match group_by {
            GroupByExpr::Expressions(elements, modifiers) if elements.is_empty() && modifiers.is_empty() => {
                return Ok(None);
            }
            GroupByExpr::Expressions(elements, modifiers) => (
                elements
                    .iter()
                    .map(|element| self.grouping_sets(element, written, &mut keys))
                    .collect::<Result<Vec<_>>>()?,
                modifiers,
            ),
            GroupByExpr::All(modifiers) => {
                let level = self.level();
                let plain: Vec<usize> = (0..level.items.len())
                    .filter(|&item| level.can_be_key(&level.items[item].value))
                    .collect();
                let key = |position: usize| {
                    let value = level.item_as_key(position);
                    Ok(vec![vec![level.add_key(value, &mut keys)?]])
                };
                (plain.into_iter().map(key).collect::<Result<_>>()?, modifiers)
            }
        };
        let parts: Vec<Set> = factors.iter().map(|sets| sets.concat()).collect();
        let is_plain = factors.iter().all(|sets| sets.len() == 1);
        let sets = match &modifiers[..] {
            [] => product(factors)?,
            [GroupByWithModifier::Rollup] if is_plain => rollup(&parts),
            [GroupByWithModifier::Cube] if is_plain => cube(&parts)?,
            [GroupByWithModifier::GroupingSets(sets)] if is_plain => {
                self.grouping_sets(sets, written, &mut keys)?
            }
            [modifier, ..] => return Err(Error::unsupported(format!("GROUP BY … {modifier}"))),
        };
        self.level().keys = Some(keys);
        Ok(Some(sets))
    }

    /// The sets of one element of GROUP BY. Their keys are added to `keys`.
    fn grouping_sets(
        &mut self,
        element: &ast::Expr,
        written: &[Option<&ast::Expr>],
        keys: &mut Vec<Expr>,
    ) -> Result<Vec<Set>> {
        let mut all_of = |elements: &[ast::Expr]| {
            product(
                elements
                    .iter()
                    .map(|element| self.grouping_sets(element, written, keys))
                    .collect::<Result<_>>()?,
            )
        };
        let mut parts = |lists: &[Vec<ast::Expr>]| {
            lists.iter().map(|list| all_of(list)).collect::<Result<Vec<_>>>().map(|sets| sets.concat())
        };
        match element {
            ast::Expr::GroupingSets(lists) => parts(lists),
            ast::Expr::Rollup(lists) => Ok(rollup(&parts(lists)?)),
            ast::Expr::Cube(lists) => cube(&parts(lists)?),
            ast::Expr::Tuple(elements) if !written.contains(&Some(element)) => all_of(elements),
            // Spark's `window(time, width)` is used by its two fields.
            ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("window") => {
                let window = self.expression(element)?;
                let bounds = fields_of_row(&window).into_iter().flatten().map(folded);
                let set = bounds.chain([window.clone()]).map(|key| self.level().add_key(key, keys));
                Ok(vec![set.collect::<Result<_>>()?])
            }
            ast::Expr::Function(call) if let Some((name, lists)) = super::call::nested_grouping(call) => {
                if name == "rollup" {
                    Ok(rollup(&parts(&lists)?))
                } else {
                    cube(&parts(&lists)?)
                }
            }
            _ => {
                let position = match element {
                    ast::Expr::Identifier(name)
                        if matches!(self.level().names.column(std::slice::from_ref(name)), Ok(None)) =>
                    {
                        self.level().item_called(name)?
                    }
                    _ => self.item_position(element, written)?,
                };
                let value = match position {
                    Some(position) => self.level().item_as_key(position),
                    None => self.expression(element)?,
                };
                Ok(vec![vec![self.level().add_key(value, keys)?]])
            }
        }
    }
}

impl Level {
    fn can_be_key(&self, value: &Expr) -> bool {
        let windows = self.deferred.columns_of(Step::is_window);
        !self
            .deferred
            .reads_of([value])
            .iter()
            .any(|column| self.is_aggregate(column) || windows.contains(column))
    }

    /// A constant item gets a column, so that equal constants elsewhere are not taken for the key.
    fn item_as_key(&mut self, position: usize) -> Expr {
        let item = &mut self.items[position];
        if item.value.as_literal().is_some() {
            item.value = self.deferred.column_for(item.value.clone());
        }
        item.value.clone()
    }

    fn add_key(&self, value: Expr, keys: &mut Vec<Expr>) -> Result<usize> {
        if !self.can_be_key(&value) {
            return Err(Error::invalid("GROUP BY cannot use an aggregate or a window function"));
        }
        Ok(keys.iter().position(|key| *key == value).unwrap_or_else(|| {
            keys.push(value);
            keys.len() - 1
        }))
    }

    /// The groups of `plan`. `results` and the deferred steps are changed to read those.
    pub fn grouped(&mut self, plan: Plan, sets: Vec<Set>, results: &mut Results) -> Result<Plan> {
        let keys = self.keys.take().unwrap_or_default();
        let mut calls = std::mem::take(&mut self.aggregates);
        let arguments =
            calls.iter_mut().flat_map(|(_, call)| call.expressions_mut()).flat_map(|value| value.columns());
        let plan =
            self.deferred.provide(plan, arguments.chain(keys.iter().flat_map(Expr::columns)).collect());
        let ungrouped = plan.column_set();
        let columns: Vec<Column> = keys.iter().map(Column::of).collect();
        let groupings = self
            .groupings
            .iter()
            .map(|(column, arguments)| Ok((column.clone(), grouping_values(arguments, &keys, &sets)?)));
        let groupings = groupings.collect::<Result<Vec<_>>>()?;

        let by_value: HashMap<&Expr, &Column> =
            keys.iter().zip(&columns).filter(|(key, _)| key.as_literal().is_none()).collect();
        let sizes: Vec<usize> = keys.iter().map(Expr::size).collect();
        let mut regroup = |value: &Expr| {
            value.replace(&mut |part| {
                sizes
                    .contains(&part.size())
                    .then(|| by_value.get(part).map(|column| Expr::from(*column)))
                    .flatten()
            })
        };
        results.expressions_mut().for_each(|value| *value = regroup(value));
        self.deferred.rewrite(&mut regroup);
        if let Some(lost) = self
            .deferred
            .reads_of(results.expressions_mut().map(|value| &*value))
            .intersection(&ungrouped)
            .next()
        {
            return Err(Error::invalid(format!(
                "the column {} must appear in GROUP BY or be used in an aggregate",
                lost.label()
            )));
        }

        let keys = columns.into_iter().zip(keys).collect();
        if sets.len() > 1 {
            return grouped_by_sets(plan, keys, calls, &sets, groupings);
        }
        Ok(plan
            .aggregate(keys, calls)
            .compute(groupings.into_iter().map(|(column, mut values)| (column, values.remove(0))).collect()))
    }
}

/// The value of `grouping(arguments)` in each of `sets`: a bit for each argument, which is 1 if the set lacks it.
fn grouping_values(arguments: &[Expr], keys: &[Expr], sets: &[Set]) -> Result<Vec<Expr>> {
    let position = |argument: &Expr| {
        keys.iter().position(|key| key == argument).ok_or_else(|| {
            Error::invalid(format!("grouping() takes keys of GROUP BY, and {argument} is none"))
        })
    };
    let positions = arguments.iter().map(position).collect::<Result<Vec<_>>>()?;
    let bits = |set: &Set| positions.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)));
    Ok(sets.iter().map(|set| Expr::integer(bits(set)).cast(&DataType::Int32)).collect())
}

/// Each row is repeated for each set, with NULL in the keys that the set lacks, and all are grouped at once.
fn grouped_by_sets(
    plan: Plan,
    keys: Vec<(Column, Expr)>,
    mut calls: Vec<(Column, AggregateCall)>,
    sets: &[Set],
    groupings: Vec<(Column, Vec<Expr>)>,
) -> Result<Plan> {
    let (mut columns, values): (Vec<Column>, Vec<Expr>) = keys.into_iter().unzip();
    let (plan, values) = plan.with_columns(values);
    let set_number = |number: usize| Expr::integer(number as i64).cast(&DataType::Int16);
    let row = |(number, set): (usize, &Set)| {
        let key = |(position, value): (usize, &Column)| {
            if set.contains(&position) { value.into() } else { Expr::null(value.data_type()) }
        };
        values.iter().enumerate().map(key).chain([set_number(number)]).collect()
    };
    let own_set = Column::new("grouping_set", DataType::Int16);
    columns.push(own_set.clone());
    let repeated: Vec<Column> = columns.iter().map(Column::twin).collect();
    let plan = plan.then(Operator::Expand {
        columns: repeated.clone(),
        rows: sets.iter().enumerate().map(row).collect(),
    });
    let keys = columns.into_iter().zip(repeated.into_iter().map(Expr::from)).collect();

    let totals: Vec<Vec<Expr>> = (0..sets.len())
        .filter(|&number| sets[number].is_empty())
        .map(|number| vec![set_number(number)])
        .collect();
    let mut set = Expr::from(&own_set);
    let groups = if totals.is_empty() {
        plan.aggregate(keys, calls)
    } else {
        // A set without keys has its row even if there are no rows to group.
        let total = own_set.twin();
        let totals = Plan::leaf(Operator::OneRow)
            .then(Operator::Expand { columns: vec![total.clone()], rows: totals });
        let results = AggregateCall::for_missing_groups(&mut calls, &set.clone().is_null())?;
        let is_same = set.clone().compare(Comparison::Equal, Expr::from(&total));
        set = set.or_else(total.into());
        plan.aggregate(keys, calls).join(totals, JoinKind::Full, vec![is_same]).compute(results)
    };
    let by_set = |(column, values): (Column, Vec<Expr>)| {
        let branch = |(number, value)| (set.clone().compare(Comparison::Equal, set_number(number)), value);
        (column, Expr::case(values.into_iter().enumerate().map(branch), Expr::null(&DataType::Int32)))
    };
    Ok(groups.compute(groupings.into_iter().map(by_set).collect()))
}
