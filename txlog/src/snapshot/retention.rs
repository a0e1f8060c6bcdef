//! What a snapshot knows of the history that is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result};

use crate::retention::{Dropped, Horizon, Vacuum};
use crate::{Object, ObjectId, Snapshot, Version, Write};

fn conflict(what: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("{what} during the VACUUM; try again"))
}

impl Snapshot {
    /// The horizon of a table, or with `None` of the catalog.
    pub fn horizon(&self, table: Option<ObjectId>) -> Horizon {
        table
            .map_or(Some(&self.retention.lake), |table| self.retention.tables.get(&table))
            .cloned()
            .unwrap_or_default()
    }

    /// The tables that can be brought back.
    pub fn dropped(&self) -> impl Iterator<Item = &Dropped> {
        self.retention.dropped.values()
    }

    /// All tables whose files the lake has, dropped ones too.
    pub fn all_tables(&self) -> impl Iterator<Item = &Arc<Object>> {
        let live = self.objects().filter(|object| object.as_table().is_some());
        live.chain(self.dropped().map(|dropped| &dropped.object))
    }

    /// The object with this id, or the table that had it when it was dropped.
    pub fn object_even_if_dropped(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.object(id).or_else(|| Some(&self.retention.dropped.get(&id)?.object))
    }

    /// The version and the time of the last VACUUM.
    pub fn last_vacuum(&self) -> Option<(Version, i64)> {
        self.retention.vacuums.last().copied()
    }

    pub(crate) fn check_retained(&self, table: ObjectId, version: Version) -> Result<()> {
        let is_retained = self.tables.contains_key(&table)
            && self.retention.tables.get(&table).is_none_or(|horizon| horizon.retains(version));
        if is_retained {
            Ok(())
        } else {
            Err(Error::expired(format!("VACUUM has removed version {version} of the table")))
        }
    }

    pub(crate) fn check_tags(&self, object: &Object) -> Result<()> {
        for &version in object.as_table().iter().flat_map(|table| table.tags.values()) {
            self.check_retained(object.id, version)?;
            if !self.retention.lake.retains(version) {
                return Err(Error::expired(format!("VACUUM has removed version {version}")));
            }
        }
        Ok(())
    }

    /// An offset may not be put behind a horizon, though a horizon may overtake it.
    pub(crate) fn check_offsets(&self, object: &Object, old: Option<&Object>) -> Result<()> {
        let old = old.map(Object::offsets).unwrap_or_default();
        let mut moved = object.offsets().into_iter().filter(|(table, offset)| old.get(table) != Some(offset));
        moved.try_for_each(|(table, offset)| self.check_retained(table, offset))
    }

    /// Refuses a write that names a file which a VACUUM may have taken.
    pub(crate) fn check_fences(&self, write: &Write) -> Result<()> {
        if let Some(source) = &write.source {
            return self.check_retained(source.table, source.version);
        }
        let files = write.add_files.iter().map(|file| (file.id.0, &file.location));
        let is_behind = |id| {
            self.retention
                .tables
                .get(&write.table)
                .into_iter()
                .chain([&self.retention.lake])
                .any(|horizon| horizon.is_behind(id))
        };
        match files
            .chain(write.add_runs.iter().map(|run| (run.id.0, &run.location)))
            .find(|(id, location)| !location.is_inlined() && is_behind(*id))
        {
            Some((_, location)) => Err(Error::expired(format!(
                "{location} was begun before the last VACUUM's vacuum.orphan_age"
            ))),
            None => Ok(()),
        }
    }

    /// Refuses `horizons` if one newly passes an offset that its VACUUM has not seen.
    pub(super) fn check_not_overtaken(
        &self,
        mut offsets: impl Iterator<Item = (ObjectId, Version)>,
        horizons: &BTreeMap<ObjectId, Horizon>,
    ) -> Result<()> {
        let is_overtaken = |(table, offset): (ObjectId, Version)| {
            let is_behind = |horizon: &Horizon| offset < horizon.version;
            horizons.get(&table).is_some_and(is_behind)
                && !self.retention.tables.get(&table).is_some_and(is_behind)
        };
        if offsets.any(is_overtaken) {
            Err(conflict("a stream or a derived table was created"))
        } else {
            Ok(())
        }
    }

    /// Moves the horizons of the trunk's or the branch's tables, and purges some, as was planned at `read`.
    pub(super) fn give_up_history(
        &mut self,
        horizons: &BTreeMap<ObjectId, Horizon>,
        purged: &BTreeSet<ObjectId>,
        read: Version,
    ) -> Result<()> {
        let unseen = self.catalog.by_id.values().filter(|entry| entry.added > read);
        self.check_not_overtaken(unseen.flat_map(|entry| entry.object.offsets()), horizons)?;
        let retention = Arc::make_mut(&mut self.retention);
        retention.tables.extend(horizons.clone());
        for table in purged {
            retention
                .dropped
                .remove(table)
                .filter(|dropped| dropped.version <= read)
                .ok_or_else(|| conflict("a table was undropped"))?;
            retention.tables.remove(table);
            self.tables.remove_mut(table);
        }
        self.own_tables()
            .try_for_each(|table| self.check_tags(table))
            .map_err(|_| conflict("a tag was created"))
    }

    pub(crate) fn apply_vacuum(&mut self, vacuum: &Vacuum, read: Version) -> Result<()> {
        if self.last_vacuum().is_some_and(|(version, _)| version > read) {
            return Err(conflict("another one committed"));
        }
        self.vacuum_branches(vacuum, read)?;
        Arc::make_mut(&mut self.retention).lake = vacuum.lake.clone();
        self.give_up_history(&vacuum.tables, &vacuum.purged, read)?;
        let (now, retention) = ((self.version(), self.time_micros()), Arc::make_mut(&mut self.retention));
        // A root is of use until a later one is older than the grace period, and a few are enough.
        let vacuums = &mut retention.vacuums;
        if matches!(vacuums[..], [.., before, last] if last.1.saturating_sub(before.1) < vacuum.grace_micros / 4)
        {
            vacuums.pop();
        }
        vacuums.push(now);
        vacuums.drain(
            ..vacuums
                .iter()
                .rposition(|(_, micros)| *micros <= now.1.saturating_sub(vacuum.grace_micros))
                .unwrap_or(0),
        );
        Ok(())
    }
}
