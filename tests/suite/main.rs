//! End-to-end tests of the libraries.

mod api;
mod changes;
mod conflicts;
mod constraints;
mod damage;
mod derived;
mod differential;
mod faults;
mod files;
mod fixture;
mod folder;
mod history;
mod iceberg;
mod keys;
mod limits;
mod manual;
mod mistakes;
mod observing;
mod planner;
mod provider;
mod pruning;
mod reference;
mod scripts;
mod tpch;
mod upkeep;
mod writer;
