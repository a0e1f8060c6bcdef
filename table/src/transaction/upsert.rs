//! Writes by key. Each lot of changes is looked up in the index, the rows that it replaces are
//! deleted, and the rows that win are appended. So its cost follows the lot, and readers never merge.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{Field as ArrowField, Int64Type, Schema as ArrowSchema};
use lakebed_format::convert::Conformer;
use lakebed_format::key::{Keys, Target};
use lakebed_format::memory::{columns_bytes, compact};
use lakebed_format::spill::slices_up_to;
use lakebed_format::{BATCH_ROWS, Datum, Error, Field, FieldId, Result, Schema, lineage};

use super::{NewRows, Transaction};
use crate::constraints::refused_identity;
use crate::index::{Hit, rows_hit};
use crate::rows::Addresses;
use crate::writer::Purpose;
use crate::{IntoBatch, Name, Table, TableWriter};

/// Changes are resolved in lots of at most this much, and of a sixteenth of the memory limit.
const MAX_LOT_BYTES: usize = 128 << 20;
/// A change's key, its place in the order, and its hit.
const BYTES_PER_CHANGE: usize = 128;

/// Changes in order, with the same columns.
struct Lot {
    fields: Vec<Field>,
    batches: Vec<Vec<ArrayRef>>,
    is_delete: Vec<bool>,
    bytes: usize,
}

/// What the changes of a lot come to. Changes are named by their places in it.
#[derive(Default)]
struct Outcome<'a> {
    /// Rows and tombstones that go.
    replaced: Vec<&'a Hit>,
    /// Each with the row that it continues.
    upserts: Vec<(u32, Option<&'a Hit>)>,
    /// Each with the row that it deletes.
    deletes: Vec<(u32, Option<&'a Hit>)>,
}

/// Some columns of the rows that keys have now.
struct Found {
    addresses: Vec<u64>,
    columns: Vec<ArrayRef>,
}

impl Found {
    fn read<'a>(table: &Table, hits: impl IntoIterator<Item = &'a Hit>, fields: &[Field]) -> Result<Self> {
        let rows = rows_hit(hits.into_iter().filter(|_| !fields.is_empty()));
        Ok(Self { addresses: rows.addresses().collect(), columns: table.read_all(&rows, fields)? })
    }

    fn place(&self, hit: &Hit) -> usize {
        self.addresses.partition_point(|&address| address < hit.address())
    }

    fn value(&self, column: usize, hit: &Hit) -> Option<Datum> {
        Datum::from_array(&self.columns[column], self.place(hit))
    }
}

