//! The steps that name, bring back or share an earlier state. None copies a file of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::key::KeyRun;
use lakebed_format::{DataFile, Error, ErrorKind, Result};
use lakebed_txlog::{
    Action, Deletion, FileEntry, Kind, Mark, Object, RemovedFile, RevivedFile, Source, TableDefinition,
    Version, Write,
};

use super::Transaction;
use crate::properties::{COLUMN_PROPERTIES, TTL_COLUMN};
use crate::reads::Read;
use crate::rows::ids_of;
use crate::{Name, Snapshot, Table};

impl Transaction {
    /// Gives a table the rows and the columns that it had at `version`, in a new version. It must
    /// come before the transaction's other changes of that table. If its name was another table's at that
    /// version, it is dropped, and a clone of that one takes its place.
    pub fn restore_table(&mut self, name: impl Into<Name>, version: Version) -> Result<Table> {
        let table = self.unwritten(self.table(name)?)?;
        self.check_writable(&table)?;
        let old = table.at_version(version)?;
        if old.object().id != table.object().id {
            // The name was another table's then. A clone of that one takes its place, as with CREATE OR REPLACE.
            return self.atomically(|transaction| {
                transaction.push("RESTORE", vec![Action::Drop(table.object().id)])?;
                transaction.unchanged.push(table.clone());
                transaction.clone_table(table.name(), &old)
            });
        }
        let object = restored(&table, &old)?;
        let write = Write { marks: [Mark::Restore].into(), ..difference(Some(&table), &old, object.id)? };
        self.revive("RESTORE", &old, Action::Alter(object), write)
    }

    /// Creates a table that starts with the rows, columns and properties of `source`, which may be
    /// at an earlier version. The two share their files, and change apart from then on.
    pub fn clone_table(&mut self, name: impl Into<Name>, source: &Table) -> Result<Table> {
        if source.branch_start() != self.base.log.branch().map(|branch| (branch.definition.id, branch.start))
        {
            return Err(Error::invalid(
                "a clone is of a table on the same branch, as that has been since its last merge",
            ));
        }
        source.check_sources_are_unexpired()?;
        source.note_read(|| Read::Where(lakebed_format::Predicate::TRUE));
        let definition =
            TableDefinition { tags: BTreeMap::new(), derivation: None, ..source.definition().clone() };
        let source = if source.version() > self.base.version() {
            self.unwritten(source.clone())?.within(&self.base)?
        } else {
            source.clone()
        };
        let comment = source.object().comment.clone();
        let mut properties = source.properties().clone();
        // The TTL of the newest version holds for the rows of earlier ones too.
        let newest = source.in_newest_form()?;
        if let Some((column, _)) = &newest.settings.ttl
            && let Ok(then) = source.schema().field_of(column.id)
        {
            properties.insert(TTL_COLUMN.to_owned(), then.name.clone());
            properties.extend(
                newest
                    .properties()
                    .get_key_value("ttl.duration")
                    .map(|(key, value)| (key.clone(), value.clone())),
            );
        }
        let object =
            Object { comment, properties, ..self.new_object(&name.into(), 3, Kind::Table(definition))? };
        let write = Write { sketches: source.view().sketches()?, ..difference(None, &source, object.id)? };
        self.revive("CLONE", &source, Action::Create(object), write)
    }

