//! The read-only catalog `system`, which shows each user what they may see of the lake.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use lakebed_format::{Error, Result, col, same_name};
use lakebed_syntax::{EntityKind, GrantFilter};
use lakebed_table::Table;

use crate::catalog::Catalog;
use crate::lineage::FlowOf;
use crate::{access, audit, hidden};

/// The schema and the name of each of its tables.
pub const SYSTEM_TABLES: [[&str; 2]; 5] = [
    ["access", "audit"],
    ["access", "grants"],
    ["access", "users"],
    ["catalog", "assets"],
    ["catalog", "lineage"],
];

/// The rows of one of its tables.
pub enum SystemRows {
    /// They were computed for this statement.
    Batch(RecordBatch),
    /// They are all rows of a table of the nested lake.
    Table(Box<Table>),
}

impl Catalog {
    /// The name under which SHOW CATALOGS lists it. A lake that has no users or grants lists only its own catalogs.
    pub fn listed_system_name(&self) -> Option<&'static str> {
        hidden::holder(&self.snapshot, access::HOLDER)?;
        crate::names::SYSTEM_NAMES.into_iter().find(|name| self.is_system(name))
    }

    /// An administrator of the instance sees the whole audit, and any other user their own events.
    fn audit(&self) -> Result<SystemRows> {
        let Some(table) = audit::table(self.lake(), &self.memory)? else {
            return audit::empty().map(SystemRows::Batch);
        };
        if self.is_unrestricted() {
            return Ok(SystemRows::Table(Box::new(table)));
        }
        let own = self.principal.iter().fold(col("user_id").starts_with(""), |filter, actor| {
            filter.and(col("user_id").eq(&*actor.rights.holder.0))
        });
        let batches = table.scan().filter(own).read()?;
        let schema = batches.schema().clone();
        Ok(SystemRows::Batch(concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?))
    }

    /// The rows of `system.schema.table`.
    pub fn system_table(
        &self,
        schema: &str,
        table: &str,
        time_zone: &Arc<str>,
        flow_of: &FlowOf<'_>,
    ) -> Result<SystemRows> {
        let known =
            SYSTEM_TABLES.into_iter().find(|known| same_name(known[0], schema) && same_name(known[1], table));
        let rows = match known.map(|[_, table]| table) {
            Some("audit") => return self.audit(),
            Some("grants") => self.show_grants(&GrantFilter::Visible, None, time_zone),
            Some("users") => self.show_entities(EntityKind::User, None),
            Some("assets") => self.assets(),
            Some("lineage") => self.all_lineage(flow_of),
            _ => Err(Error::not_found(format!(
                "the catalog system has no table {schema}.{table}; it has {}",
                SYSTEM_TABLES.map(|name| name.join(".")).join(", ")
            ))),
        };
        rows.map(SystemRows::Batch)
    }
}