impl Transaction {
    /// Inserts rows, each in place of any with its primary key, and returns the number given. Of
    /// several with one key the last wins, or with a `sequence_column` the last of the greatest.
    ///
    /// Columns are matched as by a [`TableWriter`](crate::TableWriter), but those that a batch leaves
    /// out keep their values where the key has a row.
    pub fn upsert(
        &mut self,
        name: impl Into<Name>,
        batches: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<u64> {
        self.upsert_keeping(&self.table(name)?, batches.into_iter().map(IntoBatch::into_batch), &[])
    }

    /// Deletes the rows with these primary keys, and returns their number. The batches have the key's
    /// columns. If they have the `sequence_column` too, a delete wins or loses as an upsert would.
    pub fn delete_keys(
        &mut self,
        name: impl Into<Name>,
        keys: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<u64> {
        self.delete_keys_from(&self.table(name)?, keys.into_iter().map(IntoBatch::into_batch))
    }

    pub(crate) fn delete_keys_from(
        &mut self,
        table: &Table,
        keys: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<u64> {
        let change = |keys: RecordBatch| {
            table.check_keys_are_exact(&keys).map(|()| (vec![true; keys.num_rows()], keys))
        };
        self.change_by_key("DELETE", table, keys.map(|keys| change(keys?)), &[]).map(|(_, deleted)| deleted)
    }

    /// Applies changes in order: a row is an [upsert](Self::upsert), or where `is_delete` is true a
    /// [delete of its key](Self::delete_keys).
    pub fn apply_changes(
        &mut self,
        name: impl Into<Name>,
        changes: RecordBatch,
        is_delete: &BooleanArray,
    ) -> Result<()> {
        if is_delete.len() != changes.num_rows() || is_delete.null_count() > 0 {
            return Err(Error::invalid("is_delete needs true or false for each of the changes"));
        }
        self.change_by_key(
            "UPSERT",
            &self.table(name)?,
            [Ok((is_delete.values().iter().collect(), changes))],
            &[],
        )
        .map(drop)
    }

    pub(crate) fn upsert_keeping(
        &mut self,
        table: &Table,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        kept: &[FieldId],
    ) -> Result<u64> {
        let changes = batches.map(|batch| batch.map(|batch| (vec![false; batch.num_rows()], batch)));
        self.change_by_key("UPSERT", table, changes, kept).map(|(given, _)| given)
    }

    /// Returns the numbers of rows that were given and that were deleted for good.
    fn change_by_key(
        &mut self,
        operation: &str,
        table: &Table,
        changes: impl IntoIterator<Item = Result<(Vec<bool>, RecordBatch)>>,
        kept: &[FieldId],
    ) -> Result<(u64, u64)> {
        let _span = tracing::debug_span!("change_by_key", table = table.object().name, operation).entered();
        table.key_fields()?;
        let max_bytes = (self.base.lake.resources.memory.limit_bytes() / 16).min(MAX_LOT_BYTES);
        self.atomically(|transaction| {
            let (mut lot, mut counts) = (None::<Lot>, (0, 0));
            let mut apply = |lot: Option<Lot>| {
                let (given, deleted) = lot
                    .map(|lot| transaction.apply_lot(operation, table, lot, kept))
                    .transpose()?
                    .unwrap_or_default();
                counts = (counts.0 + given, counts.1 + deleted);
                Ok::<_, Error>(())
            };
            for change in changes {
                let (is_delete, batch) = change?;
                let within = |error: Error| error.within(format!("table {}", table.object().name));
                let fields = given_fields(table, &batch, kept, is_delete.contains(&false)).map_err(within)?;
                let (conformer, mut is_delete) =
                    (Conformer::new(&Schema::of(fields.clone())), is_delete.into_iter());
                for slice in
                    slices_up_to(&batch, (max_bytes / 4 / BYTES_PER_CHANGE).max(BATCH_ROWS), max_bytes / 4)
                {
                    apply(lot.take_if(|lot| lot.bytes > max_bytes || lot.fields != fields))?;
                    let columns: Vec<ArrayRef> =
                        conformer.conform(&slice).map_err(within)?.columns().iter().map(compact).collect();
                    let lot = lot.get_or_insert_with(|| Lot {
                        fields: fields.clone(),
                        batches: Vec::new(),
                        is_delete: Vec::new(),
                        bytes: 0,
                    });
                    lot.bytes += columns_bytes(&columns) + BYTES_PER_CHANGE * slice.num_rows();
                    lot.is_delete.extend(is_delete.by_ref().take(slice.num_rows()));
                    lot.batches.push(columns);
                }
            }
            apply(lot).map(|()| counts)
        })
    }

    fn apply_lot(
        &mut self,
        operation: &str,
        table: &Table,
        lot: Lot,
        kept: &[FieldId],
    ) -> Result<(u64, u64)> {
        let (table, Lot { fields, batches, is_delete, .. }) = (&table.within(&self.current)?, lot);
        let joined =
            |column: usize| concat(&batches.iter().map(|batch| batch[column].as_ref()).collect::<Vec<_>>());
        let columns = (0..fields.len()).map(joined).collect::<Result<Vec<_>, _>>()?;
        drop(batches);
        let given = |field: &Field| {
            fields.iter().position(|given| given.id == field.id).map(|position| &columns[position])
        };
        let (key, mut keys) = (table.key_fields()?, Keys::default());
        let key_columns: Vec<ArrayRef> = key.iter().filter_map(given).cloned().collect();
        keys.extend(&key, &key_columns)
            .map_err(|error| error.within(format!("table {}", table.object().name)))?;
        let order = keys.order();
        let groups: Vec<&[u32]> =
            order.chunk_by(|&a, &b| keys.get(a as usize) == keys.get(b as usize)).collect();
        let hits = table.find(&groups.iter().map(|group| keys.get(group[0] as usize)).collect::<Vec<_>>())?;
        let hits = self.free_expired_keys(operation, table, hits)?;

        let sequence = table.settings.sequence.as_ref();
        let ranking: Vec<Field> = sequence
            .into_iter()
            .flat_map(|field| [field.clone(), lineage::field(lineage::DELETED_AT)])
            .collect();
        let found = Found::read(table, &hits, &ranking)?;
        let ranks = sequence.map(|field| Ranks {
            given: given(field),
            found: &found,
            horizon: table.tombstone_horizon(),
        });
        let Outcome { replaced, upserts, deletes } = resolve(&groups, &is_delete, &hits, ranks.as_ref());
        let deleted = replaced
            .iter()
            .filter(|hit| hit.is_row() && is_delete[groups[hit.key][groups[hit.key].len() - 1] as usize])
            .count();
        self.remove_set(operation, table, &rows_hit(replaced))?;

        if let (Some(ranks), false) = (&ranks, deletes.is_empty()) {
            let changes: UInt32Array = deletes.iter().map(|(change, _)| *change).collect();
            let mut columns = key_columns
                .iter()
                .map(|column| take(column, &changes, None))
                .collect::<Result<Vec<_>, _>>()?;
            columns.push(match ranks.given {
                Some(given) => take(given, &changes, None)?,
                None => take(
                    &found.columns[0],
                    &deletes
                        .iter()
                        .map(|(_, row)| row.map(|row| found.place(row) as u32))
                        .collect::<UInt32Array>(),
                    None,
                )?,
            });
            self.add_rows(
                operation,
                self.write_tombstones(table, [Ok(columns)].into_iter())?,
                NewRows::Matched,
            )?;
        }
        // Rows are stored in the order in which they came.
        let by_key: Vec<u32> = upserts.iter().map(|(change, _)| *change).collect();
        let mut by_change = vec![None; is_delete.len()];
        upserts.iter().for_each(|upsert| by_change[upsert.0 as usize] = Some(*upsert));
        let upserts: Vec<_> = by_change.into_iter().flatten().collect();
        for field in fields.iter().filter(|field| field.is_always_identity()) {
            // As a part of the key, its numbers may find rows, but not make any.
            let finds_rows =
                key.iter().any(|part| part.id == field.id) && upserts.iter().all(|(_, row)| row.is_some());
            if !finds_rows
                && given(field)
                    .is_some_and(|column| upserts.iter().any(|(change, _)| column.is_valid(*change as usize)))
            {
                return Err(refused_identity(field).within(format!("table {}", table.object().name)));
            }
        }
        let is_left_out = |field: &Field| given(field).is_none() || kept.contains(&field.id);
        let is_kept = |field: &&Field| is_left_out(field) && !field.is_computed();
        let kept: Vec<Field> = table.schema().fields().iter().filter(is_kept).cloned().collect();
        let old = Found::read(table, upserts.iter().filter_map(|(_, row)| *row), &kept)?;
        let changes = (upserts.len() < is_delete.len())
            .then(|| upserts.iter().map(|(change, _)| *change).collect::<UInt32Array>());
        let column = |field: &Field| {
            let new = given(field).map(|column| {
                changes.as_ref().map_or_else(|| Ok(column.clone()), |changes| take(column, changes, None))
            });
            match kept.iter().position(|kept| kept.id == field.id) {
                Some(position) => continued(field, new.transpose()?, &old, position, &upserts),
                None => Ok(new
                    .transpose()?
                    .unwrap_or_else(|| new_null_array(&field.data_type.to_arrow(), upserts.len()))),
            }
        };
        let columns = table.schema().fields().iter().map(column).collect::<Result<Vec<_>>>();
        self.write_upserts(
            operation,
            table,
            columns.map_err(|error| error.within(format!("table {}", table.object().name)))?,
            &upserts,
            &keys,
            &by_key,
        )?;
        Ok((is_delete.len() as u64, deleted as u64))
    }

    /// Takes the expired rows among `hits` out of the table, and returns the other hits.
    fn free_expired_keys(&mut self, operation: &str, table: &Table, mut hits: Vec<Hit>) -> Result<Vec<Hit>> {
        if table.settings.ttl.is_some() {
            let expired = table.take_expired(&mut rows_hit(&hits))?;
            let addresses: Addresses = expired.addresses().collect();
            hits.retain(|hit| !addresses.contains(hit.address()));
            self.remove_set(operation, table, &expired)?;
        }
        Ok(hits)
    }

    /// `by_key` has the changes of `upserts` in the order of their `keys`.
    fn write_upserts(
        &mut self,
        operation: &str,
        table: &Table,
        mut columns: Vec<ArrayRef>,
        upserts: &[(u32, Option<&Hit>)],
        keys: &Keys,
        by_key: &[u32],
    ) -> Result<()> {
        let ids: Int64Array = upserts.iter().map(|(_, row)| row.map(|row| row.row_id as i64)).collect();
        let ids = Some(self.kept_ids(table, &(Arc::new(ids) as ArrayRef))?)
            .filter(|ids| ids.null_count() < ids.len());
        let purpose = self.purpose(if ids.is_some() { &[lineage::ROW_ID] } else { &[] });
        let writer = TableWriter::new(table, Purpose { keeps_identities: true, ..purpose })?;
        let (stored, mut positions) =
            (ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>().clone()), vec![0; keys.count()]);
        upserts.iter().zip(0..).for_each(|((change, _), position)| positions[*change as usize] = position);
        let entries = by_key.iter().map(|&change| {
            let position: u32 = positions[change as usize];
            let id = stored
                .as_ref()
                .filter(|ids| ids.is_valid(position as usize))
                .map(|ids| ids.value(position as usize));
            (keys.get(change as usize), Target { file: 0, position, row_id: id.map(|id| id as u64) })
        });
        let names = table
            .schema()
            .fields()
            .iter()
            .map(|field| field.name.clone())
            .chain([lineage::field(lineage::ROW_ID).name]);
        columns.extend(ids);
        let fields: Vec<_> = names
            .zip(&columns)
            .map(|(name, column)| ArrowField::new(name, column.data_type().clone(), true))
            .collect();
        let batch = RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), columns)?;
        self.add_rows(operation, writer.finish_with(&batch, entries)?, NewRows::Matched)
    }
}

