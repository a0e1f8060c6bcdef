//! The steps of a merge. They are those of any transaction, so keys, constraints and streams need to know nothing of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, interleave};
use lakebed_format::key::Keys;
use lakebed_format::{Error, Field, Result, Schema, lineage};
use lakebed_txlog::{Action, BranchAction, Kind, Object, Write};

use super::revive::difference;
use super::{NewRows, Transaction};
use crate::branch::{Columns, Comparison, MergeStep, ObjectChange, RowChanges, Successor, is_container};
use crate::index::distinct;
use crate::properties::SEQUENCE_COLUMN;
use crate::rows::numbers;
use crate::writer::Purpose;
use crate::{Table, TableWriter};

const OPERATION: &str = "MERGE BRANCH";

impl Transaction {
    pub(crate) fn merge_branch(&mut self, comparison: &Comparison) -> Result<()> {
        comparison.check_conflicts()?;
        self.refreshing(|transaction| {
            transaction.make_room(comparison)?;
            // Schemas come before what is in them, and tables before the streams and the rules that name them.
            let mut changes = Vec::from_iter(&comparison.changes);
            changes
                .sort_by_key(|change| (!is_container(change.object()), change.object().as_table().is_none()));
            for change in changes {
                let described = || format!("{} {}", change.object().kind.noun(), change.path.join("."));
                transaction
                    .merge_object(comparison, change)
                    .map_err(|error| error.within(format!("merging {}", described())))?;
            }
            for change in &comparison.changes {
                if let MergeStep::Drop(schema) = &change.step
                    && is_container(schema)
                {
                    transaction.push(OPERATION, vec![Action::Drop(schema.id)])?;
                }
            }
            transaction
                .push(OPERATION, vec![Action::Branch(BranchAction::Merge(comparison.branch.definition.id))])
        })?;
        self.set_operation(OPERATION);
        Ok(())
    }

    /// Drops what goes, and frees the names that the merge gives to other objects.
    fn make_room(&mut self, comparison: &Comparison) -> Result<()> {
        let place = |object: &Object| (object.parent, object.name.to_lowercase());
        let wanted =
            BTreeSet::from_iter(comparison.changes.iter().filter_map(ObjectChange::newly_placed).map(place));
        let mut dropped = comparison.displaced.clone();
        for change in &comparison.changes {
            let leaving = match &change.step {
                MergeStep::Drop(old) if !is_container(old) => {
                    dropped.push(old.clone());
                    continue;
                }
                MergeStep::Drop(old) => old,
                MergeStep::Change(old, _) if change.newly_placed().is_some() => old,
                MergeStep::Change(..) | MergeStep::Create(_) | MergeStep::Nothing => continue,
            };
            if wanted.contains(&place(leaving)) {
                self.push(
                    OPERATION,
                    vec![Action::Alter(Object { name: leaving.id.0.to_string(), ..(**leaving).clone() })],
                )?;
            }
        }
        for object in dropped {
            // Rows that are written to it meanwhile would go unnoticed.
            if object.as_table().is_some() && object.derivation().is_none() {
                self.unchanged.push(Table::new(&self.base, &object)?);
            }
            self.push(OPERATION, vec![Action::Drop(object.id)])?;
        }
        Ok(())
    }

