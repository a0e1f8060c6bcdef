//! What a transaction does to a snapshot, and when it may not.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Id, Result};

use super::MAX_DEPTH;
use crate::contents::Contents;
use crate::entries::{Moment, ObjectEntry};
use crate::layout::{MARKER, record_path};
use crate::record::{Record, Transaction, read_record};
use crate::{Action, Dropped, Kind, Object, ObjectId, Snapshot, Version};

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, format!("{message} by another transaction; try again"))
}

fn is_in_place(object: &Object, parent: Option<&Arc<Object>>) -> bool {
    match (&object.kind, parent.map(|parent| &parent.kind)) {
        (Kind::Catalog | Kind::ExternalCatalog, parent) => parent.is_none(),
        (Kind::Schema, parent) => parent == Some(&Kind::Catalog),
        (Kind::Table(_), Some(parent)) if parent.holds_state() => true,
        (_, parent) => parent == Some(&Kind::Schema),
    }
}

impl Snapshot {
    /// The lake as it would be with `actions` committed next. More actions join the same version.
    pub fn preview(&self, operation: &str, actions: Vec<Action>) -> Result<Self> {
        let version = if self.is_preview { self.version() } else { self.version().next() };
        let transaction = Transaction::new(Id::default(), version, self.time_micros(), operation, actions);
        let mut after = self.clone();
        after.apply(&Arc::new(transaction), version)?;
        Ok(Self { is_preview: true, ..after })
    }

    /// Moves to the version of `transaction`, which was prepared at version `read`. After an error
    /// the snapshot is of no use.
    pub(crate) fn apply(&mut self, transaction: &Arc<Transaction>, read: Version) -> Result<()> {
        transaction.features.check_readable()?;
        self.features.reader.extend(transaction.features.reader.iter().cloned());
        self.features.writer.extend(transaction.features.writer.iter().cloned());
        self.id = transaction.id;
        self.moment = Moment {
            version: transaction.version,
            time_micros: transaction.time_micros,
            id: transaction.id.tail(),
        };
        if !self.is_preview {
            self.timeline.push(self.moment);
        }
        // A branch starts from the trunk as the transaction leaves it, and before anything is done on it.
        if transaction.branch.is_none() {
            self.apply_actions(transaction, read)?;
        }
        self.apply_branch_actions(transaction, read)?;
        if let Some(branch) = transaction.branch {
            self.apply_on_branch(branch, transaction, read)?;
        }
        if self.due_root.is_none() && self.is_at_vacuum() {
            self.due_root = Some(Arc::new(self.clone()));
        }
        Ok(())
    }

    /// Applies the actions on objects and rows to the trunk or the branch that it shows. Returns the objects that they touch.
    pub(super) fn apply_actions(
        &mut self,
        transaction: &Arc<Transaction>,
        read: Version,
    ) -> Result<BTreeSet<ObjectId>> {
        let mut touched = BTreeSet::new();
        for action in &transaction.actions {
            self.check_branch_allows(action)?;
            touched.extend(self.apply_action(action, read)?);
        }
        for id in &touched {
            if let Some(contents) = self.tables.get_mut(id) {
                Arc::make_mut(contents).apply(transaction);
            }
        }
        Ok(touched)
    }

    pub(crate) fn is_at_vacuum(&self) -> bool {
        self.last_vacuum().is_some_and(|(version, _)| version == self.version())
    }

