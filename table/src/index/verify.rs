//! Holds the index to the rows.

use lakebed_format::key::Cursor;
use lakebed_format::{Error, Result};

use crate::Table;

impl Table {
    pub(crate) fn verify_index(&self) -> Result<()> {
        let Some(is_enforced) = self.definition().key.as_ref().map(|key| key.is_enforced) else {
            return Ok(());
        };
        let (runs, mut rows) = (self.view().runs()?, 0);
        self.scan_keys(|keys, [addresses, ids]| {
            let sought = super::distinct(keys);
            let hits = self.find_in(&runs, &sought)?;
            for row in 0..keys.count() {
                let place = sought.partition_point(|key| *key < keys.get(row));
                let hits = &hits[hits.partition_point(|hit| hit.key < place)
                    ..hits.partition_point(|hit| hit.key <= place)];
                let own = &hits[hits.partition_point(|hit| hit.address() < addresses[row])..];
                let damage = match own.first().filter(|hit| hit.address() == addresses[row]) {
                    None => "the index lacks a row with the key",
                    Some(hit) if hit.row_id != ids[row] => {
                        "the index has another id for the row with the key"
                    }
                    _ if is_enforced && hits.iter().filter(|hit| hit.is_row()).count() > 1 => {
                        "several rows have the key"
                    }
                    _ => continue,
                };
                return Err(Error::corrupt(format!("{damage} {}", self.key_text(keys.get(row)))));
            }
            rows += keys.count() as u64;
            Ok(())
        })?;
        match self.counting_entries()? {
            entries if entries == rows => Ok(()),
            entries => Err(Error::corrupt(format!("the index has {entries} entries for {rows} rows"))),
        }
    }

    fn counting_entries(&self) -> Result<u64> {
        let mut entries = 0;
        for run in self.view().runs()? {
            let run = self.snapshot.lake.cache.open_run(&run)?;
            let (ids, mut cursor) = (run.files().iter().copied().collect(), Cursor::new(&run));
            let (live, deleted) = (self.view().files_by_id(&ids)?, self.view().deleted(&ids)?);
            cursor.seek(&[])?;
            while !cursor.is_done() {
                let target = cursor.target()?;
                let file = &run.files()[target.file as usize];
                entries += u64::from(
                    live.contains_key(file)
                        && deleted.get(file).is_none_or(|deleted| !deleted.contains(target.position)),
                );
                cursor.advance()?;
            }
        }
        Ok(entries)
    }
}