    fn merge_object(&mut self, comparison: &Comparison, change: &ObjectChange) -> Result<()> {
        let on_branch = || Table::new(&comparison.head, change.object());
        match &change.step {
            MergeStep::Nothing | MergeStep::Drop(_) => Ok(()),
            // The new table shares the branch's files, as a clone would.
            MergeStep::Create(table) if table.as_table().is_some() => {
                let source = on_branch()?;
                source.check_sources_are_unexpired()?;
                let mut write =
                    Write { sketches: source.view().sketches()?, ..difference(None, &source, table.id)? };
                // The branch keeps those files for as long as this transaction can commit.
                write.source.iter_mut().for_each(|source| source.table = table.id);
                self.revive(OPERATION, &source, Action::Create(table.clone()), write).map(drop)
            }
            MergeStep::Create(object) => {
                let mut object = object.clone();
                if let Kind::Stream(stream) = &mut object.kind {
                    stream.table = comparison.id_on_trunk(stream.table);
                }
                self.push(OPERATION, vec![Action::Create(object)])
            }
            MergeStep::Change(old, new) => match &change.columns {
                Some(columns) => self.merge_table(
                    &Table::new(&self.current, old)?,
                    new,
                    &on_branch()?,
                    columns,
                    change,
                    comparison,
                ),
                None if self.current.log.object(new.id).is_some_and(|now| **now == *new) => Ok(()),
                None => self.push(OPERATION, vec![Action::Alter(new.clone())]),
            },
        }
    }

    /// The rows change between two definitions: one with the constraints that both sides keep, and the merged one.
    fn merge_table(
        &mut self,
        trunk: &Table,
        merged: &Object,
        branch: &Table,
        columns: &Columns,
        change: &ObjectChange,
        comparison: &Comparison,
    ) -> Result<()> {
        let rows = &change.rows;
        self.delete_set(OPERATION, trunk, &rows.deleted)?;
        self.remove_set(OPERATION, trunk, &rows.replaced)?;
        let table = self.redefine_if_changed(trunk, with_common_constraints(merged, trunk))?;
        self.write_merged_rows(&table, trunk, branch, columns, rows)?;
        let table = self.redefine_if_changed(&table, merged.clone())?;
        self.merge_tombstones(&table, branch, columns, comparison)
    }

    fn redefine_if_changed(&mut self, table: &Table, object: Object) -> Result<Table> {
        let table = table.within(&self.current)?;
        if *table.object() == object { Ok(table) } else { self.redefine(OPERATION, &table, object) }
    }

    /// Adds the branch's rows to `table`. Each that replaces a row of `trunk` takes its id, and its values in the columns
    /// that the branch does not have.
    fn write_merged_rows(
        &mut self,
        table: &Table,
        trunk: &Table,
        branch: &Table,
        columns: &Columns,
        rows: &RowChanges,
    ) -> Result<()> {
        if rows.written.count() == 0 {
            return Ok(());
        }
        let has_ids = !rows.successors.is_empty();
        let purpose = Purpose {
            keeps_identities: true,
            ..self.purpose(if has_ids { &[lineage::ROW_ID] } else { &[] })
        };
        let mut writer = TableWriter::new(table, purpose)?;
        let (fields, mut addresses) = (columns.of_branch(), rows.written.addresses());
        let mut kept = columns.of_trunk();
        kept.retain(|field| has_ids && !columns.is_on_branch(field.id));
        let schema =
            Schema::of(fields.iter().cloned().chain(has_ids.then(|| lineage::field(lineage::ROW_ID))))
                .to_arrow();
        let mut successors = rows.successors.iter().peekable();
        for batch in branch.read(&rows.written.lake_files(), &fields)? {
            let (_, mut values, count) = batch?.into_parts();
            let replaced = addresses
                .by_ref()
                .take(count)
                .map(|address| successors.next_if(|next| next.address == address));
            let replaced = Vec::from_iter(replaced);
            if !kept.is_empty() {
                let old_rows =
                    trunk.rows_at(&replaced.iter().flatten().map(|row| row.trunk_address).collect())?;
                let old_addresses = Vec::from_iter(old_rows.addresses());
                let source = |(position, row): (usize, &Option<&Successor>)| {
                    row.map_or((0, position), |row| {
                        (1, old_addresses.partition_point(|address| *address < row.trunk_address))
                    })
                };
                let sources = Vec::from_iter(replaced.iter().enumerate().map(source));
                for (field, old) in kept.iter().zip(trunk.read_all(&old_rows, &kept)?) {
                    let column = &mut values[table.schema().position_of(field.id)?];
                    *column = interleave(&[column.as_ref(), old.as_ref()], &sources)?;
                }
            }
            for (field, column) in fields.iter().zip(&mut values).filter(|(field, _)| field.is_computed()) {
                *column = new_null_array(&field.data_type.to_arrow(), count);
            }
            let ids = replaced.iter().map(|row| row.map(|row| row.trunk_id as i64));
            values.extend(has_ids.then(|| Arc::new(Int64Array::from_iter(ids)) as ArrayRef));
            writer.write(&RecordBatch::try_new(schema.clone(), values)?)?;
        }
        let is_enforced = table.definition().key.as_ref().is_some_and(|key| key.is_enforced);
        self.add_rows(
            OPERATION,
            writer.finish()?,
            if is_enforced { NewRows::Inserted } else { NewRows::Matched },
        )
    }

