//! Tells a reader whose file is gone whether the lake still keeps it.

use bytes::Bytes;
use lakebed_format::read::Keeper;
use lakebed_format::{DataFile, Id, Location};

use crate::{Log, Snapshot, Write};

impl Keeper for Log {
    fn retains(&self, file: &DataFile) -> bool {
        let has_it = |lake: &Snapshot| {
            let keeps = |table| lake.table(table)?.keeps(file, &lake.horizon(Some(table)));
            lake.own_tables().any(|table| keeps(table.id).unwrap_or(false))
        };
        self.latest().is_ok_and(|lake| lake.on_every_branch().iter().any(has_it))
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
        base.all_contents().into_iter().flat_map(|contents| contents.writes()).find_map(find)
    }
}