    /// Brings back the last dropped table of this name, with its history.
    pub fn undrop_table(&mut self, name: impl Into<Name>) -> Result<Table> {
        let name = name.into();
        let missing = || {
            Error::not_found(format!(
                "no dropped table {name} is retained; SHOW TABLES HISTORY lists those that are"
            ))
        };
        let object = self
            .current
            .dropped_as(&name)?
            .first()
            .map(|dropped| (*dropped.object).clone())
            .ok_or_else(missing)?;
        let parent = self
            .current
            .parent(&name.completed(3)?)
            .map_err(|error| Error::not_found(format!("{error}; create it first")))?;
        let undropped = Object { parent, ..object };
        self.push("UNDROP TABLE", vec![Action::Undrop(undropped)]).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::new(error.kind(), format!("{error}; rename it first")),
            _ => error,
        })?;
        self.table(name)
    }

    /// Names the state of a table at `version`, which is then kept until the tag is dropped.
    pub fn create_tag(&mut self, name: impl Into<Name>, tag: &str, version: Version) -> Result<()> {
        let table = self.table(name)?;
        Self::check_tag_name(tag)?;
        let then = table.at_version(version)?;
        let change = then
            .view()
            .last_change(|_| true)?
            .filter(|change| change.version <= self.base.version() && then.object().id == table.object().id);
        let change = change.ok_or_else(|| {
            Error::invalid(format!(
                "table {} has no committed state at version {version}",
                table.object().name
            ))
        })?;
        let exists = Error::new(
            ErrorKind::AlreadyExists,
            format!("table {} has a tag {tag} already", table.object().name),
        );
        self.change_tags("CREATE TAG", &table, |tags| {
            tags.insert(tag.to_lowercase(), change.version).map_or(Ok(()), |_| Err(exists))
        })
    }

    pub(crate) fn check_tag_name(tag: &str) -> Result<()> {
        if tag.is_empty() || tag.parse::<u64>().is_ok() {
            return Err(Error::invalid(format!(
                "'{tag}' cannot be told from a version; give the tag another name"
            )));
        }
        Ok(())
    }

    /// Drops a tag.
    pub fn drop_tag(&mut self, name: impl Into<Name>, tag: &str) -> Result<()> {
        let table = self.table(name)?;
        let missing = Error::not_found(format!("table {} has no tag {tag}", table.object().name));
        self.change_tags("DROP TAG", &table, |tags| tags.remove(&tag.to_lowercase()).map(drop).ok_or(missing))
    }

    fn change_tags(
        &mut self,
        operation: &str,
        table: &Table,
        change: impl FnOnce(&mut BTreeMap<String, Version>) -> Result<()>,
    ) -> Result<()> {
        let mut definition = table.definition().clone();
        change(&mut definition.tags)?;
        let mut object = table.object().clone();
        for dropped in table.tags().keys().filter(|tag| !definition.tags.contains_key(*tag)) {
            object.set_spelling(lakebed_txlog::Spelling::Tag(dropped), None);
        }
        self.push(operation, vec![Action::Alter(Object { kind: Kind::Table(definition), ..object })])
    }

    /// `table`, unless the transaction has changed it.
    fn unwritten(&self, table: Table) -> Result<Table> {
        match table.view().last_change(|_| true)? {
            Some(change) if change.version <= self.base.version() => Ok(table),
            _ => Err(Error::invalid(format!(
                "table {} has changes that are not committed; commit them first",
                table.object().name
            ))),
        }
    }

    pub(super) fn revive(
        &mut self,
        operation: &str,
        source: &Table,
        action: Action,
        write: Write,
    ) -> Result<Table> {
        let id = write.table;
        self.atomically(|transaction| {
            transaction.push(operation, vec![action, Action::Write(Box::new(write))])?;
            let table = transaction
                .current
                .table_with_id(id)?
                .ok_or_else(|| Error::not_found("the table was dropped"))?;
            transaction.revived.push(table.clone());
            if table.definition().key.is_some() && !source.view().has_runs()? {
                transaction.rebuild_index(operation, &table)?;
            }
            table.within(&transaction.current)
        })
    }
}

/// The entry of `table` with the definition of its earlier state `old`.
pub(super) fn restored(table: &Table, old: &Table) -> Result<Object> {
    let (now, spec) = (table.definition(), old.definition().current_spec()?.id);
    let mut definition = TableDefinition {
        last_field_id: now.last_field_id,
        specs: now.specs.clone(),
        tags: now.tags.clone(),
        ..old.definition().clone()
    };
    definition.specs.sort_by_key(|other| other.id == spec);
    let mut object = Object { kind: Kind::Table(definition), ..table.object().clone() };
    // A property follows its column, and goes if that does.
    let columns = [table.settings.sequence.as_ref(), table.settings.ttl.as_ref().map(|(field, _)| field)];
    for (key, field) in COLUMN_PROPERTIES.into_iter().zip(columns) {
        let then =
            field.and_then(|field| old.schema().field_of(field.id).ok()).map(|field| field.name.clone());
        let name = if key == TTL_COLUMN { then } else { old.properties().get(key).cloned() };
        object.properties.remove(key);
        object.properties.extend(name.map(|name| (key.to_owned(), name)));
    }
    if !object.properties.contains_key(TTL_COLUMN) {
        object.properties.remove("ttl.duration");
    }
    Ok(object)
}

