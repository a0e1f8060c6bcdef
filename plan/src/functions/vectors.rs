//! Distances and products of vectors. A NULL element makes the result NULL.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use lakebed_format::{Error, Result};

use super::{Entry, Functions};
use crate::logical::{Expr, Operand, Routine};
use crate::types::{element_of, list_of};

pub(super) const FUNCTIONS: &[Entry] =
    &[(&["array_distance", "cosine_distance", "cosine_similarity", "inner_product"], measure)];

fn measure(_: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let is_vector = |argument: &Expr| {
        let data_type = argument.data_type();
        data_type.is_null()
            || element_of(data_type).is_some_and(|element| element.is_numeric() || element.is_null())
    };
    if arguments.len() != 2 || !arguments.iter().all(is_vector) {
        return Ok(None);
    }
    let compute: fn(&[f64], &[f64]) -> Option<f64> = match name {
        "array_distance" => |a, b| Some(length(a.iter().zip(b).map(|(a, b)| a - b))),
        "cosine_distance" => |a, b| Some(1.0 - cosine(a, b)?),
        "cosine_similarity" => cosine,
        _ => |a, b| Some(a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)),
    };
    let own_name = name.to_owned();
    let routine = Routine::of_operands(name, move |operands, rows| {
        let [a, b] = [&operands[0], &operands[1]].map(Vectors::of);
        let result = |row: usize| match a.at(row).zip(b.at(row)) {
            Some(((a, _), (b, _))) if a.len() != b.len() => Err(Error::invalid(format!(
                "{own_name} needs vectors of one length, not of {} and {}",
                a.len(),
                b.len()
            ))),
            Some(((a, true), (b, true))) => Ok(compute(a, b)),
            _ => Ok(None),
        };
        Ok(Arc::new((0..rows).map(result).collect::<Result<Float64Array>>()?))
    });
    let vectors = arguments.iter().map(|argument| argument.clone().cast(&list_of(&DataType::Float64)));
    Ok(Some(Expr::routine(routine, vectors.collect(), DataType::Float64)))
}

struct Vectors<'a> {
    lists: &'a ListArray,
    elements: &'a Float64Array,
    is_constant: bool,
}

impl<'a> Vectors<'a> {
    fn of(operand: &'a Operand) -> Self {
        let (Operand::Constant(lists) | Operand::Values(lists)) = operand;
        let lists = lists.as_list::<i32>();
        let is_constant = matches!(operand, Operand::Constant(_));
        Self { lists, elements: lists.values().as_primitive::<Float64Type>(), is_constant }
    }

    /// The elements of a row that is not NULL, and whether all of them have values.
    fn at(&self, row: usize) -> Option<(&'a [f64], bool)> {
        let row = if self.is_constant { 0 } else { row };
        let span = self.lists.value_offsets()[row] as usize..self.lists.value_offsets()[row + 1] as usize;
        let is_whole =
            self.elements.null_count() == 0 || span.clone().all(|place| self.elements.is_valid(place));
        self.lists.is_valid(row).then(|| (&self.elements.values()[span], is_whole))
    }
}

/// Whether a sum of squares, and a product of two such sums, neither overflows nor loses digits to underflow.
fn is_in_range(squares: f64) -> bool {
    (1e-140..1e140).contains(&squares)
}

/// What to divide `elements` by, so that their squares stay in range.
fn scale(elements: impl Iterator<Item = f64>) -> f64 {
    Some(elements.map(f64::abs).fold(0.0, f64::max))
        .filter(|greatest| greatest.is_finite() && *greatest > 0.0)
        .unwrap_or(1.0)
}

fn length(elements: impl Iterator<Item = f64> + Clone) -> f64 {
    let squares = elements.clone().fold(0.0, |sum, element| sum + element * element);
    if is_in_range(squares) {
        return squares.sqrt();
    }
    let scale = scale(elements.clone());
    elements.fold(0.0, |sum, element| sum + (element / scale).powi(2)).sqrt() * scale
}

/// A vector of zeros has no direction.
fn cosine(a: &[f64], b: &[f64]) -> Option<f64> {
    let add =
        |[product, left, right]: [f64; 3], (a, b): (f64, f64)| [product + a * b, left + a * a, right + b * b];
    let pairs = a.iter().copied().zip(b.iter().copied());
    let mut sums = pairs.clone().fold([0.0; 3], add);
    if !is_in_range(sums[1]) || !is_in_range(sums[2]) {
        let scales = [a, b].map(|vector| scale(vector.iter().copied()));
        sums = pairs.map(|(a, b)| (a / scales[0], b / scales[1])).fold([0.0; 3], add);
    }
    let [product, left, right] = sums;
    (left != 0.0 && right != 0.0).then(|| (product / (left * right).sqrt()).clamp(-1.0, 1.0))
}
