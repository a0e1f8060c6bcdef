//! Expressions over the columns of a batch. Operands come with the types that they need: finding
//! common types is the planner's job.

mod arithmetic;
mod by_entry;
mod case;
mod compare;
mod element;
pub(crate) mod key_filter;
mod like;
mod logic;
mod predicate;
mod scalar;
mod set;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, convert_or_null};
use lakebed_format::memory::{BATCH_BYTES, MemoryBudget, added_text_bytes};
use lakebed_format::{Comparison, Datum, ErrorKind, Result};

use crate::pieces::{check_batch_bytes, in_pieces};
use crate::vector::{Batch, Vector, widen};
use key_filter::KeyFilter;

pub use arithmetic::Arithmetic;
pub(crate) use arithmetic::as_i64;
pub(crate) use logic::{Conjuncts, narrow_mask};
pub use scalar::Scalar;

/// A function holds its arguments, its result, and a copy of that in another form.
const COPIES_IN_A_CALL: usize = 3;

/// A function that the executor does not know itself.
pub trait ScalarFunction: Debug + Send + Sync {
    /// One result for each of `rows` rows.
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef>;
    /// The type of the results.
    fn data_type(&self) -> DataType;
    /// Whether the same arguments may give another result.
    fn is_volatile(&self) -> bool;
    /// About the most that a call takes beyond the size of its arguments.
    fn growth_bytes(&self, _arguments: &[ArrayRef], _rows: usize) -> usize {
        0
    }
    /// The budget that a call is charged to if it takes more than a batch may.
    fn memory(&self) -> Option<&MemoryBudget> {
        None
    }
}

/// An expression. It fails only for the rows that reach the failing part.
#[derive(Clone, Debug)]
pub enum Expr {
    /// The input's column in this position.
    Column(usize),
    /// The one value of the array.
    Literal(ArrayRef),
    /// Exact arithmetic, with the result's type from [`Arithmetic::result_type`].
    Arithmetic(Arithmetic, Box<[Expr; 2]>, DataType),
    /// A comparison of two values of one type. Make it with [`Expr::compare`].
    Compare(Comparison, Box<[Expr; 2]>),
    /// An integer, an unscaled decimal or a count of time units lies within these bounds.
    Between(Box<Expr>, i128, i128),
    /// The value is in the set. Make it with [`Expr::is_in`].
    In(Box<Expr>, Arc<set::Set>),
    /// The text fits the pattern. Make it with [`Expr::like`].
    Like(Box<Expr>, Arc<like::Pattern>),
    /// The integer may be a key of a join. A filter need not apply this.
    MayJoin(Box<Expr>, Arc<KeyFilter>),
    /// The value of a scalar subquery.
    Scalar(Arc<Scalar>),
    /// SQL's AND. Make it with [`Expr::and`].
    And(Vec<Expr>),
    /// SQL's OR.
    Or(Vec<Expr>),
    /// SQL's NOT.
    Not(Box<Expr>),
    /// `IS NULL`.
    IsNull(Box<Expr>),
    /// The value beside the first true condition, or else the last expression.
    Case(Vec<[Expr; 2]>, Box<Expr>),
    /// A conversion that fails on a value which does not fit.
    Cast(Box<Expr>, DataType),
    /// A conversion that makes NULL of a value which does not fit.
    TryCast(Box<Expr>, DataType),
    /// The element of an array at a BIGINT position, and its type, which is not nested.
    Element(Box<[Expr; 2]>, DataType),
    /// A function of these arguments.
    Call(Arc<dyn ScalarFunction>, Vec<Expr>),
    /// A function of one column that is computed for the entries of its dictionaries. The operators put it in.
    ByEntry(Box<Expr>, Arc<by_entry::ByEntry>),
}

impl Expr {
    /// A comparison; with an integer-like literal, a range.
    pub fn compare(comparison: Comparison, left: Self, right: Self) -> Self {
        let integer = |side: &Self| match side {
            Self::Literal(value) if value.data_type() != &DataType::Boolean => {
                Datum::from_array(value, 0)?.as_int()
            }
            _ => None,
        };
        match (integer(&left), integer(&right)) {
            (_, Some(value)) => Self::compare_integer(comparison, left, value),
            (Some(value), _) => Self::compare_integer(comparison.mirrored(), right, value),
            _ => Self::Compare(comparison, Box::new([left, right])),
        }
    }

