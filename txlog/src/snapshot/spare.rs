//! Works around a damaged checkpoint. Until the next VACUUM, all that it holds is also in the root of
//! the last one and the records since.

use std::sync::{Arc, OnceLock};

use lakebed_format::store::Store;
use lakebed_format::{Error, Id, Result};

use super::apply::{first_snapshot, replay};
use super::{Tables, checkpoint};
use crate::contents::Contents;
use crate::layout::{self, record_path};
use crate::record::read_record;
use crate::segment::Shelf;
use crate::{Branch, ObjectId, Snapshot, Version};

/// Another way to the lake at the version of a checkpoint.
#[derive(Default)]
pub(crate) struct Spare {
    /// The version of the last VACUUM, or 0. Any later checkpoint may be built on its root.
    pub start: Version,
    end: Version,
    /// That of the transaction at `end`.
    id: Id,
    replayed: OnceLock<Snapshot>,
}

/// The lake at version 0, or at that of a root.
pub(crate) fn stored_at(store: &Arc<dyn Store>, version: Version) -> Result<Snapshot> {
    match version {
        Version(0) => first_snapshot(store),
        _ => checkpoint::read(store, version)?.ok_or_else(|| Error::gone(layout::root_path(version))),
    }
}

impl Spare {
    pub fn new(checkpoint: &Snapshot) -> Arc<Self> {
        let last_vacuum = checkpoint.last_vacuum().map_or(Version(0), |(version, _)| version);
        // A backup has no records that could stand in for its root.
        let start = if checkpoint.is_backup() { checkpoint.version() } else { last_vacuum };
        Arc::new(Self { start, end: checkpoint.version(), id: checkpoint.id, replayed: OnceLock::new() })
    }

    pub fn was_needed(&self) -> bool {
        self.replayed.get().is_some()
    }

    pub fn replay(&self, store: &Arc<dyn Store>) -> Result<&Snapshot> {
        if let Some(replayed) = self.replayed.get() {
            return Ok(replayed);
        }
        // The earliest start shares the fewest parts with the damaged checkpoint.
        let mut outcome = self.replay_from(store, self.start);
        for root in layout::list(&**store)?.into_iter().rev().filter(|root| *root > self.start) {
            if outcome.as_ref().is_err_and(Error::is_unreadable) {
                outcome = self.replay_from(store, root);
            }
        }
        outcome.map(|lake| self.replayed.get_or_init(|| lake))
    }

    fn replay_from(&self, store: &Arc<dyn Store>, start: Version) -> Result<Snapshot> {
        if start >= self.end {
            return Err(Error::expired("no earlier checkpoint is left"));
        }
        let mut lake = stored_at(store, start)?;
        while lake.version() < self.end {
            let next = lake.version().next();
            replay(&mut lake, read_record(&**store, next)?.ok_or_else(|| Error::gone(record_path(next)))?)?;
        }
        // Each record names the one before, so none of these was a stalled writer's.
        if lake.id != self.id {
            return Err(Error::expired("the records are gone"));
        }
        Ok(lake)
    }

    /// After reading the checkpoint has failed with `error`, reads what the log gives, if that helps.
    pub fn instead<'a, T>(
        &'a self,
        store: &Arc<dyn Store>,
        error: Error,
        read: impl FnOnce(&'a Snapshot) -> Result<T>,
    ) -> Result<T> {
        if !error.is_unreadable() {
            return Err(error);
        }
        let is_first = !self.was_needed();
        match self.replay(store).and_then(read) {
            Ok(value) => {
                if is_first {
                    tracing::warn!(error = %error.into_damage(), "the log was read in place of a checkpoint");
                }
                Ok(value)
            }
            Err(other) if !other.is_unreadable() => Err(other),
            // A VACUUM raises the floor above a checkpoint before it takes any part of it.
            Err(_) if layout::floor(&**store)? <= self.end => Err(error.into_damage()),
            Err(_) => Err(error),
        }
    }
}

impl Snapshot {
    /// Runs `read` on it, and if a part of its checkpoint is damaged, on the same state without that.
    pub(crate) fn read<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        read(self).or_else(|error| self.without_checkpoint(error, read))
    }

    pub(crate) fn without_checkpoint<T>(&self, error: Error, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        self.spare.instead(&self.store, error, |base| read(&self.rebuilt_on(base)))
    }

    /// The same state on `base`, which is the lake at its checkpoint as the log gives it.
    fn rebuilt_on(&self, base: &Self) -> Self {
        let tables = |tables: &Tables| {
            let rebuilt = |contents: &Contents| Arc::new(contents.on(|branch, id| base.contents(branch, id)));
            tables.iter().map(|(id, contents)| (*id, rebuilt(contents))).collect()
        };
        // A branch that has started since the checkpoint has stored nothing.
        let retired_on = |branch: &Branch| {
            let then = base.branches.get(&branch.definition.id).filter(|then| then.start == branch.start);
            then.map(|then| then.retired.clone()).unwrap_or_default()
        };
        let rebuilt = |branch: &Branch| Branch {
            retired: continued(retired_on(branch), &branch.retired),
            tables: tables(&branch.tables),
            ..branch.clone()
        };
        let retired = self.branch().map_or_else(|| base.retired.clone(), |branch| retired_on(branch));
        Self {
            retired: continued(retired, &self.retired),
            timeline: continued(base.timeline.clone(), &self.timeline),
            tables: tables(&self.tables),
            branches: Arc::new(
                self.branches.iter().map(|(id, branch)| (*id, Arc::new(rebuilt(branch)))).collect(),
            ),
            ..self.clone()
        }
    }

    /// The contents of the table `id` on the trunk, or on `branch`.
    pub(crate) fn contents(&self, branch: Option<ObjectId>, id: ObjectId) -> Option<&Arc<Contents>> {
        branch.map_or(Some(&self.tables), |branch| Some(&self.branches.get(&branch)?.tables))?.get(&id)
    }
}

/// `stored`, followed by the entries of `shelf` that are in no segment.
fn continued<T>(mut stored: Shelf<T>, shelf: &Shelf<T>) -> Shelf<T> {
    stored.recent.edit().extend(shelf.recent.iter().cloned());
    stored
}
