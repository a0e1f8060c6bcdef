//! Checkpoints: a small root with the catalog, over one manifest for each table. Each holds the
//! whole history, and shares the manifests and segments that did not change with the one before.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Put, Store, both, delete_all, for_each};
use lakebed_format::{Error, Id, Result};
use serde::{Deserialize, Serialize};

use super::branches::stored::StoredBranch;
use super::spare::Spare;
use super::{Tables, Tail};
use crate::contents::Contents;
use crate::entries::{Moment, ObjectEntry};
use crate::frame::{self, Content};
use crate::layout::{list, root_path};
use crate::parts::PartWriter;
use crate::record::{Features, Needs, check_time};
use crate::retention::Retention;
use crate::segment::Shelf;
use crate::{Branch, Horizon, ObjectId, Snapshot, Version};

/// The one before the newest stays, for a reader that has just listed it.
const KEPT_ROOTS: usize = 2;
/// Opening replays at most about this many records, and a checkpoint costs a few commits.
pub(crate) const MAX_TAIL_RECORDS: usize = 32;
/// A root names every object, so a large catalog waits for one record more for each so many.
const OBJECTS_PER_RECORD: usize = 32;
/// A transaction with many files is checkpointed at once, as segments can be pruned and records cannot.
const MAX_TAIL_FILES: usize = 256;
const MAX_TAIL_DELETIONS: usize = 4096;
/// Every process that has the lake open holds these in memory.
const MAX_TAIL_ATTACHED_BYTES: usize = 16 << 20;

/// So many versions stay in the timeline whatever the retention, for writers that look for their commit.
const KEPT_MOMENTS: u64 = 1024;

pub(crate) fn is_due(snapshot: &Snapshot) -> bool {
    let Tail { records, files, deletions, attached_bytes } = snapshot.tail;
    snapshot.due_root.is_some()
        || records >= MAX_TAIL_RECORDS + snapshot.object_count() / OBJECTS_PER_RECORD
        || files >= MAX_TAIL_FILES
        || deletions >= MAX_TAIL_DELETIONS
        || attached_bytes >= MAX_TAIL_ATTACHED_BYTES
}

#[derive(Serialize, Deserialize)]
struct Root {
    id: Id,
    version: Version,
    time_micros: i64,
    features: Features,
    objects: Vec<Arc<ObjectEntry>>,
    retired: Shelf<ObjectEntry>,
    timeline: Shelf<Moment>,
    manifests: BTreeMap<ObjectId, String>,
    applications: Arc<BTreeMap<String, u64>>,
    retention: Arc<Retention>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    branches: Vec<StoredBranch>,
}

/// None if a newer checkpoint has just replaced it.
pub(crate) fn read(store: &Arc<dyn Store>, version: Version) -> Result<Option<Snapshot>> {
    let parse = |body: bytes::Bytes, _, anchor| {
        let mut root = frame::from_json::<Root>(&body)
            .or_else(|error| frame::from_json::<Needs>(&body)?.features.check_readable().and(Err(error)))?;
        root.features.check_readable()?;
        check_time(root.time_micros)?;
        if root.version != version {
            return Err(Error::corrupt(format!("it holds version {}", root.version)));
        }
        let branches = std::mem::take(&mut root.branches);
        let mut lake = root.into_snapshot(store);
        lake.anchor = Some(Arc::new(anchor));
        lake.spare = Spare::new(&lake);
        lake.check_catalog()?;
        let branches =
            branches.into_iter().map(|stored| stored.into_branch(&lake)).collect::<Result<Vec<_>>>()?;
        lake.branches = Arc::new(branches.into_iter().map(|branch| (branch.definition.id, branch)).collect());
        lake.check_branch_catalogs().map(|()| lake)
    };
    frame::read_anchored(&**store, &root_path(version), Content::Checkpoint, parse)
}

impl Root {
    fn into_snapshot(self, store: &Arc<dyn Store>) -> Snapshot {
        Snapshot {
            id: self.id,
            anchor: None,
            store: store.clone(),
            moment: Moment { version: self.version, time_micros: self.time_micros, id: 0 },
            features: self.features,
            catalog: self.objects.into_iter().collect(),
            retired: self.retired,
            timeline: self.timeline,
            tables: self
                .manifests
                .into_iter()
                .map(|(id, path)| (id, Arc::new(Contents::stored_at(id, path, None))))
                .collect(),
            base: self.version,
            spare: Arc::default(),
            tail: Tail::default(),
            applications: self.applications,
            is_preview: false,
            retention: self.retention,
            due_root: None,
            branches: Arc::default(),
            on: None,
        }
    }
}

/// Stores `snapshot`, and returns it as built on the new checkpoint. The root comes last, so a
/// checkpoint is whole or absent.
pub(crate) fn write(snapshot: &Snapshot) -> Result<Snapshot> {
    let _span = tracing::info_span!("checkpoint", version = snapshot.version().0).entered();
    // After a VACUUM no record is left to stand in for a damaged part.
    let verifies = snapshot.is_at_vacuum() || snapshot.spare.was_needed();
    let stored = match verifies.then(|| snapshot.verify_parts()) {
        Some(Err(error)) => snapshot
            .without_checkpoint(error, store)
            .or_else(|error| if error.is_unreadable() { store(snapshot) } else { Err(error) }),
        _ => snapshot.read(store),
    };
    Ok(stored?.unwrap_or_else(|| snapshot.clone()))
}

