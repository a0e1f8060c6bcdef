//! Deletes what `data_lifecycle` and `ttl.column` say has had its time, in an ordinary commit.

use lakebed_format::Result;
use lakebed_table::Table;
use lakebed_table::engine::{EngineLake, EngineTable, EngineTransaction};
use lakebed_txlog::Touch;

use crate::{Report, begin, persevere};

pub(crate) fn expire(table: &Table) -> Result<Report> {
    if table.settings().lifecycle_micros.is_none() && table.settings().ttl.is_none() {
        return Ok(Report::default());
    }
    persevere(|_| {
        let (mut transaction, table) = begin(table)?;
        let (now_micros, mut rows_expired) = (table.lake().now_micros(), 0);
        transaction.mark_expiry(&table)?;
        if let Some(since_micros) = table.settings().lifecycle_micros.map(|micros| now_micros - micros) {
            let written = table.view().written()?.into_keys();
            let written =
                written.map(|(spec, partition)| Touch { spec, partition, time_micros: None }).collect();
            let partitions = table.idle_partitions(written, since_micros)?;
            let mut idle = table.view().files(|_, _| !partitions.is_empty())?;
            idle.retain(|entry| {
                table.partition_of(&entry.file).is_ok_and(|partition| partitions.contains(&partition))
            });
            rows_expired += transaction.remove_idle(&table, &idle, since_micros)?;
        }
        rows_expired += transaction.remove_expired(&table)?;
        if rows_expired > 0 {
            transaction.commit()?;
        }
        Ok(Report { rows_expired, ..Report::default() })
    })
}
