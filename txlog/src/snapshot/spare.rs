//! Works around a damaged checkpoint. Until the next VACUUM, all that it holds is also in the root of
//! the last one and the records since.

use std::sync::{Arc, OnceLock};

use lakebed_format::store::Store;
use lakebed_format::{Error, Id, Result};

use super::apply::{first_snapshot, replay};
use super::checkpoint;
use crate::layout::{self, record_path};
use crate::record::read_record;
use crate::{Snapshot, Version};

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
        let start = checkpoint.last_vacuum().map_or(Version(0), |(version, _)| version);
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
        self.spare.instead(&self.store, error, |base| {
            let (mut retired, mut timeline) = (base.retired.clone(), base.timeline.clone());
            retired.recent.edit().extend(self.retired.recent.iter().cloned());
            timeline.recent.edit().extend(self.timeline.recent.iter().cloned());
            let tables =
                self.tables.iter().map(|(id, contents)| (*id, Arc::new(contents.on(&base.tables)))).collect();
            read(&Self { retired, timeline, tables, ..self.clone() })
        })
    }
}
