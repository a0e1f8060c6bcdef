//! An Iceberg table as files for our scan, each with its deleted rows.

mod deleted;
mod difference;
mod locate;
mod prune;

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Outside, is_remote_url, read_each};
use lakebed_format::{
    Error, ErrorKind, Field, FieldId, Positions, Predicate, Result, Schema, Transform, Type,
};
use lakebed_query::{Context, FileSet, Plan, TableFile};
use serde_json::Value;

pub use difference::{Difference, NewFile};

use crate::manifest::{self, Content, Entry, Manifest, Status};
use crate::metadata::{Metadata, Snapshot};
use crate::schema::{parse_field, parse_transform};
use prune::Pruner;

/// An Iceberg table at one snapshot.
#[derive(Clone)]
pub struct IcebergTable {
    outside: Arc<Outside>,
    metadata: Arc<Metadata>,
    /// Where it is now, if its files are no longer at its location.
    moved_to: Option<String>,
    snapshot: Option<Snapshot>,
    schema: Schema,
    /// The columns that we cannot read, and why. The schema has them as BINARY.
    unsupported: BTreeMap<FieldId, Error>,
    names: Arc<BTreeMap<FieldId, Vec<String>>>,
}

/// A way to name a snapshot.
pub enum AsOf<'a> {
    /// Its id.
    Snapshot(i64),
    /// A branch or a tag.
    Reference(&'a str),
    /// An instant at which it was the current one.
    Micros(i64),
}

/// The parts of a scan.
pub struct Planned {
    /// What to read.
    pub files: FileSet,
    /// What is read and what was pruned, for people.
    pub description: String,
}

fn note_names(mapping: &Value, names: &mut BTreeMap<FieldId, Vec<String>>) {
    for field in mapping.as_array().into_iter().flatten() {
        let aliases = field["names"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|name| Some(name.as_str()?.to_owned()));
        names.extend(field["field-id"].as_u64().map(|id| (FieldId(id as u32), aliases.collect())));
        note_names(&field["fields"], names);
    }
}

