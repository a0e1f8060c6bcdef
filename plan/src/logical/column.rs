//! The identity of a column.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

use arrow::datatypes::DataType;

/// A column of a plan. It equals only its own clones, and columns sort in the order of their creation.
#[derive(Clone, Debug)]
pub struct Column(Arc<Description>);

#[derive(Debug)]
struct Description {
    id: u64,
    data_type: DataType,
    label: Arc<str>,
}

/// A set of columns, in the order of their creation.
pub type ColumnSet = BTreeSet<Column>;

impl Column {
    /// A column that differs from all others. Only EXPLAIN reads the `label`.
    pub fn new(label: &str, data_type: DataType) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, atomic::Ordering::Relaxed);
        Self(Arc::new(Description { id, data_type, label: label.into() }))
    }

    /// A stand-in that is known by `position` alone, so that two plans can be compared.
    pub(super) fn at_position(&self, position: usize) -> Self {
        let id = u64::MAX - position as u64;
        Self(Arc::new(Description { id, data_type: self.0.data_type.clone(), label: self.0.label.clone() }))
    }

    /// A new column with the same type and label.
    pub fn twin(&self) -> Self {
        Self::new(&self.0.label, self.0.data_type.clone())
    }

    /// A new column for the values of `expression`.
    pub fn of(expression: &super::Expr) -> Self {
        Self::new(&expression.label(), expression.data_type().clone())
    }

    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// What EXPLAIN calls it.
    pub fn label(&self) -> &str {
        &self.0.label
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Column {}

impl PartialOrd for Column {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Column {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.id.cmp(&other.0.id)
    }
}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.hash(state);
    }
}
