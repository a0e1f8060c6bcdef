//! The library's window functions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion_expr::WindowUDF;
use datafusion_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_physical_expr::PhysicalExpr;
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result};
use lakebed_query::{Context, ForeignWindowFunction, Layout, Vector};

use super::aggregate::Operands;
use super::{IntoOurs, WINDOWS, coerced, fields_of};
use crate::logical::{Expr, Named, WindowFunction};
use crate::lower::batch_of;
use crate::types::Typing;

#[derive(Debug)]
struct LibraryWindow {
    function: Arc<WindowUDF>,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    ignores_nulls: bool,
    data_type: DataType,
}

/// The window function `name`, the arguments that the executor must give it, and its type.
pub(crate) fn window(
    typing: &Typing,
    name: &str,
    arguments: Vec<Expr>,
    ignores_nulls: bool,
) -> Result<(WindowFunction, Vec<Expr>, DataType)> {
    let function = WINDOWS
        .get(name)
        .ok_or_else(|| Error::internal(format!("the library has no window function {name}")))?;
    let arguments = coerced(&**function, arguments)?;
    let fields = fields_of(&arguments);
    let data_type =
        typing.normalized(function.field(WindowUDFFieldArgs::new(&fields, name)).ours()?.data_type());
    let mut operands = Operands::default();
    if name == "ntile" {
        // Its one argument must reach the library as a literal.
        operands.add(&Expr::truth(true))?;
    }
    let arguments: Vec<_> = arguments.iter().map(|argument| operands.add(argument)).collect::<Result<_>>()?;
    let call = LibraryWindow {
        function: function.clone(),
        arguments,
        fields,
        ignores_nulls,
        data_type: data_type.clone(),
    };
    call.evaluator()?;
    let name = format!("{name}[{}{ignores_nulls}]", operands.settings).into();
    Ok((WindowFunction::Other(Named { name, implementation: Arc::new(call) }), operands.computed, data_type))
}

impl LibraryWindow {
    fn evaluator(&self) -> Result<Box<dyn datafusion_expr::PartitionEvaluator>> {
        let call = PartitionEvaluatorArgs::new(&self.arguments, &self.fields, false, self.ignores_nulls);
        self.function.partition_evaluator_factory(call).ours()
    }
}

impl ForeignWindowFunction for LibraryWindow {
    fn evaluate(
        &self,
        arguments: &[ArrayRef],
        layout: &Layout,
        frames: &[Range<usize>],
        _: &Context,
    ) -> Result<Vector> {
        let batch = batch_of(arguments.to_vec(), layout.rows())?;
        let input = |input: Arc<dyn PhysicalExpr>| {
            input.evaluate(&batch).and_then(|values| values.into_array(layout.rows())).ours()
        };
        let inputs = self.function.expressions(ExpressionArgs::new(&self.arguments, &self.fields));
        let inputs = inputs.into_iter().map(input).collect::<Result<Vec<_>>>()?;
        let partition = |(rows, peers): (&Range<usize>, &[Range<usize>])| {
            let mut evaluator = self.evaluator()?;
            let own: Vec<ArrayRef> =
                inputs.iter().map(|column| column.slice(rows.start, rows.len())).collect();
            let within = |ranges: &[Range<usize>]| {
                ranges
                    .iter()
                    .map(|range| range.start - rows.start..range.end - rows.start)
                    .collect::<Vec<_>>()
            };
            let values = if evaluator.uses_window_frame() {
                evaluator.evaluate_ranges(&own, &within(&frames[rows.clone()]))
            } else if evaluator.include_rank() {
                evaluator.evaluate_all_with_rank(rows.len(), &within(peers))
            } else {
                evaluator.evaluate_all(&own, rows.len())
            };
            convert(&values.ours()?, &self.data_type)
        };
        let parts = layout.each_partition().map(partition).collect::<Result<Vec<_>>>()?;
        Ok(Vector::Flat(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    }
}
