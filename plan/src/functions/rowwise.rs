//! A short way to write a function that computes one row at a time, and gives NULL if an argument is NULL.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListBuilder, StringViewArray,
    StringViewBuilder,
};
use arrow::datatypes::{DataType, Int64Type};
use lakebed_format::{Error, Result};
use regex::Regex;

use crate::logical::{Expr, Routine};
use crate::types::{TEXT, list_of};

/// A compiled regular expression may take megabytes.
const MAX_REGEXES: usize = 64;

/// The arguments of one row, none of which is NULL.
pub(super) struct Row<'a> {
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
pub(super) trait Outcome: Sized {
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
pub(super) fn rowwise<T: Outcome>(
    name: &str,
    arguments: &[Expr],
    types: &[DataType],
    compute: impl Fn(&Row<'_>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Option<Expr> {
    let routine = Routine::new(name, move |columns| {
        let regexes = RefCell::default();
        let each = |row: usize| match columns.iter().all(|column| column.is_valid(row)) {
            true => compute(&Row { columns, row, regexes: &regexes }),
            false => Ok(None),
        };
        Ok(T::array((0..columns[0].len()).map(each).collect::<Result<_>>()?))
    });
    let operands = arguments.iter().zip(types).map(|(argument, to)| argument.clone().cast(to)).collect();
    (arguments.len() == types.len()).then(|| Expr::routine(routine, operands, T::data_type()))
}
