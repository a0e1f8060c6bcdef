//! A lake as it was at an earlier version, with no trace of what came later. Unlike a RESTORE, this adds no version,
//! so streams and derived tables go on from there as if nothing else had ever happened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, Generated, Result};

use crate::contents::Contents;
use crate::entries::ObjectEntry;
use crate::retention::Retention;
use crate::segment::Shelf;
use crate::snapshot::{Catalog, Tables};
use crate::{Branch, Dropped, Horizon, ObjectId, Snapshot, Version};

/// What the trunk or one branch had at a version.
struct Side {
    catalog: Catalog,
    retired: Shelf<ObjectEntry>,
    tables: Tables,
    horizons: BTreeMap<ObjectId, Horizon>,
    dropped: BTreeMap<ObjectId, Dropped>,
}

impl Horizon {
    /// The same horizon in a lake whose newest version is `last`, which it must retain.
    fn up_to(&self, last: Version) -> Self {
        let version = self.version.min(last);
        Self { version, pins: self.pins.range(..version).copied().collect(), fence_micros: self.fence_micros }
    }
}

impl Snapshot {
    /// The lake at `version`. `earlier` is the lake at some version before that.
    pub(super) fn rewound(&self, version: Version, earlier: Option<&Self>) -> Result<Self> {
        let then = self.at(version)?;
        self.check_applications_rested(earlier)?;
        let mut branches = BTreeMap::new();
        // Those that were dropped or merged since are gone.
        for branch in self.branches().filter(|branch| branch.start <= version) {
            let id = branch.definition.id;
            let shown = self.on_branch(id)?;
            if branch.last_commit > version {
                shown.check_applications_rested(
                    earlier.and_then(|earlier| earlier.on_branch(id).ok()).as_ref(),
                )?;
            }
            let Side { catalog, retired, tables, horizons, dropped } = shown.side_at(version)?;
            let last_commit = branch.last_commit.min(version);
            branches.insert(
                id,
                Arc::new(Branch {
                    catalog,
                    retired,
                    tables,
                    horizons,
                    dropped,
                    last_commit,
                    ..(**branch).clone()
                }),
            );
        }
        let Side { catalog, retired, tables, horizons, dropped } = self.side_at(version)?;
        let moments = self.timeline.read(&*self.store, |segment| segment.first_version <= version)?;
        let lake = self.retention.lake.up_to(version);
        Ok(Self {
            catalog,
            retired,
            tables,
            timeline: moments.filter(|moment| moment.version <= version).cloned().collect(),
            retention: Arc::new(Retention { lake, tables: horizons, dropped, vacuums: Vec::new() }),
            branches: Arc::new(branches),
            ..then
        })
    }

    /// The number of an application has no history. If it is too high, the batches that the lake lacks would be skipped.
    fn check_applications_rested(&self, earlier: Option<&Self>) -> Result<()> {
        let fields =
            self.all_tables().filter_map(|table| table.as_table()).flat_map(|table| table.schema.fields());
        // The numbers of identities may be taken and stay unused.
        let counters = BTreeSet::from_iter(fields.filter_map(|field| match field.generated.as_deref()? {
            Generated::Identity(identity) => Some(&identity.counter),
            Generated::Formula(_) => None,
        }));
        let has_moved = |(name, sequence): &(&String, &u64)| {
            !counters.contains(name)
                && earlier.and_then(|earlier| earlier.application_sequence(name)) != Some(**sequence)
        };
        self.applications.iter().find(has_moved).map_or(Ok(()), |(name, _)| {
            Err(Error::expired(format!(
                "it is not known how far the application {name} had come at that version"
            )))
        })
    }

    /// The own objects and tables of the trunk or the branch that it shows, at `version`.
    fn side_at(&self, version: Version) -> Result<Side> {
        let then = self.at(version)?;
        let live = then.catalog.by_id.values().filter(|entry| then.is_own(&entry.object));
        let catalog = Catalog::from_iter(
            live.map(|entry| Arc::new(ObjectEntry { removed: None, ..(**entry).clone() })),
        );
        let mut dropped = self.retention.dropped.clone();
        dropped.retain(|_, dropped| dropped.version <= version);
        let (mut tables, mut horizons) = (Tables::default(), BTreeMap::new());
        let objects = catalog
            .by_id
            .values()
            .map(|entry| &entry.object)
            .chain(dropped.values().map(|dropped| &dropped.object));
        for table in objects.filter(|object| object.as_table().is_some()) {
            let lost = || {
                Error::expired(format!(
                    "the backup does not have table {} at version {version}",
                    then.path(table).join(".")
                ))
            };
            let view = then.table(table.id).map_err(|_| lost())?;
            let has_key = table.as_table().is_some_and(|table| table.key.is_some());
            let mut tags = table.as_table().into_iter().flat_map(|table| table.tags.values());
            // A tag that was dropped since may have lost its version.
            if (has_key && !view.has_runs()?)
                || tags.any(|tag| {
                    !self.horizon(Some(table.id)).retains(*tag) || !self.retention.lake.retains(*tag)
                })
            {
                return Err(lost());
            }
            let manifest = view.read(|manifest| manifest.up_to(&*self.store, version))?;
            tables.insert_mut(table.id, Arc::new(Contents::of_manifest(table.id, manifest)));
            horizons.extend(
                self.retention.tables.get(&table.id).map(|horizon| (table.id, horizon.up_to(version))),
            );
        }
        let retired = self.retired.read(&*self.store, |segment| segment.first_version <= version)?;
        let retired = retired.filter(|entry| entry.removed <= Some(version)).cloned().collect();
        Ok(Side { catalog, retired, tables, horizons, dropped })
    }
}
