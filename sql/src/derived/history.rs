//! The record of refreshes, which is in the earlier states of the tables' entries.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lakebed_catalog::{Need, Report};
use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Outcome, Trigger};

/// The refreshes of the derived tables whose definitions the principal may see, the newest first.
pub(crate) fn history(planner: &Planner) -> Result<RecordBatch> {
    let (log, mut refreshes) = (planner.catalog.unguarded().log(), BTreeMap::new());
    let former = log.former_objects()?;
    for state in former.iter().chain(log.objects()) {
        if let (Some(derivation), Some(table)) = (state.derivation(), log.object(state.id))
            && planner.catalog.allows(table, Need::Definition)
        {
            let mut refresh = derivation.refresh.clone();
            if let Outcome::Failed { message, .. } = &mut refresh.outcome {
                *message = planner.catalog.recorded_error(table, message);
            }
            refreshes.insert((refresh.end_micros, state.id), (log.path(table), refresh));
        }
    }
    let word = |word: &str| word.to_owned();
    Report::of(refreshes.into_values().rev())
        .text("name", |(path, _)| path[2].clone())
        .instant("start_time", &planner.time_zone, |(_, refresh)| refresh.start_micros)
        .instant("end_time", &planner.time_zone, |(_, refresh)| refresh.end_micros)
        .text("state", |(_, refresh)| {
            word(if matches!(refresh.outcome, Outcome::Failed { .. }) { "FAILED" } else { "SUCCEEDED" })
        })
        .text("refresh_trigger", |(_, refresh)| match refresh.trigger {
            Trigger::Initial => word("INITIAL"),
            Trigger::Manual => word("MANUAL"),
            Trigger::Scheduled => word("SCHEDULED"),
        })
        .text("refresh_mode", |(_, refresh)| match refresh.outcome {
            Outcome::NoData => Some(word("NO_DATA")),
            Outcome::Incremental => Some(word("INCREMENTAL")),
            Outcome::Full { .. } => Some(word("FULL")),
            Outcome::Failed { .. } => None,
        })
        .text("reason", |(_, refresh)| {
            if let Outcome::Full { reason } = &refresh.outcome { Some(reason.clone()) } else { None }
        })
        .number("rows_inserted", |(_, refresh)| refresh.rows_inserted)
        .number("rows_deleted", |(_, refresh)| refresh.rows_deleted)
        .text("error_message", |(_, refresh)| {
            if let Outcome::Failed { message, .. } = &refresh.outcome { Some(message.clone()) } else { None }
        })
        .text("catalog_name", |(path, _)| path[0].clone())
        .text("schema_name", |(path, _)| path[1].clone())
        .finish()
}
