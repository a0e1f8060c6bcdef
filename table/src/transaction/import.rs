//! Another engine's Iceberg commit as a write of ours. Nothing that it says of its files is believed.
//!
//! A file joins the table as it is, with checksums beside it, if our writer could have made it. The
//! rows of any other are copied: those that keep an id, or that lie in several partitions or buckets,
//! and all rows of a table that has generated columns or CHECK constraints.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakebed_format::convert::Conformer;
use lakebed_format::key::Keys;
use lakebed_format::read::ParquetFile;
use lakebed_format::store::Put;
use lakebed_format::{
    Checksums, ColumnStats, DataFile, Datum, Error, ErrorKind, Field, FieldId, FileId, Location,
    PartitionValues, Result, Sketch, lineage,
};
use lakebed_iceberg::export::Folder;
use lakebed_iceberg::read::{Difference, NewFile};
use lakebed_query::{LakeFile, Selection};
use lakebed_txlog::{Origin, Write};

use super::{Draft, NewRows, Transaction};
use crate::rows::{Addresses, RowSet, new_lake_files, numbers};
use crate::writer::{Purpose, Staged};
use crate::{Table, TableWriter, WrittenFiles};

impl Transaction {
    pub(crate) fn import(
        &mut self,
        table: &Table,
        difference: Difference,
        origin: Option<Origin>,
    ) -> Result<Vec<String>> {
        let (rows, mut spent) =
            (table.rows_leaving(&difference)?, Vec::from_iter(difference.spent.iter().cloned()));
        let keeps_keys = table.definition().key.is_some() && rows.count() > 0;
        let (staged, mut write, mut copied) =
            (Staged::new(table.lake().store()), Write::new(table.object().id), Vec::new());
        for new in &difference.added {
            let (file, is_first_time) = table.foreign_file(new)?;
            let (tail, deleted) = (Checksums::tail_path(&new.path), difference.deleted.get(&new.path));
            if is_first_time {
                staged.add_path(tail.clone());
            }
            let may_stay = table.check_foreign(&file)?
                && is_first_time
                && !keeps_keys
                && deleted.is_none()
                && !table.computes_values();
            match may_stay.then(|| table.surveyed(&file, &mut write.sketches)).transpose()?.flatten() {
                Some(surveyed) => write.add_files.push(Arc::new(surveyed)),
                None => {
                    let selection = Selection::AllBut(deleted.cloned().unwrap_or_default().into());
                    copied.push(Arc::new(LakeFile { selection, ..(*new_lake_files(&[file])[0]).clone() }));
                    spent.extend([new.path.clone(), tail]);
                }
            }
        }
        let copies = table.copy_with_ids(&copied, &rows)?;
        self.set_operation("ICEBERG COMMIT");
        self.step("", table, Draft { origin, ..Draft::default() })?;
        self.delete_set("", table, &rows)?;
        if rows.count() > 0 && !difference.added.is_empty() {
            self.mark_merge(table)?;
        }
        let staged = Arc::new(staged);
        self.staged.push(staged.clone());
        self.add_rows("", copies, NewRows::Inserted)?;
        self.add_rows(
            "",
            WrittenFiles {
                write,
                branch: table.branch_start(),
                key: None,
                checks: Vec::new(),
                staged: vec![staged.clone()],
            },
            NewRows::Inserted,
        )?;
        // VACUUM will delete a spent file, so its tail must stay to show that it can never join the table.
        staged.keep(|path| spent.iter().any(|other| other == path));
        Ok(spent)
    }
}

