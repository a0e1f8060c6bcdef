//! A short way to write a function that computes one row at a time, and gives NULL if an argument is NULL.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListBuilder, StringViewArray,
    StringViewBuilder,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int64Type};
use lakebed_format::{Error, ErrorKind, Result};
use regex::Regex;

use crate::logical::{Expr, Routine};
use crate::types::{TEXT, list_of};

/// One pattern may come with several sets of flags.
const MAX_REGEXES: usize = 4;

/// The arguments of one row, none of which is NULL.
pub(crate) struct Row<'a> {
    columns: &'a [ArrayRef],
    row: usize,
    /// The regular expressions that the rows of the batch have used last, the newest first.
    regexes: &'a RefCell<Vec<Rc<Regex>>>,
}

impl<'a> Row<'a> {
    pub fn text(&self, position: usize) -> &'a str {
        self.columns[position].as_string_view().value(self.row)
    }

    pub fn bytes(&self, position: usize) -> &'a [u8] {
        self.columns[position].as_binary_view().value(self.row)
    }

    pub fn integer(&self, position: usize) -> i64 {
        self.columns[position].as_primitive::<Int64Type>().value(self.row)
    }

    pub fn truth(&self, position: usize) -> bool {
        self.columns[position].as_boolean().value(self.row)
    }

    pub fn elements(&self, position: usize) -> ArrayRef {
        self.columns[position].as_list::<i32>().value(self.row)
    }

    pub fn regex(&self, pattern: &str) -> Result<Rc<Regex>> {
        let mut known = self.regexes.borrow_mut();
        if let Some(regex) = known.iter().find(|regex| regex.as_str() == pattern) {
            return Ok(regex.clone());
        }
        let regex = Rc::new(Regex::new(pattern).map_err(|cause| Error::invalid(cause.to_string()))?);
        known.truncate(MAX_REGEXES - 1);
        known.insert(0, regex.clone());
        Ok(regex)
    }
}

/// What such a function can give.
pub(crate) trait Outcome: Sized {
    fn data_type() -> DataType;

    fn array(values: Vec<Option<Self>>) -> ArrayRef;
}

macro_rules! outcome {
    ($value:ty, $array:ty, $data_type:expr) => {
        impl Outcome for $value {
            fn data_type() -> DataType {
                $data_type
            }

            fn array(values: Vec<Option<Self>>) -> ArrayRef {
                Arc::new(<$array>::from_iter(values))
            }
        }
    };
}

outcome!(String, StringViewArray, TEXT);
outcome!(i64, Int64Array, DataType::Int64);
outcome!(f64, Float64Array, DataType::Float64);
outcome!(bool, BooleanArray, DataType::Boolean);

impl Outcome for Vec<String> {
    fn data_type() -> DataType {
        list_of(&TEXT)
    }

    fn array(values: Vec<Option<Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        lists.extend(values.into_iter().map(|texts| Some(texts?.into_iter().map(Some))));
        Arc::new(lists.finish())
    }
}

impl Outcome for Vec<Vec<Option<String>>> {
    fn data_type() -> DataType {
        list_of(&list_of(&TEXT))
    }

    fn array(values: Vec<Option<Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(ListBuilder::new(StringViewBuilder::new()));
        lists.extend(values.into_iter().map(|rows| Some(rows?.into_iter().map(Some))));
        Arc::new(lists.finish())
    }
}

/// A call of `compute` with `arguments` in `types`, or `None` if they differ in number.
pub(crate) fn rowwise<T: Outcome>(
    name: &str,
    arguments: &[Expr],
    types: &[DataType],
    compute: impl Fn(&Row<'_>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Option<Expr> {
    in_order(name, arguments, types, |_| None, compute)
}

/// Like [`rowwise`], where the second argument is a regular expression. A compiled one may take megabytes, so the rows
/// of each are computed together, and only the last few are kept.
pub(super) fn by_pattern<T: Outcome>(
    name: &str,
    arguments: &[Expr],
    types: &[DataType],
    compute: impl Fn(&Row<'_>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Option<Expr> {
    let order = |columns: &[ArrayRef]| {
        let patterns = columns[1].as_string_view();
        let mut rows = Vec::from_iter(0..patterns.len());
        patterns.views().windows(2).any(|views| views[0] != views[1]).then(|| {
            rows.sort_by_key(|&row| patterns.value(row));
            rows
        })
    };
    in_order(name, arguments, types, order, compute)
}

/// `order` may give the order in which to compute the rows.
fn in_order<T: Outcome>(
    name: &str,
    arguments: &[Expr],
    types: &[DataType],
    order: fn(&[ArrayRef]) -> Option<Vec<usize>>,
    compute: impl Fn(&Row<'_>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Option<Expr> {
    let routine = Routine::forgiving(name, move |columns, forgives| {
        let regexes = RefCell::default();
        let nulls =
            columns.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        let each = |row: usize| {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return Ok(None);
            }
            match compute(&Row { columns, row, regexes: &regexes }) {
                Err(error) if forgives && error.kind() == ErrorKind::Invalid => Ok(None),
                outcome => outcome,
            }
        };
        let rows = 0..columns[0].len();
        let Some(order) = order(columns) else { return Ok(T::array(rows.map(each).collect::<Result<_>>()?)) };
        let mut results = Vec::from_iter(rows.map(|_| None));
        order.into_iter().try_for_each(|row| each(row).map(|result| results[row] = result))?;
        Ok(T::array(results))
    });
    let operands = arguments.iter().zip(types).map(|(argument, to)| argument.clone().cast(to)).collect();
    (arguments.len() == types.len()).then(|| Expr::routine(routine, operands, T::data_type()))
}