/// The table's columns that `batch` has, with NULL allowed: only the rows that are written need values.
fn given_fields(
    table: &Table,
    batch: &RecordBatch,
    kept: &[FieldId],
    has_upserts: bool,
) -> Result<Vec<Field>> {
    let ids = batch
        .schema_ref()
        .fields()
        .iter()
        .map(|given| Ok(table.schema().field(given.name())?.id))
        .collect::<Result<Vec<_>>>()?;
    let is_missing = |field: &&Field| !ids.contains(&field.id) || kept.contains(&field.id);
    if let Some(field) = table.key_fields()?.iter().find(is_missing) {
        return Err(Error::invalid(format!(
            "column {} is missing, and is part of the primary key",
            field.name
        )));
    }
    if let Some(field) = table.settings.sequence.iter().filter(|_| has_upserts).find(is_missing) {
        return Err(Error::invalid(format!("column {} is missing, and is the sequence_column", field.name)));
    }
    let mut fields: Vec<Field> =
        table.schema().fields().iter().filter(|field| ids.contains(&field.id)).cloned().collect();
    fields.iter_mut().for_each(|field| (field.nullable, field.refuses_new_nulls) = (true, false));
    Ok(fields)
}

/// A column that has the old value where an upsert continues a row, and else `new` or the default.
fn continued(
    field: &Field,
    new: Option<ArrayRef>,
    old: &Found,
    column: usize,
    upserts: &[(u32, Option<&Hit>)],
) -> Result<ArrayRef> {
    if new.is_none()
        && field.default.is_some()
        && field.write_default.is_none()
        && upserts.iter().any(|(_, row)| row.is_none())
    {
        return Err(Error::invalid(format!(
            "column {}: it is missing, and only SQL computes its DEFAULT",
            field.name
        )));
    }
    let step = usize::from(new.is_some());
    let new = new
        .map_or_else(|| Datum::repeated(field.write_default.as_ref(), &field.data_type.to_arrow(), 1), Ok)?;
    let source = |(place, (_, row)): (usize, &(u32, Option<&Hit>))| {
        row.map_or((0, step * place), |row| (1, old.place(row)))
    };
    Ok(interleave(
        &[&new, &old.columns[column]],
        &upserts.iter().enumerate().map(source).collect::<Vec<_>>(),
    )?)
}

