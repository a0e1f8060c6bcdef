//! Foresees the size of the results of the functions that can give much more than they take.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType, TimeUnit};
use lakebed_format::memory::{array_bytes, value_bytes};

use crate::logical::Operand;

/// What a short string takes as an element of an array, and as the value that it is made from.
const ELEMENT_BYTES: f64 = 48.0;
/// The widest field of a format, and the shortest way to write one.
const FORMAT_GROWTH: f64 = 1000.0 / 5.0;
/// A JSON text is parsed by itself, so what a shorter one takes meanwhile is of no account.
const LONG_JSON_BYTES: u32 = 64 << 10;
const DAY_MICROS: f64 = 86_400e6;

/// A number for each row, or one for all.
struct Numbers(Vec<f64>);

impl Numbers {
    fn at(&self, row: usize) -> f64 {
        self.0.get(row).or(self.0.first()).copied().unwrap_or_default()
    }
}

fn array_of(operand: &Operand) -> &ArrayRef {
    let (Operand::Constant(array) | Operand::Values(array)) = operand;
    array
}

/// The values of numbers, and the microseconds of times and intervals. A month counts as the shortest.
fn numbers(array: &ArrayRef) -> Numbers {
    if let Some(spans) = array.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let micros = |span: arrow::datatypes::IntervalMonthDayNano| {
            (f64::from(span.months) * 28.0 + f64::from(span.days)) * DAY_MICROS
                + span.nanoseconds as f64 / 1000.0
        };
        return Numbers(spans.iter().map(|span| span.map_or(f64::NAN, micros)).collect());
    }
    let unit = match array.data_type() {
        DataType::Date32 => DAY_MICROS,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 0.001,
        _ => 1.0,
    };
    let doubles = cast(array, &DataType::Int64).and_then(|integers| cast(&integers, &DataType::Float64));
    let each = |doubles: ArrayRef| {
        doubles.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN) * unit).collect()
    };
    Numbers(doubles.map(each).unwrap_or_default())
}

/// The bytes of texts, and the elements of arrays.
fn lengths(array: &ArrayRef) -> Numbers {
    Numbers(match array.data_type() {
        DataType::Utf8View => array.as_string_view().lengths().map(f64::from).collect(),
        DataType::List(_) => array.as_list::<i32>().offsets().lengths().map(|length| length as f64).collect(),
        _ => sizes(array).0,
    })
}

fn sizes(array: &ArrayRef) -> Numbers {
    Numbers(value_bytes(array).into_iter().map(|bytes| bytes as f64).collect())
}

/// How often the second argument occurs in the first, in each row.
fn occurrences(operands: &[Operand], rows: usize) -> Option<Numbers> {
    let [texts, parts] = [0, 1].map(|position| array_of(&operands[position]).as_string_view_opt());
    let (texts, parts) = (texts?, parts?);
    let count = |row: usize| {
        let (text, part) = (texts.value(row % texts.len()), parts.value(row % parts.len()));
        if part.is_empty() { text.len() + 1 } else { text.matches(part).count() }
    };
    Some(Numbers((0..rows).map(|row| count(row) as f64).collect()))
}

/// What the parts of the long ones among some JSON texts take once they are parsed.
fn parsed_bytes(texts: &ArrayRef) -> f64 {
    let Some(texts) =
        texts.as_string_view_opt().filter(|texts| texts.lengths().any(|length| length > LONG_JSON_BYTES))
    else {
        return 0.0;
    };
    texts.bytes_iter().flatten().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() as f64
        * ELEMENT_BYTES
}

/// What the names and the parts of nested values take as they are written as JSON.
fn rendered_bytes(values: &ArrayRef) -> f64 {
    let of_parts = |offsets: &[i32], parts: &dyn Array| {
        let parts = parts.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
        parts.len() as f64 * ELEMENT_BYTES / 2.0 + rendered_bytes(&parts)
    };
    match values.data_type() {
        DataType::List(_) => of_parts(values.as_list::<i32>().offsets(), values.as_list::<i32>().values()),
        DataType::Map(..) => of_parts(values.as_map().offsets(), values.as_map().entries()),
        DataType::Struct(fields) => {
            let names: f64 = fields.iter().map(|field| field.name().len() as f64 + ELEMENT_BYTES / 2.0).sum();
            names * values.len() as f64 + values.as_struct().columns().iter().map(rendered_bytes).sum::<f64>()
        }
        _ => 0.0,
    }
}

