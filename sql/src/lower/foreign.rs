//! The long tail of functions, which the executor reaches in DataFusion through its two traits.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{EmitTo, Expr, ExprSchemable, GroupsAccumulator};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::{
    GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr, create_physical_expr,
};
use lakebed_format::Result;
use lakebed_format::convert::{convert, normalize_floats};
use lakebed_format::memory::compact;
use lakebed_query::{self as query, Accumulator, Groups, Vector};

use super::{Lowering, batch_of};
use crate::error::{IntoOurs, external};

/// The operands of a call that the executor computes, and passes in as columns.
#[derive(Default)]
pub(super) struct Operands {
    pub lowered: Vec<query::Expr>,
    fields: Vec<Field>,
}

impl Operands {
    /// What stands for `operand` in the call. A literal stays, as functions are quicker with those.
    pub fn add(&mut self, lowering: &Lowering<'_>, operand: &Expr, schema: &DFSchema) -> Result<Expr> {
        if let Expr::Literal(..) = operand {
            return Ok(operand.clone());
        }
        let name = self.fields.len().to_string();
        self.fields.push(Field::new(&name, operand.get_type(schema).ours()?, true));
        self.lowered.push(lowering.expression(operand, schema)?);
        Ok(Expr::Column(Column::new_unqualified(name)))
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields.clone()))
    }

    pub fn physical(&self, lowering: &Lowering<'_>, expression: &Expr) -> Result<Arc<dyn PhysicalExpr>> {
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(lowering.scope.config.clone());
        create_physical_expr(
            expression,
            &DFSchema::try_from(self.schema()).ours()?,
            &properties,
            &Default::default(),
        )
        .ours()
    }
}

#[derive(Debug)]
struct ForeignScalar {
    expression: Arc<dyn PhysicalExpr>,
    data_type: DataType,
    is_volatile: bool,
}

impl query::ScalarFunction for ForeignScalar {
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(arrow::array::new_empty_array(&self.data_type));
        }
        convert(
            &self
                .expression
                .evaluate(&batch_of(arguments.to_vec(), rows)?)
                .and_then(|value| value.into_array(rows))
                .ours()?,
            &self.data_type,
        )
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn is_volatile(&self) -> bool {
        self.is_volatile
    }
}

#[derive(Debug)]
struct ForeignAggregate(Arc<AggregateFunctionExpr>);

impl query::AggregateFunction for ForeignAggregate {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        let function = self.0.clone();
        let inner = if function.groups_accumulator_supported() {
            function.create_groups_accumulator().ours()?
        } else {
            Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator()))
        };
        Ok(Box::new(ForeignAccumulator { function: self.0.clone(), inner, has_rows: false }))
    }
}

struct ForeignAccumulator {
    function: Arc<AggregateFunctionExpr>,
    inner: Box<dyn GroupsAccumulator>,
    has_rows: bool,
}

fn indices(groups: &Groups<'_>) -> Vec<usize> {
    groups.ids.iter().map(|&group| group as usize).collect()
}

impl ForeignAccumulator {
    /// The results of a group without rows, which not every accumulator can give.
    fn of_nothing(
        &self,
        groups: usize,
        values: impl FnOnce(
            &mut dyn datafusion_expr::Accumulator,
        ) -> datafusion_common::Result<Vec<datafusion_common::ScalarValue>>,
    ) -> Result<Vec<ArrayRef>> {
        values(&mut *self.function.create_accumulator().ours()?)
            .ours()?
            .iter()
            .map(|value| value.to_array_of_size(groups).ours())
            .collect()
    }
}

impl Accumulator for ForeignAccumulator {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let batch = batch_of(
            arguments
                .iter()
                .map(|argument| Ok(normalize_floats(&argument.array()?)))
                .collect::<Result<_>>()?,
            groups.ids.len(),
        )?;
        let inputs = self
            .function
            .expressions()
            .into_iter()
            .chain(self.function.order_bys().iter().map(|key| key.expr.clone()));
        let values = inputs
            .map(|input| input.evaluate(&batch)?.into_array(batch.num_rows()))
            .collect::<datafusion_common::Result<Vec<_>>>()
            .ours()?;
        self.has_rows |= groups.count > 0;
        self.inner.update_batch(&values, &indices(groups), None, groups.count).ours()
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.has_rows |= groups.count > 0;
        self.inner
            .merge_batch(
                &states.iter().map(Vector::array).collect::<Result<Vec<_>>>()?,
                &indices(groups),
                groups.count,
            )
            .ours()
    }

    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        if self.has_rows {
            // Each group may bring a string buffer of its own.
            Ok(self.inner.state(EmitTo::All).ours()?.iter().map(compact).collect())
        } else {
            self.of_nothing(groups, |empty| empty.state())
        }
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let results = if self.has_rows {
            compact(&self.inner.evaluate(EmitTo::All).ours()?)
        } else {
            self.of_nothing(groups, |empty| Ok(vec![empty.evaluate()?]))?.remove(0)
        };
        convert(&results, self.function.field().data_type())
    }

    fn size_bytes(&self) -> usize {
        self.inner.size()
    }
}

impl Lowering<'_> {
    /// Has DataFusion compute the top of `expression`, from operands that the executor computes.
    pub(super) fn foreign(&self, expression: &Expr, schema: &DFSchema) -> Result<query::Expr> {
        let mut operands = Operands::default();
        let mut replace =
            |operand: Expr| operands.add(self, &operand, schema).map(Transformed::yes).map_err(external);
        let call = match expression {
            // A lambda's body stays with its function, so only columns are passed in.
            Expr::HigherOrderFunction(_) => expression.clone().transform_up(|part| {
                if matches!(part, Expr::Column(_) | Expr::ScalarSubquery(_)) {
                    replace(part)
                } else {
                    Ok(Transformed::no(part))
                }
            }),
            _ => expression.clone().map_children(replace),
        };
        let call = call.ours()?.data;
        let function = ForeignScalar {
            expression: operands.physical(self, &call)?,
            data_type: expression.get_type(schema).ours()?,
            is_volatile: call.is_volatile(),
        };
        Ok(query::Expr::Call(Arc::new(function), operands.lowered))
    }

    /// The function, and the arguments that the executor must give it.
    pub(super) fn foreign_aggregate(
        &self,
        call: &AggregateFunction,
        schema: &DFSchema,
    ) -> Result<(query::Function, Vec<query::Expr>)> {
        let mut operands = Operands::default();
        let inputs = call.params.args.iter().chain(call.params.order_by.iter().map(|key| &key.expr));
        let inputs = inputs.map(|input| operands.add(self, input, schema)).collect::<Result<Vec<_>>>()?;
        let mut arguments =
            inputs.iter().map(|input| operands.physical(self, input)).collect::<Result<Vec<_>>>()?;
        let key = |(input, key): (_, &datafusion_expr::SortExpr)| {
            PhysicalSortExpr::new(
                input,
                arrow::compute::SortOptions { descending: !key.asc, nulls_first: key.nulls_first },
            )
        };
        let order = arguments
            .split_off(call.params.args.len())
            .into_iter()
            .zip(&call.params.order_by)
            .map(key)
            .collect();
        let function = AggregateExprBuilder::new(call.func.clone(), arguments)
            .order_by(order)
            .schema(operands.schema())
            .alias(call.func.name())
            .with_ignore_nulls(
                call.params.null_treatment == Some(datafusion_expr::expr::NullTreatment::IgnoreNulls),
            )
            .build()
            .ours()?;
        Ok((query::Function::Other(Arc::new(ForeignAggregate(Arc::new(function)))), operands.lowered))
    }
}
