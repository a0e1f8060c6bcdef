//! Foresees the size of the results of the functions that can give much more than they take.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType, TimeUnit};
use lakebed_format::memory::{added_text_bytes, array_bytes, value_bytes};

use crate::logical::Operand;

/// What a short string takes as an element of an array, and as the value that it is made from.
const ELEMENT_BYTES: f64 = 48.0;
/// The widest field of a format, and the shortest way to write one.
const FORMAT_GROWTH: f64 = 1000.0 / 5.0;
const LONG_TEXT_BYTES: u32 = 64 << 10;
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

/// About how many values some JSON texts have.
fn json_parts(texts: &ArrayRef) -> f64 {
    let count = |text: &[u8]| text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    texts.as_string_view_opt().map_or(0, |texts| texts.bytes_iter().map(count).sum()) as f64
}

/// The length of the longest of some texts, if that is long. Each is parsed by itself, so a short one is of no account.
fn longest_bytes(texts: &ArrayRef) -> Option<f64> {
    texts.as_string_view_opt()?.lengths().max().filter(|length| *length > LONG_TEXT_BYTES).map(f64::from)
}

/// How many values without parts a value of the type has, with one element in each array.
fn leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::List(part) | DataType::Map(part, _) => leaves(part.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        _ => 1,
    }
}

/// About the most that `rows` results of the function `name` take beyond the size of its arguments that are not constant.
pub(super) fn growth_bytes(name: &str, operands: &[Operand], rows: usize, result: &DataType) -> usize {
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
        // An empty object takes room for all fields.
        "from_json" if result.is_nested() => {
            json_parts(array_of(&operands[0])) * ELEMENT_BYTES / 2.0 * leaves(result) as f64
        }
        "array_distinct" | "array_frequencies" | "array_union" | "array_intersect" | "array_except"
        | "arrays_zip" => product(measure(0, lengths), constant(ELEMENT_BYTES / 2.0)),
        "from_json" | "json_set" | "json_insert" | "json_replace" | "json_remove" | "json_concat"
        | "json_contains" | "jsonb_contains" | "json_exists" | "json_merge_patch" | "json_strip_nulls"
        | "object_insert" => {
            operands
                .iter()
                .map(array_of)
                .filter(|texts| longest_bytes(texts).is_some())
                .map(json_parts)
                .sum::<f64>()
                * ELEMENT_BYTES
        }
        "to_json" | "json_array" | "json_object" | "object_construct" => {
            operands.iter().map(|operand| added_text_bytes(array_of(operand)) as f64).sum()
        }
        "format" | "printf" => product(measure(0, lengths), constant(FORMAT_GROWTH)),
        "concat_ws" => product(measure(0, lengths), constant(operands.len() as f64)),
        _ => 0.0,
    };
    let pattern = operands.get(1).filter(|_| name.starts_with("regexp"));
    let grown = grown
        + pattern.and_then(|pattern| longest_bytes(array_of(pattern))).unwrap_or_default() * ELEMENT_BYTES;
    let constants = operands.iter().filter_map(|operand| {
        if let Operand::Constant(value) = operand { Some(array_bytes(value)) } else { None }
    });
    (grown as usize).saturating_add(constants.sum::<usize>().saturating_mul(rows))
}
