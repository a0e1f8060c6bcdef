//! What the other Lakebed crates use beyond the API: `use lakebed_table::engine::*` brings all of it. It works
//! with files, addresses and log entries, trusts its caller, and may change in any release.

/// Declares a trait that gives other crates some of a type's private methods, under their own names.
macro_rules! interface {
    ($(#[$doc:meta])* $name:ident for $owner:ty {
        $($(#[$method_doc:meta])* fn $method:ident $(<$generic:ident>)? ($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*
    }) => {
        $(#[$doc])*
        pub trait $name: Sized {
            $($(#[$method_doc])* fn $method $(<$generic>)? ($($argument: $kind),*) $(-> $result)?;)*
        }

        impl $name for $owner {
            $(#[inline] fn $method $(<$generic>)? ($($argument: $kind),*) $(-> $result)? {
                Self::$method($($argument),*)
            })*
        }
    };
}

mod lakes;
mod tables;
mod transactions;

pub use lakebed_txlog::ObjectId;
pub use lakes::{EngineLake, EngineLakeOptions, EngineSnapshot};
pub use tables::{EngineBatches, EngineChanges, EngineScan, EngineScanPlan, EngineTable};
pub use transactions::{EngineAlteration, EngineFiles, EngineTableOptions, EngineTransaction, EngineWriter};

pub use crate::branch::{Comparison, Conflict, MergeStep, ObjectChange, RowChanges, TRUNK};
pub use crate::changes::{CHANGE_COLUMNS, ChangeKind, Feed};
pub use crate::constraints::{Constraints, refused_identity};
pub use crate::lake::{Evaluator, FormulaCompiler, SYSTEM_FOLDER};
pub use crate::name::INFORMATION_SCHEMA;
pub use crate::properties::{
    DEFAULT_GRACE_MICROS, DEFAULT_ORPHAN_MICROS, DEFAULT_RETENTION_MICROS, Settings, parse_bytes,
};
pub use crate::prune::Pruned;
pub use crate::reads::Read;
pub use crate::rewrite::Rewriter;
pub use crate::rows::{Addresses, RowSet};
pub use crate::scan::Compiled;
pub use crate::table::ExpiryClock;
pub use crate::transaction::{NewRows, Partitions, Savepoint};
