//! The versions of a table that can be read: those within its retention, and those with a tag.

use std::collections::BTreeMap;

use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_txlog::{Dropped, HistoryEntry, Version};

use crate::properties::Settings;
use crate::{Name, Snapshot, Table};

/// A place in the history.
#[derive(Clone, Copy)]
enum Point {
    Version(Version),
    Micros(i64),
}

fn time_text(micros: i64) -> String {
    format!("{} UTC", timestamp_text(micros, 1_000_000))
}

impl Point {
    fn follows(self, (then, then_micros): (Version, i64)) -> bool {
        match self {
            Self::Version(version) => then <= version,
            Self::Micros(micros) => then_micros <= micros,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Version(version) => format!("version {version}"),
            Self::Micros(micros) => time_text(micros),
        }
    }
}

impl Table {
    /// The versions that changed it, oldest first, as far as VACUUM has left them.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.view().history()
    }

    /// Its tags, in lower case, and their versions.
    pub fn tags(&self) -> &BTreeMap<String, Version> {
        &self.definition().tags
    }

    /// The table at an earlier version, under whatever name it had. Before its creation, that is
    /// the table that had its name, if any. Outside `data_retention_days` it is [expired](ErrorKind::Expired).
    pub fn at_version(&self, version: Version) -> Result<Self> {
        self.earlier(Point::Version(version))
    }

    /// The table as it was at an instant, in microseconds since 1970.
    pub fn at_time(&self, time_micros: i64) -> Result<Self> {
        self.earlier(Point::Micros(time_micros))
    }

    /// The table at the version that a tag names, however old.
    pub fn at_tag(&self, tag: &str) -> Result<Self> {
        let missing = || Error::not_found(format!("table {} has no tag {tag}", self.object().name));
        self.at_version(*self.tags().get(&tag.to_lowercase()).ok_or_else(missing)?)
    }

    fn earlier(&self, point: Point) -> Result<Self> {
        let found =
            self.snapshot.state_of(self.object(), (self.version(), self.snapshot.time_micros()), point);
        let is_before_creation = |error: &Error| error.kind() == ErrorKind::NotFound;
        found.or_else(|error| {
            if is_before_creation(&error) {
                self.snapshot.former(&self.name(), point).map_err(|_| error)
            } else {
                Err(error)
            }
        })
    }
}

impl Snapshot {
    /// A table at `point`. `last` is the last version that has it, and a time of that.
    fn state_of(&self, table: &lakebed_txlog::Object, last: (Version, i64), point: Point) -> Result<Table> {
        let (view, horizon) = (self.log.table(table.id)?, self.log.horizon(Some(table.id)));
        let now_micros = self.lake.now_micros().max(self.time_micros());
        let cutoff = Point::Micros(now_micros - Settings::of_object(table)?.retention_micros);
        let first = view
            .last_change(|entry| cutoff.follows((entry.version, entry.time_micros)))?
            .map_or(horizon.version, |entry| entry.version.max(horizon.version));
        let refuse = |kind| {
            let from = view.last_change(|entry| entry.version <= first)?.or(view
                .history()?
                .into_iter()
                .next()
                .map(Into::into));
            let (version, micros) = from.map(|entry| (entry.version, entry.time_micros)).unwrap_or_default();
            let message = format!(
                "table {} has no state at {}; it is retained from version {version} ({}) to version {} ({})",
                table.name,
                point.text(),
                time_text(micros),
                last.0,
                time_text(last.1)
            );
            Err(if kind == ErrorKind::Expired { Error::expired(message) } else { Error::not_found(message) })
        };
        let mut tags = table.as_table().into_iter().flat_map(|table| table.tags.values());
        let is_tagged = matches!(point, Point::Version(version) if tags.any(|tag| *tag == version));
        let change = match view.last_change(|entry| point.follows((entry.version, entry.time_micros)))? {
            _ if matches!(point, Point::Version(version) if version > last.0) => {
                return refuse(ErrorKind::NotFound);
            }
            Some(change) if change.version >= first || is_tagged => change,
            None if !point.follows(view.created()?) => return refuse(ErrorKind::NotFound),
            _ => return refuse(ErrorKind::Expired),
        };
        // The catalog may be retained for less long than a table that has not changed.
        let snapshot = match point {
            Point::Version(version) => self.at_version(version),
            Point::Micros(micros) => self.at_time(micros),
        };
        let snapshot = snapshot.or_else(|error| {
            if error.kind() == ErrorKind::Expired { self.at_version(change.version) } else { Err(error) }
        })?;
        snapshot.table_with_id(table.id)?.map_or_else(|| refuse(ErrorKind::NotFound), Ok)
    }

    /// `table`, which may be a dropped one, at `version`. No other table that had its name stands in for it.
    pub(crate) fn state_at(&self, table: &Table, version: Version) -> Result<Table> {
        self.state_of(table.object(), (self.version(), self.time_micros()), Point::Version(version))
    }

    pub(crate) fn dropped(&self) -> Vec<&Dropped> {
        let now_micros = self.lake.now_micros().max(self.time_micros());
        let is_retained = |dropped: &&Dropped| {
            Settings::of_object(&dropped.object)
                .is_ok_and(|settings| dropped.time_micros > now_micros - settings.retention_micros)
        };
        let mut dropped: Vec<_> = self.log.dropped().filter(is_retained).collect();
        dropped.sort_by_key(|dropped| std::cmp::Reverse(dropped.version));
        dropped
    }

    pub(crate) fn path_of(&self, dropped: &Dropped) -> Vec<String> {
        let schema = dropped.object.parent.and_then(|id| self.log.object(id));
        schema.map_or_else(|| dropped.path.clone(), |_| self.log.path(&dropped.object))
    }

    pub(crate) fn dropped_as(&self, name: &Name) -> Result<Vec<&Dropped>> {
        let path = name.completed(3)?;
        Ok(self
            .dropped()
            .into_iter()
            .filter(|dropped| self.path_of(dropped).iter().zip(&path).all(|(a, b)| same_name(a, b)))
            .collect())
    }

    fn dropped_at(&self, name: &Name, point: Point) -> Result<Table> {
        let was_there = |dropped: &&&Dropped| match point {
            Point::Version(version) => version < dropped.version,
            Point::Micros(micros) => micros < dropped.time_micros,
        };
        let missing = || {
            Error::not_found(format!("table {name} does not exist, and is not retained at {}", point.text()))
        };
        let dropped = *self.dropped_as(name)?.iter().rfind(was_there).ok_or_else(missing)?;
        self.state_of(&dropped.object, (Version(dropped.version.0 - 1), dropped.time_micros), point)
    }

    pub(crate) fn former_table(
        &self,
        name: &Name,
        version: Option<Version>,
        time_micros: i64,
    ) -> Result<Table> {
        self.former(name, version.map_or(Point::Micros(time_micros), Point::Version))
    }

    fn former(&self, name: &Name, point: Point) -> Result<Table> {
        self.dropped_at(name, point).or_else(|error| {
            // It may have been renamed.
            let then = match point {
                Point::Version(version) => self.at_version(version),
                Point::Micros(micros) => self.at_time(micros),
            };
            let now = then.and_then(|then| self.table_with_id(then.table(name)?.object().id));
            now.ok().flatten().map_or(Err(error), |table| {
                self.state_of(table.object(), (self.version(), self.time_micros()), point)
            })
        })
    }
}
