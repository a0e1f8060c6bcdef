//! Arrays of evenly spaced numbers or times.

use std::sync::Arc;

use arrow::array::{Int64Array, ListArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, TimeUnit};
use lakebed_format::convert::relabel;
use lakebed_format::{Error, Result};

use super::shifting::{Mover, interval, is_whole_days, parts_of_spans};
use super::{Functions, moment, out_of_range, ticks_of};
use crate::logical::{Expr, Routine};
use crate::types::{TIMESTAMP, TextAmongNumbers, folded, is_interval, list_of};

/// The arrays of one batch have at most so many times between them.
const MAX_TIMES: usize = 50_000_000;

/// `range` leaves out its end. `sequence` multiplies its step, so that a short month does not move the later days.
pub(super) fn series(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    if arguments.iter().all(|argument| argument.data_type().is_numeric() || argument.data_type().is_null()) {
        let name = if name == "range" { name } else { "generate_series" };
        return functions.library(name, arguments.to_vec()).map(Some);
    }
    let [start, end, step] = arguments else { return Ok(None) };
    let step = if is_interval(step.data_type()) { step.clone() } else { interval(step.clone(), None)? };
    let bounds =
        functions.typing.unify(vec![start.clone(), end.clone()], TextAmongNumbers::IsParsed, name)?;
    let data_type = match moment(bounds[0].clone())?.data_type() {
        DataType::Date32 if !is_whole_days(&step) => TIMESTAMP,
        other => other.clone(),
    };
    let mover = Mover::of(&data_type)?;
    let is_date = data_type == DataType::Date32;
    let includes_end = name != "range";
    let multiplies = name == "sequence";
    let to = data_type.clone();
    let routine = Routine::new(name, move |operands| {
        let ticks = |position: usize| match is_date {
            true => ticks_of(&arrow::compute::cast(&operands[position], &DataType::Int64)?),
            false => ticks_of(&operands[position]),
        };
        let mut times = Vec::new();
        let mut lengths = Vec::new();
        let mut nulls = NullBufferBuilder::new(operands[0].len());
        for ((start, end), step) in ticks(0)?.iter().zip(&ticks(1)?).zip(parts_of_spans(&operands[2], 1)?) {
            let known = times.len();
            nulls.append(start.and(end).and(step).is_some());
            if let Some(((start, end), (months, days, nanos))) = start.zip(end).zip(step) {
                let second = mover.moved(start, months, days, nanos).ok_or_else(|| out_of_range(&to))?;
                if second == start {
                    return Err(Error::invalid("the step of a series cannot be 0"));
                }
                let is_within =
                    |time: &i64| time.cmp(&end) == start.cmp(&second) || (includes_end && *time == end);
                let mut next = Some(start);
                while let Some(time) = next.filter(is_within) {
                    if times.len() == MAX_TIMES {
                        return Err(Error::invalid(format!("a series can have at most {MAX_TIMES} times")));
                    }
                    times.push(time);
                    let (from, steps) =
                        if multiplies { (start, (times.len() - known) as i64) } else { (time, 1) };
                    next = mover.moved(from, months * steps, days * steps, nanos * i128::from(steps));
                }
            }
            lengths.push(times.len() - known);
        }
        let times = Int64Array::from(times);
        let times = if is_date {
            relabel(&arrow::compute::cast(&times, &DataType::Int32)?, &to)
        } else {
            relabel(&times, &to)
        }?;
        let element = Arc::new(Field::new_list_field(to.clone(), true));
        Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), times, nulls.finish())?))
    });
    let first_edition = match &data_type {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        date => date.clone(),
    };
    let operands = bounds.into_iter().map(|bound| folded(bound.cast(&data_type))).chain([step]).collect();
    let element = functions.typing.by_edition(first_edition, data_type);
    Ok(Some(Expr::routine(routine, operands, list_of(&element))))
}
