//! Lakebed's rules for types, put in before and after DataFusion's.
//!
//! DataFusion would compare a double with `0.1` as decimals, and a timestamp with a string in
//! nanoseconds, which cannot hold the year 9999. Its constant folding would truncate in casts and
//! wrap in arithmetic.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr::WindowFunction;
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{
    Case, Cast, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Union, lit, when,
};
use datafusion_expr::{Values, WindowFrameBound};
use lakebed_query::Arithmetic;

use crate::error::{external, too_deep};
use crate::functions::{arithmetic, cast};
use crate::tree::rewrite_parts;

/// Functions whose arguments all become one type.
const UNIFYING_FUNCTIONS: [&str; 7] =
    ["coalesce", "nvl", "nullif", "greatest", "least", "make_array", "ifnull"];

const MAX_COPIES: usize = 256;

/// Applies `rewrite` to every expression of the plan, innermost first, and keeps their names.
fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Expr>,
    node: impl Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let rewrite_node = |plan: LogicalPlan| {
        let schema = merge_schema(&plan.inputs());
        let plan = rewrite_parts(plan, |part| rewrite(part, &schema).map(Transformed::yes))?;
        node(plan.data).map(Transformed::yes)
    };
    Ok(plan.transform_up_with_subqueries(rewrite_node)?.data)
}

/// Casts the operands that DataFusion would give the wrong common type.
pub(super) fn unify_operands(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite_expressions(plan, unify_expression, |plan| match plan {
        LogicalPlan::Values(values) => unify_values(values),
        LogicalPlan::Union(union) => unify_union(union),
        other => other.recompute_schema(),
    })
}

/// The type that operands of these types are cast to, if DataFusion would not find it.
fn common_type(types: &[DataType]) -> Option<DataType> {
    let is_moment = |data_type: &DataType| matches!(data_type, DataType::Date32 | DataType::Timestamp(..));
    let known = || types.iter().filter(|data_type| !data_type.is_null() && !data_type.is_string());
    if known().any(DataType::is_floating) && known().all(DataType::is_numeric) {
        return Some(if types.contains(&DataType::Float64) { DataType::Float64 } else { DataType::Float32 });
    }
    if known().all(is_moment) {
        let timestamps = || {
            types.iter().filter_map(|data_type| {
                if let DataType::Timestamp(unit, zone) = data_type { Some((*unit, zone)) } else { None }
            })
        };
        let unit = timestamps().map(|(unit, _)| unit).max()?.max(TimeUnit::Microsecond);
        return Some(DataType::Timestamp(unit, timestamps().find_map(|(_, zone)| zone.clone())));
    }
    let first = known().next()?;
    (matches!(first, DataType::Boolean | DataType::FixedSizeBinary(16))
        && known().all(|other| other == first))
    .then(|| first.clone())
}

pub(super) fn unify<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) {
    let operands: Vec<&mut Expr> = operands.into_iter().collect();
    let Ok(types) = operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>()
    else {
        return;
    };
    let Some(common) = common_type(&types) else { return };
    for (operand, _) in operands.into_iter().zip(types).filter(|(_, data_type)| *data_type != common) {
        cast_in_place(operand, common.clone());
    }
}

/// Arrow compares intervals field by field, so they are compared as lengths of time.
fn unify_compared<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) {
    let mut operands: Vec<&mut Expr> = operands.into_iter().collect();
    if operands
        .iter()
        .all(|operand| matches!(operand.get_type(schema), Ok(DataType::Interval(_) | DataType::Duration(_))))
    {
        operands
            .iter_mut()
            .for_each(|operand| cast_in_place(operand, DataType::Duration(TimeUnit::Microsecond)));
    }
    unify(operands, schema);
}

fn cast_in_place(operand: &mut Expr, to: DataType) {
    *operand = Expr::Cast(Cast::new(Box::new(std::mem::take(operand)), to));
}

/// A date stays one only under an interval that is known to be whole days.
fn widen_shifted_date(sides: [&mut Expr; 2], schema: &DFSchema) {
    let has_time = |side: &Expr| match side {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) => span.nanoseconds != 0,
        other => matches!(other.get_type(schema), Ok(DataType::Interval(_) | DataType::Duration(_))),
    };
    if sides.iter().any(|side| has_time(side)) {
        for date in sides.into_iter().filter(|side| matches!(side.get_type(schema), Ok(DataType::Date32))) {
            cast_in_place(date, DataType::Timestamp(TimeUnit::Microsecond, None));
        }
    }
}