/// The values of the sequence column. NULL is the least.
struct Ranks<'a> {
    /// None if the changes are deletes that always win.
    given: Option<&'a ArrayRef>,
    /// The sequence column, and when a tombstone was written.
    found: &'a Found,
    horizon: i64,
}

impl Ranks<'_> {
    /// What a change must reach to win. A tombstone counts where there is no row, until it expires.
    fn standing(&self, hits: &[Hit]) -> Option<Datum> {
        let has_row = hits.iter().any(Hit::is_row);
        let counts = |hit: &&Hit| {
            if has_row {
                hit.is_row()
            } else {
                self.found.value(1, hit) > Some(Datum::Int(self.horizon.into()))
            }
        };
        hits.iter().filter(counts).filter_map(|hit| self.found.value(0, hit)).max()
    }
}

/// Plays the changes of each key in order. `hits` are in the order of `groups`.
fn resolve<'a>(
    groups: &[&[u32]],
    is_delete: &[bool],
    mut hits: &'a [Hit],
    ranks: Option<&Ranks<'_>>,
) -> Outcome<'a> {
    let mut outcome = Outcome::default();
    for (key, changes) in groups.iter().enumerate() {
        let own;
        (own, hits) = hits.split_at(hits.iter().take_while(|hit| hit.key == key).count());
        // Where an unchecked key has several rows, the greatest or else the newest is continued.
        let row = own
            .iter()
            .filter(|hit| hit.is_row())
            .max_by_key(|hit| ranks.and_then(|ranks| ranks.found.value(0, hit)));
        let (mut standing, mut winner, mut continued) =
            (ranks.and_then(|ranks| ranks.standing(own)), None, row);
        for &change in *changes {
            if let Some(given) = ranks.and_then(|ranks| ranks.given) {
                let rank = Datum::from_array(given, change as usize);
                if rank < standing {
                    continue;
                }
                standing = rank;
            }
            (winner, continued) = (Some(change), continued.filter(|_| !is_delete[change as usize]));
        }
        let has_rank = ranks.is_some_and(|ranks| ranks.given.is_some());
        match winner {
            Some(change) if !is_delete[change as usize] => outcome.upserts.push((change, continued)),
            Some(change) if row.is_some() || has_rank => outcome.deletes.push((change, row)),
            _ => continue,
        }
        outcome.replaced.extend(own);
    }
    outcome
}
