//! Another engine's commit: its requirements are checked against the export, and its updates become
//! one transaction of ours.

use std::collections::BTreeMap;

use lakebed_catalog::{Catalog, Need};
use lakebed_format::{Error, ErrorKind, Id, Result};
use lakebed_iceberg::export::{Folder, check, describe, export};
use lakebed_iceberg::metadata::{Metadata, Schema, Snapshot, SortOrder, Spec};
use lakebed_iceberg::read::IcebergTable;
use lakebed_query::Context;
use lakebed_sql::Session;
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Name, Table, Transaction, Version};
use lakebed_txlog::{ObjectId, Origin};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Answer, Failure, find_schema, find_table};
use super::fairness::Losses;
use super::shape::Shape;
use super::spelling::{check_tag, set_tag};

/// In a summary, we count these ourselves.
const COUNTED: [&str; 10] = [
    "operation",
    "added-",
    "deleted-",
    "removed-",
    "total-",
    "changed-",
    "manifests-",
    "entries-",
    "partitions.",
    "lakebed.",
];

#[derive(Deserialize)]
pub(crate) struct Change {
    requirements: Vec<Value>,
    updates: Vec<Value>,
}

/// What the updates of one table come to.
#[derive(Default)]
struct Wanted {
    shape: Shape,
    uuid: Option<String>,
    location: Option<String>,
    schemas: Vec<Schema>,
    specs: Vec<Spec>,
    orders: Vec<SortOrder>,
    snapshots: Vec<Snapshot>,
    /// The snapshot that becomes the current one, if any does.
    main: Option<i64>,
    /// Whether the rows so far are given up.
    is_replacing: bool,
    /// None drops one.
    tags: BTreeMap<String, Option<i64>>,
}

/// The item with an id, or for -1 the last.
fn pick<T: Clone>(items: &[T], id: &Value, id_of: impl Fn(&T) -> i32) -> Answer<T> {
    items
        .iter()
        .rfind(|item| *id == -1 || *id == id_of(item))
        .cloned()
        .ok_or_else(|| Failure::bad(format!("nothing has the id {id}")))
}

impl Wanted {
    fn take(&mut self, update: &Value) -> Answer<()> {
        let text = |member: &str| String::deserialize(&update[member]);
        match text("action")?.as_str() {
            "assign-uuid" => self.uuid = Some(text("uuid")?),
            "set-location" => self.location = Some(text("location")?),
            "upgrade-format-version" => {
                self.shape.set_property("format-version", Some(update["format-version"].to_string()))?
            }
            "add-schema" => self.schemas.push(Schema::deserialize(&update["schema"])?),
            "add-spec" => self.specs.push(Spec::deserialize(&update["spec"])?),
            "add-sort-order" => self.orders.push(SortOrder::deserialize(&update["sort-order"])?),
            "set-current-schema" => {
                self.shape.schema = pick(&self.schemas, &update["schema-id"], |schema| schema.schema_id)?
            }
            "set-default-spec" => {
                self.shape.spec = pick(&self.specs, &update["spec-id"], |spec| spec.spec_id)?
            }
            "set-default-sort-order" => {
                self.shape.order = pick(&self.orders, &update["sort-order-id"], |order| order.order_id)?
            }
            "set-properties" => BTreeMap::<String, String>::deserialize(&update["updates"])?
                .into_iter()
                .try_for_each(|(key, value)| self.shape.set_property(&key, Some(value)))?,
            "remove-properties" => Vec::<String>::deserialize(&update["removals"])?
                .iter()
                .try_for_each(|key| self.shape.set_property(key, None))?,
            "add-snapshot" => self.snapshots.push(Snapshot::deserialize(&update["snapshot"])?),
            "set-snapshot-ref" if update["ref-name"] == "main" => {
                self.main = Some(i64::deserialize(&update["snapshot-id"])?)
            }
            "set-snapshot-ref" if update["type"] == "tag" => {
                _ = self.tags.insert(text("ref-name")?, Some(i64::deserialize(&update["snapshot-id"])?))
            }
            "set-snapshot-ref" => return Err(Error::unsupported("a branch").into()),
            "remove-snapshot-ref" if update["ref-name"] == "main" => {
                (self.main, self.is_replacing) = (None, true)
            }
            "remove-snapshot-ref" => _ = self.tags.insert(text("ref-name")?, None),
            other => return Err(Error::unsupported(format!("the update {other}")).into()),
        }
        Ok(())
    }

