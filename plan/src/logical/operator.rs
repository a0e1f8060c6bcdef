//! The operators of a logical plan.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use lakebed_query::{self as query, ForeignWindowFunction};

use super::{Column, DefinitionId, Expr, Function, Named, Source};

/// One step of a [`Plan`](super::Plan).
#[derive(Clone, Hash)]
pub enum Operator {
    /// The rows of a relation.
    Scan(Scan),
    /// One row without columns.
    OneRow,
    /// No rows.
    Empty(Vec<Column>),
    /// The rows of a definition. Each of its own columns stands beside the definition's column that it reads.
    Reference(DefinitionId, Vec<(Column, Column)>),
    /// The rows that the last step of a recursion gave.
    WorkTable(DefinitionId, Vec<Column>),
    /// The input's rows with more columns.
    Compute(Vec<(Column, Expr)>),
    /// The input's rows with these columns alone.
    Keep(Vec<Column>),
    /// The input's rows for which all conditions are true.
    Filter(Vec<Expr>),
    /// A join of two inputs. It is a dependent join if the second reads columns of the first.
    Join(Join),
    /// GROUP BY.
    Aggregate(Aggregate),
    /// The input's rows with a column for each window function.
    Window(Window),
    /// The input's rows in order.
    Sort(Vec<SortKey>),
    /// At most `take` rows, after the first `skip`.
    Limit {
        /// The OFFSET.
        skip: usize,
        /// The LIMIT.
        take: Option<usize>,
    },
    /// The rows of all inputs.
    Union {
        /// The columns of the result.
        columns: Vec<Column>,
        /// For each input, its columns that go into those.
        sources: Vec<Vec<Column>>,
    },
    /// Each row of the input once for each of `rows`, with more columns. Over one row, that is VALUES.
    Expand {
        /// The new columns.
        columns: Vec<Column>,
        /// Their values.
        rows: Vec<Vec<Expr>>,
    },
    /// Each row of the input once for each position in its arrays, of which the shorter are padded with NULL.
    Unnest {
        /// The columns of the elements, each beside its array.
        lists: Vec<(Column, Expr)>,
        /// Whether a row with no elements is given once.
        keeps_empty: bool,
    },
    /// The rows of the first input, then those that the second makes of the last ones, until it makes none.
    Recursion {
        /// What its work table is known by.
        id: DefinitionId,
        /// The columns of the result.
        columns: Vec<Column>,
        /// For each input, its columns that go into those.
        sources: Vec<Vec<Column>>,
        /// Whether a row that was given before is dropped.
        is_distinct: bool,
    },
}

/// The reading of a relation.
#[derive(Clone)]
pub struct Scan {
    /// What is read.
    pub source: Arc<Source>,
    /// The columns that are read, each with its position in the source.
    pub columns: Vec<(Column, usize)>,
    /// The conditions that rows must meet.
    pub filter: Vec<Expr>,
    /// The columns that it gives. The others are read for the filter alone.
    pub outputs: Vec<Column>,
    /// The fields of structs that are read by themselves, each as its position among the source's columns and then
    /// within each struct. They count as further columns of the source.
    pub members: Vec<Vec<usize>>,
}

/// A join.
#[derive(Clone, Hash)]
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// What a pair must meet to match. Each equality among them says for itself whether NULL equals NULL.
    pub conditions: Vec<Expr>,
    /// The test of IN or ANY, whose operands are columns. It counts like a condition, except that a row
    /// for which it is unknown and never true is neither matched nor unmatched.
    pub test: Option<Expr>,
}

/// The rows that a join gives. A RIGHT JOIN is a LEFT JOIN with its sides swapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JoinKind {
    /// The pairs that match.
    Inner,
    /// Those, and the unmatched rows of the left side.
    Left,
    /// Those, and the unmatched rows of both sides.
    Full,
    /// The rows of the left side that have a match.
    Semi,
    /// The rows of the left side that have none.
    Anti,
    /// All rows of the left side, with this column to say whether they have a match.
    Mark(Column),
}

/// GROUP BY. Without keys it gives one row, even for no rows.
#[derive(Clone, Hash)]
pub struct Aggregate {
    /// The keys, each beside the column that holds it.
    pub keys: Vec<(Column, Expr)>,
    /// The aggregates, each beside the column that holds its result.
    pub calls: Vec<(Column, AggregateCall)>,
}

/// An aggregate function with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    /// The function.
    pub function: AggregateFunction,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    /// Whether equal arguments count once in a group.
    pub is_distinct: bool,
    /// The rows that count, if not all.
    pub filter: Option<Expr>,
    /// The type of the result.
    pub data_type: DataType,
}

