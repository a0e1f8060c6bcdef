//! How rows get into a table. Statements, pipes and derived tables share it.

pub(crate) mod defaults;
pub(crate) mod evolution;
pub(crate) mod files;
pub(crate) mod formulas;
pub(crate) mod rows;