impl Table {
    fn rows_leaving(&self, difference: &Difference) -> Result<RowSet> {
        let (folder, is_append) = (
            Folder::new(self.lake().store(), self.object()),
            difference.removed.is_empty() && difference.deleted.is_empty(),
        );
        let live: BTreeMap<_, _> = self
            .view()
            .files(|_, _| !is_append)?
            .into_iter()
            .map(|entry| (folder.path_of_file(&entry.file), entry))
            .collect();
        let entry = |path: &String| {
            live.get(path).ok_or_else(|| {
                Error::new(ErrorKind::Conflict, format!("{path} is no longer a file of the table"))
            })
        };
        let mut rows = self.rows_of(
            &difference.removed.iter().map(|path| entry(path).cloned()).collect::<Result<Vec<_>>>()?,
        )?;
        for (path, positions) in difference
            .deleted
            .iter()
            .filter(|(path, _)| difference.added.iter().all(|new| new.path != **path))
        {
            let entry = entry(path)?;
            let survivors = self
                .view()
                .deleted(&[entry.file.id].into())?
                .remove(&entry.file.id)
                .unwrap_or_default()
                .survivors(0..entry.file.rows);
            *rows.of_file(entry) |= survivors & positions;
        }
        for keys in &difference.deleted_keys {
            rows.extend(&self.rows_with_keys(keys.columns())?);
        }
        Ok(rows)
    }

    /// Gives a file its checksums. If it had them, it has been offered before, and VACUUM may take it.
    fn foreign_file(&self, new: &NewFile) -> Result<(Arc<DataFile>, bool)> {
        if Folder::is_ours(&new.path) || new.rows > u32::MAX.into() {
            return Err(Error::invalid(format!("{} is Lakebed's own file, or has too many rows", new.path)));
        }
        let (store, source) = (self.lake().store(), self.lake().store().open(&new.path)?);
        let (checksums, tail) = Checksums::of_foreign(&*source)?;
        let file = DataFile {
            id: FileId(store.environment().new_id().not_before(self.fence_micros())),
            location: Location::File(new.path.clone()),
            size_bytes: source.size_bytes(),
            rows: new.rows,
            checksums,
            spec: self.definition().current_spec()?.id,
            partition: Vec::new(),
            clustering: None,
            stats: BTreeMap::new(),
        };
        store.make_durable(&new.path)?;
        Ok((Arc::new(file), store.put_if_absent(&Checksums::tail_path(&new.path), &tail)? == Put::Created))
    }

    /// Refuses a file whose rows cannot be told, and says whether its columns are stored as ours are.
    fn check_foreign(&self, file: &DataFile) -> Result<bool> {
        let (parquet, fields) = (ParquetFile::open(&**self.lake().store(), file)?, self.schema().fields());
        let refuse = |why: String| Err(Error::invalid(format!("{}: {why}", file.location)));
        let sources: Vec<_> =
            self.definition().current_spec()?.all_fields().flat_map(|field| &field.sources).collect();
        match fields.iter().find(|field| sources.contains(&&field.id) && parquet.column(field).is_none()) {
            _ if parquet.group_starts().last() != Some(&file.rows) => {
                return refuse(format!("it does not have the {} rows that its manifest says", file.rows));
            }
            _ if fields.iter().all(|field| parquet.column(field).is_none()) => {
                return refuse("it has none of the table's field ids".to_owned());
            }
            Some(field) => return refuse(format!("it lacks the partition column {}", field.name)),
            None => {}
        }
        let is_as_ours = |field: &Field| {
            field.data_type.is_nested() || parquet.column(field).is_none_or(|column| column.leaf.is_some())
        };
        let has_lineage = [lineage::ROW_ID, lineage::CHANGED, lineage::ADDRESS]
            .into_iter()
            .any(|id| parquet.column(&lineage::field(id)).is_some());
        Ok(file.rows > 0
            && !has_lineage
            && fields.iter().all(is_as_ours)
            && parquet.last_field_id() <= self.definition().last_field_id)
    }

