//! Short-lived credentials that let an engine reach the files of one table in a bucket, and no others.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lakebed_format::lock;
use lakebed_format::store::TemporaryCredentials;
use lakebed_iceberg::export::Folder;
use lakebed_table::Table;
use lakebed_table::engine::{EngineLake, EngineTable};
use lakebed_txlog::ObjectId;
use serde_json::{Value, json};

const LIFETIME: Duration = Duration::from_secs(3600);
/// The same credentials, or the lack of any, serve the requests of so long.
const REUSE: Duration = Duration::from_secs(60);
/// Flink removes the manifests in which it has noted its checkpoints. They start with the id of its job.
const FLINK_MANIFESTS: &str = "metadata/????????????????????????????????-*";
/// The names that engines give to their files. None of Lakebed's own has such a name, so none can be overwritten.
const ENGINE_FILES: [&str; 4] =
    ["data/*-*.parquet", "data/*-*.puffin", "metadata/snap-*.avro", "metadata/????????-????-*.avro"];

type Given = (Instant, Option<TemporaryCredentials>);

pub(super) struct Issuer {
    role: Option<String>,
    /// By table, and by whether they allow writing.
    given: Mutex<HashMap<(ObjectId, bool), Given>>,
}

/// The IAM policy for the table at the URL `location`.
fn policy(location: &str, may_write: bool) -> Value {
    let literal = |character| {
        if matches!(character, '*' | '?' | '$') { format!("${{{character}}}") } else { character.to_string() }
    };
    let path = String::from_iter(location.split_once("://").unwrap_or_default().1.chars().map(literal));
    let (bucket, prefix) = path.split_once('/').unwrap_or_default();
    let allow = |actions: &[&str], patterns: &[&str]| {
        let resources =
            Vec::from_iter(patterns.iter().map(|pattern| format!("arn:aws:s3:::{path}/{pattern}")));
        json!({"Effect": "Allow", "Action": actions, "Resource": resources})
    };
    let mut statements = vec![
        allow(&["s3:GetObject"], &["data/*", "metadata/*"]),
        json!({
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": [format!("arn:aws:s3:::{bucket}")],
            "Condition": {"StringLike": {"s3:prefix": [format!("{prefix}/*")]}},
        }),
    ];
    if may_write {
        statements.push(allow(&["s3:PutObject", "s3:AbortMultipartUpload"], &ENGINE_FILES));
        statements.push(allow(&["s3:PutObject", "s3:DeleteObject"], &[FLINK_MANIFESTS]));
    }
    json!({"Version": "2012-10-17", "Statement": statements})
}

impl Issuer {
    pub fn new(role: Option<String>) -> Self {
        Self { role, given: Mutex::default() }
    }

    fn credentials(&self, table: &Table, location: &str, may_write: bool) -> Option<TemporaryCredentials> {
        let (bucket, key) = (table.lake().store().as_bucket()?, (table.object().id, may_write));
        let mut given = lock(&self.given);
        given.retain(|_, (then, _)| then.elapsed() < REUSE);
        if let Some((_, known)) = given.get(&key) {
            return known.clone();
        }
        drop(given);
        let fresh = bucket.temporary_credentials(
            self.role.as_deref(),
            &policy(location, may_write).to_string(),
            LIFETIME,
        );
        let fresh = fresh
            .inspect_err(|error| tracing::warn!(%error, "engines must bring credentials of their own"))
            .ok()
            .flatten();
        lock(&self.given).insert(key, (Instant::now(), fresh.clone()));
        fresh
    }

    /// The settings by which an engine reaches the files of `table`, and the URL that they are for, if the store has any to give.
    pub fn settings(&self, table: &Table, may_write: bool) -> Option<(String, Value)> {
        let location = Folder::new(table.lake().store(), table.object()).location;
        let given = self.credentials(table, &location, may_write)?;
        let mut settings = json!({
            "s3.access-key-id": given.key_id,
            "s3.secret-access-key": given.secret_key,
            "s3.session-token": given.session_token,
            "s3.session-token-expires-at-ms": (given.expiry_micros / 1000).to_string(),
            "s3.region": given.region,
            "client.region": given.region,
        });
        if let Some(endpoint) = given.endpoint {
            (settings["s3.endpoint"], settings["s3.path-style-access"]) = (endpoint.into(), "true".into());
        }
        Some((location, settings))
    }
}