/// What an [`AggregateCall`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    /// The number of rows in which no argument is NULL.
    Count,
    /// The sum, which is exact for exact numbers.
    Sum,
    /// That sum over that count.
    Average,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// Another function.
    Other(Named<dyn query::AggregateFunction>),
}

/// One key of an order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    /// The value that is compared.
    pub value: Expr,
    /// Its direction, and the place of NULL.
    pub options: SortOptions,
}

/// Window functions over the same partitions and the same order.
#[derive(Clone, Hash)]
pub struct Window {
    /// PARTITION BY.
    pub partition: Vec<Expr>,
    /// ORDER BY.
    pub order: Vec<SortKey>,
    /// The functions, each beside the column that holds its result.
    pub calls: Vec<(Column, WindowCall)>,
}

/// A window function with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    /// The function.
    pub function: WindowFunction,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    /// The start and the end of its frame.
    pub frame: [FrameBound; 2],
    /// The type of the result.
    pub data_type: DataType,
}

/// What a [`WindowCall`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    /// `row_number()`.
    RowNumber,
    /// `rank()`.
    Rank,
    /// `dense_rank()`.
    DenseRank,
    /// The first argument of the row so many rows on, or the second argument if there is no such row.
    Shift(i64),
    /// The number of values in the frame that are not NULL.
    Count,
    /// Their sum.
    Sum,
    /// The least of them.
    Min,
    /// The greatest of them.
    Max,
    /// Another aggregate, over frames and over groups. A last argument says whether a row counts.
    Aggregate(Named<dyn ForeignWindowFunction>, Named<dyn query::AggregateFunction>),
    /// Another function.
    Other(Named<dyn ForeignWindowFunction>),
}

/// One end of a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FrameBound {
    /// The end of the partition.
    Unbounded,
    /// So many rows on, or back if negative.
    Rows(i64),
    /// So many groups of equal rows on, or back if negative.
    Peers(i64),
    /// Where the key passes a limit, which is computed for each row in the key's type.
    Value(SortKey, Expr),
}

impl Hash for Scan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { source, columns, filter, outputs, members } = self;
        (source, columns, filter, outputs).hash(state);
        members.iter().for_each(|path| path.hash(state));
    }
}

impl Join {
    /// A join without the test of IN or ANY.
    pub fn new(kind: JoinKind, conditions: Vec<Expr>) -> Self {
        Self { kind, conditions, test: None }
    }
}

impl AggregateCall {
    /// A call over all rows.
    pub fn new(function: AggregateFunction, arguments: Vec<Expr>, data_type: DataType) -> Self {
        Self { function, arguments, is_distinct: false, filter: None, data_type }
    }

    /// `count(*)`.
    pub fn count_rows() -> Self {
        Self::new(AggregateFunction::Count, Vec::new(), DataType::Int64)
    }

    /// The type in which values of `input` are summed for an average, so that the sum cannot overflow in practice.
    pub fn wide_sum_type(input: &DataType) -> DataType {
        match input {
            DataType::Decimal128(_, scale) => DataType::Decimal128(38, *scale),
            _ if input.is_integer() => DataType::Decimal128(38, 0),
            _ => DataType::Float64,
        }
    }

    /// An average of the type `data_type`, from a sum and a count.
    pub fn average(sum: Expr, count: Expr, data_type: &DataType) -> Expr {
        let sum = if data_type.is_decimal() { sum } else { sum.cast(data_type) };
        Expr::call(Function::Arithmetic(query::Arithmetic::Divide), vec![sum, count], data_type.clone())
    }

    /// Its result for a group without rows.
    pub fn of_no_rows(&self) -> lakebed_format::Result<Expr> {
        Ok(match &self.function {
            AggregateFunction::Count => Expr::integer(0),
            AggregateFunction::Other(function) => {
                Expr::Literal(super::Literal(function.implementation.accumulator()?.finish(1)?))
            }
            AggregateFunction::Sum
            | AggregateFunction::Average
            | AggregateFunction::Min
            | AggregateFunction::Max => Expr::null(&self.data_type),
        })
    }

    /// Prepares `calls` for an outer join that pads a missing group with NULL, in the rows where `is_missing` holds.
    /// It returns what must be computed after the join for such a group to count as empty.
    pub fn for_missing_groups(
        calls: &mut [(Column, Self)],
        is_missing: &Expr,
    ) -> lakebed_format::Result<Vec<(Column, Expr)>> {
        let mut results = Vec::new();
        for (column, call) in calls {
            let of_no_rows = call.of_no_rows()?.cast(column.data_type());
            if !of_no_rows.as_literal().is_some_and(super::Literal::is_null) {
                let result = std::mem::replace(column, column.twin());
                results.push((result, Expr::case([(is_missing.clone(), of_no_rows)], Expr::from(&*column))));
            }
        }
        Ok(results)
    }

