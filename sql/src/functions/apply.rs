//! A subquery that the optimizer could not turn into a join, as a function of the outer columns
//! that it reads. The optimizer would move the subquery without regard to those; a call it moves rightly.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_common::tree_node::Transformed;
use datafusion_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Subquery,
    TypeSignature, Volatility,
};
use lakebed_format::Error;

use crate::error::external;
use crate::tree::rewrite_parts;

/// What is asked of the subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Scalar,
    Exists,
    /// The last argument is looked for among them.
    In,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ApplyFunction {
    pub subquery: Subquery,
    pub purpose: Use,
    /// The planner tells calls apart by their names.
    name: String,
    signature: Signature,
}

/// Whether this is a subquery, but for a scalar one that stands alone.
pub(crate) fn needs_join(expression: &Expr) -> bool {
    match expression {
        Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        other => matches!(other, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)),
    }
}

fn call(expression: Expr) -> Result<Transformed<Expr>> {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let (subquery, purpose, sought, negated) = match expression {
        Expr::ScalarSubquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
            (subquery, Use::Scalar, None, false)
        }
        Expr::Exists(test) => (test.subquery, Use::Exists, None, test.negated),
        Expr::InSubquery(test) => (test.subquery, Use::In, Some(*test.expr), test.negated),
        other => return Ok(Transformed::no(other)),
    };
    let inner = |outer: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = outer {
            Expr::Column(column.clone())
        } else {
            outer.clone()
        }
    };
    let arguments = subquery.outer_ref_columns.iter().map(inner).chain(sought).collect();
    let signature =
        Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Volatile);
    let name = format!("subquery_for_each_row_{}", CALLS.fetch_add(1, Ordering::Relaxed));
    let called = ScalarUDF::from(ApplyFunction { subquery, purpose, name, signature }).call(arguments);
    Ok(Transformed::yes(if negated { !called } else { called }))
}

/// Replaces each subquery that [needs a join](needs_join) by a call.
pub(crate) fn replace_subqueries(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(plan.transform_down_with_subqueries(|node| rewrite_parts(node, call))?.data)
}

impl ScalarUDFImpl for ApplyFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.purpose == Use::Scalar {
            self.subquery.subquery.schema().field(0).data_type().clone()
        } else {
            DataType::Boolean
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(external(Error::unsupported("a subquery within a lambda")))
    }
}

/// Whether this part of an expression is a subquery, as written or as it is applied to each row.
pub(crate) fn is_subquery(part: &Expr) -> bool {
    match part {
        Expr::ScalarFunction(call) => call.func.inner().downcast_ref::<ApplyFunction>().is_some(),
        other => matches!(other, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_)),
    }
}