    /// The tags for the snapshot that this commit adds. Its version is only known afterwards.
    fn tags_of_new_snapshot(&self) -> impl Iterator<Item = &String> {
        let new = self.snapshots.last().map(|snapshot| snapshot.snapshot_id);
        self.tags.iter().filter(move |(_, id)| new.is_some() && **id == new).map(|(tag, _)| tag)
    }

    /// The last new snapshot, if all lie in one line after the current one.
    fn last_snapshot(&self, metadata: &Metadata) -> Answer<Option<&Snapshot>> {
        let mut parent = metadata.current_snapshot_id;
        for (position, snapshot) in self.snapshots.iter().enumerate() {
            let starts_anew = position == 0 && self.is_replacing && snapshot.parent_snapshot_id.is_none();
            if !(starts_anew || snapshot.parent_snapshot_id.filter(|id| *id != -1) == parent)
                || metadata.snapshot(snapshot.snapshot_id).is_ok()
            {
                return Err(Failure::stale(format!(
                    "snapshot {} does not follow the table's current one",
                    snapshot.snapshot_id
                )));
            }
            parent = Some(snapshot.snapshot_id);
        }
        match self.main {
            main if main == parent || (main.is_none() && self.snapshots.is_empty()) => {
                Ok(self.snapshots.last())
            }
            _ => Err(Error::unsupported(
                "a snapshot that does not become the current one, or a rollback (RESTORE does that),",
            )
            .into()),
        }
    }
}

fn check_requirement(requirement: &Value, metadata: &Metadata) -> Answer<()> {
    let kind = requirement["type"].as_str().unwrap_or_default();
    let (member, actual) = match kind.strip_prefix("assert-").unwrap_or_default() {
        "table-uuid" => ("uuid", json!(metadata.table_uuid)),
        "ref-snapshot-id" => (
            "snapshot-id",
            json!(
                metadata
                    .refs
                    .get(requirement["ref"].as_str().unwrap_or_default())
                    .map(|found| found.snapshot_id)
            ),
        ),
        member @ "last-assigned-field-id" => (member, json!(metadata.last_column_id)),
        member @ "current-schema-id" => (member, json!(metadata.current_schema_id)),
        member @ "last-assigned-partition-id" => (member, json!(metadata.last_partition_id)),
        member @ "default-spec-id" => (member, json!(metadata.default_spec_id)),
        member @ "default-sort-order-id" => (member, json!(metadata.default_sort_order_id)),
        _ => return Err(Error::unsupported(format!("the requirement {kind}")).into()),
    };
    match &requirement[member] {
        expected if *expected == actual => Ok(()),
        expected => Err(Failure::stale(format!(
            "Requirement failed: {kind}: expected {expected}, and the table has {actual}"
        ))),
    }
}

