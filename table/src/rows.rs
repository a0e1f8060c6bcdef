//! Sets of rows of a table, and reading the columns of just those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use lakebed_format::convert::{native_values, value_text};
use lakebed_format::spill::Batches;
use lakebed_format::{DataFile, Field, FileId, Positions, Predicate, Result, lineage};
use lakebed_query::{Context, Expr, LakeFile, Plan, Scan, ScanColumn, Selection};
use lakebed_txlog::{FileEntry, RowId};

use crate::Table;

/// Addresses of rows, or their ids.
pub type Addresses = roaring::RoaringTreemap;

/// Live rows of a table, by file, in the order of their addresses.
#[derive(Clone, Debug, Default)]
pub struct RowSet(BTreeMap<RowId, (Arc<FileEntry>, Positions)>);

impl RowSet {
    /// The positions in one file, to which more may be added.
    pub fn of_file(&mut self, entry: &Arc<FileEntry>) -> &mut Positions {
        &mut self.0.entry(entry.first_row_id).or_insert_with(|| (entry.clone(), Positions::new())).1
    }

    /// How many rows there are.
    pub fn count(&self) -> u64 {
        self.0.values().map(|(_, positions)| positions.len()).sum()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &(Arc<FileEntry>, Positions)> {
        self.0.values().filter(|(_, positions)| !positions.is_empty())
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = u64> {
        self.files().flat_map(|(entry, positions)| {
            positions.iter().map(|position| entry.first_row_id.0 + u64::from(position))
        })
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.files().for_each(|(entry, positions)| *self.of_file(entry) |= positions);
    }

    /// Takes the rows that both have out of both.
    pub(crate) fn cancel(&mut self, other: &mut Self) {
        for (first, (_, theirs)) in &mut other.0 {
            if let Some((_, ours)) = self.0.get_mut(first) {
                let both = &*theirs & &*ours;
                *ours -= &both;
                *theirs -= &both;
            }
        }
    }

    /// Takes out the row at `address`, and returns its file and position.
    pub(crate) fn take(&mut self, address: u64) -> Option<(&Arc<FileEntry>, u32)> {
        let (first, (entry, positions)) = self.0.range_mut(..=RowId(address)).next_back()?;
        let position = u32::try_from(address - first.0).ok()?;
        positions.remove(position).then_some((entry, position))
    }

    /// Takes out the rows at `addresses`, and returns them.
    pub(crate) fn take_all(&mut self, addresses: &Addresses) -> Self {
        let mut taken = Self::default();
        for (entry, positions) in self.0.values_mut() {
            let found = positions_among(addresses, entry.first_row_id.0, entry.file.rows) & &*positions;
            *positions -= &found;
            *taken.of_file(entry) = found;
        }
        taken
    }

    pub(crate) fn by_id(&self) -> BTreeMap<FileId, Positions> {
        self.files().map(|(entry, positions)| (entry.file.id, positions.clone())).collect()
    }

    pub(crate) fn lake_files(&self) -> Vec<Arc<LakeFile>> {
        self.files().map(|(entry, positions)| lake_file(entry, Selection::Only(positions.clone()))).collect()
    }
}

pub(crate) fn lake_file(entry: &FileEntry, selection: Selection) -> Arc<LakeFile> {
    Arc::new(LakeFile {
        file: entry.file.clone(),
        first_row_id: entry.first_row_id.0,
        changed: entry.changed.0,
        selection,
    })
}

/// Files that are not yet part of their table. They get addresses that no row has, which tells the
/// ids that they store from those that they imply.
pub(crate) fn new_lake_files(files: &[Arc<DataFile>]) -> Vec<Arc<LakeFile>> {
    let mut next = 1 << 62;
    let file = |file: &Arc<DataFile>| {
        let (first_row_id, selection) = (next, Selection::AllBut(Default::default()));
        next += file.rows;
        Arc::new(LakeFile { file: file.clone(), first_row_id, changed: 0, selection })
    };
    files.iter().map(file).collect()
}

pub(crate) fn ids_of<'a>(entries: impl IntoIterator<Item = &'a Arc<FileEntry>>) -> BTreeSet<FileId> {
    entries.into_iter().map(|entry| entry.file.id).collect()
}

/// The values of a column of lineage.
pub(crate) fn numbers(column: &ArrayRef) -> arrow::buffer::ScalarBuffer<u64> {
    native_values(column)
}

/// A scan that returns `fields`, in their Arrow forms, for the rows that `predicate` accepts.
pub(crate) fn scan_of(table: &Table, fields: &[Field], predicate: &Predicate) -> Result<Arc<Scan>> {
    let mut read: Vec<&Field> = Vec::new();
    let tested =
        predicate.fields().into_iter().map(|id| table.schema().field_of(id)).collect::<Result<Vec<_>>>()?;
    for field in fields.iter().chain(tested) {
        read.extend(read.iter().all(|other| other.id != field.id).then_some(field));
    }
    let position = |id| read.iter().position(|field| field.id == id).unwrap_or_default();
    let filter =
        Expr::from_predicate(predicate, &|id| Ok((position(id), read[position(id)].data_type.to_arrow())))?;
    let columns =
        read.iter().map(|&field| ScanColumn { field: field.clone(), data_type: field.data_type.to_arrow() });
    let outputs = fields.iter().map(|field| position(field.id)).collect();
    Ok(Arc::new(Scan::new(columns.collect(), outputs, filter, predicate.clone())))
}

impl Table {
    /// `entries` with the rows that are deleted at this version left out.
    pub(crate) fn lake_files(&self, entries: &[Arc<FileEntry>]) -> Result<Vec<Arc<LakeFile>>> {
        let mut deleted = self.view().deleted(&ids_of(entries))?;
        let file = |entry: &Arc<FileEntry>| {
            lake_file(entry, Selection::AllBut(deleted.remove(&entry.file.id).unwrap_or_default()))
        };
        Ok(entries.iter().map(file).collect())
    }

