//! The actions of a Delta log that a reader needs, from commits and from checkpoints.

use std::collections::BTreeMap;

use arrow::json::LineDelimitedWriter;
use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Result, contain_panic};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Deserialize;

/// The reader features that this module implements, or that bear only on the type of a column.
const KNOWN_FEATURES: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];
const NEWEST_READER_VERSION: u32 = 3;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    pub add: Option<File>,
    pub remove: Option<File>,
    pub meta_data: Option<Metadata>,
    pub protocol: Option<Protocol>,
    pub sidecar: Option<File>,
    pub commit_info: Option<CommitInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    /// A URI, mostly within the table's folder.
    pub path: String,
    pub size: Option<u64>,
    pub partition_values: Option<BTreeMap<String, Option<String>>>,
    /// JSON.
    pub stats: Option<String>,
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub schema_string: String,
    #[serde(default)]
    pub partition_columns: Vec<String>,
    pub configuration: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommitInfo {
    /// In milliseconds since 1970.
    pub in_commit_timestamp: Option<i64>,
}

impl Metadata {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.configuration.as_ref()?.get(key)?.as_deref()
    }
}

impl Protocol {
    pub fn check(&self) -> Result<()> {
        if self.min_reader_version > NEWEST_READER_VERSION {
            return Err(Error::unsupported(format!("Delta's reader version {}", self.min_reader_version)));
        }
        let unknown =
            self.reader_features.iter().flatten().find(|feature| !KNOWN_FEATURES.contains(&feature.as_str()));
        unknown.map_or(Ok(()), |feature| Err(Error::unsupported(format!("the Delta feature {feature}"))))
    }

    /// Whether the table's setting of column mapping counts.
    pub fn maps_columns(&self) -> bool {
        self.min_reader_version == 2
            || self.reader_features.iter().flatten().any(|feature| feature == "columnMapping")
    }
}

fn from_json(bytes: &[u8]) -> Result<Vec<Action>> {
    let actions = serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>();
    actions.map_err(|cause| Error::corrupt(cause.to_string()))
}

/// A checkpoint has the actions of a commit as columns. Its removals only serve VACUUM.
fn from_parquet(bytes: bytes::Bytes) -> Result<Vec<Action>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
    let is_needed = |path: &[String]| {
        ["add", "metaData", "protocol", "sidecar"].contains(&path[0].as_str())
            && !path.get(1).is_some_and(|member| member.ends_with("_parsed"))
    };
    let leaves = builder.parquet_schema().columns().iter().enumerate();
    let leaves = leaves.filter(|(_, leaf)| is_needed(leaf.path().parts())).map(|(position, _)| position);
    let (projection, mut actions) = (ProjectionMask::leaves(builder.parquet_schema(), leaves), Vec::new());
    for batch in builder.with_projection(projection).build()? {
        let mut writer = LineDelimitedWriter::new(Vec::new());
        writer.write(&batch?)?;
        writer.finish()?;
        actions.extend(from_json(&writer.into_inner())?);
    }
    Ok(actions)
}

/// The actions in a file of the log.
pub(super) fn read(outside: &Outside, url: &str) -> Result<Vec<Action>> {
    let bytes = outside.require(url)?;
    let actions = match url.ends_with(".json") {
        true if bytes.is_empty() => Err(Error::corrupt("it is empty")),
        true => from_json(&bytes),
        false => contain_panic(ErrorKind::Corrupt, || from_parquet(bytes)),
    };
    actions.map_err(|error| error.within(format!("{url} is truncated or damaged")))
}
