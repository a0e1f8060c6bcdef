//! Copies another program's Parquet file into a table, without encoding its values again.

use std::sync::Arc;

use lakebed_format::read::ParquetFile;
use lakebed_format::{Checksums, DataFile, Field, FileId, Location, Result};
use lakebed_txlog::Write;

use crate::writer::Staged;
use crate::{Table, WrittenFiles};

const COPY_BYTES: u64 = 8 << 20;

impl Table {
    pub(crate) fn copy_of_file(&self, file: &ParquetFile, fields: &[Field]) -> Result<Option<WrittenFiles>> {
        let (own, spec) = (self.schema().fields(), self.definition().current_spec()?);
        let rows = file.group_starts().last().copied().unwrap_or_default();
        // A data file stores the columns that it is partitioned by (DATA-1).
        let is_source = |own: &Field| spec.all_fields().any(|field| field.sources.contains(&own.id));
        let lacks_source =
            fields.iter().zip(own).any(|(field, own)| is_source(own) && file.column(field).is_none());
        if lacks_source || self.computes_values() || !(1..=u32::MAX.into()).contains(&rows) {
            return Ok(None);
        }
        let Some(relabeled) = file.relabeled(fields, own)? else { return Ok(None) };
        let (store, folder) = (self.lake().store(), self.object().folder() + "/data");
        let id = store.environment().new_id().not_before(self.fence_micros());
        let (path, staged) = (format!("{folder}/{id}.parquet"), Staged::new(store));
        staged.add_path(path.clone());
        staged.add_path(Checksums::tail_path(&path));
        let mut upload = store.create(&path)?;
        for start in (0..relabeled.kept_bytes).step_by(COPY_BYTES as usize) {
            self.lake().resources().cancellation.check()?;
            upload.write(&file.source().read(start..relabeled.kept_bytes.min(start + COPY_BYTES))?)?;
        }
        upload.write(&relabeled.ending)?;
        upload.finish()?;
        let copy = store.open(&path)?;
        let (checksums, tail) = Checksums::of_foreign(&*copy)?;
        let mut upload = store.create(&Checksums::tail_path(&path))?;
        upload.write(&tail)?;
        upload.finish()?;
        store.sync_folder(&folder)?;
        let copy = Arc::new(DataFile {
            id: FileId(id),
            location: Location::File(path),
            size_bytes: copy.size_bytes(),
            rows,
            checksums,
            spec: spec.id,
            partition: Vec::new(),
            clustering: None,
            stats: Default::default(),
        });
        let mut write = Write::new(self.object().id);
        let surveyed = self.surveyed(&copy, &mut write.sketches);
        let place = format_args!("the copy of {}", file.name());
        let Some(surveyed) = surveyed.map_err(|error| error.within(place))? else { return Ok(None) };
        write.add_files.push(Arc::new(surveyed));
        Ok(Some(WrittenFiles {
            write,
            branch: self.branch_start(),
            key: None,
            checks: Vec::new(),
            staged: vec![Arc::new(staged)],
        }))
    }
}
