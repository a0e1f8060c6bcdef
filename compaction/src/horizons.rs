//! Which versions a VACUUM gives up: the new horizons of the tables, on the trunk and on each branch, and of the lake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::for_each;
use lakebed_iceberg::export::{self, Folder};
use lakebed_table::engine::{
    DEFAULT_GRACE_MICROS, DEFAULT_ORPHAN_MICROS, DEFAULT_RETENTION_MICROS, Settings,
};
use lakebed_txlog::{BranchVacuum, Horizon, Object, ObjectId, Snapshot, Vacuum, Version};

/// The time before which a table's history is given up.
pub(crate) fn retention_cutoff(settings: &Settings, now_micros: i64) -> i64 {
    // A clock that is behind the log must not keep what a retention of 0 gives up.
    match settings.retention_micros.max(settings.grace_micros) {
        0 => i64::MAX,
        micros => now_micros - micros,
    }
}

/// The action of a VACUUM of all tables or of the one that is `wanted`, and whether a table gives up a version in it.
pub(crate) fn plan(trunk: &Snapshot, wanted: Option<ObjectId>, now_micros: i64) -> Result<(Vacuum, bool)> {
    let mut planner = Planner {
        trunk,
        wanted,
        now_micros,
        oldest: None,
        pins: BTreeSet::new(),
        grace_micros: None,
        orphan_micros: DEFAULT_ORPHAN_MICROS,
        moves_horizon: false,
    };
    let (mut branches, mut offsets_in_trunk) =
        (BTreeMap::new(), Vec::from_iter(trunk.objects().flat_map(|object| object.offsets())));
    for branch in trunk.branches() {
        let side = trunk.on_branch(branch.definition.id)?;
        let offsets = side.objects().filter(|object| side.is_own(object)).flat_map(|object| object.offsets());
        let (own, others): (Vec<_>, Vec<_>) = offsets.partition(|(table, _)| branch.has(*table));
        offsets_in_trunk.extend(others);
        planner.pins.insert(branch.start);
        branches.insert(branch.definition.id, planner.plan_side(&side, &own)?);
    }
    let BranchVacuum { tables, purged } = planner.plan_side(trunk, &offsets_in_trunk)?;
    let old = trunk.horizon(None);
    let oldest = planner
        .oldest
        .map_or_else(|| planner.version_at(now_micros - DEFAULT_RETENTION_MICROS), Ok)?
        .max(old.version);
    let Planner { mut pins, grace_micros, orphan_micros, moves_horizon, .. } = planner;
    pins.retain(|pin| *pin < oldest && old.retains(*pin));
    let lake =
        Horizon { version: oldest, pins, fence_micros: old.fence_micros.max(now_micros - orphan_micros) };
    let grace_micros = grace_micros.unwrap_or(DEFAULT_GRACE_MICROS);
    Ok((Vacuum { lake, tables, purged, grace_micros, branches }, moves_horizon))
}

/// Gives each table its horizon, and gathers what all of them need of the lake's.
struct Planner<'a> {
    trunk: &'a Snapshot,
    wanted: Option<ObjectId>,
    now_micros: i64,
    /// The first version from which on some table needs the catalog.
    oldest: Option<Version>,
    pins: BTreeSet<Version>,
    grace_micros: Option<i64>,
    orphan_micros: i64,
    moves_horizon: bool,
}