/// How often the optimizer copies the most copied part of `expression`: it spells out BETWEEN,
/// COALESCE and the like with each operand twice.
fn copies(expression: &Expr) -> usize {
    let mut most = 1;
    let _ = expression.apply_children(|child| {
        most = copies(child).max(most);
        Ok(TreeNodeRecursion::Continue)
    });
    let doubles = match expression {
        Expr::ScalarFunction(call) => ["coalesce", "nvl", "ifnull", "nullif"].contains(&call.name()),
        other => matches!(other, Expr::Between(_) | Expr::InList(_) | Expr::Case(Case { expr: Some(_), .. })),
    };
    most.saturating_mul(if doubles { 2 } else { 1 })
}

fn unify_expression(mut expression: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    let is_exact = |operand: &Expr| {
        operand.get_type(schema).is_ok_and(|data_type| data_type.is_integer() || data_type.is_decimal())
    };
    let is_number = |operand: &Expr| operand.get_type(schema).is_ok_and(|data_type| data_type.is_numeric());
    match &mut expression {
        Expr::Negative(operand) if is_exact(operand) => {
            return Ok(arithmetic::call(Arithmetic::Multiply, std::mem::take(operand), lit(-1i8)));
        }
        Expr::BinaryExpr(binary) => {
            let operator = match binary.op {
                Plus => Some(Arithmetic::Add),
                Minus => Some(Arithmetic::Subtract),
                Multiply => Some(Arithmetic::Multiply),
                Divide => Some(Arithmetic::Divide),
                Modulo => Some(Arithmetic::Remainder),
                _ => None,
            };
            if let Some(operator) = operator.filter(|_| is_number(&binary.left) && is_number(&binary.right)) {
                return Ok(arithmetic::call(
                    operator,
                    std::mem::take(&mut binary.left),
                    std::mem::take(&mut binary.right),
                ));
            }
            if matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) {
                unify_compared([&mut *binary.left, &mut *binary.right], schema);
            } else if matches!(binary.op, Plus | Minus) {
                widen_shifted_date([&mut *binary.left, &mut *binary.right], schema);
            }
        }
        Expr::Between(between) => {
            unify_compared([&mut *between.expr, &mut *between.low, &mut *between.high], schema)
        }
        Expr::InList(list) => unify_compared([&mut *list.expr].into_iter().chain(&mut list.list), schema),
        Expr::Case(case) => {
            if let Some(operand) = &mut case.expr {
                unify(
                    [&mut **operand]
                        .into_iter()
                        .chain(case.when_then_expr.iter_mut().map(|(when, _)| &mut **when)),
                    schema,
                );
            }
            unify(
                case.when_then_expr
                    .iter_mut()
                    .map(|(_, then)| &mut **then)
                    .chain(case.else_expr.as_deref_mut()),
                schema,
            );
        }
        // DataFusion's would go through a double.
        Expr::ScalarFunction(call)
            if ["floor", "ceil", "trunc", "round"].contains(&call.name())
                && matches!(&call.args[..], [value] if value.get_type(schema).is_ok_and(|data_type| data_type.is_integer())) =>
        {
            return Ok(call.args.remove(0));
        }
        Expr::ScalarFunction(call) if UNIFYING_FUNCTIONS.contains(&call.name()) => {
            if call.name() == "coalesce" {
                let inner = |argument| match argument {
                    Expr::ScalarFunction(inner) if inner.name() == "coalesce" => inner.args,
                    other => vec![other],
                };
                call.args = std::mem::take(&mut call.args).into_iter().flat_map(inner).collect();
            }
            unify(&mut call.args, schema);
            // DataFusion's tells -0.0 from 0.0.
            if let ("nullif", [value, unwanted]) = (call.name(), &call.args[..])
                && value.get_type(schema).is_ok_and(|data_type| data_type.is_floating())
            {
                return when(value.clone().eq(unwanted.clone()).is_not_true(), value.clone()).end();
            }
        }
        Expr::WindowFunction(call) => widen_window(call, schema)?,
        // A number that only fits 64 bits unsigned is a decimal like the longer ones.
        Expr::Literal(ScalarValue::UInt64(Some(value @ 0x8000_0000_0000_0000..)), _) => {
            return Ok(lit(ScalarValue::Decimal128(Some((*value).into()), 20, 0)));
        }
        _ => {}
    }
    if matches!(expression, Expr::Between(_) | Expr::InList(_) | Expr::Case(_) | Expr::ScalarFunction(_))
        && copies(&expression) > MAX_COPIES
    {
        return Err(external(too_deep()));
    }
    Ok(expression)
}

