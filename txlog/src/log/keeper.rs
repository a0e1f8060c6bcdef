//! Tells a reader whose file is gone whether the lake still keeps it.

use bytes::Bytes;
use lakebed_format::read::Keeper;
use lakebed_format::{DataFile, Id, Location};

use crate::{Log, Write};

impl Keeper for Log {
    fn retains(&self, file: &DataFile) -> bool {
        self.latest().is_ok_and(|lake| {
            let keeps = |table| lake.table(table)?.keeps(file, &lake.horizon(Some(table)));
            lake.all_tables().any(|table| keeps(table.id).unwrap_or(false))
        })
    }

    fn attached(&self, id: Id) -> Option<Bytes> {
        let lake = self.latest().ok()?;
        let find = |write: &Write| {
            let files = write.revive_files.iter().map(|revived| &revived.file).chain(&write.add_files);
            files.filter(|file| file.id.0 == id).find_map(|file| match &file.location {
                Location::Attached(bytes) => Some(bytes.clone()),
                _ => None,
            })
        };
        let base = lake.spare.replay(self.store()).ok()?;
        base.tables.values().flat_map(|contents| contents.writes()).find_map(find)
    }
}
