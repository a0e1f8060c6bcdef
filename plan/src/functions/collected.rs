//! Calls of the executor's aggregates that keep or pick values, and aggregates whose results are worked on further.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, DurationMicrosecondType, Field, Fields};
use lakebed_format::convert::convert;
use lakebed_format::{Result, sort};
use lakebed_query::{self as query, Accumulator, Collect, Groups, Outcome, Pick, Vector};

use crate::logical::{AggregateCall, AggregateFunction, Expr, Named, SortKey};
use crate::types::DURATION;

/// Makes the results of an aggregate from those of another.
pub(super) type Finish = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// A `finish` that changes nothing but the type.
pub(super) fn unchanged() -> Finish {
    Arc::new(|values| Ok(values.clone()))
}

/// Arrays of intervals with only the first of each length.
pub(super) fn distinct_lengths(arrays: &ArrayRef) -> Result<ArrayRef> {
    let (field, offsets, spans, nulls) = arrays.as_list::<i32>().clone().into_parts();
    let lengths = convert(&spans, &DURATION)?;
    let lengths = lengths.as_primitive::<DurationMicrosecondType>();
    let firsts = |ends: &[i32]| {
        let mut seen = HashSet::new();
        let is_new = |&place: &i32| {
            seen.insert(lengths.is_valid(place as usize).then(|| lengths.value(place as usize)))
        };
        Vec::from_iter((ends[0]..ends[1]).filter(is_new))
    };
    let kept = Vec::from_iter(offsets.windows(2).map(firsts));
    let spans = arrow::compute::take(&spans, &Int32Array::from(kept.concat()), None)?;
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(kept.iter().map(Vec::len)),
        spans,
        nulls,
    )?))
}

fn histogram_entries(value: &DataType) -> Fields {
    vec![Field::new("key", value.clone(), false), Field::new("value", DataType::Int64, true)].into()
}

/// The type of maps from values of the type `value` to counts.
pub(super) fn histogram_type(value: &DataType) -> DataType {
    DataType::Map(Arc::new(Field::new_struct("entries", histogram_entries(value), false)), false)
}

/// Arrays of values and counts, as maps.
pub(super) fn as_histograms(arrays: &ArrayRef) -> Result<ArrayRef> {
    let (_, offsets, entries, nulls) = arrays.as_list::<i32>().clone().into_parts();
    let columns = entries.as_struct().columns().to_vec();
    let fields = histogram_entries(columns[0].data_type());
    let field = Arc::new(Field::new_struct("entries", fields.clone(), false));
    Ok(Arc::new(MapArray::try_new(
        field,
        offsets,
        StructArray::try_new(fields, columns, None)?,
        nulls,
        false,
    )?))
}

/// `value` and the keys of `order` as arguments, their types, and that order by the arguments.
fn with_keys(value: &Expr, order: &[SortKey]) -> (Vec<Expr>, Vec<DataType>, Vec<sort::SortKey>) {
    let mut arguments = vec![value.clone()];
    let key = |key: &SortKey| {
        let known = arguments.iter().position(|argument| *argument == key.value);
        arguments.extend(known.is_none().then(|| key.value.clone()));
        sort::SortKey { column: known.unwrap_or(arguments.len() - 1), options: key.options }
    };
    let order = order.iter().map(key).collect();
    let types = arguments.iter().map(|argument| argument.data_type().clone()).collect();
    (arguments, types, order)
}

/// A call of `function` under the name `name`, with `finish` applied to its results, which are then of `data_type`.
pub(super) fn finished(
    name: &str,
    function: Arc<dyn query::AggregateFunction>,
    arguments: Vec<Expr>,
    data_type: DataType,
    finish: Finish,
) -> AggregateCall {
    let name = format!("{name}[{function:?}]").into();
    let implementation = Arc::new(Finished { function, finish, data_type: data_type.clone() });
    AggregateCall::new(AggregateFunction::Other(Named { name, implementation }), arguments, data_type)
}

/// What makes `outcome` of the values of `value` in `order`, and its arguments.
pub(super) fn collected(
    value: &Expr,
    order: &[SortKey],
    keeps_nulls: bool,
    outcome: Outcome,
) -> (Arc<Collect>, Vec<Expr>) {
    let (arguments, types, order) = with_keys(value, order);
    (Arc::new(Collect { types, order, keeps_nulls, outcome }), arguments)
}

/// `first` or `last`.
pub(super) fn picked(value: &Expr, order: &[SortKey], is_last: bool, keeps_nulls: bool) -> AggregateCall {
    let (arguments, types, order) = with_keys(value, order);
    let function = Arc::new(Pick { types, order, is_last, keeps_nulls });
    finished(
        if is_last { "last" } else { "first" },
        function,
        arguments,
        value.data_type().clone(),
        unchanged(),
    )
}

#[derive(Clone)]
struct Finished {
    function: Arc<dyn query::AggregateFunction>,
    finish: Finish,
    data_type: DataType,
}

impl std::fmt::Debug for Finished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.function.fmt(f)
    }
}

impl Finished {
    fn results(&self, values: &ArrayRef) -> Result<ArrayRef> {
        convert(&(self.finish)(values)?, &self.data_type)
    }
}

impl query::AggregateFunction for Finished {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Finishing(self.function.accumulator()?, self.clone())))
    }

    fn keeps_rows(&self) -> bool {
        self.function.keeps_rows()
    }

    fn slide(&self, arguments: &[Vector], frames: &[Range<usize>]) -> Result<Option<ArrayRef>> {
        self.function.slide(arguments, frames)?.map(|values| self.results(&values)).transpose()
    }
}

struct Finishing(Box<dyn Accumulator>, Finished);

impl Accumulator for Finishing {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.0.update(arguments, groups)
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.0.merge(states, groups)
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        self.0.state(groups)
    }

    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.1.results(&self.0.finish(groups)?)
    }

    fn size_bytes(&self) -> usize {
        self.0.size_bytes()
    }
}
