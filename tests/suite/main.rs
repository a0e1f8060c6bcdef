//! End-to-end tests of the libraries.

mod api;
mod differential;
mod faults;
mod fixture;
mod history;
mod limits;
mod pruning;
mod scripts;
mod tpch;
mod writer;