/// DataFusion would narrow the default of `lag` to the value's type, and a RANGE offset to the key's.
fn widen_window(call: &mut WindowFunction, schema: &DFSchema) -> Result<()> {
    if let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &mut call.params.args[..])
        && let types = [value.get_type(schema)?, default.get_type(schema)?]
        && types.iter().all(DataType::is_numeric)
        && let Some(common) = common_type(&types)
            .or_else(|| datafusion_expr::binary::binary_numeric_coercion(&types[0], &types[1]))
    {
        [value, default].into_iter().for_each(|operand| cast_in_place(operand, common.clone()));
    }
    let places = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            Some(offset.try_as_str()??.split_once('.')?.1.len().min(18) as i8)
        }
        WindowFrameBound::CurrentRow => None,
    };
    let frame = &call.params.window_frame;
    if let (Some(places), [key]) =
        (places(&frame.start_bound).max(places(&frame.end_bound)), &mut call.params.order_by[..])
    {
        match key.expr.get_type(schema)? {
            DataType::Decimal128(_, scale) => {
                cast_in_place(&mut key.expr, DataType::Decimal128(38, scale.max(places)))
            }
            other if other.is_integer() => cast_in_place(&mut key.expr, DataType::Decimal128(38, places)),
            _ => {}
        }
    }
    Ok(())
}

/// The planner has cast the doubles of a column that also has decimals to a decimal of 15 places.
fn unify_values(mut node: Values) -> Result<LogicalPlan> {
    let is_cast_float = |cell: &Expr| matches!(cell, Expr::Cast(cast) if cast.expr.get_type(&DFSchema::empty()).is_ok_and(|data_type| data_type.is_floating()));
    let is_mixed = |column: &usize| {
        matches!(node.schema.field(*column).data_type(), DataType::Decimal128(30.., 15))
            && node.values.iter().any(|row| is_cast_float(&row[*column]))
    };
    let mixed: Vec<usize> = (0..node.schema.fields().len()).filter(is_mixed).collect();
    if mixed.is_empty() {
        return Ok(LogicalPlan::Values(node));
    }
    for (_, cell) in node
        .values
        .iter_mut()
        .flat_map(|row| row.iter_mut().enumerate())
        .filter(|(column, _)| mixed.contains(column))
    {
        if let Expr::Cast(cast) = cell {
            *cell = std::mem::take(&mut cast.expr);
        }
        cast_in_place(cell, DataType::Float64);
    }
    LogicalPlanBuilder::values(node.values)?.build()
}

fn unify_union(union: Union) -> Result<LogicalPlan> {
    let column_types = |position: usize| {
        union
            .inputs
            .iter()
            .map(|input| input.schema().field(position).data_type().clone())
            .collect::<Vec<_>>()
    };
    let common: Vec<Option<DataType>> =
        (0..union.schema.fields().len()).map(|position| common_type(&column_types(position))).collect();
    let cast_input = |input: &Arc<LogicalPlan>| {
        let is_right = |(field, common): (&Arc<arrow::datatypes::Field>, &Option<DataType>)| {
            common.as_ref().is_none_or(|common| common == field.data_type())
        };
        if input.schema().fields().iter().zip(&common).all(is_right) {
            return Ok(input.clone());
        }
        let column = |(column, common): (datafusion_common::Column, &Option<DataType>)| match common {
            Some(common) => Expr::Cast(Cast::new(Box::new(Expr::Column(column.clone())), common.clone()))
                .alias_qualified(column.relation, column.name),
            None => Expr::Column(column),
        };
        LogicalPlanBuilder::from(input.clone())
            .project(input.schema().columns().into_iter().zip(&common).map(column))?
            .build()
            .map(Arc::new)
    };
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(
        union.inputs.iter().map(cast_input).collect::<Result<_>>()?,
    )?))
}

/// Replaces each cast that could lose anything with a function, which the optimizer folds by
/// Lakebed's rules and does not move.
pub(super) fn guard_casts(plan: LogicalPlan) -> Result<LogicalPlan> {
    let guard = |expression: Expr, schema: &DFSchema| {
        let (input, field, is_try) = match &expression {
            Expr::Cast(cast) => (&cast.expr, &cast.field, false),
            Expr::TryCast(cast) => (&cast.expr, &cast.field, true),
            _ => return Ok(expression),
        };
        let (from, to) = (input.get_type(schema)?, field.data_type());
        let is_arrows = cast::is_widening(&from, to) || matches!(to, DataType::Interval(_));
        Ok(if is_arrows { expression } else { cast::call((**input).clone(), to.clone(), is_try) })
    };
    rewrite_expressions(plan, guard, Ok)
}
