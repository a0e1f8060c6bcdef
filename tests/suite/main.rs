//! End-to-end tests of the libraries.

mod api;
mod faults;
mod fixture;
mod history;
mod limits;
mod pruning;
mod scripts;
mod writer;
