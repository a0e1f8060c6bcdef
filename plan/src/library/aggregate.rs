//! The library's aggregates, over groups and over the frames of windows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::ScalarValue;
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::expressions::{Column, Literal};
use datafusion_physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr};
use lakebed_format::convert::{convert, normalize_floats};
use lakebed_format::memory::compact;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Accumulator, ForeignWindowFunction, Groups, Layout, Vector};

use super::{AGGREGATES, IntoOurs, coerced};
use crate::logical::{AggregateCall, AggregateFunction, Expr, Named, SortKey, WindowFunction};
use crate::lower::batch_of;
use crate::types::Typing;

/// Makes the results of an aggregate of ours from those of one of the library's.
pub(crate) type Finish = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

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

/// What EXCLUDE leaves out of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exclusion {
    CurrentRow,
    /// The row and its peers.
    Group,
    /// Its peers alone.
    Ties,
}

/// A call of one of the library's aggregates.
#[derive(Clone)]
pub(crate) struct LibraryAggregate {
    name: String,
    function: Arc<AggregateFunctionExpr>,
    arguments: Vec<Expr>,
    finish: Option<Finish>,
    exclusion: Option<Exclusion>,
    pub data_type: DataType,
}

impl std::fmt::Debug for LibraryAggregate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl LibraryAggregate {
    /// With `is_distinct`, the library drops repeated values. Over groups, the executor does that.
    pub fn new(
        typing: &Typing,
        name: &str,
        arguments: Vec<Expr>,
        order: &[SortKey],
        ignores_nulls: bool,
        is_distinct: bool,
    ) -> Result<Self> {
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
        let function = builder.with_ignore_nulls(ignores_nulls).with_distinct(is_distinct).build().ours()?;
        // Some functions check their constants only here.
        function.create_accumulator().ours()?;
        Ok(Self {
            name: format!("{name}[{}{ignores_nulls} {is_distinct}]", operands.settings),
            data_type: typing.normalized(function.field().data_type()),
            function: Arc::new(function),
            arguments: operands.computed,
            finish: None,
            exclusion: None,
        })
    }

    /// The aggregate `name`, whose results `finish` makes of this one's.
    pub fn finished_by(self, name: &str, data_type: DataType, finish: Finish) -> Self {
        Self { name: format!("{name}[{}]", self.name), data_type, finish: Some(finish), ..self }
    }

    /// The call over groups.
    pub fn over_groups(self) -> AggregateCall {
        let function: Named<dyn query::AggregateFunction> =
            Named { name: self.name.as_str().into(), implementation: Arc::new(self.clone()) };
        AggregateCall::new(AggregateFunction::Other(function), self.arguments, self.data_type)
    }

    /// The function over frames, and its arguments. The last of them says which rows count.
    pub fn over_frames(mut self, filter: Expr, exclusion: Option<Exclusion>) -> (WindowFunction, Vec<Expr>) {
        self.exclusion = exclusion;
        self.name.extend(exclusion.map(|exclusion| format!("[{exclusion:?}]")));
        let arguments = self.arguments.iter().cloned().chain([filter]).collect();
        (
            WindowFunction::Other(Named { name: self.name.as_str().into(), implementation: Arc::new(self) }),
            arguments,
        )
    }

    /// What the library's accumulators take, from the executor's arguments.
    fn inputs(&self, arguments: impl Iterator<Item = ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let batch = batch_of(arguments.map(|argument| normalize_floats(&argument)).collect(), rows)?;
        let keys = self.function.order_bys().iter().map(|key| key.expr.clone());
        let inputs = self.function.expressions().into_iter().chain(keys);
        inputs.map(|input| input.evaluate(&batch).and_then(|values| values.into_array(rows)).ours()).collect()
    }

    fn results(&self, values: &ArrayRef) -> Result<ArrayRef> {
        convert(&self.finish.as_ref().map_or(Ok(values.clone()), |finish| finish(values))?, &self.data_type)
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

impl ForeignWindowFunction for LibraryAggregate {
    /// A frame that has only grown at its end keeps its accumulator.
    fn evaluate(&self, arguments: &[ArrayRef], layout: &Layout, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let Some((filter, arguments)) = arguments.split_last() else {
            return Err(Error::internal("a filter is missing"));
        };
        let inputs = self.inputs(arguments.iter().cloned(), layout.rows())?;
        let add = |state: &mut dyn datafusion_expr::Accumulator, rows: Range<usize>| {
            let added = |column: &ArrayRef| column.slice(rows.start, rows.len());
            let counts = added(filter);
            let rows = inputs.iter().map(|input| arrow::compute::filter(&added(input), counts.as_boolean()));
            state.update_batch(&rows.collect::<Result<Vec<_>, _>>()?).ours()
        };
        let mut state = self.function.create_accumulator().ours()?;
        let mut covered = 0..0;
        let mut results: Vec<ScalarValue> = Vec::with_capacity(frames.len());
        let peers_of_rows = layout.peers.iter().flat_map(|peers| peers.clone().map(move |row| (row, peers)));
        for (frame, (row, peers)) in frames.iter().zip(peers_of_rows) {
            if let Some(exclusion) = self.exclusion {
                let gap = if exclusion == Exclusion::CurrentRow { &(row..row + 1) } else { peers };
                let itself = row..row + usize::from(exclusion == Exclusion::Ties);
                state = self.function.create_accumulator().ours()?;
                for part in [0..gap.start, itself, gap.end..frame.end] {
                    let part = part.start.max(frame.start)..part.end.min(frame.end);
                    (!part.is_empty()).then(|| add(&mut *state, part)).transpose()?;
                }
            } else if let Some(same) = results.last().filter(|_| *frame == covered).cloned() {
                results.push(same);
                continue;
            } else {
                if frame.start != covered.start || frame.end < covered.end {
                    state = self.function.create_accumulator().ours()?;
                    covered = frame.start..frame.start;
                }
                add(&mut *state, covered.end..frame.end)?;
                covered.end = frame.end;
            }
            let value = self.results(&state.evaluate().and_then(|value| value.to_array()).ours()?)?;
            results.push(ScalarValue::try_from_array(&value, 0).ours()?);
        }
        convert(&ScalarValue::iter_to_array(results).ours()?, &self.data_type)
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
        self.call.results(&compact(&results.ours()?))
    }

    fn size_bytes(&self) -> usize {
        self.inner.size()
    }
}
