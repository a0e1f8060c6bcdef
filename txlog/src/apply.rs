//! What a transaction does to a snapshot, and when it may not.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result};

use crate::contents::Contents;
use crate::record::Transaction;
use crate::snapshot::{Moment, ObjectEntry};
use crate::{Action, Kind, Object, ObjectId, Snapshot, Version};

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, format!("{message} by another transaction; try again"))
}

impl Snapshot {
    /// Moves to the version of `transaction`, which was prepared at version `read`. After an error
    /// the snapshot is of no use.
    pub(crate) fn apply(&mut self, transaction: &Arc<Transaction>, read: Version) -> Result<()> {
        transaction.features.check_readable()?;
        self.features.reader.extend(transaction.features.reader.iter().cloned());
        self.features.writer.extend(transaction.features.writer.iter().cloned());
        self.moment = Moment { version: transaction.version, time_micros: transaction.time_micros };
        self.timeline.push(self.moment);
        let touched = transaction
            .actions
            .iter()
            .map(|action| self.apply_action(action, read))
            .collect::<Result<BTreeSet<_>>>()?;
        for id in touched {
            if let Some(contents) = self.tables.get_mut(&id) {
                *contents = Arc::new(contents.after(transaction));
            }
        }
        Ok(())
    }

    /// Returns the object that the action touches.
    fn apply_action(&mut self, action: &Action, read: Version) -> Result<ObjectId> {
        match action {
            Action::Create(object) => {
                if self.object(object.id).is_some() || self.tables.contains_key(&object.id) {
                    return Err(Error::invalid(format!("the id of {} is taken", object.name)));
                }
                self.enter(object)?;
                self.tables
                    .extend(object.as_table().map(|_| (object.id, Arc::new(Contents::new(object.id, None)))));
                Ok(object.id)
            }
            Action::Alter(object) => {
                let old = self.retire(object.id, read)?;
                if old.kind.noun() != object.kind.noun() {
                    return Err(Error::invalid(format!(
                        "the {} {} cannot become a {}",
                        old.kind.noun(),
                        old.name,
                        object.kind.noun()
                    )));
                }
                self.enter(object).map(|()| object.id)
            }
            Action::Drop(id) => {
                if let Some(child) = self.children(Some(*id)).next() {
                    return Err(conflict(format!("the {} {} was created", child.kind.noun(), child.name)));
                }
                self.retire(*id, read).map(|_| *id)
            }
            Action::AddFiles { table, files, .. } => {
                let definition = self
                    .object(*table)
                    .and_then(|object| object.as_table())
                    .ok_or_else(|| conflict("the table was dropped".to_owned()))?;
                for file in files {
                    if definition.spec(file.spec)?.all_fields().count() != file.partition.len() {
                        return Err(Error::invalid(format!(
                            "the partition of {} does not fit its spec",
                            file.path
                        )));
                    }
                }
                self.files_since_base += files.len();
                Ok(*table)
            }
            Action::RemoveFiles { table, files } => {
                self.object(*table).ok_or_else(|| conflict("the table was dropped".to_owned()))?;
                self.files_since_base += files.len();
                Ok(*table)
            }
        }
    }

    /// Checks what replay takes on trust, as it would have to read the tables: removed files are live.
    pub(crate) fn check_removals(&self, actions: &[Action]) -> Result<()> {
        for action in actions {
            let Action::RemoveFiles { table, files } = action else { continue };
            let live: BTreeSet<_> =
                self.table(*table)?.files(|_, _| true)?.iter().map(|entry| entry.file.id).collect();
            if let Some(file) = files.iter().find(|file| !live.contains(&file.id)) {
                return Err(conflict(format!("the file {} was removed", file.id.0)));
            }
        }
        Ok(())
    }

    fn enter(&mut self, object: &Object) -> Result<()> {
        let parent = object
            .parent
            .map(|id| {
                self.object(id).ok_or_else(|| conflict(format!("what holds {} was dropped", object.name)))
            })
            .transpose()?;
        let is_in_place = matches!(
            (&object.kind, parent.map(|parent| &parent.kind)),
            (Kind::Catalog, None)
                | (Kind::Schema, Some(Kind::Catalog))
                | (Kind::Table(_) | Kind::View(_), Some(Kind::Schema))
        );
        if !is_in_place {
            return Err(Error::invalid(format!(
                "the {} {} cannot be put there",
                object.kind.noun(),
                object.name
            )));
        }
        if let Some(other) = self.find(object.parent, &object.name) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} {} already exists", other.kind.noun(), self.path(other).join(".")),
            ));
        }
        let entry = ObjectEntry { added: self.version(), removed: None, object: Arc::new(object.clone()) };
        Arc::make_mut(&mut self.catalog).insert(Arc::new(entry));
        Ok(())
    }

    fn retire(&mut self, id: ObjectId, read: Version) -> Result<Arc<Object>> {
        let entry = Arc::make_mut(&mut self.catalog)
            .remove(id)
            .ok_or_else(|| conflict("the object was dropped".to_owned()))?;
        if entry.added < self.version() {
            if entry.added > read {
                return Err(conflict(format!(
                    "the {} {} was changed",
                    entry.object.kind.noun(),
                    entry.object.name
                )));
            }
            self.retired.push(ObjectEntry { removed: Some(self.version()), ..(*entry).clone() });
        }
        Ok(entry.object.clone())
    }
}
