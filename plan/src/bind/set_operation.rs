//! UNION, INTERSECT, EXCEPT and VALUES, whose rows all get the same types.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::level::Clause;
use super::names::Names;
use super::{Binder, Rows};
use crate::logical::{Column, Expr, JoinKey, JoinKind, Operator, Plan};
use crate::types::{TextAmongNumbers, folded};

/// `parts` with the same columns in the same order. A part that lacks one has NULL there.
fn aligned_by_name(parts: Vec<Rows>) -> Result<Vec<Rows>> {
    let mut names: Vec<String> = Vec::new();
    for part in &parts {
        for (position, name) in part.names.iter().enumerate() {
            if part.names[..position].iter().any(|other| same_name(other, name)) {
                return Err(Error::invalid(format!(
                    "BY NAME needs columns with different names, and {name} comes twice"
                )));
            }
            if !names.iter().any(|other| same_name(other, name)) {
                names.push(name.clone());
            }
        }
    }
    let align = |part: Rows| {
        let value = |name: &String| {
            let position = part.names.iter().position(|own| same_name(own, name));
            position.map_or(Expr::null(&DataType::Null), |position| Expr::from(&part.columns[position]))
        };
        let (plan, columns) = part.plan.clone().with_columns(names.iter().map(value));
        Rows { plan, columns, names: names.clone() }
    };
    Ok(parts.into_iter().map(align).collect())
}

/// The rows of `left` that `right` has too, or with an anti join those that it lacks.
pub(super) fn compared(
    left: (Plan, Vec<Column>),
    right: (Plan, Vec<Column>),
    kind: JoinKind,
    counts_repeats: bool,
) -> (Plan, Vec<Column>) {
    if !counts_repeats {
        let (rows, columns) = left.0.distinct(&left.1);
        return (rows.join(right.0, kind, JoinKey::null_safe(&columns, &right.1)), columns);
    }
    // Equal rows are numbered, so that each finds at most one partner.
    let columns = left.1.clone();
    let [left, right] = [left, right].map(|(rows, mut keys)| {
        let (rows, number) = rows.numbered(keys.iter().map(Expr::from).collect(), Vec::new());
        keys.push(number);
        (rows, keys)
    });
    (left.0.join(right.0, kind, JoinKey::null_safe(&left.1, &right.1)), columns)
}

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        left: &SetExpr,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
    ) -> Result<Rows> {
        let (is_distinct, is_by_name) = match quantifier {
            SetQuantifier::All => (false, false),
            SetQuantifier::Distinct | SetQuantifier::None => (true, false),
            SetQuantifier::AllByName => (false, true),
            SetQuantifier::ByName | SetQuantifier::DistinctByName => (true, true),
        };
        let mut written = vec![right];
        let mut first = left;
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = first
            && (operator, quantifier) == (SetOperator::Union, *set_quantifier)
        {
            written.push(right);
            first = left;
        }
        written.push(first);
        let parts = written.into_iter().rev().map(|part| self.body(part)).collect::<Result<Vec<_>>>()?;
        let parts = if is_by_name { aligned_by_name(parts)? } else { parts };
        let kind = match operator {
            SetOperator::Union => return self.union(parts, is_distinct),
            SetOperator::Intersect => JoinKind::Semi,
            SetOperator::Except | SetOperator::Minus => JoinKind::Anti,
        };
        let names = parts[0].names.clone();
        let mut sides = self.in_common_types(parts, &operator.to_string())?;
        let (plan, columns) = compared(sides.remove(0), sides.remove(0), kind, !is_distinct);
        Ok(Rows { plan, columns, names })
    }

    pub(super) fn union(&self, parts: Vec<Rows>, is_distinct: bool) -> Result<Rows> {
        let names = parts[0].names.clone();
        let inputs = self.in_common_types(parts, "UNION")?;
        let columns: Vec<Column> = names
            .iter()
            .zip(&inputs[0].1)
            .map(|(name, first)| Column::new(name, first.data_type().clone()))
            .collect();
        let plan = Plan::union(inputs, columns.clone());
        let (plan, columns) = if is_distinct { plan.distinct(&columns) } else { (plan, columns) };
        Ok(Rows { plan, columns, names })
    }

    fn in_common_types(&self, parts: Vec<Rows>, operator: &str) -> Result<Vec<(Plan, Vec<Column>)>> {
        let width = parts[0].columns.len();
        if let Some(other) = parts.iter().find(|part| part.columns.len() != width) {
            return Err(Error::invalid(format!(
                "the queries of {operator} have {width} and {} columns",
                other.columns.len()
            )));
        }
        let common = |position: usize| {
            let place = format!("column {} of {operator}", position + 1);
            self.typing().common_type_of(
                parts.iter().map(|part| part.columns[position].data_type()),
                TextAmongNumbers::Stays,
                &place,
            )
        };
        let types = (0..width).map(common).collect::<Result<Vec<_>>>()?;
        let convert = |part: Rows| {
            part.plan
                .with_columns(part.columns.iter().zip(&types).map(|(column, to)| Expr::from(column).cast(to)))
        };
        Ok(parts.into_iter().map(convert).collect())
    }

    pub(super) fn values(
        &mut self,
        ast::Values { explicit_row: _, value_keyword: _, rows }: &ast::Values,
    ) -> Result<Rows> {
        let width = rows.first().map_or(0, |row| row.len());
        if let Some(position) = rows.iter().position(|row| row.len() != width || row.is_empty()) {
            return Err(Error::invalid(format!(
                "row {} of VALUES has {} values, and the first has {width}",
                position + 1,
                rows[position].len()
            )));
        }
        self.within(Names::default(), Clause::Other("VALUES"), |binder| {
            let names: Vec<String> = (1..=width).map(|number| format!("column{number}")).collect();
            let mut columns = Vec::new();
            let mut bound = vec![Vec::new(); rows.len()];
            for (position, name) in names.iter().enumerate() {
                let cells =
                    rows.iter().map(|row| binder.expression(&row[position])).collect::<Result<_>>()?;
                let cells =
                    binder.typing().unify(cells, TextAmongNumbers::IsParsed, &format!("{name} of VALUES"))?;
                columns.push(Column::new(name, cells[0].data_type().clone()));
                bound.iter_mut().zip(cells).for_each(|(row, cell)| row.push(folded(cell)));
            }
            let input = binder.level().deferred.provide(
                Plan::leaf(Operator::OneRow),
                bound.iter().flatten().flat_map(Expr::columns).collect(),
            );
            Ok(Rows {
                plan: input.then(Operator::Expand { columns: columns.clone(), rows: bound }),
                columns,
                names,
            })
        })
    }
}
