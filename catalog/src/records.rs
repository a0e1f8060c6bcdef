//! The rows in which jobs and usage are recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_compute::{JobRecord, Usage};
use lakebed_format::Result;
use lakebed_syntax::may_have_secret;
use lakebed_table::Snapshot;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::DEFAULT_NAME;

use crate::access::{AllAttributes, Entities, EntityId, Securable};
use crate::nested::NestedTable;
use crate::report::Report;

pub(crate) const JOBS: NestedTable =
    NestedTable { name: "jobs", time_column: "start_time", retention: "30 days" };
pub(crate) const USAGE: NestedTable =
    NestedTable { name: "usage", time_column: "time", retention: "400 days" };

fn name_of(entities: &Entities, id: &str) -> Option<String> {
    entities.get(&EntityId::of(id)).map(|entity| entity.name.clone())
}

/// `entities` has the names of the workspaces.
pub(crate) fn job_rows(jobs: &[JobRecord], entities: &Entities, zone: &Arc<str>) -> Result<RecordBatch> {
    let shown =
        |text: &str| if may_have_secret(text) { "(a statement with a secret)" } else { text }.to_owned();
    Report::of(jobs)
        .text("job_id", |job| job.id.clone())
        .text("status", |job| job.status.word().to_owned())
        .text("vcluster", |job| job.cluster_name.to_string())
        .text("user_name", |job| job.submitter.user_name.as_deref().map(str::to_owned))
        .text("workspace", |job| name_of(entities, &job.submitter.workspace_id))
        .instant("start_time", zone, |job| job.start_micros)
        .double("queued_seconds", |job| job.queued.as_micros() as f64 / 1e6)
        .double("running_seconds", |job| job.running.as_micros() as f64 / 1e6)
        .number("row_count", |job| job.rows)
        .text("statement", |job| shown(&job.text))
        .text("error", |job| job.error.clone())
        .text("user_id", |job| job.submitter.user_id.to_string())
        .finish()
}

/// Whose usage a row is. Each part that is not known is empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Consumer {
    /// It is empty for storage.
    pub cluster: String,
    pub workspace: String,
    pub user_name: String,
    pub user_id: String,
}

/// What somebody has used in some time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub cru_seconds: f64,
    pub stored_bytes: u64,
}

pub(crate) fn usage_rows(usage: &[(Consumer, Amount)], now_micros: i64) -> Result<RecordBatch> {
    Report::of(usage)
        .instant("time", &"UTC".into(), |_| now_micros)
        .text("vcluster", |(consumer, _)| consumer.cluster.clone())
        .text("workspace", |(consumer, _)| consumer.workspace.clone())
        .text("user_name", |(consumer, _)| consumer.user_name.clone())
        .text("user_id", |(consumer, _)| consumer.user_id.clone())
        .double("cru_seconds", |(_, amount)| amount.cru_seconds)
        .number("stored_bytes", |(_, amount)| amount.stored_bytes)
        .finish()
}

pub(crate) fn of_compute(usage: Usage, entities: &Entities) -> (Consumer, Amount) {
    let submitter = usage.submitter.unwrap_or_default();
    let consumer = Consumer {
        cluster: usage.cluster_name.to_string(),
        workspace: name_of(entities, &submitter.workspace_id).unwrap_or_default(),
        user_name: submitter.user_name.as_deref().unwrap_or_default().to_owned(),
        user_id: submitter.user_id.to_string(),
    };
    (consumer, Amount { cru_seconds: usage.cru_seconds, stored_bytes: 0 })
}

/// The bytes of the current files of all tables, by their owners and by the workspaces whose homes they are in.
pub(crate) fn of_storage(
    snapshot: &Snapshot,
    entities: &Entities,
    attributes: &AllAttributes,
) -> Result<Vec<(Consumer, Amount)>> {
    let (log, mut stored) = (snapshot.log(), BTreeMap::<Consumer, Amount>::new());
    for table in log.objects().filter(|object| object.as_table().is_some()) {
        let owner =
            attributes.0.get(&Securable::Object(table.id)).and_then(|attributes| attributes.owner.as_ref());
        let home = log.catalog_of(table.id).and_then(|catalog| entities.workspace_of(catalog.id));
        let workspace = home.or(owner.map(|owner| &owner.workspace)).and_then(|id| name_of(entities, &id.0));
        let consumer = Consumer {
            cluster: String::new(),
            workspace: workspace.unwrap_or_else(|| DEFAULT_NAME.to_owned()),
            user_name: owner
                .and_then(|owner| name_of(entities, &owner.holder.0))
                .or(table.owner.clone())
                .unwrap_or_default(),
            user_id: owner.map(|owner| owner.holder.0.to_string()).unwrap_or_default(),
        };
        stored.entry(consumer).or_default().stored_bytes += log.table(table.id)?.totals()?.bytes;
    }
    Ok(stored.into_iter().filter(|(_, amount)| amount.stored_bytes > 0).collect())
}
