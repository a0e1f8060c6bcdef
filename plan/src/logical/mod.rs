//! The logical plan: typed expressions over columns that are known by their ids, and trees of operators.
//!
//! The order of an operator's columns means nothing, and no operator has names. So a rule can move an
//! operator without renumbering or renaming anything above it.

mod column;
mod display;
mod expr;
mod fingerprint;
mod join_keys;
mod operator;
mod plan;
mod query;
mod relation;
mod routine;

pub use column::{Column, ColumnSet};
pub use display::listed;
pub use expr::{Call, Expr, Function, LambdaKind, Literal, Local, is_widening};
pub use fingerprint::{Fingerprint, Fingerprints};
pub use join_keys::{JoinKey, JoinRange};
pub use operator::{
    Aggregate, AggregateCall, AggregateFunction, FrameBound, Join, JoinKind, Operator, Scan, SortKey, Window,
    WindowCall, WindowFunction,
};
pub use plan::Plan;
pub use query::{Definition, DefinitionId, Query};
pub use relation::{Candidates, Relation, RowSource, Source, in_zone, target_columns};
pub use routine::{Named, Operand, Routine};
