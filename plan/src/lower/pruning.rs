//! The part of a scan's filter that statistics can answer.

use arrow::array::{AsArray, Date32Array, Scalar};
use arrow::datatypes::{DataType, Date32Type};
use lakebed_format::{Column, Comparison, Filter, Literal, Predicate, Schema, col};

use crate::logical::{Expr, Function, Operator, Plan, Scan, is_widening};

/// Translates the filter of a scan of a table with `schema`.
pub(super) struct Pruning<'a> {
    pub scan: &'a Scan,
    pub schema: &'a Schema,
}

/// If `plan` does nothing but filter one table, the predicate that accepts just the same rows.
pub fn exact_predicate(plan: &Plan) -> Option<Predicate> {
    match plan.operator() {
        Operator::Compute(_) | Operator::Keep(_) => exact_predicate(plan.input()),
        Operator::Empty(_) => Some(Predicate::FALSE),
        Operator::Scan(scan) => Pruning { scan, schema: scan.source.table()?.schema() }.exact_predicate(),
        _ => None,
    }
}

fn literal(expression: &Expr) -> Option<Literal> {
    Some(Scalar::new(expression.as_literal()?.0.clone()).into())
}

fn cast_input(expression: &Expr) -> Option<&Expr> {
    if let (Function::Cast, [input]) = expression.as_call()? { Some(input) } else { None }
}

impl Pruning<'_> {
    /// Accepts at least the rows that pass the filter.
    pub fn predicate(&self) -> Predicate {
        Predicate::and(
            self.scan.filter.iter().filter_map(|condition| self.filter(condition).bind(self.schema).ok()),
        )
    }

    /// Accepts just the rows that pass the filter, if a predicate can.
    pub fn exact_predicate(&self) -> Option<Predicate> {
        let exact = |condition| Some(self.filter(condition)).filter(Filter::is_exact)?.bind(self.schema).ok();
        self.scan.filter.iter().map(exact).collect::<Option<Vec<_>>>().map(Predicate::and)
    }

    fn filter(&self, condition: &Expr) -> Filter {
        self.translate(condition).unwrap_or_else(Filter::opaque)
    }

    /// The column whose values `expression` has, through casts that change none of them.
    fn column(&self, expression: &Expr) -> Option<Column> {
        use DataType::*;
        if let Expr::Column(column) = expression {
            let (_, position) = self.scan.columns.iter().find(|(read, _)| read == column)?;
            return Some(col(&self.schema.fields().get(*position)?.name));
        }
        let input = cast_input(expression)?;
        let keeps_values = match (input.data_type(), expression.data_type()) {
            (Timestamp(from_unit, Some(_)), Timestamp(unit, Some(_))) => from_unit <= unit,
            // A wall clock and an instant agree in UTC alone.
            (Timestamp(from_unit, None), Timestamp(unit, zone)) => {
                from_unit <= unit && zone.as_deref().is_none_or(|zone| zone == "UTC")
            }
            (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(|zone| zone == "UTC"),
            (from, to) => is_widening(from, to),
        };
        keeps_values.then(|| self.column(input))?
    }

    fn translate(&self, condition: &Expr) -> Option<Filter> {
        let Some(call) = condition.as_call() else { return Some(self.column(condition)?.eq(true)) };
        Some(match call {
            (Function::Not, [inner]) => !self.filter(inner),
            (Function::IsNull, [inner]) => self.column(inner)?.is_null(),
            (Function::Lenient, [inner]) => self.filter(inner).and(Filter::opaque()),
            (Function::And, parts) => self.connect(parts, Filter::and),
            (Function::Or, parts) => self.connect(parts, Filter::or),
            (Function::Compare(comparison), [value @ Expr::Literal(_), operand]) => {
                self.compare(operand, comparison.mirrored(), value)?
            }
            (Function::Compare(comparison), [operand, value]) => self.compare(operand, *comparison, value)?,
            (Function::InList, [operand, list @ ..]) => {
                self.column(operand)?.is_in(list.iter().map(literal).collect::<Option<Vec<_>>>()?)
            }
            (Function::Like, [text, pattern]) => {
                let pattern = pattern.as_text()?;
                let (prefix, rest) = pattern.split_at(pattern.find(['%', '_', '\\'])?);
                let starts = self.column(text)?.starts_with(prefix);
                if rest == "%" { starts } else { starts.and(Filter::opaque()) }
            }
            (Function::Routine(routine), [text, prefix]) if routine.name() == "starts_with" => {
                self.column(text)?.starts_with(prefix.as_text()?)
            }
            _ => return None,
        })
    }

    /// Joins the filters of `parts`, which are not none, in a shallow tree.
    fn connect(&self, parts: &[Expr], join: fn(Filter, Filter) -> Filter) -> Filter {
        match parts.split_at(parts.len() / 2) {
            ([], [only]) => self.filter(only),
            (first, second) => join(self.connect(first, join), self.connect(second, join)),
        }
    }

    fn compare(&self, operand: &Expr, comparison: Comparison, value: &Expr) -> Option<Filter> {
        if let Some(column) = self.column(operand) {
            return Some(column.compare(comparison, literal(value)?));
        }
        // `CAST(created_at AS DATE) = day` bounds `created_at`, give or take a zone's offset.
        let input = cast_input(operand)?;
        let DataType::Timestamp(_, zone) = input.data_type() else { return None };
        let column = self.column(input)?;
        let day = value.as_literal()?.0.as_primitive_opt::<Date32Type>()?.iter().next()??;
        let slack = i32::from(zone.as_deref().is_some_and(|zone| zone != "UTC"));
        let midnight = |day: i32| Scalar::new(Date32Array::from(vec![day]));
        let from = column.clone().gt_eq(midnight(day.checked_sub(slack)?));
        let until = column.lt(midnight(day.checked_add(1 + slack)?));
        let bounds = match comparison {
            Comparison::Equal => from.and(until),
            Comparison::Less | Comparison::LessOrEqual => until,
            Comparison::Greater | Comparison::GreaterOrEqual => from,
            Comparison::NotEqual => return None,
        };
        Some(bounds.and(Filter::opaque()))
    }
}
