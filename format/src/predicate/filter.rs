//! Filters as callers write them.

use std::sync::Arc;

use arrow::array::*;

use crate::Comparison;

/// A condition on the rows of a table, with SQL's rules for NULL. Start one with [`col`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Filter(pub(super) Node);

#[derive(Clone, Debug)]
pub(super) enum Node {
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
    IsNull(String),
    Compare(String, Comparison, Literal),
    In(String, Vec<Literal>),
    StartsWith(String, String),
    Opaque,
}

impl Filter {
    /// Stands for a part of an engine's condition that a filter cannot express. A filter with such
    /// a part still prunes, but is not applied exactly.
    pub fn opaque() -> Self {
        Self(Node::Opaque)
    }

    /// Both hold.
    pub fn and(self, other: Self) -> Self {
        let mut parts = if let Node::And(parts) = self.0 { parts } else { vec![self.0] };
        parts.push(other.0);
        Self(Node::And(parts))
    }

    /// Either holds.
    pub fn or(self, other: Self) -> Self {
        let mut parts = if let Node::Or(parts) = self.0 { parts } else { vec![self.0] };
        parts.push(other.0);
        Self(Node::Or(parts))
    }

    #[doc(hidden)]
    pub fn is_exact(&self) -> bool {
        fn is_exact(node: &Node) -> bool {
            match node {
                Node::And(parts) | Node::Or(parts) => parts.iter().all(is_exact),
                Node::Not(inner) => is_exact(inner),
                other => !matches!(other, Node::Opaque),
            }
        }
        is_exact(&self.0)
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(Box::new(self.0)))
    }
}

/// The column called `name`, as the start of a [`Filter`].
pub fn col(name: impl Into<String>) -> Column {
    Column(name.into())
}

/// A column that a [`Filter`] tests.
#[derive(Clone, Debug)]
pub struct Column(String);

impl Column {
    #[doc(hidden)]
    pub fn compare(self, comparison: Comparison, value: impl Into<Literal>) -> Filter {
        Filter(Node::Compare(self.0, comparison, value.into()))
    }

    /// `column = value`.
    pub fn eq(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::Equal, value)
    }

    /// `column <> value`.
    pub fn not_eq(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::NotEqual, value)
    }

    /// `column < value`.
    pub fn lt(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::Less, value)
    }

    /// `column <= value`.
    pub fn lt_eq(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::LessOrEqual, value)
    }

    /// `column > value`.
    pub fn gt(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::Greater, value)
    }

    /// `column >= value`.
    pub fn gt_eq(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::GreaterOrEqual, value)
    }

    /// `column BETWEEN low AND high`, both included.
    pub fn between(self, low: impl Into<Literal>, high: impl Into<Literal>) -> Filter {
        self.clone().gt_eq(low).and(self.lt_eq(high))
    }

    /// `column IN (values)`.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Literal>>) -> Filter {
        Filter(Node::In(self.0, values.into_iter().map(Into::into).collect()))
    }

    /// `column IS NULL`.
    pub fn is_null(self) -> Filter {
        Filter(Node::IsNull(self.0))
    }

    /// `column IS NOT NULL`.
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }

    /// The text in the column starts with `prefix`.
    pub fn starts_with(self, prefix: impl Into<String>) -> Filter {
        Filter(Node::StartsWith(self.0, prefix.into()))
    }
}

/// A value in a [`Filter`]: a Rust number, boolean, string or byte slice, or any Arrow scalar. `None` is NULL.
///
/// A string converts to the column's type, so `"1994-01-01"` is a date and `"0.05"` a decimal.
/// Numbers compare by their exact values; a float counts as its shortest digits.
#[derive(Clone, Debug)]
pub struct Literal(pub(super) ArrayRef);

impl Literal {
    #[doc(hidden)]
    pub fn into_array(self) -> ArrayRef {
        self.0
    }
}

impl<T: Array + 'static> From<Scalar<T>> for Literal {
    fn from(scalar: Scalar<T>) -> Self {
        Self(make_array(scalar.into_inner().to_data()))
    }
}

impl<T: Into<Literal>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self(new_null_array(&arrow::datatypes::DataType::Null, 1)), Into::into)
    }
}

impl From<&String> for Literal {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

macro_rules! literals {
    ($($native:ty => $array:ty),*) => {$(
        impl From<$native> for Literal {
            fn from(value: $native) -> Self {
                Self(Arc::new(<$array>::from(vec![value])))
            }
        }
    )*};
}

literals!(bool => BooleanArray, f32 => Float32Array, f64 => Float64Array);
literals!(i8 => Int8Array, i16 => Int16Array, i32 => Int32Array, i64 => Int64Array);
literals!(u8 => UInt8Array, u16 => UInt16Array, u32 => UInt32Array, u64 => UInt64Array);
literals!(&str => StringArray, String => StringArray, &[u8] => BinaryArray);
