//! How rows get into a table. Statements, pipes and derived tables share it.

pub(crate) mod defaults;
pub(crate) mod files;
pub(crate) mod rows;
