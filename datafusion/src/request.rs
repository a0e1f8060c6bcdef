//! What DataFusion asks of a table.

use lakebed_table::{Field, Filter};

/// What DataFusion asks of a scan.
pub(crate) struct Request {
    pub fields: Vec<Field>,
    pub filters: Vec<Filter>,
    pub limit: Option<usize>,
    pub partitions: usize,
}
