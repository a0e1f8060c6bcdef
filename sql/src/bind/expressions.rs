//! The planner's hooks for operators, fields of structs, and types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr, TypePlanner,
};
use datafusion_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit};
use lakebed_format::same_name;
use lakebed_query::Arithmetic;
use sqlparser::ast::{self, BinaryOperator};

use super::Shared;
use crate::error::external;
use crate::functions::{FUNCTIONS, arithmetic, everyday};
use lakebed_syntax::column_type;

/// The field of a struct that answers to `name`.
fn member<'a>(data_type: &'a DataType, name: &str) -> Option<&'a Arc<Field>> {
    let DataType::Struct(fields) = data_type else { return None };
    fields
        .iter()
        .find(|field| field.name() == name)
        .or_else(|| fields.iter().find(|field| same_name(field.name(), name)))
}

impl ExprPlanner for Shared {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Arithmetic::Add,
            BinaryOperator::Minus => Arithmetic::Subtract,
            BinaryOperator::Multiply => Arithmetic::Multiply,
            BinaryOperator::Divide => Arithmetic::Divide,
            BinaryOperator::MyIntegerDivide | BinaryOperator::DuckIntegerDivide => Arithmetic::WholeDivide,
            BinaryOperator::Modulo => Arithmetic::Remainder,
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq => {
                // The planner refuses these comparisons with a string before our rules could mend them.
                if [&raw.left, &raw.right].iter().any(|side| {
                    matches!(side.get_type(schema), Ok(DataType::Boolean | DataType::FixedSizeBinary(16)))
                }) {
                    super::coerce::unify([&mut raw.left, &mut raw.right], schema);
                }
                return Ok(PlannerResult::Original(raw));
            }
            BinaryOperator::StringConcat => {
                let is_spelled_out = |side: &Expr| {
                    side.get_type(schema).is_ok_and(|t| {
                        !t.is_string()
                            && !t.is_nested()
                            && !t.is_null()
                            && (!t.is_binary() || t == DataType::FixedSizeBinary(16))
                    })
                };
                let is_list =
                    |side: &Expr| side.get_type(schema).is_ok_and(|data_type| data_type.is_nested());
                let is_text = !is_list(&raw.left) && !is_list(&raw.right);
                let [left, right] = [raw.left, raw.right].map(|side| {
                    if is_text && is_spelled_out(&side) { cast(side, DataType::Utf8View) } else { side }
                });
                return Ok(PlannerResult::Original(RawBinaryExpr { op: raw.op, left, right }));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // Where a type is not known yet, the operator is replaced once it is.
        let is_plain = |side: &Expr| side.get_type(schema).is_ok_and(|data_type| !data_type.is_temporal());
        if operator == Arithmetic::WholeDivide || (is_plain(&raw.left) && is_plain(&raw.right)) {
            return Ok(PlannerResult::Planned(arithmetic::call(operator, raw.left, raw.right)));
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        nested_names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expression, mut data_type) =
            (Expr::Column(Column::from((qualifier, field))), field.data_type());
        for name in nested_names {
            let found = member(data_type, name);
            expression = datafusion_functions::core::get_field()
                .call(vec![expression, lit(found.map_or(name, |field| field.name()))]);
            data_type = found.map_or(&DataType::Null, |field| field.data_type());
        }
        Ok(PlannerResult::Planned(expression))
    }

    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let Ok(DataType::Map(entries, _)) = raw.expr.get_type(schema)
            && let DataType::Struct(parts) = entries.data_type()
        {
            let key = match raw.field_access {
                GetFieldAccess::NamedStructField { name } => lit(name),
                GetFieldAccess::ListIndex { key } => *key,
                GetFieldAccess::ListRange { .. } => return Ok(PlannerResult::Original(raw)),
            };
            let values =
                FUNCTIONS.scalar["map_extract"].call(vec![raw.expr, cast(key, parts[0].data_type().clone())]);
            return Ok(PlannerResult::Planned(
                FUNCTIONS.scalar["array_element"].call(vec![values, lit(1i64)]),
            ));
        }
        if let GetFieldAccess::NamedStructField { name: ScalarValue::Utf8(Some(name)) } =
            &mut raw.field_access
            && let Some(field) =
                raw.expr.get_type(schema).ok().as_ref().and_then(|data_type| member(data_type, name))
        {
            name.clone_from(field.name());
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_scalar(&self, raw: RawScalarExpr, schema: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        everyday::expand(raw, schema, &self.scope)
    }
}

impl TypePlanner for Shared {
    fn plan_type(&self, written: &ast::DataType) -> Result<Option<DataType>> {
        match written {
            ast::DataType::Interval { .. } => Ok(None),
            _ => column_type(written).map(|column| Some(self.scope.arrow_type(&column))).map_err(external),
        }
    }
}