/// About the most that `rows` results of the function `name` take beyond the size of its arguments that are not constant.
pub(super) fn growth_bytes(name: &str, operands: &[Operand], rows: usize) -> usize {
    let measure = |position: usize, how: fn(&ArrayRef) -> Numbers| {
        operands.get(position).map_or(Numbers(vec![1.0]), |operand| how(array_of(operand)))
    };
    // NaN, which stands for NULL, counts as 0.
    let total = |each: &dyn Fn(usize) -> f64| (0..rows).map(|row| each(row).max(0.0)).sum::<f64>();
    let product = |a: Numbers, b: Numbers| total(&|row| a.at(row) * b.at(row));
    let constant = |value: f64| Numbers(vec![value]);
    let grown = match name.split('[').next().unwrap_or_default() {
        "repeat" => product(measure(0, lengths), measure(1, numbers)),
        "lpad" | "rpad" => {
            let (counts, padding) = (measure(1, numbers), measure(2, lengths));
            total(&|row| counts.at(row) * padding.at(row).min(4.0))
        }
        "array_repeat" => product(measure(0, sizes), measure(1, numbers)),
        "array_resize" => {
            let (counts, filler) = (measure(1, numbers), measure(2, sizes));
            total(&|row| counts.at(row) * filler.at(row).max(16.0))
        }
        "range" | "generate_series" | "sequence" => {
            let (first, step) = (measure(0, numbers), measure(2, numbers));
            let (start, end) =
                if operands.len() == 1 { (constant(0.0), first) } else { (first, measure(1, numbers)) };
            total(&|row| {
                Some(8.0 * (end.at(row) - start.at(row)) / step.at(row))
                    .filter(|bytes| bytes.is_finite())
                    .unwrap_or(0.0)
            })
        }
        "replace" => match product(measure(0, lengths), measure(2, lengths)) {
            // Counting costs as much as replacing, so it is done only where the bound is high.
            bound if bound > (16 << 20) as f64 => {
                occurrences(operands, rows).map_or(bound, |counts| product(counts, measure(2, lengths)))
            }
            _ => 0.0,
        },
        "regexp_replace" => {
            let (texts, replacements) = (measure(0, lengths), measure(2, lengths));
            total(&|row| texts.at(row) * replacements.at(row) / 2.0)
        }
        "array_to_string" => {
            let (sizes, separators, for_nulls) =
                (measure(0, sizes), measure(1, lengths), measure(2, lengths));
            total(&|row| sizes.at(row) / 4.0 * (separators.at(row) + for_nulls.at(row)))
        }
        "array_replace_all" | "array_replace_n" => product(measure(0, lengths), measure(2, sizes)),
        "string_to_array"
        | "split"
        | "regexp_split_to_array"
        | "regexp_extract_all"
        | "regexp_match_all"
        | "json_elements"
        | "json_values" => product(measure(0, lengths), constant(ELEMENT_BYTES / 4.0)),
        "from_json" | "json_set" | "json_insert" | "json_replace" | "json_remove" | "json_concat"
        | "json_contains" | "json_exists" | "json_merge_patch" | "json_strip_nulls" | "object_insert" => {
            operands.iter().map(|operand| parsed_bytes(array_of(operand))).sum()
        }
        "to_json" | "json_array" | "json_object" | "object_construct" => {
            operands.iter().map(|operand| rendered_bytes(array_of(operand))).sum()
        }
        "format" | "printf" => product(measure(0, lengths), constant(FORMAT_GROWTH)),
        "concat_ws" => product(measure(0, lengths), constant(operands.len() as f64)),
        _ => 0.0,
    };
    let constants = operands.iter().filter_map(|operand| {
        if let Operand::Constant(value) = operand { Some(array_bytes(value)) } else { None }
    });
    (grown as usize).saturating_add(constants.sum::<usize>().saturating_mul(rows))
}
