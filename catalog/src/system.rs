//! The read-only catalog `system`, which shows each user what they may see of the lake.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use lakebed_format::{Error, Filter, Result, col, same_name};
use lakebed_syntax::{EntityKind, GrantFilter};
use lakebed_table::Table;

use crate::catalog::Catalog;
use crate::lineage::FlowOf;
use crate::{access, audit, hidden, records};

/// The schema and the name of each of its tables.
pub const SYSTEM_TABLES: [[&str; 2]; 10] = [
    ["access", "audit"],
    ["access", "grants"],
    ["access", "users"],
    ["catalog", "assets"],
    ["catalog", "lineage"],
    ["compute", "jobs"],
    ["compute", "usage"],
    ["tasks", "alerts"],
    ["tasks", "quality"],
    ["tasks", "runs"],
];

/// The rows of one of its tables.
pub enum SystemRows {
    /// They were computed for this statement.
    Batch(RecordBatch),
    /// They are all rows of a table of the nested lake.
    Table(Box<Table>),
    /// They are those of the batch, and then those of a table with the same columns that pass the filter.
    Both(RecordBatch, Box<Table>, Option<Filter>),
}

impl Catalog {
    /// The name under which SHOW CATALOGS lists it. A lake that has no users or grants lists only its own catalogs.
    pub fn listed_system_name(&self) -> Option<&'static str> {
        hidden::holder(&self.snapshot, access::HOLDER)?;
        crate::names::SYSTEM_NAMES.into_iter().find(|name| self.is_system(name))
    }

    /// The filter for the records whose `user_id` is the principal's.
    fn own_records(&self) -> Filter {
        self.principal.iter().fold(col("user_id").starts_with(""), |filter, actor| {
            filter.and(col("user_id").eq(&*actor.rights.holder.0))
        })
    }

    /// The jobs of this process that have not ended, and those of all processes that have.
    fn jobs(&self) -> Result<SystemRows> {
        let services = self.memory.services_if_started();
        let mut live = services.map(|services| services.compute().live_jobs()).unwrap_or_default();
        live.retain(|job| self.is_own_record(&job.submitter.user_id));
        let live = records::job_rows(&live, &*self.entries::<access::Entity>()?, &"UTC".into())?;
        Ok(match self.memory.0.nested.table(self.lake(), &records::JOBS)? {
            Some(table) => {
                SystemRows::Both(live, Box::new(table), (!self.is_unrestricted()).then(|| self.own_records()))
            }
            None => SystemRows::Batch(live),
        })
    }

    /// An administrator of the instance sees the whole audit, and any other user their own events.
    fn audit(&self) -> Result<SystemRows> {
        let Some(table) = audit::table(self.lake(), &self.memory.0.nested)? else {
            return audit::empty().map(SystemRows::Batch);
        };
        if self.is_unrestricted() {
            return Ok(SystemRows::Table(Box::new(table)));
        }
        let batches = table.scan().filter(self.own_records()).read()?;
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
        if known.is_some_and(|[schema, table]| schema == "compute" || table == "audit") {
            self.memory.services_if_started().iter().for_each(|services| services.flush());
        }
        let rows = match known.map(|[_, table]| table) {
            Some("jobs") => return self.jobs(),
            Some(name @ ("alerts" | "quality" | "runs")) => {
                return Ok(match self.job_history(name)? {
                    (first, Some(table)) => SystemRows::Both(first, Box::new(table), None),
                    (all, None) => SystemRows::Batch(all),
                });
            }
            Some("usage") => self.usage(time_zone),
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
