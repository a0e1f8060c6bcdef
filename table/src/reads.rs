//! What a transaction has read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use lakebed_format::Predicate;
use lakebed_query::{Plan, Scan};
use lakebed_txlog::ObjectId;

/// The rows that one read asked for.
#[derive(Clone)]
pub enum Read {
    /// Those that the predicate accepts.
    Where(Predicate),
    /// Those that pass the filter of the scan. The predicate accepts at least these.
    Scan(Arc<Scan>, Predicate),
    /// Those with the primary keys in these columns.
    Keys(Vec<ArrayRef>),
}

/// The reads of one transaction, which all its snapshots share.
#[derive(Clone, Default)]
pub(crate) struct Reads {
    pub scans: Vec<(ObjectId, Read)>,
    /// Plans through which alone the rows of their scans were used.
    pub joins: Vec<Plan>,
}
