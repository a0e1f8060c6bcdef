//! The long tail of window functions, and of aggregates over windows, which DataFusion computes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion_common::{DFSchema, Result as Foreign, ScalarValue};
use datafusion_expr::expr::{NullTreatment, WindowFunction as Call};
use datafusion_expr::function::{ExpressionArgs, PartitionEvaluatorArgs};
use datafusion_expr::{WindowFunctionDefinition, WindowUDF, lit};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use lakebed_format::Result;
use lakebed_format::convert::{convert, normalize_floats};
use lakebed_query::{self as query, ForeignWindowFunction, Layout, WindowFunction};

use super::foreign::Operands;
use super::{Lowering, batch_of};
use crate::error::{IntoOurs, external};

#[derive(Debug)]
struct ForeignWindow {
    kind: Kind,
    /// Over the executor's arguments. The last input of an aggregate is its filter.
    inputs: Vec<Arc<dyn PhysicalExpr>>,
    data_type: DataType,
}

#[derive(Debug)]
enum Kind {
    Window {
        function: Arc<WindowUDF>,
        arguments: Vec<Arc<dyn PhysicalExpr>>,
        fields: Vec<FieldRef>,
        ignores_nulls: bool,
    },
    Aggregate(Box<AggregateFunctionExpr>),
}

fn slices(columns: &[ArrayRef], rows: &Range<usize>) -> Vec<ArrayRef> {
    columns.iter().map(|column| column.slice(rows.start, rows.len())).collect()
}

/// A frame that has only grown at its end keeps its accumulator.
fn aggregate(
    function: &AggregateFunctionExpr,
    inputs: &[ArrayRef],
    frames: &[Range<usize>],
) -> Foreign<ArrayRef> {
    let (mut state, mut covered) = (function.create_accumulator()?, 0..0);
    let mut results: Vec<ScalarValue> = Vec::with_capacity(frames.len());
    for frame in frames {
        if let Some(same) = results.last().filter(|_| *frame == covered).cloned() {
            results.push(same);
            continue;
        }
        if frame.start != covered.start {
            (state, covered) = (function.create_accumulator()?, frame.start..frame.start);
        }
        let mut added = slices(inputs, &(covered.end..frame.end));
        if let Some(filter) = added.pop() {
            state.update_batch(
                &added
                    .iter()
                    .map(|column| arrow::compute::filter(column, filter.as_boolean()))
                    .collect::<Result<Vec<_>, _>>()?,
            )?;
        }
        covered.end = frame.end;
        results.push(state.evaluate()?);
    }
    ScalarValue::iter_to_array(results)
}

impl ForeignWindow {
    fn compute(&self, inputs: &[ArrayRef], layout: &Layout, frames: &[Range<usize>]) -> Foreign<ArrayRef> {
        let (function, arguments, fields, ignores_nulls) = match &self.kind {
            Kind::Aggregate(function) => return aggregate(function, inputs, frames),
            Kind::Window { function, arguments, fields, ignores_nulls } => {
                (function, arguments, fields, *ignores_nulls)
            }
        };
        let partition = |(rows, peers): (&Range<usize>, &[Range<usize>])| {
            let mut evaluator = function.partition_evaluator_factory(PartitionEvaluatorArgs::new(
                arguments,
                fields,
                false,
                ignores_nulls,
            ))?;
            let within = |ranges: &[Range<usize>]| {
                ranges
                    .iter()
                    .map(|range| range.start - rows.start..range.end - rows.start)
                    .collect::<Vec<_>>()
            };
            let values = if evaluator.uses_window_frame() {
                evaluator.evaluate_ranges(&slices(inputs, rows), &within(&frames[rows.clone()]))
            } else if evaluator.include_rank() {
                evaluator.evaluate_all_with_rank(rows.len(), &within(peers))
            } else {
                evaluator.evaluate_all(&slices(inputs, rows), rows.len())
            };
            convert(&values?, &self.data_type).map_err(external)
        };
        let parts = layout.each_partition().map(partition).collect::<Foreign<Vec<_>>>()?;
        Ok(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}

impl ForeignWindowFunction for ForeignWindow {
    fn evaluate(&self, arguments: &[ArrayRef], layout: &Layout, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let batch = batch_of(arguments.iter().map(normalize_floats).collect(), layout.rows())?;
        let inputs = self
            .inputs
            .iter()
            .map(|input| input.evaluate(&batch)?.into_array(layout.rows()))
            .collect::<Foreign<Vec<_>>>();
        inputs.and_then(|inputs| self.compute(&inputs, layout, frames)).ours()
    }
}

impl Lowering<'_> {
    /// The function, and the arguments that the executor must give it.
    pub(super) fn foreign_window(
        &self,
        call: &Call,
        data_type: &DataType,
        schema: &DFSchema,
    ) -> Result<(WindowFunction, Vec<query::Expr>)> {
        let (mut operands, all_rows) = (Operands::default(), lit(true));
        let written = call.params.args.iter().chain([call.params.filter.as_deref().unwrap_or(&all_rows)]);
        let written =
            written.map(|operand| operands.add(self, operand, schema)).collect::<Result<Vec<_>>>()?;
        let mut inputs =
            written.iter().map(|operand| operands.physical(self, operand)).collect::<Result<Vec<_>>>()?;
        let arguments = inputs[..call.params.args.len()].to_vec();
        let ignores_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let kind = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                let builder = AggregateExprBuilder::new(function.clone(), arguments)
                    .schema(operands.schema())
                    .alias(function.name());
                Kind::Aggregate(Box::new(
                    builder
                        .with_distinct(call.params.distinct)
                        .with_ignore_nulls(ignores_nulls)
                        .build()
                        .ours()?,
                ))
            }
            WindowFunctionDefinition::WindowUDF(function) => {
                let fields = arguments
                    .iter()
                    .map(|argument| argument.return_field(&operands.schema()))
                    .collect::<Foreign<Vec<_>>>()
                    .ours()?;
                inputs = function.expressions(ExpressionArgs::new(&arguments, &fields));
                Kind::Window { function: function.clone(), arguments, fields, ignores_nulls }
            }
        };
        Ok((
            WindowFunction::Other(Arc::new(ForeignWindow { kind, inputs, data_type: data_type.clone() })),
            operands.lowered,
        ))
    }
}