/// None if another's root came first. No root names our parts then, so nothing may be built on them.
fn store(snapshot: &Snapshot) -> Result<Option<Snapshot>> {
    let store = &*snapshot.store;
    // The root of the last VACUUM must stay until that of the next is there. Other old roots need not wait for ours.
    if store.is_remote() && !snapshot.is_at_vacuum() {
        return both(store, || put_root(snapshot), || delete_old_roots(snapshot)).0;
    }
    let stored = put_root(snapshot)?;
    stored.iter().try_for_each(delete_old_roots)?;
    Ok(stored)
}

fn delete_old_roots(snapshot: &Snapshot) -> Result<()> {
    let is_unused = |old: &Version| {
        *old < snapshot.version() && snapshot.retention.vacuums.iter().all(|(vacuum, _)| vacuum != old)
    };
    let unused = list(&*snapshot.store)?.into_iter().skip(KEPT_ROOTS).filter(is_unused);
    delete_all(&*snapshot.store, &Vec::from_iter(unused.map(root_path)))
}

pub(crate) fn put_root(snapshot: &Snapshot) -> Result<Option<Snapshot>> {
    let (store, spare) = (&*snapshot.store, Spare::new(snapshot));
    let mut stored = Snapshot { base: snapshot.version(), spare, tail: Tail::default(), ..snapshot.clone() };
    let (retention, is_trimming) = (&snapshot.retention, snapshot.is_at_vacuum());
    let parts = PartWriter::new(store);
    let lake = is_trimming.then_some(&retention.lake);
    if let Some(lake) = lake {
        let first = lake.version.min(Version(snapshot.version().0.saturating_sub(KEPT_MOMENTS)));
        stored.timeline.retain(
            &parts,
            |segment| segment.first_version < first,
            |moment| moment.version >= first || lake.retains(moment.version),
        )?;
    }
    store_retired(&mut stored.retired, &parts, lake)?;
    stored.timeline.store_history(&parts)?;
    store_tables(&mut stored.tables, &parts, lake.map(|_| &retention.tables), None, |_| None)?;
    let mut branches = BTreeMap::new();
    for (id, branch) in snapshot.branches.iter() {
        let mut branch = Branch::clone(branch);
        store_retired(&mut branch.retired, &parts, lake)?;
        // A table that neither side has changed keeps one manifest, unless they retain different versions of it.
        let shared = |table: ObjectId| {
            let is_same = Arc::ptr_eq(snapshot.tables.get(&table)?, &snapshot.branches[id].tables[&table])
                && (!is_trimming || retention.tables.get(&table) == branch.horizons.get(&table));
            stored.tables.get(&table).filter(|_| is_same).cloned()
        };
        store_tables(&mut branch.tables, &parts, lake.map(|_| &branch.horizons), Some(*id), shared)?;
        branches.insert(*id, Arc::new(branch));
    }
    stored.branches = Arc::new(branches);
    parts.finish()?;
    let root = Root {
        id: stored.id,
        version: stored.version(),
        time_micros: stored.time_micros(),
        features: stored.features.clone(),
        objects: stored.catalog.by_id.values().cloned().collect(),
        retired: stored.retired.clone(),
        timeline: stored.timeline.clone(),
        manifests: stored
            .tables
            .iter()
            .filter_map(|(id, contents)| Some((*id, contents.path.clone()?)))
            .collect(),
        applications: stored.applications.clone(),
        retention: stored.retention.clone(),
        branches: stored.branches.values().map(|branch| StoredBranch::new(branch, &stored)).collect(),
    };
    let put =
        store.put_if_absent(&root_path(root.version), &frame::encode_json(Content::Checkpoint, &root)?)?;
    Ok((put == Put::Created).then_some(stored))
}

/// Moves the recent states of objects into segments, after dropping those that the horizon `lake` does not retain.
fn store_retired(
    retired: &mut Shelf<ObjectEntry>,
    parts: &PartWriter<'_>,
    lake: Option<&Horizon>,
) -> Result<()> {
    if let Some(lake) = lake {
        retired.retain(
            parts,
            |segment| segment.first_version < lake.version,
            |entry| lake.keeps(entry.added, entry.removed),
        )?;
    }
    retired.store_history(parts)
}

/// Gives a manifest to each of the `tables` of the trunk or of `branch`, and trims it to its horizon if there are any.
/// `shared` gives the contents that are stored already.
fn store_tables(
    tables: &mut Tables,
    parts: &PartWriter<'_>,
    horizons: Option<&BTreeMap<ObjectId, Horizon>>,
    branch: Option<ObjectId>,
    shared: impl Fn(ObjectId) -> Option<Arc<Contents>>,
) -> Result<()> {
    let (mut done, mut changed) = (Vec::new(), Vec::new());
    for (&id, contents) in tables.iter() {
        let horizon = horizons.and_then(|horizons| horizons.get(&id));
        match shared(id) {
            Some(stored) => done.push((id, stored)),
            None if contents.is_stored() && horizon.is_none() && branch.is_none() => {}
            None => changed.push((id, contents, horizon)),
        }
    }
    done.extend(for_each(parts.store, &changed, |&(id, contents, horizon)| {
        Ok((id, contents.stored(parts, horizon, branch)?))
    })?);
    done.into_iter().for_each(|(id, contents)| tables.insert_mut(id, contents));
    Ok(())
}
