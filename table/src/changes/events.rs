//! The rows that each version took out of a table and put in. No data file is opened.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result};
use lakebed_txlog::{Mark, Version};

use crate::Table;
use crate::rows::RowSet;

pub(super) struct Event {
    pub version: Version,
    pub time_micros: i64,
    pub is_restore: bool,
    /// Those that went, and those that came. An update is in both.
    pub rows: [RowSet; 2],
}

impl Table {
    fn rows_at_version(&self, version: Version) -> Result<RowSet> {
        let then = self.with_rows_of(version);
        then.rows_of(&then.view().files(|_, _| true)?)
    }

    /// All rows at `version`, as if that had inserted them.
    pub(super) fn initial_event(&self, version: Version) -> Result<Event> {
        let change = self.view().last_change(|entry| entry.version <= version)?;
        let (version, time_micros) =
            change.map_or((version, 0), |change| (change.version, change.time_micros));
        Ok(Event {
            version,
            time_micros,
            is_restore: false,
            rows: [RowSet::default(), self.rows_at_version(version)?],
        })
    }

    /// The events after `from`. Behind the horizon only tagged versions are left, and with `may_leap`
    /// one event stands for all that lie between.
    pub(super) fn events(&self, mut from: Version, may_leap: bool) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        if !self.has_changes_after(from)? {
            let horizon = self.snapshot.log.horizon(Some(self.object().id));
            if !(may_leap && (horizon.retains(from) || from < self.view().created()?.0)) {
                return Err(Error::expired(format!(
                    "the changes of table {} are retained after version {}, and not after {from}",
                    self.object().name,
                    horizon.version
                )));
            }
            let mut leap = self.initial_event(horizon.version.min(self.version()))?;
            let [gone, new] = &mut leap.rows;
            *gone = self.rows_at_version(from)?;
            new.cancel(gone);
            from = leap.version;
            events.push(leap);
        }
        let mut by_version = BTreeMap::new();
        for entry in self.view().history_after(from)?.into_iter().filter(|entry| entry.changes_rows()) {
            let (version, is_restore) = (entry.version, entry.marks.contains(&Mark::Restore));
            by_version.insert(
                version,
                Event { version, time_micros: entry.time_micros, is_restore, rows: Default::default() },
            );
        }
        if by_version.is_empty() {
            return Ok(events);
        }
        for change in self.view().changes(from, &by_version.keys().copied().collect())? {
            let sides = by_version.get_mut(&change.version).into_iter().flat_map(|event| &mut event.rows);
            sides.zip(change.rows).for_each(|(rows, positions)| *rows.of_file(&change.entry) = positions);
        }
        Ok(events.into_iter().chain(by_version.into_values()).collect())
    }
}

impl Table {
    pub(crate) fn has_changes_after(&self, version: Version) -> Result<bool> {
        let horizon = self.snapshot.log.horizon(Some(self.object().id)).version;
        Ok(horizon <= version || horizon <= self.view().created()?.0)
    }

    pub(crate) fn is_unchanged_since(&self, version: Version) -> Result<bool> {
        Ok(self.has_changes_after(version)?
            && !self.view().history_after(version)?.iter().any(|entry| entry.changes_rows()))
    }

    pub(crate) fn difference_since(&self, from: Version) -> Result<[RowSet; 2]> {
        let (events, mut gone, mut new) = (self.events(from, false)?, RowSet::default(), RowSet::default());
        // After a restore one address may go twice, or come twice.
        if events.iter().any(|event| event.is_restore) {
            (gone, new) = (self.rows_at_version(from)?, self.rows_at_version(self.version())?);
        } else {
            for Event { rows: [went, came], .. } in &events {
                gone.extend(went);
                new.extend(came);
            }
        }
        gone.cancel(&mut new);
        Ok([gone, new])
    }
}