    pub(crate) fn all_files(&self) -> Result<Vec<Arc<FileEntry>>> {
        self.view().files_at(|_, _| true)
    }

    /// All live rows of `entries`. No file is opened.
    pub(crate) fn rows_of(&self, entries: &[Arc<FileEntry>]) -> Result<RowSet> {
        let (mut rows, mut deleted) = (RowSet::default(), self.view().deleted(&ids_of(entries))?);
        for entry in entries {
            *rows.of_file(entry) =
                deleted.remove(&entry.file.id).unwrap_or_default().survivors(0..entry.file.rows);
        }
        Ok(rows)
    }

    pub(crate) fn rows_at(&self, addresses: &Addresses) -> Result<RowSet> {
        let (mut rows, mut rest) = (RowSet::default(), addresses.iter().peekable());
        for entry in self.view().files_at(|first, last| has_any(addresses, first, last))? {
            let within = std::iter::from_fn(|| rest.next_if(|&address| address <= entry.last_address().0));
            let positions =
                within.filter_map(|address| Some(address.checked_sub(entry.first_row_id.0)? as u32));
            // They ascend.
            let _ = rows.of_file(&entry).append(positions);
        }
        Ok(rows)
    }

    pub(crate) fn row_text(&self, address: u64) -> Result<String> {
        let fields =
            self.key_fields().unwrap_or_else(|_| self.schema().fields().iter().take(3).cloned().collect());
        let values = self.read_all(&self.rows_at(&[address].into())?, &fields)?;
        let text = |(field, value): (&Field, ArrayRef)| format!("{} = {}", field.name, value_text(&value, 0));
        Ok(fields.iter().zip(values).map(text).collect::<Vec<_>>().join(", "))
    }