    fn compare_integer(comparison: Comparison, input: Self, value: i128) -> Self {
        let input = Box::new(input);
        match comparison {
            Comparison::Equal => Self::Between(input, value, value),
            Comparison::NotEqual => Self::Not(Box::new(Self::Between(input, value, value))),
            Comparison::Less => Self::Between(input, i128::MIN, value.saturating_sub(1)),
            Comparison::LessOrEqual => Self::Between(input, i128::MIN, value),
            Comparison::Greater => Self::Between(input, value.saturating_add(1), i128::MAX),
            Comparison::GreaterOrEqual => Self::Between(input, value, i128::MAX),
        }
    }

    /// `input IN (values)`, for values of a flat type in its [Arrow form](lakebed_format::Type::to_arrow).
    pub fn is_in(input: Self, values: impl IntoIterator<Item = Datum>) -> Self {
        Self::In(Box::new(input), Arc::new(set::Set::new(values)))
    }

    /// `input LIKE pattern`, where the pattern is two or more `parts` with `%` between them.
    pub fn like(input: Self, parts: &[&str]) -> Self {
        Self::Like(Box::new(input), Arc::new(like::Pattern::new(parts)))
    }

    /// A flat conjunction, in which the ranges of one column are one range.
    pub fn and(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat: Vec<Self> = Vec::new();
        for part in parts.into_iter().flat_map(Self::into_conjuncts) {
            let merged = flat.iter_mut().any(|earlier| match (earlier, &part) {
                (Self::Between(a, low, high), Self::Between(b, other_low, other_high))
                    if a.as_column().is_some() && a.as_column() == b.as_column() =>
                {
                    (*low, *high) = ((*low).max(*other_low), (*high).min(*other_high));
                    true
                }
                _ => false,
            });
            flat.extend((!merged).then_some(part));
        }
        <[Self; 1]>::try_from(flat).map_or_else(Self::And, |[only]| only)
    }

    pub(crate) fn into_conjuncts(self) -> Vec<Self> {
        if let Self::And(parts) = self { parts } else { vec![self] }
    }

