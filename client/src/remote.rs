//! Statements in a session on a server.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_sql::Output;
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;
use serde_json::Value;
use ureq::AsSendBody;
use ureq::http::Response;

use crate::address::{Address, Credentials};
use crate::link::{Link, encoded, error_of};

const ARROW: &str = "application/vnd.apache.arrow.stream";

/// The way to a session, which other threads may use too.
pub struct Handle {
    pub(crate) link: Link,
    pub(crate) id: String,
}

impl Handle {
    pub(crate) fn cancel(&self) {
        // A server that cannot be reached makes the statement fail as well.
        let _ = self.link.call("POST", &format!("sessions/{}/cancel", self.id));
    }

    pub(crate) fn describe(&self) -> Value {
        self.link.call("GET", &format!("sessions/{}", self.id)).unwrap_or_default()
    }
}

/// A session on a server. Dropping it closes it.
pub struct RemoteSession {
    pub(crate) handle: Arc<Handle>,
    /// What the server has last said. It stays set if the session is lost, so that a commit fails.
    pub(crate) is_in_transaction: bool,
}

fn arrow_stream(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

impl RemoteSession {
    pub(crate) fn open(url: &str, credentials: Credentials) -> Result<Self> {
        let Address { origin, is_local, authorization, start } = Address::new(url, credentials)?;
        let link = Link::new(origin, is_local, authorization);
        let id = link.call("POST", &format!("sessions?{start}"))?["session"].as_str().map(encoded);
        let id = id.ok_or_else(|| Error::invalid("the URL is not that of a Lakebed server"))?;
        Ok(Self { handle: Arc::new(Handle { link, id }), is_in_transaction: false })
    }

    fn post(&mut self, content_type: &str, body: impl AsSendBody) -> Result<Response<ureq::Body>> {
        let Handle { link, id } = &*self.handle;
        let answer =
            link.send("POST", &format!("sql?format=arrow&session={id}"), Some(content_type), body)?;
        if let Some(state) = answer.headers().get("lakebed-transaction") {
            self.is_in_transaction = state == "open";
        }
        link.checked(answer)
    }

    pub(crate) fn execute(&mut self, sql: &str, parameters: Vec<ArrayRef>) -> Result<Output> {
        let answer = if parameters.is_empty() {
            self.post("text/plain", sql)?
        } else {
            let fields = Vec::from_iter(
                parameters.iter().map(|value| Field::new("", value.data_type().clone(), true)),
            );
            let schema = Arc::new(Schema::new(fields).with_metadata([("sql", sql)]));
            self.post(ARROW, arrow_stream(&schema, &[RecordBatch::try_new(schema.clone(), parameters)?])?)?
        };
        let handle = self.handle.clone();
        if answer.body().mime_type() != Some(ARROW) {
            let done = handle.link.json(answer)?;
            return Ok(Output::changed(
                done["message"].as_str().unwrap_or_default(),
                done["row_count"].as_u64().unwrap_or_default(),
            ));
        }
        let broken = move |cause: arrow::error::ArrowError| {
            let unexplained =
                || Error::new(ErrorKind::Storage, format!("the result has broken off: {cause}"));
            error_of(&handle.describe()["error"]).unwrap_or_else(unexplained)
        };
        let reader =
            StreamReader::try_new(BufReader::new(answer.into_body().into_reader()), None).map_err(&broken)?;
        Ok(Output::Rows(Batches::new(
            reader.schema(),
            Box::new(reader.map(move |batch| batch.map_err(&broken))),
        )))
    }

    fn path_of_rows(&self, name: &str) -> String {
        format!("sessions/{}/tables/{}", self.handle.id, encoded(name))
    }

    pub(crate) fn register(&self, name: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        let link = &self.handle.link;
        link.checked(link.send(
            "PUT",
            &self.path_of_rows(name),
            Some(ARROW),
            arrow_stream(schema, batches)?,
        )?)
        .map(drop)
    }

    pub(crate) fn unregister(&self, name: &str) -> Result<()> {
        self.handle.link.call("DELETE", &self.path_of_rows(name)).map(drop)
    }
}

impl Drop for RemoteSession {
    fn drop(&mut self) {
        // Otherwise the server ends it once it has been idle for long enough.
        let _ = self.handle.link.call("DELETE", &format!("sessions/{}", self.handle.id));
    }
}