/// A reader has no use for these, so one that it cannot parse must not cost it the column.
fn without_write_defaults(mut json: Value) -> Value {
    let parts: Vec<&mut Value> = match &mut json {
        Value::Object(members) => {
            members.remove("write-default");
            members.values_mut().collect()
        }
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    parts.into_iter().for_each(|part| *part = without_write_defaults(part.take()));
    json
}

impl IcebergTable {
    /// The table in a folder or a metadata file, at its current snapshot.
    pub fn open(outside: &Arc<Outside>, location: &str) -> Result<Self> {
        let (url, metadata) = locate::metadata(outside, location)?;
        let mut table = Self::new(outside, metadata).map_err(|error| error.within(&url))?;
        let list = table.snapshot.as_ref().map(|snapshot| snapshot.manifest_list.clone()).unwrap_or_default();
        let folder = url
            .rsplit_once("metadata/")
            .map(|(folder, _)| if folder.is_empty() { "." } else { folder.trim_end_matches('/') });
        // A copy of a table reads its own files, not those of the original.
        // Metadata that was written outside the table's location says nothing of where its data is.
        let location = table.metadata.location.trim_end_matches('/');
        let has_own_metadata = list.strip_prefix(location).is_some_and(|rest| rest.starts_with("/metadata/"));
        table.moved_to = folder.filter(|folder| *folder != location && has_own_metadata).map(str::to_owned);
        if table.moved_to.is_some() && outside.open(&table.url(&list)).is_err() {
            table.moved_to = None;
        }
        Ok(table)
    }

    /// The table that `metadata` describes, at its current snapshot.
    pub fn new(outside: &Arc<Outside>, metadata: Metadata) -> Result<Self> {
        let mut names = BTreeMap::new();
        for mapping in metadata.properties.get("schema.name-mapping.default").into_iter() {
            note_names(
                &serde_json::from_str(mapping)
                    .map_err(|cause| Error::corrupt(format!("its name mapping: {cause}")))?,
                &mut names,
            );
        }
        let (snapshot, schema_id) = (metadata.current_snapshot()?.cloned(), metadata.current_schema_id);
        let (outside, metadata, names) = (outside.clone(), Arc::new(metadata), Arc::new(names));
        Self {
            outside,
            metadata,
            moved_to: None,
            snapshot,
            schema: Schema::of([]),
            unsupported: BTreeMap::new(),
            names,
        }
        .with_schema(schema_id)
    }

    fn with_schema(self, id: i32) -> Result<Self> {
        let mut unsupported = BTreeMap::new();
        let column = |json: &Value| {
            parse_field(&without_write_defaults(json.clone())).or_else(|error| {
                let mut field = Field::new(json["name"].as_str().unwrap_or_default(), Type::Binary);
                field.id = FieldId(
                    json["id"]
                        .as_u64()
                        .filter(|_| error.kind() == ErrorKind::Unsupported)
                        .ok_or_else(|| error.clone())? as u32,
                );
                unsupported.insert(field.id, error.within(format!("column {}", field.name)));
                Ok(field)
            })
        };
        let schema = Schema::of(
            self.metadata.schema_with_id(id)?.fields.iter().map(column).collect::<Result<Vec<_>>>()?,
        );
        Ok(Self { schema, unsupported, ..self })
    }

    /// The table at another snapshot, with the columns that it had then. A branch has those of today.
    pub fn at(self, as_of: AsOf<'_>) -> Result<Self> {
        let is_branch = matches!(as_of, AsOf::Reference(name)
            if self.metadata.refs.get(name).is_some_and(|found| found.kind == "branch"));
        let id = match as_of {
            AsOf::Snapshot(id) => Ok(id),
            AsOf::Reference(name) => self
                .metadata
                .refs
                .get(name)
                .map(|found| found.snapshot_id)
                .ok_or_else(|| format!("there is no branch or tag {name}")),
            AsOf::Micros(micros) => {
                let entry = self
                    .metadata
                    .snapshot_log
                    .iter()
                    .rfind(|entry| entry.timestamp_ms <= micros.div_euclid(1000));
                entry.map(|entry| entry.snapshot_id).ok_or_else(|| "no snapshot is that old".to_owned())
            }
        };
        let snapshot = self.metadata.snapshot(id.map_err(Error::not_found)?)?.clone();
        let schema_id = snapshot.schema_id.filter(|_| !is_branch).unwrap_or(self.metadata.current_schema_id);
        Self { snapshot: Some(snapshot), ..self }.with_schema(schema_id)
    }

    /// Its columns, with Iceberg's ids.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The columns by which new files are partitioned, each with its transform.
    pub fn partitioning(&self) -> Result<Vec<(String, Transform)>> {
        let fields = &self.metadata.spec(self.metadata.default_spec_id)?.fields;
        let translated = |field: &crate::metadata::SpecField| {
            let column = self.schema.fields().iter().find(|column| column.id.0 == field.source_id);
            let found = column.map(|column| column.name.clone()).zip(parse_transform(&field.transform));
            found.ok_or_else(|| Error::unsupported(format!("the partition field {}", field.name)))
        };
        fields.iter().filter(|field| field.transform != "void").map(translated).collect()
    }

    /// Why a column cannot be read, if that is so.
    pub fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.unsupported.get(&column)
    }

    /// Text that is the same for two tables only if they have the same rows.
    pub fn identity(&self) -> String {
        let snapshot = self.snapshot.as_ref().map_or(-1, |snapshot| snapshot.snapshot_id);
        let columns = crc32fast::hash(format!("{:?}", self.schema).as_bytes());
        format!("{}@{snapshot}#{columns:x}", self.moved_to.as_ref().unwrap_or(&self.metadata.location))
    }

    /// About how many rows it has, if its writer has said.
    pub fn estimated_rows(&self) -> Option<u64> {
        self.snapshot.as_ref().map_or(Some(0), |snapshot| snapshot.summary.get("total-records")?.parse().ok())
    }

    fn url(&self, stated: &str) -> String {
        let moved = self.moved_to.as_ref().zip(
            stated
                .strip_prefix(self.metadata.location.trim_end_matches('/'))
                .filter(|rest| rest.starts_with('/')),
        );
        moved.map_or_else(|| stated.to_owned(), |(folder, rest)| format!("{folder}{rest}"))
    }

    fn is_remote(&self, stated: &str) -> bool {
        is_remote_url(&self.url(stated))
    }

    fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Vec<Manifest>> {
        match snapshot {
            None => Ok(Vec::new()),
            Some(Snapshot { manifests: Some(paths), manifest_list, .. }) if manifest_list.is_empty() => paths
                .iter()
                .map(|path| Ok(manifest::unlisted(path, &self.outside.require(&self.url(path))?)))
                .collect(),
            Some(Snapshot { manifest_list: path, .. }) => {
                manifest::read_list(path, &self.outside.require(&self.url(path))?)
            }
        }
    }

    /// The live entries of `manifests` that `is_wanted` picks, and how many it does not.
    fn entries(
        &self,
        manifests: &[Manifest],
        is_wanted: impl Fn(&Entry) -> bool + Sync,
        context: &Context,
    ) -> Result<(Vec<Entry>, usize)> {
        let read = |manifest: &Manifest| {
            context.resources.cancellation.check()?;
            let bytes = self.outside.require(&self.url(&manifest.path))?;
            // An Avro file that is cut between two blocks looks whole.
            if (bytes.len() as i64) < manifest.length {
                return Err(Error::corrupt(format!("{} is truncated", manifest.path)));
            }
            let mut entries = manifest::read_entries(manifest, &bytes)?;
            entries.retain(|entry| entry.status != Status::Deleted);
            let others = entries.extract_if(.., |entry| !is_wanted(entry)).count();
            Ok((entries, others))
        };
        let is_remote = manifests.first().is_some_and(|first| self.is_remote(&first.path));
        let read = read_each(&context.resources, is_remote, manifests, read)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let others = read.iter().map(|(_, others)| others).sum();
        Ok((read.into_iter().flat_map(|(entries, _)| entries).collect(), others))
    }

    /// The files that may have a row that `predicate` accepts. This reads the deletes of their files.
    pub fn plan(&self, predicate: &Predicate, context: &Context) -> Result<Planned> {
        let (pruner, mut manifests) = (Pruner::new(self, predicate), self.manifests(self.snapshot.as_ref())?);
        let manifests_pruned = manifests.extract_if(.., |manifest| !pruner.may_be_in(manifest)).count();
        let (entries, pruned) = self.entries(&manifests, |entry| pruner.may_match(entry), context)?;
        let (data, deletes): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.content == Content::Data);
        let deleted = self.deleted_rows(&data, &deletes, context)?;
        let description = format!(
            "files_read={}, files_pruned={pruned}, manifests_pruned={manifests_pruned}, delete_files={}",
            data.len(),
            deletes.len()
        );
        Ok(Planned { files: self.file_set(data.iter().zip(deleted))?, description })
    }

    fn file_set<'a>(&self, entries: impl Iterator<Item = (&'a Entry, Positions)>) -> Result<FileSet> {
        let file = |(entry, deleted): (&Entry, Positions)| {
            if entry.format != "PARQUET" || entry.is_encrypted {
                let what = if entry.is_encrypted { "an encrypted file" } else { &entry.format };
                return Err(Error::unsupported(what).within(&entry.path));
            }
            let fields = self.metadata.spec(entry.spec_id).into_iter().flat_map(|spec| &spec.fields);
            let identities = fields.zip(&entry.partition).filter(|(field, _)| field.transform == "identity");
            Ok(TableFile {
                url: self.url(&entry.path),
                size_bytes: entry.size_bytes as u64,
                rows: Some(entry.rows as u64),
                deleted,
                constants: identities
                    .map(|(field, value)| (FieldId(field.source_id), value.clone()))
                    .collect(),
            })
        };
        Ok(FileSet {
            outside: self.outside.clone(),
            names: self.names.clone(),
            ignores_ids: false,
            files: entries.map(file).collect::<Result<_>>()?,
        })
    }

    /// The `fields` of all rows of one file, in order.
    fn read(
        &self,
        entry: &Entry,
        fields: &[Field],
        context: &Context,
    ) -> Result<lakebed_format::spill::Batches<'static>> {
        let files = self.file_set([(entry, Positions::new())].into_iter())?;
        Plan::whole_splits(fields, files.splits(&context.resources)?).execute(context)
    }
}
