//! The table as an Iceberg table.

use lakebed_format::Result;
use lakebed_iceberg::export::{Settings, check, export};
use lakebed_txlog::ObjectId;

use crate::{Snapshot, Table};

impl Table {
    /// Makes the newest version an Iceberg table over the same files, and returns the URL of its
    /// metadata. Each version since the export before becomes a snapshot.
    ///
    /// With the property `engine` set to `iceberg`, every commit does this.
    pub fn export_iceberg(&self) -> Result<String> {
        let _span = tracing::info_span!("export", table = self.object().name).entered();
        if self.lake().branch.is_some() {
            return Err(lakebed_format::Error::invalid(
                "only the trunk's tables are exported; merge the branch first",
            ));
        }
        self.snapshot.log.check_writable()?;
        self.check_sources_are_unexpired()?;
        self.delete_expired()?;
        self.lake().transact(|transaction| {
            let table = self.within(transaction.snapshot())?;
            check(table.object(), Some(table.view()))?;
            let mut inlined = table.view().inlined_files()?;
            inlined.retain(|entry| !entry.file.is_tombstones());
            if inlined.is_empty() { Ok(()) } else { transaction.rewrite("FLUSH", &table, inlined) }
        })?;
        export(self.lake().log(), self.object().id).map(|export| export.url)
    }
}

impl Snapshot {
    /// Exports a table that a commit has just changed, if that is its setting.
    pub(crate) fn export_if_due(&self, table: ObjectId) -> Result<()> {
        match self
            .log
            .object(table)
            .filter(|object| object.as_table().is_some() && self.lake.branch.is_none())
        {
            Some(object) if Settings::of(&object.properties)?.is_continuous => {
                export(self.lake.log(), table).map(drop)
            }
            _ => Ok(()),
        }
    }
}