    /// Its arguments and its filter.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.arguments.iter_mut().chain(&mut self.filter)
    }
}

impl WindowCall {
    /// `row_number()`.
    pub fn row_number() -> Self {
        let frame = [FrameBound::Unbounded, FrameBound::Unbounded];
        Self { function: WindowFunction::RowNumber, arguments: Vec::new(), frame, data_type: DataType::Int64 }
    }
}

impl Window {
    /// All its expressions.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        let mut all: Vec<&mut Expr> = self.partition.iter_mut().collect();
        all.extend(self.order.iter_mut().map(|key| &mut key.value));
        for (_, call) in &mut self.calls {
            all.extend(&mut call.arguments);
            for bound in &mut call.frame {
                if let FrameBound::Value(key, limit) = bound {
                    all.extend([&mut key.value, limit]);
                }
            }
        }
        all
    }
}

fn firsts<T>(pairs: &mut [(Column, T)]) -> impl Iterator<Item = &mut Column> {
    pairs.iter_mut().map(|(column, _)| column)
}

impl Operator {
    /// All its expressions.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Scan(Scan { filter: conditions, .. }) | Self::Filter(conditions) => {
                conditions.iter_mut().collect()
            }
            Self::Compute(values) | Self::Unnest { lists: values, .. } => {
                values.iter_mut().map(|(_, value)| value).collect()
            }
            Self::Join(join) => join.conditions.iter_mut().chain(&mut join.test).collect(),
            Self::Aggregate(Aggregate { keys, calls }) => {
                let arguments = calls.iter_mut().flat_map(|(_, call)| call.expressions_mut());
                keys.iter_mut().map(|(_, key)| key).chain(arguments).collect()
            }
            Self::Window(window) => window.expressions_mut(),
            Self::Sort(keys) => keys.iter_mut().map(|key| &mut key.value).collect(),
            Self::Expand { rows, .. } => rows.iter_mut().flatten().collect(),
            Self::OneRow
            | Self::Empty(_)
            | Self::Reference(..)
            | Self::WorkTable(..)
            | Self::Keep(_)
            | Self::Limit { .. }
            | Self::Union { .. }
            | Self::Recursion { .. } => Vec::new(),
        }
    }

    /// All its expressions.
    pub fn expressions(&self) -> Vec<Expr> {
        self.clone().expressions_mut().into_iter().map(|expression| expression.clone()).collect()
    }

    /// The same operator with what `change` makes of each expression.
    pub fn map_expressions(&self, mut change: impl FnMut(&Expr) -> Expr) -> Self {
        let mut operator = self.clone();
        operator.expressions_mut().into_iter().for_each(|expression| *expression = change(expression));
        operator
    }

    /// The columns that it creates.
    pub fn created_columns_mut(&mut self) -> Vec<&mut Column> {
        match self {
            Self::Scan(scan) => firsts(&mut scan.columns).collect(),
            Self::Reference(_, columns) => firsts(columns).collect(),
            Self::Empty(columns)
            | Self::WorkTable(_, columns)
            | Self::Union { columns, .. }
            | Self::Expand { columns, .. }
            | Self::Recursion { columns, .. } => columns.iter_mut().collect(),
            Self::Compute(values) | Self::Unnest { lists: values, .. } => firsts(values).collect(),
            Self::Join(Join { kind: JoinKind::Mark(mark), .. }) => vec![mark],
            Self::Aggregate(Aggregate { keys, calls }) => firsts(keys).chain(firsts(calls)).collect(),
            Self::Window(window) => firsts(&mut window.calls).collect(),
            Self::OneRow
            | Self::Keep(_)
            | Self::Filter(_)
            | Self::Join(_)
            | Self::Sort(_)
            | Self::Limit { .. } => Vec::new(),
        }
    }

    /// The columns that it creates.
    pub fn created_columns(&self) -> Vec<Column> {
        self.clone().created_columns_mut().into_iter().map(|column| column.clone()).collect()
    }

    /// The same operator with what `rename` gives for each column that it creates or reads.
    pub fn map_columns(&self, rename: &impl Fn(&Column) -> Column) -> Self {
        let mut operator = self.map_expressions(|expression| {
            expression.replace(&mut |part| part.as_column().map(|column| rename(column).into()))
        });
        operator.created_columns_mut().into_iter().for_each(|column| *column = rename(column));
        let listed: Vec<&mut Column> = match &mut operator {
            Self::Scan(Scan { outputs: columns, .. }) | Self::Keep(columns) => columns.iter_mut().collect(),
            Self::Union { sources, .. } | Self::Recursion { sources, .. } => {
                sources.iter_mut().flatten().collect()
            }
            _ => Vec::new(),
        };
        listed.into_iter().for_each(|column| *column = rename(column));
        operator
    }
}
