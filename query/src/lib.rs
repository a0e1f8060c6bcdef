//! Lakebed's executor: SIMD kernels, a Parquet scan that filters as it decodes, and operators that
//! run on a rayon pool. It knows nothing of tables or SQL, serves the other Lakebed crates, and is
//! not a stable API.
//!
//! ```
//! use arrow::array::AsArray;
//! use arrow::datatypes::{DataType, Int64Type};
//! use lakebed_format::Resources;
//! use lakebed_query::{Aggregate, Context, Expr, Function, Plan};
//!
//! let sum = Aggregate::new(Function::Sum, vec![Expr::Column(0)], DataType::Int64);
//! let plan = Plan::range(1, 1, 100).aggregate(Vec::new(), vec![sum]);
//! let batch = plan.execute(&Context::new(Resources::new(2, 1 << 30)?))?.next().unwrap()?;
//! assert_eq!(batch.column(0).as_primitive::<Int64Type>().value(0), 5050);
//! # Ok::<(), lakebed_format::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | [`kernels`] | the inner loops, each with a scalar twin |
//! | `vector`, `expr` | columns in flight, and expressions over them |
//! | `plan`, `pipeline`, `stream`, `context` | what to run, and how workers share it out |
//! | `scan`, `source` | where rows come from |
//! | `project`, `expand`, `aggregate`, `join`, `window`, `sort`, `limit` | the operators |
//! | `subplan`, `buckets`, `cutoff` | how operators spare each other work |
//! | `partitions`, `buffer`, `pieces` | rows that may spill, and batches that may not grow |

mod aggregate;
mod buckets;
mod buffer;
mod context;
mod cutoff;
mod expand;
mod expr;
mod hashing;
mod join;
pub mod kernels;
mod limit;
mod ordering;
mod partitions;
mod pieces;
mod pipeline;
mod plan;
mod project;
mod scan;
mod scatter;
mod sort;
mod source;
mod stream;
mod subplan;
mod vector;
mod window;

pub use aggregate::{
    Accumulator, Aggregate, AggregateFunction, Collect, Function, Groups, Outcome, Pairs, Pick, Quantile,
    Regression, Statistic,
};
pub use context::{Context, Progress};
pub use expr::{Arithmetic, Expr, Scalar, ScalarFunction};
pub use join::{Inequality, Join, Keep};
pub use plan::Plan;
pub use scan::{FileSet, LakeFile, Scan, ScanColumn, ScanMetrics, Selection, Split, TableFile};
pub use subplan::WorkTable;
pub use vector::{Batch, Vector};
pub use window::{
    Bound, Exclusion, ForeignWindowFunction, Layout, NthValue, OverFrames, Tiles, WindowCall, WindowFunction,
};