    pub(crate) fn as_column(&self) -> Option<usize> {
        if let Self::Column(position) = self { Some(*position) } else { None }
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Column(_) | Self::Literal(_) | Self::Scalar(_) => Vec::new(),
            Self::Arithmetic(_, sides, _) | Self::Compare(_, sides) | Self::Element(sides, _) => {
                sides.iter().collect()
            }
            Self::Between(input, ..)
            | Self::In(input, _)
            | Self::Like(input, _)
            | Self::MayJoin(input, _)
            | Self::ByEntry(input, _) => vec![input],
            Self::Not(input) | Self::IsNull(input) | Self::Cast(input, _) | Self::TryCast(input, _) => {
                vec![input]
            }
            Self::And(parts) | Self::Or(parts) | Self::Call(_, parts) => parts.iter().collect(),
            Self::Case(branches, otherwise) => branches.iter().flatten().chain([&**otherwise]).collect(),
        }
    }

    fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Column(_) | Self::Literal(_) | Self::Scalar(_) => Vec::new(),
            Self::Arithmetic(_, sides, _) | Self::Compare(_, sides) | Self::Element(sides, _) => {
                sides.iter_mut().collect()
            }
            Self::Between(input, ..)
            | Self::In(input, _)
            | Self::Like(input, _)
            | Self::MayJoin(input, _)
            | Self::ByEntry(input, _) => vec![input],
            Self::Not(input) | Self::IsNull(input) | Self::Cast(input, _) | Self::TryCast(input, _) => {
                vec![input]
            }
            Self::And(parts) | Self::Or(parts) | Self::Call(_, parts) => parts.iter_mut().collect(),
            Self::Case(branches, otherwise) => {
                branches.iter_mut().flatten().chain([&mut **otherwise]).collect()
            }
        }
    }

    /// The same expression, reading the columns that `moved` gives for its own.
    pub fn with_columns(mut self, moved: &dyn Fn(usize) -> usize) -> Self {
        if let Self::Column(position) = self {
            return Self::Column(moved(position));
        }
        self.children_mut()
            .into_iter()
            .for_each(|child| *child = std::mem::replace(child, Self::Column(0)).with_columns(moved));
        self
    }

    /// The columns that it reads.
    pub(crate) fn columns(&self) -> BTreeSet<usize> {
        let (mut columns, mut waiting) = (BTreeSet::new(), vec![self]);
        while let Some(part) = waiting.pop() {
            columns.extend(part.as_column());
            waiting.extend(part.children());
        }
        columns
    }

    pub(crate) fn is_volatile(&self) -> bool {
        matches!(self, Self::Call(function, _) if function.is_volatile())
            || self.children().into_iter().any(Self::is_volatile)
    }

    /// The type of its values, given those of the input's columns.
    pub fn data_type(&self, input: &[DataType]) -> DataType {
        match self {
            Self::Column(position) => input[*position].clone(),
            Self::Literal(value) => value.data_type().clone(),
            Self::Arithmetic(_, _, data_type)
            | Self::Cast(_, data_type)
            | Self::TryCast(_, data_type)
            | Self::Element(_, data_type) => data_type.clone(),
            Self::Scalar(scalar) => scalar.data_type.clone(),
            Self::Case(_, otherwise) => otherwise.data_type(input),
            Self::Call(function, _) => function.data_type(),
            Self::ByEntry(_, function) => function.data_type.clone(),
            _ => DataType::Boolean,
        }
    }

    /// The budget of the functions that it calls.
    fn memory(&self) -> Option<&MemoryBudget> {
        match self {
            Self::Call(function, _) if let Some(memory) = function.memory() => Some(memory),
            Self::ByEntry(_, function) => function.body.memory(),
            _ => self.children().into_iter().find_map(Self::memory),
        }
    }

    /// Its value for each row of `batch`.
    pub fn evaluate(&self, batch: &Batch) -> Result<Vector> {
        match self.compute(batch) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && batch.rows > 1 => {}
            outcome => return outcome,
        }
        let mut reservation = self.memory().map(|memory| memory.reserve("the values of an expression"));
        let piece = |values: Result<Vector>| {
            let values = values?;
            reservation
                .as_mut()
                .map(|held| held.grow(COPIES_IN_A_CALL * values.expanded_bytes()))
                .transpose()?;
            values.owned()
        };
        Vector::concat(
            &in_pieces(batch.clone(), |piece| self.compute(piece)).map(piece).collect::<Result<Vec<_>>>()?,
        )
    }

    /// Its values as an array, which `memory` must have room for if that is larger than a batch.
    pub fn evaluate_to_array(&self, batch: &Batch, memory: &MemoryBudget) -> Result<ArrayRef> {
        let values = Batch { columns: vec![self.evaluate(batch)?], rows: batch.rows };
        let (bytes, mut reservation) = (values.weight_bytes(), memory.reserve("the values of an expression"));
        if bytes > BATCH_BYTES {
            reservation.resize(bytes.saturating_mul(COPIES_IN_A_CALL))?;
        }
        values.columns[0].array()
    }

    /// Its values for a caller that works [in pieces](in_pieces): it fails if the values on the way are too large.
    pub(crate) fn compute(&self, batch: &Batch) -> Result<Vector> {
        let constant = |value: ArrayRef| {
            let repeated = Vector::Constant(value, batch.rows);
            let is_copied = repeated.values().data_type().is_nested();
            check_batch_bytes(batch.rows, if is_copied { repeated.expanded_bytes() } else { 0 })
                .map(|()| repeated)
        };
        match self {
            Self::Column(position) => Ok(batch.columns[*position].clone()),
            Self::Literal(value) => constant(value.clone()),
            Self::Arithmetic(operator, sides, data_type) => {
                operator.apply(&sides[0].compute(batch)?, &sides[1].compute(batch)?, data_type)
            }
            Self::Compare(comparison, sides) => {
                compare::compare(*comparison, &sides[0].compute(batch)?, &sides[1].compute(batch)?)
            }
            Self::Between(input, low, high) => {
                input.compute(batch)?.map(|values| compare::between(values, *low, *high))
            }
            Self::In(input, set) => input.compute(batch)?.map(|values| set.contains(values)),
            Self::Like(input, pattern) => input.compute(batch)?.map(|text| pattern.matches(text)),
            Self::MayJoin(input, filter) => input.compute(batch)?.map(|keys| filter.contains(keys)),
            Self::Scalar(scalar) if batch.rows == 0 => {
                Ok(Vector::Flat(arrow::array::new_empty_array(&scalar.data_type)))
            }
            Self::Scalar(scalar) => constant(scalar.value()?),
            Self::And(parts) => logic::connect(parts, false, batch),
            Self::Or(parts) => logic::connect(parts, true, batch),
            Self::Not(input) => input.compute(batch)?.map(|truth| {
                Ok(Arc::new(arrow::compute::not(convert(truth, &DataType::Boolean)?.as_boolean())?))
            }),
            Self::IsNull(input) => Ok(is_null(&input.compute(batch)?)),
            Self::Case(branches, otherwise) => case::case(branches, otherwise, batch),
            Self::Cast(input, to) => input.compute(batch)?.map(|values| {
                check_batch_bytes(
                    values.len(),
                    if to.is_string() { added_text_bytes(values) / 2 } else { 0 },
                )?;
                arithmetic::cast_narrow(values, to).map_or_else(|| convert(&widen(values.clone()), to), Ok)
            }),
            Self::TryCast(input, to) => input.compute(batch)?.map(|values| {
                check_batch_bytes(
                    values.len(),
                    if to.is_string() { added_text_bytes(values) / 2 } else { 0 },
                )?;
                convert_or_null(&widen(values.clone()), to)
            }),
            Self::Element(sides, _) => {
                let arrays = match &sides[0] {
                    Self::Literal(array) => Vector::Constant(array.clone(), batch.rows),
                    other => other.compute(batch)?,
                };
                element::element(&arrays, &sides[1].compute(batch)?)
            }
            Self::Call(function, arguments) => call(&**function, arguments, batch),
            Self::ByEntry(input, function) => function.compute(input.compute(batch)?),
        }
    }
}

