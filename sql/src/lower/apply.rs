//! The last resort for a subquery that the optimizer could not turn into a join: it is planned and
//! run once for each distinct value of the outer columns that it reads.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Subquery, lit};
use lakebed_format::convert::{convert, normalize_floats};
use lakebed_format::memory::Reservation;
use lakebed_format::{Error, Result, lock};
use lakebed_query as query;

use super::Lowering;
use crate::bind::Scope;
use crate::error::IntoOurs;
use crate::functions::apply::{ApplyFunction, Use};
use crate::tree::rewrite_parts;

/// Results are forgotten, all at once, when they take more than this.
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

struct Outcome {
    values: HashSet<ScalarValue>,
    has_null: bool,
    reservation: Reservation,
}

struct Apply {
    scope: Scope,
    subquery: Subquery,
    purpose: Use,
    data_type: DataType,
    remembered: Mutex<(Outcomes, usize)>,
}

/// By the values of the outer columns.
type Outcomes = HashMap<Vec<ScalarValue>, Arc<Outcome>>;

impl std::fmt::Debug for Apply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.subquery.fmt(f)
    }
}

impl Apply {
    fn with_values(&self, outer: &[ScalarValue]) -> datafusion_common::Result<LogicalPlan> {
        let fill_in =
            |part: Expr| match self.subquery.outer_ref_columns.iter().position(|column| *column == part) {
                Some(position) => Ok(Transformed::yes(lit(outer[position].clone()))),
                None => Ok(Transformed::no(part)),
            };
        let plan = (*self.subquery.subquery).clone().transform_up(|node| rewrite_parts(node, fill_in))?;
        match self.purpose {
            Use::Scalar => LogicalPlanBuilder::from(plan.data).limit(0, Some(2))?.build(),
            Use::Exists => {
                LogicalPlanBuilder::from(plan.data).project([lit(true)])?.limit(0, Some(1))?.build()
            }
            Use::In => Ok(plan.data),
        }
    }

    fn outcome(&self, outer: Vec<ScalarValue>) -> Result<Arc<Outcome>> {
        if let Some(known) = lock(&self.remembered).0.get(&outer) {
            return Ok(known.clone());
        }
        let plan = Lowering::query(&self.scope, &self.scope.simplify(self.with_values(&outer).ours()?)?)?;
        let (mut outcome, mut rows) = (
            Outcome {
                values: HashSet::new(),
                has_null: false,
                reservation: self.scope.context.reserve("a subquery"),
            },
            0,
        );
        for batch in plan.execute(&self.scope.context)? {
            let column = normalize_floats(batch?.column(0));
            for row in 0..column.len() {
                outcome.values.insert(ScalarValue::try_from_array(&column, row).ours()?);
            }
            outcome.has_null |= column.logical_null_count() > 0;
            outcome.reservation.resize(2 * size_of::<ScalarValue>() * outcome.values.len())?;
            rows += column.len();
        }
        if self.purpose == Use::Scalar && rows > 1 {
            return Err(Error::invalid("a scalar subquery gives more than one row"));
        }
        let (outcome, (remembered, bytes)) = (Arc::new(outcome), &mut *lock(&self.remembered));
        if *bytes > MAX_REMEMBERED_BYTES {
            (*remembered, *bytes) = Default::default();
        }
        *bytes += outcome.reservation.bytes() + ScalarValue::size_of_vec(&outer);
        remembered.insert(outer, outcome.clone());
        Ok(outcome)
    }
}

impl query::ScalarFunction for Apply {
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let arguments: Vec<ArrayRef> = arguments.iter().map(normalize_floats).collect();
        let value = |row: usize| {
            let mut outer = arguments
                .iter()
                .map(|argument| ScalarValue::try_from_array(argument, row).ours())
                .collect::<Result<Vec<_>>>()?;
            let sought = outer.pop_if(|_| self.purpose == Use::In);
            let outcome = self.outcome(outer)?;
            Ok(match (self.purpose, sought) {
                (Use::Scalar, _) => outcome
                    .values
                    .iter()
                    .next()
                    .cloned()
                    .map_or_else(|| ScalarValue::try_new_null(&self.data_type), Ok)
                    .ours()?,
                (_, Some(sought)) if !outcome.values.is_empty() => {
                    let is_found = outcome.values.contains(&sought);
                    ScalarValue::Boolean(
                        (!sought.is_null() && (is_found || !outcome.has_null)).then_some(is_found),
                    )
                }
                _ => (!outcome.values.is_empty()).into(),
            })
        };
        let values = (0..rows).map(value).collect::<Result<Vec<_>>>()?;
        if values.is_empty() {
            Ok(arrow::array::new_empty_array(&self.data_type))
        } else {
            convert(&ScalarValue::iter_to_array(values).ours()?, &self.data_type)
        }
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    /// So that it is not tried on the entries of a dictionary that no row has.
    fn is_volatile(&self) -> bool {
        true
    }
}

impl Lowering<'_> {
    pub(super) fn apply(
        &self,
        function: &ApplyFunction,
        arguments: &[Expr],
        schema: &DFSchema,
    ) -> Result<query::Expr> {
        let (subquery, purpose) = (&function.subquery, function.purpose);
        let (outer, sought) = arguments.split_at(subquery.outer_ref_columns.len());
        if super::subplan::reads_work_table(&subquery.subquery) {
            return Err(Error::unsupported("a recursive name within this kind of subquery"));
        }
        let mut arguments = self.expressions(outer, schema)?;
        let first_type = subquery
            .subquery
            .schema()
            .fields()
            .first()
            .map_or(DataType::Null, |field| field.data_type().clone());
        if let [sought] = sought {
            if subquery.subquery.schema().fields().len() > 1 || sought.get_type(schema).ours()?.is_nested() {
                return Err(Error::unsupported("IN over several columns in this place"));
            }
            arguments.push(self.typed(sought, &first_type, schema)?);
        }
        let (mut scope, data_type) =
            (self.scope.clone(), if purpose == Use::Scalar { first_type } else { DataType::Boolean });
        scope.context = scope.context.serial().with_progress(Default::default());
        Ok(query::Expr::Call(
            Arc::new(Apply {
                scope,
                subquery: subquery.clone(),
                purpose,
                data_type,
                remembered: Mutex::default(),
            }),
            arguments,
        ))
    }
}
