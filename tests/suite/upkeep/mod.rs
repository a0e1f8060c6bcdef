//! Compaction, expiry, retention and checks.

mod checks;
mod compaction;
mod expiry;
mod kills;
mod property;
mod retention;

/// Properties under which a VACUUM takes all that it can, and every write has files.
const KEEPS_NOTHING: &str = "'data_retention_days' = 0, 'vacuum.grace' = 0, 'max_inline_size' = 0";