/// [Evaluates](Expr::evaluate) each of `expressions`.
pub(crate) fn evaluate_all(expressions: &[Expr], batch: &Batch) -> Result<Batch> {
    let columns = expressions.iter().map(|expression| expression.evaluate(batch));
    Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: batch.rows })
}

/// [Computes](Expr::compute) each of `expressions`.
pub(crate) fn compute_all(expressions: &[Expr], batch: &Batch) -> Result<Batch> {
    let (mut columns, mut bytes) = (Vec::with_capacity(expressions.len()), 0);
    let mut reservation = None;
    let computed =
        expressions.iter().filter(|expression| !matches!(expression, Expr::Column(_) | Expr::Literal(_)));
    check_batch_bytes(batch.rows, batch.rows * computed.count() * size_of::<u128>())?;
    for expression in expressions {
        let column = expression.compute(batch)?;
        if let (Vector::Flat(_), None) = (&column, expression.as_column()) {
            bytes += column.expanded_bytes();
            check_batch_bytes(batch.rows, bytes / 2)?;
        }
        if bytes > 2 * BATCH_BYTES {
            reservation = reservation.or_else(|| expression.memory().map(|memory| memory.reserve("one row")));
            reservation.as_mut().map(|held| held.resize(bytes)).transpose()?;
        }
        columns.push(column);
    }
    Ok(Batch { columns, rows: batch.rows })
}

fn is_null(input: &Vector) -> Vector {
    let bits = input.nulls().map_or_else(|| BooleanBuffer::new_unset(input.rows()), |nulls| !nulls.inner());
    Vector::Flat(Arc::new(BooleanArray::new(bits, None)))
}

fn call(function: &dyn ScalarFunction, arguments: &[Expr], batch: &Batch) -> Result<Vector> {
    let arguments = compute_all(arguments, batch)?;
    let given_bytes = arguments.weight_bytes();
    check_batch_bytes(batch.rows, given_bytes)?;
    let call = |arguments: &[ArrayRef], rows: usize| {
        let bytes = given_bytes.saturating_add(function.growth_bytes(arguments, rows));
        check_batch_bytes(rows, bytes / 2)?;
        let mut reservation = function
            .memory()
            .filter(|_| bytes > BATCH_BYTES && rows == 1)
            .map(|memory| memory.reserve("one value"));
        reservation.as_mut().map(|held| held.resize(bytes.saturating_mul(COPIES_IN_A_CALL))).transpose()?;
        function.call(arguments, rows)
    };
    match &arguments.columns[..] {
        [] if batch.rows > 0 && !function.is_volatile() => Ok(Vector::Constant(call(&[], 1)?, batch.rows)),
        [only] if !function.is_volatile() => only.map(|values| call(&[widen(values.clone())], values.len())),
        _ => call(&arguments.arrays()?, batch.rows).map(Vector::Flat),
    }
}
