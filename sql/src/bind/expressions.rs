//! The planner's hooks for operators, fields of structs, and types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr, TypePlanner,
};
use datafusion_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator};
use lakebed_format::same_name;
use lakebed_query::Arithmetic;

use super::Shared;
use crate::error::external;
use crate::functions::{arithmetic, everyday};
use crate::syntax::column_type;

/// The field of a struct that answers to `name`.
fn member<'a>(data_type: &'a DataType, name: &str) -> Option<&'a Arc<Field>> {
    let DataType::Struct(fields) = data_type else { return None };
    fields
        .iter()
        .find(|field| field.name() == name)
        .or_else(|| fields.iter().find(|field| same_name(field.name(), name)))
}

impl ExprPlanner for Shared {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Arithmetic::Add,
            BinaryOperator::Minus => Arithmetic::Subtract,
            BinaryOperator::Multiply => Arithmetic::Multiply,
            BinaryOperator::Divide => Arithmetic::Divide,
            BinaryOperator::MyIntegerDivide | BinaryOperator::DuckIntegerDivide => Arithmetic::WholeDivide,
            BinaryOperator::Modulo => Arithmetic::Remainder,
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