    /// `file` with its statistics and its partition, unless it has several.
    pub(super) fn surveyed(
        &self,
        file: &Arc<DataFile>,
        sketches: &mut BTreeMap<FieldId, Sketch>,
    ) -> Result<Option<DataFile>> {
        let (schema, spec, conformer) =
            (self.schema(), self.definition().current_spec()?, Conformer::new(self.schema()));
        let sources = spec
            .all_fields()
            .map(|field| field.sources.iter().map(|id| schema.position_of(*id)).collect())
            .collect::<Result<Vec<Vec<_>>>>()?;
        let (mut stats, mut partition) =
            (vec![ColumnStats::empty(); schema.fields().len()], None::<PartitionValues>);
        for batch in self.read(&new_lake_files(std::slice::from_ref(file)), schema.fields())? {
            let batch = conformer
                .conform(&named(schema.fields(), batch?.into_parts().1)?)
                .map_err(|error| error.within(&file.location))?;
            for row in (0..batch.num_rows()).take_while(|_| !sources.is_empty()) {
                let source = |column: &usize| {
                    (&schema.fields()[*column].data_type, Datum::from_array(batch.column(*column), row))
                };
                let values = spec
                    .all_fields()
                    .zip(&sources)
                    .map(|(field, columns)| field.value(columns.iter().map(source)))
                    .collect();
                if partition.replace(values).is_some_and(|before| Some(before) != partition) {
                    return Ok(None);
                }
            }
            for ((field, column), stats) in schema.fields().iter().zip(batch.columns()).zip(&mut stats) {
                stats.merge(&ColumnStats::of_column(column, sketches.entry(field.id).or_default()));
            }
        }
        let parquet = ParquetFile::open(&**self.lake().store(), file)?;
        let stored = schema.fields().iter().zip(stats).filter(|(field, _)| parquet.column(field).is_some());
        let stats = stored
            .map(|(field, stats)| {
                (field.id, ColumnStats { rows: 0, ..stats.shortened(field.data_type.is_text()) })
            })
            .collect();
        Ok(Some(DataFile { stats, partition: partition.unwrap_or_default(), ..(**file).clone() }))
    }

    /// Each row gets the id of one that is `leaving`, if that has its key or it names that.
    fn copy_with_ids(&self, files: &[Arc<LakeFile>], leaving: &RowSet) -> Result<WrittenFiles> {
        let (id_field, mut free) = (lineage::field(lineage::ROW_ID), Addresses::new());
        for batch in self.read(
            &if files.is_empty() { Vec::new() } else { leaving.lake_files() },
            std::slice::from_ref(&id_field),
        )? {
            free.extend(numbers(batch?.column(0)).iter().copied());
        }
        let fields: Vec<Field> = self.schema().fields().iter().cloned().chain([id_field]).collect();
        let mut writer = TableWriter::new(
            self,
            Purpose { lineage: &[lineage::ROW_ID], keeps_identities: leaving.count() > 0, ..Purpose::BULK },
        )?;
        for batch in self.read(files, &fields)? {
            let mut columns = batch?.into_parts().1;
            let named_ids =
                columns.pop().iter().flat_map(|ids| numbers(ids).to_vec()).map(|id| vec![id]).collect();
            let candidates = if self.definition().key.is_some() && !free.is_empty() {
                self.ids_by_key(&columns)?
            } else {
                named_ids
            };
            let ids = candidates
                .into_iter()
                .map(|ids: Vec<u64>| ids.into_iter().find(|id| free.remove(*id)).map(|id| id as i64));
            columns.push(Arc::new(ids.collect::<Int64Array>()));
            writer.write(&named(&fields, columns)?)?;
        }
        writer.finish()
    }

    /// For each row of the table's `columns`, the ids of the rows that have its key.
    fn ids_by_key(&self, columns: &[ArrayRef]) -> Result<Vec<Vec<u64>>> {
        let (fields, mut keys) = (self.key_fields()?, Keys::default());
        let key = fields
            .iter()
            .map(|field| Ok(columns[self.schema().position_of(field.id)?].clone()))
            .collect::<Result<Vec<_>>>()?;
        keys.extend(&fields, &key)?;
        let sought = crate::index::distinct(&keys);
        let mut ids = vec![Vec::new(); sought.len()];
        self.find(&sought)?.iter().for_each(|hit| ids[hit.key].push(hit.row_id));
        Ok((0..keys.count())
            .map(|row| ids[sought.partition_point(|key| *key < keys.get(row))].clone())
            .collect())
    }
}

/// Nullable throughout, so that it is the table that refuses a NULL.
fn named(fields: &[Field], columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        fields.iter().zip(columns).map(|(field, column)| (&field.name, column, true)),
    )?)
}
