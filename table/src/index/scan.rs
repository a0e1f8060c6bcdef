//! The keys of a table from its files, which is what the index must agree with.

use arrow::buffer::ScalarBuffer;
use lakebed_format::key::Keys;
use lakebed_format::{Result, lineage};

use super::Hit;
use crate::Table;
use crate::rows::numbers;

impl Table {
    /// Hands the keys of all rows and tombstones to `visit`, with their addresses and their ids.
    pub(super) fn scan_keys(
        &self,
        mut visit: impl FnMut(&Keys, [ScalarBuffer<u64>; 2]) -> Result<()>,
    ) -> Result<()> {
        let (key, mut keys) = (self.key_fields()?, Keys::default());
        let fields: Vec<_> =
            key.iter().cloned().chain([lineage::ADDRESS, lineage::ROW_ID].map(lineage::field)).collect();
        for batch in self.read(&self.lake_files(&self.all_files()?)?, &fields)? {
            let batch = batch?;
            keys.clear();
            keys.extend(&key, &batch.columns()[..key.len()])?;
            visit(&keys, [0, 1].map(|column| numbers(batch.column(key.len() + column))))?;
        }
        Ok(())
    }

    /// [`find`](Self::find) without the index.
    pub(super) fn find_by_scan(&self, sought: &[&[u8]]) -> Result<Vec<Hit>> {
        let (entries, mut hits) = (self.all_files()?, Vec::new());
        self.scan_keys(|keys, [addresses, ids]| {
            for (row, &address) in addresses.iter().enumerate() {
                let Ok(key) = sought.binary_search(&keys.get(row)) else { continue };
                let entry =
                    entries[entries.partition_point(|entry| entry.first_row_id.0 <= address) - 1].clone();
                hits.push(Hit {
                    key,
                    position: (address - entry.first_row_id.0) as u32,
                    entry,
                    row_id: ids[row],
                });
            }
            Ok(())
        })?;
        hits.sort_by_key(|hit| (hit.key, hit.address()));
        Ok(hits)
    }
}
