//! See the module of this name.
#![no_main]

lakebed_fuzz::fuzz!(source_input);