    /// Returns the object that the action touches.
    fn apply_action(&mut self, action: &Action, read: Version) -> Result<Option<ObjectId>> {
        match action {
            Action::Create(object) => {
                if self.object(object.id).is_some() || self.tables.contains_key(&object.id) {
                    return Err(Error::invalid(format!("the id of {} is taken", object.name)));
                }
                self.check_offsets(object, None)?;
                self.enter(object)?;
                if object.as_table().is_some() {
                    self.tables.insert_mut(object.id, Arc::new(Contents::new(object.id)));
                }
                Ok(Some(object.id))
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
                self.check_tags(object)?;
                self.check_offsets(object, Some(&old))?;
                self.enter(object).map(|()| Some(object.id))
            }
            Action::Undrop(object) => {
                let dropped = Arc::make_mut(&mut self.retention).dropped.remove(&object.id);
                dropped
                    .filter(|dropped| dropped.version <= read || dropped.version == self.version())
                    .ok_or_else(|| conflict(format!("the table {} was undropped or purged", object.name)))?;
                self.enter(object).map(|()| Some(object.id))
            }
            Action::Vacuum(vacuum) => self.apply_vacuum(vacuum, read).map(|()| None),
            Action::Branch(_) => Ok(None),
            Action::Drop(id) => {
                if let Some(child) = self.children(Some(*id)).next() {
                    return Err(conflict(format!("the {} {} was created", child.kind.noun(), child.name)));
                }
                let object = self.retire(*id, read)?;
                if object.as_table().is_some() {
                    let dropped = Dropped {
                        version: self.version(),
                        time_micros: self.time_micros(),
                        path: self.path(&object),
                        object,
                    };
                    Arc::make_mut(&mut self.retention).dropped.insert(*id, dropped);
                }
                Ok(Some(*id))
            }
            Action::Write(write) => {
                // What a transaction wrote before it dropped the table is there for an UNDROP.
                let dropped = self
                    .retention
                    .dropped
                    .get(&write.table)
                    .filter(|dropped| dropped.version == self.version());
                let definition = self
                    .object(write.table)
                    .or(dropped.map(|dropped| &dropped.object))
                    .and_then(|object| object.as_table())
                    .ok_or_else(|| conflict("the table was dropped".to_owned()))?;
                for file in &write.add_files {
                    if definition.spec(file.spec)?.all_fields().count() != file.partition.len() {
                        return Err(Error::invalid(format!(
                            "the partition of {} does not fit its spec",
                            file.location
                        )));
                    }
                }
                self.check_fences(write)?;
                self.tail.files +=
                    write.revive_files.len() + write.add_files.len() + write.remove_files.len();
                self.tail.deletions +=
                    write.delete_rows.len() + write.undelete_rows.len() + write.touches.len();
                self.tail.attached_bytes += write.attached().map(|bytes| bytes.len()).sum::<usize>();
                Ok(Some(write.table))
            }
            Action::Progress { application, sequence } => {
                Arc::make_mut(&mut self.applications).insert(application.clone(), *sequence);
                Ok(None)
            }
        }
    }

    /// Holds a stored catalog to the rules that its actions had to follow.
    pub(crate) fn check_catalog(&self) -> Result<()> {
        let is_sound = |object: &Arc<Object>| {
            is_in_place(object, object.parent.and_then(|id| self.object(id)))
                && self.lineage(object).nth(MAX_DEPTH).is_none()
                && object.as_table().is_none_or(|_| self.tables.contains_key(&object.id))
        };
        match self.objects().find(|object| !is_sound(object)) {
            Some(object) => {
                Err(Error::corrupt(format!("the {} {} is out of place", object.kind.noun(), object.name)))
            }
            None => Ok(()),
        }
    }

    fn enter(&mut self, object: &Object) -> Result<()> {
        object.as_table().map_or(Ok(()), |table| table.check())?;
        let parent = object
            .parent
            .map(|id| {
                self.object(id).ok_or_else(|| conflict(format!("what holds {} was dropped", object.name)))
            })
            .transpose()?;
        if !is_in_place(object, parent) {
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
        self.catalog.insert(Arc::new(entry));
        Ok(())
    }

    fn retire(&mut self, id: ObjectId, read: Version) -> Result<Arc<Object>> {
        let entry = self.catalog.remove(id).ok_or_else(|| conflict("the object was dropped".to_owned()))?;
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

pub(crate) fn replay(snapshot: &mut Snapshot, record: Record) -> Result<()> {
    let path = record_path(record.transactions[0].version);
    let damaged =
        |why: String, lake: &Snapshot| Error::corrupt(format!("{}/{path}: {why}", lake.store.location()));
    if record.follows != snapshot.id {
        return Err(damaged(
            "it follows another record than the one before; delete it if a writer of another lake put it"
                .to_owned(),
            snapshot,
        ));
    }
    snapshot.tail.records += 1;
    snapshot.anchor = record.anchor;
    record.transactions.into_iter().try_for_each(|transaction| {
        let version = transaction.version;
        snapshot.apply(&Arc::new(transaction), version).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error,
            _ => damaged(format!("version {version} does not apply: {error}"), snapshot),
        })
    })
}

/// The lake at version 0.
pub(crate) fn first_snapshot(store: &Arc<dyn Store>) -> Result<Snapshot> {
    let Some(first) = read_record(&**store, Version(0))? else {
        return Err(Error::not_found(format!("{} is not a lake: it has no {MARKER}", store.location())));
    };
    let mut snapshot = Snapshot::empty(store.clone());
    replay(&mut snapshot, first).map(|()| snapshot)
}