    /// Gives the keys that have no row the tombstones that the branch has written, so that late changes lose here too.
    fn merge_tombstones(
        &mut self,
        table: &Table,
        branch: &Table,
        columns: &Columns,
        comparison: &Comparison,
    ) -> Result<()> {
        let (Some(sequence), Some(own)) = (&table.settings.sequence, &branch.settings.sequence) else {
            return Ok(());
        };
        let merged_ids =
            |fields: Vec<Field>| Vec::from_iter(fields.iter().map(|field| columns.merged_id(field.id)));
        let (key, own_key) = (table.key_fields()?, branch.key_fields()?);
        if columns.merged_id(own.id) != sequence.id
            || merged_ids(own_key.clone()) != Vec::from_iter(key.iter().map(|field| field.id))
        {
            return Ok(());
        }
        let mut files = branch.view().files_after(comparison.branch.start)?;
        files.retain(|entry| entry.file.is_tombstones());
        let fields = Vec::from_iter(key.iter().chain([sequence]).cloned());
        let read = fields.iter().zip(own_key.iter().chain([own])).map(|(field, own)| {
            let mut field = field.clone();
            field.id = own.id;
            field
        });
        let read = Vec::from_iter(read.chain([lineage::field(lineage::CHANGED)]));
        for batch in branch.read(&branch.lake_files(&files)?, &read)? {
            let (_, mut values, count) = batch?.into_parts();
            let changed = numbers(&values.pop().ok_or_else(|| Error::internal("a column was not read"))?);
            let mut keys = Keys::default();
            keys.extend(&key, &values[..key.len()])?;
            let sought = distinct(&keys);
            let hits = table.within(&self.current)?.find(&sought)?;
            let with_rows =
                BTreeSet::from_iter(hits.iter().filter(|hit| hit.is_row()).map(|hit| sought[hit.key]));
            let is_wanted = (0..count)
                .map(|row| changed[row] > comparison.branch.start.0 && !with_rows.contains(keys.get(row)));
            let deletes = RecordBatch::try_new(Schema::of(fields.iter().cloned()).to_arrow(), values)?;
            let deletes = filter_record_batch(&deletes, &BooleanArray::from(Vec::from_iter(is_wanted)))?;
            self.delete_keys_from(table, [Ok(deletes)].into_iter())?;
        }
        Ok(())
    }
}

/// `merged` without the key and the constraints that `trunk` does not have yet.
fn with_common_constraints(merged: &Object, trunk: &Table) -> Object {
    let mut object = merged.clone();
    let Kind::Table(table) = &mut object.kind else { return object };
    let old = trunk.definition();
    table.checks.retain(|check| old.checks.contains(check));
    if table.key != old.key {
        table.key = None;
        object.properties.remove(SEQUENCE_COLUMN);
    }
    let loosened = |field: &Field| {
        let (mut field, old) = (field.clone(), old.schema.field_of(field.id).ok());
        field.refuses_new_nulls &= old.is_some_and(|old| !old.takes_null());
        field.nullable |= old.map_or(field.initial_default.is_none(), |old| old.nullable);
        field
    };
    table.schema = Schema::of(Vec::from_iter(table.schema.fields().iter().map(loosened)));
    object
}
