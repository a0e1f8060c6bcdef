//! The JSON of a table, in versions 1 to 3.

use std::collections::BTreeMap;
use std::io::Read;

use lakebed_format::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a compressed metadata file may grow to.
const MAX_JSON_BYTES: u64 = 1 << 30;

/// A metadata file. The members are Iceberg's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct Metadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: u32,
    pub schemas: Vec<Schema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<Spec>,
    pub default_spec_id: i32,
    pub last_partition_id: u32,
    pub sort_orders: Vec<SortOrder>,
    pub default_sort_order_id: i32,
    pub properties: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    pub refs: BTreeMap<String, Reference>,
    pub snapshots: Vec<Snapshot>,
    pub snapshot_log: Vec<LogEntry>,
    #[serde(skip_serializing)]
    pub schema: Option<Schema>,
    #[serde(skip_serializing)]
    pub partition_spec: Vec<SpecField>,
}

/// Columns, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "type", rename = "struct")]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    #[serde(default)]
    pub identifier_field_ids: Vec<u32>,
    pub fields: Vec<Value>,
}

/// A partitioning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

/// A field of a partitioning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct SpecField {
    pub source_id: u32,
    pub field_id: Option<u32>,
    pub name: String,
    pub transform: String,
}

/// An order of rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct SortOrder {
    pub order_id: i32,
    pub fields: Vec<SortField>,
}

/// A field of an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct SortField {
    pub source_id: u32,
    pub transform: String,
    pub direction: String,
    pub null_order: String,
}

/// A state of a table's files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    #[serde(skip_serializing)]
    pub manifests: Option<Vec<String>>,
    pub summary: BTreeMap<String, String>,
    pub schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

/// A branch or a tag.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
}

/// When a snapshot became the current one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "Iceberg's specification has them")]
pub struct LogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

impl Metadata {
    /// Parses a metadata file, which may be gzipped.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let damaged =
            |cause: &dyn std::fmt::Display| Error::corrupt(format!("it is no Iceberg metadata: {cause}"));
        let mut plain = Vec::new();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            flate2::read::GzDecoder::new(bytes)
                .take(MAX_JSON_BYTES)
                .read_to_end(&mut plain)
                .map_err(|cause| damaged(&cause))?;
        }
        serde_json::from_slice(if plain.is_empty() { bytes } else { &plain })
            .map_err(|cause| damaged(&cause))
            .and_then(Self::from_json)
    }

    /// Takes version 1's forms too, and `null` for what is absent.
    pub fn from_json(mut json: Value) -> Result<Self> {
        json.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        let mut metadata = Self::deserialize(json)
            .map_err(|cause| Error::corrupt(format!("it is no Iceberg metadata: {cause}")))?;
        match metadata.format_version {
            0 => return Err(Error::corrupt("it is no Iceberg metadata: it has no format-version")),
            1..=3 => {}
            other => return Err(Error::unsupported(format!("Iceberg's format version {other}"))),
        }
        if let (true, Some(only)) = (metadata.schemas.is_empty(), metadata.schema.take()) {
            (metadata.current_schema_id, metadata.schemas) = (only.schema_id, vec![only]);
        }
        if metadata.partition_specs.is_empty() {
            metadata
                .partition_specs
                .push(Spec { spec_id: 0, fields: std::mem::take(&mut metadata.partition_spec) });
        }
        metadata.current_snapshot_id.take_if(|id| *id == -1);
        Ok(metadata)
    }

    /// The snapshot with this id.
    pub fn snapshot(&self, id: i64) -> Result<&Snapshot> {
        self.snapshots
            .iter()
            .rfind(|snapshot| snapshot.snapshot_id == id)
            .ok_or_else(|| Error::not_found(format!("there is no snapshot {id}")))
    }

    /// None for a table that has never had rows.
    pub fn current_snapshot(&self) -> Result<Option<&Snapshot>> {
        self.current_snapshot_id.map(|id| self.snapshot(id)).transpose()
    }

    /// The schema with this id.
    pub fn schema_with_id(&self, id: i32) -> Result<&Schema> {
        self.schemas
            .iter()
            .find(|schema| schema.schema_id == id)
            .ok_or_else(|| Error::corrupt(format!("there is no schema {id}")))
    }

    pub(crate) fn spec(&self, id: i32) -> Result<&Spec> {
        self.partition_specs
            .iter()
            .find(|spec| spec.spec_id == id)
            .ok_or_else(|| Error::corrupt(format!("there is no partition spec {id}")))
    }
}