/// Commits all changes or none, as the user of `session`, and returns their tables.
pub(crate) fn commit(session: &Session, losses: &Losses, changes: &[(Name, Change)]) -> Answer<Vec<Table>> {
    let lake = &session.lake();
    let (mut transaction, mut tables, mut spent) = (lake.begin()?, Vec::<Table>::new(), Vec::new());
    let (catalog, mut late_tags) = (session.catalog_in(&transaction)?, Vec::new());
    catalog.settling(&mut transaction, |transaction| {
        for (name, change) in changes {
            let is_new = change.requirements.iter().any(|requirement| requirement["type"] == "assert-create");
            let (table, wanted, metadata) = if is_new {
                create(&catalog, transaction, name, change)
            } else {
                alter(&catalog, transaction, losses, name, change)
            }?;
            if tables.iter().any(|other| other.object().id == table.object().id) {
                return Err(Failure::bad(format!("table {name} is changed twice")));
            }
            // Whoever creates a table will own it.
            let check = |privileges| if is_new { Ok(()) } else { catalog.check_writing(&table, privileges) };
            spent.push(apply_snapshots(transaction, &table, &wanted, metadata, check)?);
            late_tags.extend(wanted.tags_of_new_snapshot().map(|tag| (name, tag.clone())));
            tables.push(table);
        }
        Ok(())
    })?;
    if tables.iter().any(|table| losses.has_turn(table.object().id)) {
        transaction.use_turn();
    }
    let committed = transaction.commit().inspect_err(|error| {
        let lost = tables.iter().filter(|_| error.kind() == ErrorKind::Conflict);
        lost.for_each(|table| losses.note(lake, table.object().id));
    })?;
    tables.iter().for_each(|table| losses.clear(table.object().id));
    if !late_tags.is_empty() {
        let tag_all = |transaction: &mut Transaction| {
            late_tags
                .iter()
                .try_for_each(|(name, tag)| set_tag(transaction, name, tag, Some(committed.version())))
        };
        lake.transact(tag_all).map_err(Failure::unknown)?;
    }
    for (table, paths) in tables.iter().zip(spent).filter(|(_, paths)| !paths.is_empty()) {
        // VACUUM deletes them with the exports of this time. The engine may still be reading them.
        let folder = Folder::new(lake.store(), table.object());
        let noted = export(lake.log(), table.object().id)
            .and_then(|export| folder.add(export.number, ".spent", paths.join("\n").as_bytes()));
        noted
            .err()
            .into_iter()
            .for_each(|error| tracing::warn!(%error, "another engine's spent files will stay"));
    }
    Ok(tables)
}

fn create(
    catalog: &Catalog,
    transaction: &mut Transaction,
    name: &Name,
    change: &Change,
) -> Answer<(Table, Wanted, Metadata)> {
    find_schema(catalog, &name.parts()[..2], Need::Sight)?;
    if catalog.check_creation(ObjectKind::Table, name)? {
        return Err(Failure::stale(format!("Requirement failed: table already exists: {name}")));
    }
    let (mut wanted, lake) = (Wanted::default(), transaction.snapshot().lake().clone());
    change.updates.iter().try_for_each(|update| wanted.take(update))?;
    // The id that the table was staged with is its location's last part.
    let staged =
        wanted.location.as_ref().and_then(|location| location.rsplit('/').next()).or(wanted.uuid.as_deref());
    let id = staged.and_then(|id| id.parse::<Id>().ok()).filter(|id| id.time_micros().is_some());
    let table = transaction.create_table_with_id(
        name.clone(),
        wanted.shape.to_options()?,
        id.map_or_else(|| lake.log().new_id(), ObjectId),
    )?;
    // The files of a table that is gone may stay for its clones, and whoever took its id could read them.
    let files = lake.store().list(&format!("{}/data", table.object().folder()))?;
    if files.iter().any(|name| Folder::is_ours(name) && name.ends_with(".parquet")) {
        return Err(Failure::bad("the location is that of another table"));
    }
    wanted.shape.check_ids(&table)?;
    wanted.shape.note_spellings(transaction, name)?;
    let table = transaction.table(name)?;
    let mut metadata = Metadata::default();
    describe(
        &mut metadata,
        &Folder::new(lake.store(), table.object()),
        table.object(),
        table.version(),
        table.settings().iceberg.format_version,
    )?;
    Ok((table, Wanted { uuid: None, ..wanted }, metadata))
}

