//! GROUP BY: the aggregates, and what their states must do. [`group_by`] is the operator.

mod collect;
mod count;
mod direct;
mod distinct;
mod extreme;
mod group_by;
mod grouper;
mod interner;
mod keys;
mod lists;
mod moments;
mod pick;
mod ranges;
mod ranked;
mod regression;
mod slots;
mod sum;
mod table;
mod tally;

use std::cell::OnceCell;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::Result;

use crate::expr::Expr;
use crate::vector::Vector;
pub use collect::{Collect, Outcome};
pub(crate) use direct::DirectIndex;
use group_by::GroupBy;
pub(crate) use grouper::Grouper;
pub use moments::Statistic;
pub use pick::Pick;
pub use ranked::Quantile;
pub(crate) use ranked::slide;
pub use regression::{Pairs, Regression};

/// With at most this many groups, a batch is summed up on the stack first.
const FEW_GROUPS: usize = 256;

/// An aggregate function besides the four of [`Function`].
pub trait AggregateFunction: Debug + Send + Sync {
    /// A state with no groups.
    fn accumulator(&self) -> Result<Box<dyn Accumulator>>;
    /// Whether its state grows with its rows, so that merging states saves nothing.
    fn keeps_rows(&self) -> bool {
        false
    }
    /// Its result for each of `frames`, whose ends mostly move forward, if it has a quicker way than through states.
    fn slide(&self, _arguments: &[Vector], _frames: &[Range<usize>]) -> Result<Option<ArrayRef>> {
        Ok(None)
    }
}

/// The state of one aggregate, for all groups of a table.
pub trait Accumulator: Send {
    /// Takes in rows.
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()>;
    /// Takes in rows of another accumulator's [`state`](Self::state).
    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()>;
    /// What it knows of each of `groups` groups.
    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>>;
    /// The result for each of `groups` groups.
    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef>;
    /// The memory that it holds.
    fn size_bytes(&self) -> usize;
    /// Of a DISTINCT aggregate: takes out the groups and the arguments that it has seen together.
    fn take_distinct(&mut self) -> Result<Vec<Vector>> {
        Ok(Vec::new())
    }
}

/// The group of each row of a batch.
pub struct Groups<'a> {
    /// One for each row.
    pub ids: &'a [u32],
    /// The number of groups in the table, which bounds the ids.
    pub count: usize,
    /// Whether every group that is new since the last batch has a row here.
    is_complete: bool,
    sizes: OnceCell<Vec<i64>>,
}

impl<'a> Groups<'a> {
    pub(crate) fn new(ids: &'a [u32], count: usize, is_complete: bool) -> Self {
        Self { ids, count, is_complete, sizes: OnceCell::new() }
    }

    /// The rows of each group, if there are few groups. All aggregates share the count.
    fn sizes(&self) -> Option<&[i64]> {
        let count_rows = || {
            if self.count == 1 {
                vec![self.ids.len() as i64]
            } else {
                sum::by_few_groups(self, std::iter::repeat([1; 4]), &[1; 3])
            }
        };
        (self.count <= FEW_GROUPS).then(|| &self.sizes.get_or_init(count_rows)[..])
    }
}

/// What an [`Aggregate`] computes.
#[derive(Clone, Debug)]
pub enum Function {
    /// The rows in which no argument is NULL.
    Count,
    /// An exact sum of integers or decimals, or a sum of doubles.
    Sum,
    /// The least value, of any type.
    Min,
    /// The greatest value, of any type.
    Max,
    /// Another function.
    Other(Arc<dyn AggregateFunction>),
}

/// One column that GROUP BY computes.
#[derive(Clone, Debug)]
pub struct Aggregate {
    /// The function.
    pub function: Function,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    /// The type of the result.
    pub data_type: DataType,
    /// Whether equal arguments count once in a group.
    pub is_distinct: bool,
    /// The rows that count, if not all.
    pub filter: Option<Expr>,
}

impl Aggregate {
    /// Over all rows.
    pub fn new(function: Function, arguments: Vec<Expr>, data_type: DataType) -> Self {
        Self { function, arguments, data_type, is_distinct: false, filter: None }
    }

    pub(crate) fn accumulator(&self, input: &[DataType]) -> Result<Box<dyn Accumulator>> {
        if self.is_distinct { Ok(Box::new(distinct::Distinct::new(self, input)?)) } else { self.plain() }
    }

    /// Whether its state grows with its rows.
    pub(crate) fn keeps_rows(&self) -> bool {
        self.is_distinct || matches!(&self.function, Function::Other(function) if function.keeps_rows())
    }

    /// The accumulator without DISTINCT.
    pub(crate) fn plain(&self) -> Result<Box<dyn Accumulator>> {
        Ok(match &self.function {
            Function::Count => Box::<count::Count>::default(),
            Function::Sum => sum::accumulator(&self.data_type),
            Function::Min => extreme::accumulator(&self.data_type, std::cmp::Ordering::Less)?,
            Function::Max => extreme::accumulator(&self.data_type, std::cmp::Ordering::Greater)?,
            Function::Other(function) => function.accumulator()?,
        })
    }
}
