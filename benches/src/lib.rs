//! What the benchmarks and the tests share.

pub mod kernels;
mod tpch;

pub use tpch::tpch_query;