fn alter(
    catalog: &Catalog,
    transaction: &mut Transaction,
    losses: &Losses,
    name: &Name,
    change: &Change,
) -> Answer<(Table, Wanted, Metadata)> {
    // A failed requirement, and the answer to a commit, tell what only a reader may know.
    let table = find_table(&catalog.at(transaction.snapshot()), name, Privileges::SELECT)?;
    let (lake, id) = (table.lake(), table.object().id);
    let export = export(lake.log(), id)?;
    let is_current = export.version() <= table.version();
    let checked = change
        .requirements
        .iter()
        .try_for_each(|requirement| check_requirement(requirement, &export.metadata));
    checked
        .and(is_current.then_some(()).ok_or_else(|| Failure::stale("the table has just changed")))
        .inspect_err(|_| losses.note(lake, id))?;
    // The requirements must still hold at the commit, and the table's id alone always does.
    if change.requirements.iter().any(|requirement| requirement["type"] != "assert-table-uuid")
        || change.updates.iter().any(|update| update["action"] == "add-snapshot")
    {
        transaction.require_unchanged(name)?;
    }
    let (metadata, old) = (&export.metadata, Shape::of_export(&export.metadata)?);
    let (schemas, specs, orders) =
        (metadata.schemas.clone(), metadata.partition_specs.clone(), metadata.sort_orders.clone());
    let mut wanted = Wanted { shape: old.clone(), schemas, specs, orders, ..Wanted::default() };
    change.updates.iter().try_for_each(|update| wanted.take(update))?;
    if wanted.shape.differs_from(&old) || !wanted.tags.is_empty() {
        catalog.check(table.object(), Privileges::to_set_table_properties(wanted.shape.set_properties()))?;
    }
    wanted.shape.apply(&old, transaction, &table)?;
    Ok((transaction.table(name)?, wanted, export.metadata))
}

/// Returns the engine's files that the table does not need. `check_writing` fails unless the user holds those privileges.
fn apply_snapshots(
    transaction: &mut Transaction,
    table: &Table,
    wanted: &Wanted,
    metadata: Metadata,
    check_writing: impl Fn(Privileges) -> Result<()>,
) -> Answer<Vec<String>> {
    let lake = table.lake();
    let is_moved =
        wanted.location.as_ref().is_some_and(|location| location.trim_end_matches('/') != metadata.location);
    if is_moved || wanted.uuid.as_ref().is_some_and(|uuid| *uuid != metadata.table_uuid) {
        return Err(Failure::bad(format!(
            "the table keeps its UUID, and its location {}",
            metadata.location
        )));
    }
    let (snapshot, mut spent) = (wanted.last_snapshot(&metadata)?, Vec::new());
    let versions: BTreeMap<i64, Version> = metadata
        .snapshots
        .iter()
        .map(|snapshot| (snapshot.snapshot_id, Version(snapshot.sequence_number as u64)))
        .collect();
    if snapshot.is_some() || wanted.is_replacing {
        let (folder, context) =
            (Folder::new(lake.store(), table.object()), Context::new(lake.resources().clone()));
        let key = table.definition().key.iter().flat_map(|key| &key.fields);
        let key = key.map(|id| table.schema().field_of(*id).cloned()).collect::<Result<Vec<_>>>()?;
        let difference =
            IcebergTable::new(&lake.outside(), metadata)?.difference(snapshot, &folder, &key, &context)?;
        // A commit does not say which new row takes the place of which old one, so UPDATE is not enough to remove any.
        let deletes = !(difference.removed.is_empty()
            && difference.deleted.is_empty()
            && difference.deleted_keys.is_empty());
        check_writing(match deletes {
            true => Privileges::DELETE.and_if(!difference.added.is_empty(), Privileges::INSERT),
            false => Privileges::INSERT,
        })?;
        let origin = snapshot.map(|snapshot| {
            // Several snapshots become one, which keeps what the engine noted in each.
            let noted = wanted
                .snapshots
                .iter()
                .flat_map(|snapshot| snapshot.summary.clone())
                .filter(|(key, _)| !COUNTED.iter().any(|start| key.starts_with(start)));
            Origin { snapshot_id: snapshot.snapshot_id, summary: noted.collect() }
        });
        spent = transaction.import(table, difference, origin)?;
    }
    for (tag, id) in &wanted.tags {
        if wanted.tags_of_new_snapshot().any(|late| late == tag) {
            check_tag(&transaction.table(table.name())?, tag)?;
            continue;
        }
        let uncommitted = |id| Failure::bad(format!("snapshot {id} must be committed before it is tagged"));
        let version = id.map(|id| versions.get(&id).copied().ok_or_else(|| uncommitted(id))).transpose()?;
        set_tag(transaction, &table.name(), tag, version)?;
    }
    let after = transaction.table(table.name())?;
    Ok(check(after.object(), Some(after.view())).map(|()| spent)?)
}
