//! The library's aggregates.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::ScalarValue;
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::expressions::{Column, Literal};
use datafusion_physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr};
use lakebed_format::convert::{convert, normalize_floats};
use lakebed_format::memory::compact;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Accumulator, Groups, Vector};

use super::{AGGREGATES, IntoOurs, coerced};
use crate::logical::{AggregateCall, AggregateFunction, Expr, Named, SortKey};
use crate::lower::batch_of;
use crate::types::Typing;

/// The operands of a call. The library takes literals as they are, and the executor computes the others.
#[derive(Default)]
pub(super) struct Operands {
    pub computed: Vec<Expr>,
    /// Tells two calls with the same computed operands apart.
    pub settings: String,
}

impl Operands {
    /// What stands for `operand` in the library's call. The first is computed even if it is a literal.
    pub fn add(&mut self, operand: &Expr) -> Result<Arc<dyn PhysicalExpr>> {
        if let Some(value) = operand.as_literal().filter(|_| !self.computed.is_empty()) {
            let value = ScalarValue::try_from_array(&value.0, 0).ours()?;
            self.settings += &format!("{value:?} ");
            return Ok(Arc::new(Literal::new(value)));
        }
        let position = self.computed.len();
        self.settings += "_ ";
        self.computed.push(operand.clone());
        Ok(Arc::new(Column::new(&position.to_string(), position)))
    }

    pub fn schema(&self) -> SchemaRef {
        let field = |(position, operand): (usize, &Expr)| {
            Field::new(position.to_string(), operand.data_type().clone(), true)
        };
        Arc::new(Schema::new(self.computed.iter().enumerate().map(field).collect::<Vec<_>>()))
    }
}

/// A call of the aggregate `name`.
pub(crate) fn aggregate(
    typing: &Typing,
    name: &str,
    arguments: Vec<Expr>,
    order: &[SortKey],
    ignores_nulls: bool,
) -> Result<AggregateCall> {
    let function = AGGREGATES
        .get(name)
        .ok_or_else(|| Error::internal(format!("the library has no aggregate {name}")))?;
    let mut operands = Operands::default();
    let inputs = coerced(&**function, arguments)?
        .iter()
        .map(|argument| operands.add(argument))
        .collect::<Result<_>>()?;
    let mut keys = Vec::new();
    for key in order {
        keys.push(PhysicalSortExpr::new(operands.add(&key.value)?, key.options));
        operands.settings += &format!("{} ", key.options);
    }
    let builder = AggregateExprBuilder::new(function.clone(), inputs)
        .order_by(keys)
        .schema(operands.schema())
        .alias(name);
    let function = builder.with_ignore_nulls(ignores_nulls).build().ours()?;
    // Some functions check their constants only here.
    function.create_accumulator().ours()?;
    let data_type = typing.normalized(function.field().data_type());
    let function: Named<dyn query::AggregateFunction> = Named {
        name: format!("{name}[{}{ignores_nulls}]", operands.settings).into(),
        implementation: Arc::new(LibraryAggregate {
            function: Arc::new(function),
            data_type: data_type.clone(),
        }),
    };
    Ok(AggregateCall::new(AggregateFunction::Other(function), operands.computed, data_type))
}

#[derive(Clone, Debug)]
struct LibraryAggregate {
    function: Arc<AggregateFunctionExpr>,
    data_type: DataType,
}

impl LibraryAggregate {
    /// What the library's accumulators take, from the executor's arguments.
    fn inputs(&self, arguments: impl Iterator<Item = ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let batch = batch_of(arguments.map(|argument| normalize_floats(&argument)).collect(), rows)?;
        let keys = self.function.order_bys().iter().map(|key| key.expr.clone());
        let inputs = self.function.expressions().into_iter().chain(keys);
        inputs.map(|input| input.evaluate(&batch).and_then(|values| values.into_array(rows)).ours()).collect()
    }
}

impl query::AggregateFunction for LibraryAggregate {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        let function = self.function.clone();
        let inner = match function.groups_accumulator_supported() {
            true => function.create_groups_accumulator().ours()?,
            false => Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())),
        };
        Ok(Box::new(LibraryAccumulator { call: self.clone(), inner, has_rows: false }))
    }
}

struct LibraryAccumulator {
    call: LibraryAggregate,
    inner: Box<dyn GroupsAccumulator>,
    /// Not every accumulator of groups can give the results of groups without rows.
    has_rows: bool,
}

fn indices(groups: &Groups<'_>) -> Vec<usize> {
    groups.ids.iter().map(|&group| group as usize).collect()
}

impl Accumulator for LibraryAccumulator {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let arguments = arguments.iter().map(Vector::array).collect::<Result<Vec<_>>>()?;
        let values = self.call.inputs(arguments.into_iter(), groups.ids.len())?;
        self.has_rows |= groups.count > 0;
        self.inner.update_batch(&values, &indices(groups), None, groups.count).ours()
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.has_rows |= groups.count > 0;
        let states = states.iter().map(Vector::array).collect::<Result<Vec<_>>>()?;
        self.inner.merge_batch(&states, &indices(groups), groups.count).ours()
    }

    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        if self.has_rows {
            // Each group may bring a string buffer of its own.
            return Ok(self.inner.state(EmitTo::All).ours()?.iter().map(compact).collect());
        }
        let empty = self.call.function.create_accumulator().and_then(|mut empty| empty.state()).ours()?;
        empty.iter().map(|value| value.to_array_of_size(groups).ours()).collect()
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let results = match self.has_rows {
            true => self.inner.evaluate(EmitTo::All),
            false => self
                .call
                .function
                .create_accumulator()
                .and_then(|mut empty| empty.evaluate()?.to_array_of_size(groups)),
        };
        convert(&compact(&results.ours()?), &self.call.data_type)
    }

    fn size_bytes(&self) -> usize {
        self.inner.size()
    }
}