/// A restore must follow just the state that it was made for.
pub(super) fn check_unchanged(table: &Table, base: &Snapshot, head: &Snapshot) -> Result<()> {
    match head.table_with_id(table.object().id)? {
        Some(now)
            if now.view().last_change(|_| true)?.is_some_and(|change| change.version > base.version()) =>
        {
            Err(super::rebase::conflict(table, "it was changed"))
        }
        _ => Ok(()),
    }
}

/// The write that gives a table, which is new or else `from`, the files, deleted rows and runs of `to`.
pub(super) fn difference(from: Option<&Table>, to: &Table, table: lakebed_txlog::ObjectId) -> Result<Write> {
    let source =
        Source { table: to.object().id, version: to.version(), next_row_id: to.view().next_address()? };
    let (mut write, store) =
        (Write { source: Some(source), ..Write::new(table) }, &**to.snapshot.lake.store());
    let (had, wanted) = (from.map(Table::all_files).transpose()?.unwrap_or_default(), to.all_files()?);
    let (had_ids, wanted_ids) = (ids_of(&had), ids_of(&wanted));
    // A file that has left the table keeps the deleted rows that it had then.
    let deleted_now =
        from.map(|from| from.view().deleted(&(&had_ids | &wanted_ids))).transpose()?.unwrap_or_default();
    let deleted_then = to.view().deleted(&wanted_ids)?;
    let positions = |deleted: &BTreeMap<_, lakebed_format::DeletionVector>, entry: &FileEntry| {
        deleted.get(&entry.file.id).map(|deleted| deleted.within(0..entry.file.rows)).unwrap_or_default()
    };
    for entry in had.iter().filter(|entry| !wanted_ids.contains(&entry.file.id)) {
        write
            .remove_files
            .push(RemovedFile::new(&entry.file, entry.file.rows - positions(&deleted_now, entry).len()));
        write.touches.extend(
            from.iter()
                .filter(|_| !entry.file.is_tombstones())
                .map(|from| from.partition_of(&entry.file))
                .collect::<Result<Vec<_>>>()?,
        );
    }
    for entry in &wanted {
        let (file, now, then) =
            (&entry.file, positions(&deleted_now, entry), positions(&deleted_then, entry));
        if !had_ids.contains(&file.id) {
            let location = file.location.to_shared(store, file.size_bytes, file.checksums)?;
            let (file, rows) = (Arc::new(DataFile { location, ..(**file).clone() }), file.rows - now.len());
            write.revive_files.push(RevivedFile {
                file,
                first_row_id: entry.first_row_id,
                changed: entry.changed,
                rows,
            });
        } else if now == then {
            continue;
        }
        write.touches.extend(to.touches([&**file].into_iter())?);
        write
            .delete_rows
            .extend(Some(&then - &now).filter(|rows| !rows.is_empty()).map(|rows| Deletion::new(file, rows)));
        write
            .undelete_rows
            .extend(Some(now - then).filter(|rows| !rows.is_empty()).map(|rows| Deletion::new(file, rows)));
    }
    write.touches.sort();
    write.touches.dedup();
    let (had, wanted) =
        (from.map(|from| from.view().runs()).transpose()?.unwrap_or_default(), to.view().runs()?);
    write.remove_runs =
        had.iter().map(|run| run.id).filter(|id| wanted.iter().all(|run| run.id != *id)).collect();
    for run in wanted.iter().filter(|run| had.iter().all(|other| other.id != run.id)) {
        let location = run.location.to_shared(store, run.size_bytes, run.checksums)?;
        write.add_runs.push(Arc::new(KeyRun { location, ..(**run).clone() }));
    }
    Ok(write)
}