impl Planner<'_> {
    /// The last version at or before a time, as far as that is still known.
    fn version_at(&self, micros: i64) -> Result<Version> {
        let version = self.trunk.version_at(micros).or_else(overtaken)?;
        Ok(version.unwrap_or(self.trunk.horizon(None).version))
    }

    /// The tables of `side`, each with the versions that its exports need if this VACUUM works on it.
    fn with_exported_versions<'a>(
        &self,
        side: &'a Snapshot,
    ) -> Result<Vec<(&'a Arc<Object>, BTreeSet<Version>)>> {
        let with_versions = |&table: &&'a Arc<Object>| {
            if side.branch().is_some() || self.wanted.is_some_and(|wanted| wanted != table.id) {
                return Ok((table, BTreeSet::new()));
            }
            let since_micros = self.now_micros - Settings::of_object(table)?.grace_micros;
            Ok((table, export::pinned_versions(&Folder::new(side.store(), table), since_micros)?))
        };
        for_each(&**side.store(), &Vec::from_iter(side.own_tables()), with_versions)
    }

    /// What the trunk or the branch `side` gives up. Streams and derived tables are at the `offsets` in its tables.
    fn plan_side(&mut self, side: &Snapshot, offsets: &[(ObjectId, Version)]) -> Result<BranchVacuum> {
        let dropped: BTreeMap<_, _> = side.dropped().map(|dropped| (dropped.object.id, dropped)).collect();
        let mut offsets_by_table = BTreeMap::<ObjectId, BTreeSet<Version>>::new();
        offsets
            .iter()
            .for_each(|(table, offset)| _ = offsets_by_table.entry(*table).or_default().insert(*offset));
        let mut given_up = BranchVacuum::default();
        for (table, mut exported) in self.with_exported_versions(side)? {
            let (settings, mut horizon) = (Settings::of_object(table)?, side.horizon(Some(table.id)));
            let cutoff_micros = retention_cutoff(&settings, self.now_micros);
            self.grace_micros = self.grace_micros.max(Some(settings.grace_micros));
            self.orphan_micros = self.orphan_micros.max(settings.orphan_micros);
            let (is_wanted, dropped) =
                (self.wanted.is_none_or(|wanted| wanted == table.id), dropped.get(&table.id));
            let view = side.table(table.id)?;
            // A merge compares a table with its state at the start of the branch.
            let start = side
                .branch()
                .map(|branch| branch.start)
                .filter(|start| dropped.is_none_or(|dropped| dropped.version > *start));
            let at_start =
                start.map(|start| view.last_change(|entry| entry.version <= start)).transpose()?.flatten();
            let for_merge = at_start.iter().flat_map(|change| start.into_iter().chain([change.version]));
            if is_wanted
                && at_start.is_none()
                && dropped.is_some_and(|dropped| dropped.time_micros <= cutoff_micros)
            {
                given_up.purged.insert(table.id);
                continue;
            }
            let tags = || table.as_table().into_iter().flat_map(|table| table.tags.values().copied());
            let mut needed = horizon.version.max(view.created()?.0);
            if is_wanted {
                let first = view
                    .last_change(|entry| entry.time_micros <= cutoff_micros)?
                    .map_or(horizon.version, |entry| entry.version);
                // An export that can never catch up must not keep deleted rows for ever.
                if !exported.is_empty() && export::check(table, Some(&view)).is_err() {
                    exported.retain(|pin| *pin >= first);
                }
                let offsets = offsets_by_table.remove(&table.id).unwrap_or_default();
                let held = held_for_consumers(
                    side,
                    table.id,
                    offsets,
                    self.now_micros - settings.stream_lag_micros,
                )?;
                let version = held.map_or(first, |held| held.min(first)).max(horizon.version);
                let needed_earlier = exported
                    .into_iter()
                    .chain(for_merge)
                    .filter(|pin| *pin < version && horizon.retains(*pin));
                let new = Horizon {
                    version,
                    pins: tags().chain(needed_earlier).collect(),
                    fence_micros: horizon.fence_micros.max(self.now_micros - settings.orphan_micros),
                };
                let earlier = view.at(new.version).history()?;
                self.moves_horizon |= earlier.iter().any(|entry| !new.retains(entry.version));
                (horizon, needed) = (new, needed.max(self.version_at(cutoff_micros)?));
                given_up.tables.insert(table.id, horizon.clone());
            }
            self.oldest = Some(self.oldest.map_or(needed, |oldest| oldest.min(needed)));
            self.pins.extend(tags().chain(horizon.pins).chain([horizon.version]));
        }
        Ok(given_up)
    }
}

/// The oldest version of `table` that a stream or a derived table at one of `offsets` needs, unless that has left a change
/// from before `lag_micros` unconsumed.
fn held_for_consumers(
    snapshot: &Snapshot,
    table: ObjectId,
    offsets: BTreeSet<Version>,
    lag_micros: i64,
) -> Result<Option<Version>> {
    let (view, horizon) = (snapshot.table(table)?, snapshot.horizon(Some(table)).version);
    for offset in offsets
        .into_iter()
        .filter(|offset| *offset >= horizon || view.created().is_ok_and(|(created, _)| created >= horizon))
    {
        let history = view.history_after(offset)?;
        if history
            .iter()
            .find(|entry| entry.changes_rows())
            .is_none_or(|entry| entry.time_micros > lag_micros)
        {
            return Ok(Some(
                view.last_change(|entry| entry.version <= offset)?.map_or(offset, |entry| entry.version),
            ));
        }
    }
    Ok(None)
}

/// What another VACUUM has removed is nothing to this one.
pub(crate) fn overtaken<T: Default>(error: lakebed_format::Error) -> Result<T> {
    if error.kind() == lakebed_format::ErrorKind::Expired { Ok(T::default()) } else { Err(error) }
}
