//! DataFusion's conditions as filters. Where its rules may differ from ours, a part is opaque.

use datafusion::arrow::array::Scalar;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use lakebed_format::Comparison;
use lakebed_table::{Field, Filter, Literal, Schema, col};

/// A filter that binds to `schema`, and accepts at least the rows for which `condition` is true.
pub(crate) fn translate(condition: &Expr, schema: &Schema) -> Filter {
    match condition {
        Expr::Alias(alias) => translate(&alias.expr, schema),
        Expr::Not(inner) => !translate(inner, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            translate(left, schema).and(translate(right, schema))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            translate(left, schema).or(translate(right, schema))
        }
        test => of_column(test, schema)
            .filter(|filter| filter.bind(schema).is_ok())
            .unwrap_or_else(Filter::opaque),
    }
}

fn of_column(test: &Expr, schema: &Schema) -> Option<Filter> {
    let field = |operand: &Expr| schema.field(&operand.try_as_col()?.name).ok();
    let column = |operand: &Expr| Some(col(&field(operand)?.name));
    let negated_if = |negated: bool, filter: Filter| if negated { !filter } else { filter };
    Some(match test {
        Expr::Column(_) => column(test)?.eq(true),
        Expr::IsNull(operand) => column(operand)?.is_null(),
        Expr::IsNotNull(operand) => column(operand)?.is_not_null(),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match field(left) {
            Some(field) => compare(field, *op, right)?,
            None => compare(field(right)?, op.swap()?, left)?,
        },
        Expr::InList(list) => {
            let field = field(&list.expr).filter(|field| !field.data_type.is_float())?;
            let values = list.list.iter().map(|value| literal(field, value)).collect::<Option<Vec<_>>>()?;
            negated_if(list.negated, col(&field.name).is_in(values))
        }
        Expr::Like(like) if !like.case_insensitive && like.escape_char.is_none() => {
            let pattern = like.pattern.as_literal()?.try_as_str()??;
            let (prefix, rest) = pattern.split_at(pattern.find(['%', '_', '\\'])?);
            let starts = column(&like.expr)?.starts_with(prefix);
            negated_if(like.negated, if rest == "%" { starts } else { starts.and(Filter::opaque()) })
        }
        _ => return None,
    })
}

fn compare(field: &Field, operator: Operator, value: &Expr) -> Option<Filter> {
    let comparison = match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    };
    let filter = col(&field.name).compare(comparison, literal(field, value)?);
    if !field.data_type.is_float() {
        return Some(filter);
    }
    // DataFusion orders NaNs by their bits, and ours are all alike. So it decides on those rows.
    let is_nan = col(&field.name).eq(f64::NAN);
    let is_number = !lakebed_format::Datum::from_array(&value.as_literal()?.to_array().ok()?, 0)?.is_nan();
    is_number.then(|| filter.and(!is_nan.clone()).or(is_nan.and(Filter::opaque())))
}

/// A constant of the column's own type, which DataFusion would not convert.
fn literal(field: &Field, value: &Expr) -> Option<Literal> {
    let value = value.as_literal()?;
    let is_alike = match (field.data_type.to_arrow(), value.data_type()) {
        (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, Some(_))) => true,
        (ours, theirs) => !ours.is_nested() && (ours == theirs || ours.is_string() && theirs.is_string()),
    };
    Some(Scalar::new(value.to_array().ok().filter(|_| is_alike)?).into())
}