    /// The live rows of `entries` that have one of `ids`, and that no version after `changed` changed.
    pub(crate) fn rows_with_ids(
        &self,
        entries: &[Arc<FileEntry>],
        ids: &Addresses,
        changed: u64,
    ) -> Result<RowSet> {
        let may_hold = |entry: &&Arc<FileEntry>| {
            let stats = entry.file.stats.get(&lineage::ROW_ID);
            let stored =
                stats.and_then(|stats| stats.lower.as_ref()?.as_int().zip(stats.upper.as_ref()?.as_int()));
            let has_implied = stats.is_none_or(|stats| stats.nulls != Some(0));
            stored.is_some_and(|(first, last)| has_any(ids, first as u64, last as u64))
                || (has_implied && has_any(ids, entry.first_row_id.0, entry.last_address().0))
        };
        let mut files = self.lake_files(&entries.iter().filter(may_hold).cloned().collect::<Vec<_>>())?;
        // In a file that stores no ids, they are the addresses.
        for file in files.iter_mut().filter(|file| !file.file.stats.contains_key(&lineage::ROW_ID)) {
            let mut positions = positions_among(ids, file.first_row_id, file.file.rows);
            if let Selection::AllBut(deleted) = &file.selection {
                positions -= deleted.among(&positions);
            }
            Arc::make_mut(file).selection = Selection::Only(positions);
        }
        let mut addresses = Addresses::new();
        for batch in
            self.read(&files, &[lineage::ROW_ID, lineage::CHANGED, lineage::ADDRESS].map(lineage::field))?
        {
            let batch = batch?;
            let [id, version, address] = [0, 1, 2].map(|column| numbers(batch.column(column)));
            addresses.extend(
                (0..id.len())
                    .filter(|&row| version[row] <= changed && ids.contains(id[row]))
                    .map(|row| address[row]),
            );
        }
        self.rows_at(&addresses)
    }

    /// The `fields` of the selected rows of `files`, in order. The columns have no names.
    pub(crate) fn read(&self, files: &[Arc<LakeFile>], fields: &[Field]) -> Result<Batches<'static>> {
        self.read_where(files, fields, &Predicate::TRUE)
    }

    pub(crate) fn read_where(
        &self,
        files: &[Arc<LakeFile>],
        fields: &[Field],
        predicate: &Predicate,
    ) -> Result<Batches<'static>> {
        let lake = &self.snapshot.lake;
        let context = Context::new(lake.resources.clone());
        self.plan(files, fields, predicate)?.execute(&if lake.is_serial { context.serial() } else { context })
    }

    pub(crate) fn plan(
        &self,
        files: &[Arc<LakeFile>],
        fields: &[Field],
        predicate: &Predicate,
    ) -> Result<Plan> {
        Ok(Plan::scan(scan_of(self, fields, predicate)?, self.splits(files)))
    }

    /// The `fields` of `rows` in one batch.
    pub(crate) fn read_all(&self, rows: &RowSet, fields: &[Field]) -> Result<Vec<ArrayRef>> {
        // Strings are copied out of their pages, of which there may be one for each row.
        let own = |batch: RecordBatch| {
            batch.columns().iter().map(lakebed_format::memory::compact).collect::<Vec<_>>()
        };
        let batches =
            self.read(&rows.lake_files(), fields)?.map(|batch| batch.map(own)).collect::<Result<Vec<_>>>()?;
        let column = |(position, field): (usize, &Field)| match batches.is_empty() {
            true => Ok(arrow::array::new_empty_array(&field.data_type.to_arrow())),
            false => Ok(arrow::compute::concat(
                &batches.iter().map(|batch| batch[position].as_ref()).collect::<Vec<_>>(),
            )?),
        };
        fields.iter().enumerate().map(column).collect()
    }
}

/// Those of `addresses` that are in the file which starts at `first`, as positions in it.
pub(crate) fn positions_among(addresses: &Addresses, first: u64, rows: u64) -> Positions {
    let mut rest = addresses.iter();
    rest.advance_to(first);
    rest.take_while(|address| *address < first + rows).map(|address| (address - first) as u32).collect()
}

fn has_any(addresses: &Addresses, first: u64, last: u64) -> bool {
    let mut rest = addresses.iter();
    rest.advance_to(first);
    rest.next().is_some_and(|address| address <= last)
}
