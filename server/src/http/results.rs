//! The rows of a result as JSON, CSV or Arrow.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use lakebed_files::write::Render;
use lakebed_format::{Error, Result, lock};
use lakebed_sql::internal::without_views;
use lakebed_table::Batches;

use super::failure::error_json;
use crate::json_rows;
use crate::sessions::ServedSession;
use crate::state::State;
use crate::streaming::{self, DroppedAside, Interest};

pub(super) const ARROW: &str = "application/vnd.apache.arrow.stream";
/// So much of a result is computed before its status is sent, so that most errors have a status of their own.
const HEAD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Csv,
    Arrow,
}

impl Format {
    /// The one that the parameter `format` names, or else the header `Accept`.
    pub fn wanted(name: Option<String>, accepted: &str) -> Result<Self> {
        match name.as_deref() {
            Some("json") => Ok(Self::Json),
            Some("csv") => Ok(Self::Csv),
            Some("arrow") => Ok(Self::Arrow),
            Some(other) => Err(Error::invalid(format!("the format is json, csv or arrow, and not {other}"))),
            None => Ok([Self::Arrow, Self::Csv]
                .into_iter()
                .find(|own| accepted.contains(own.media_type()))
                .unwrap_or(Self::Json)),
        }
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv",
            Self::Arrow => ARROW,
        }
    }

    pub fn content_type(self) -> &'static str {
        if self == Self::Csv { "text/csv; charset=utf-8" } else { self.media_type() }
    }

    /// The last bytes of a result that breaks off. They say why, and leave it malformed, so that no reader takes it as whole.
    fn broken_end(self, error: &Error) -> Vec<u8> {
        match self {
            Self::Json => format!("\n],\"error\":{}\n", error_json(error)).into(),
            Self::Csv => format!("\"error: {}\n", error.to_string().replace('"', "'")).into(),
            Self::Arrow => {
                let text = format!("error: {error}\n");
                [&[0xff; 4], &(text.len() as u32 + 8).to_le_bytes(), text.as_bytes()].concat()
            }
        }
    }
}

enum Encoder {
    /// With the number of rows so far.
    Json(usize),
    Csv,
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    /// An encoder, and the bytes before the first row.
    fn start(format: Format, schema: &SchemaRef) -> Result<(Self, Vec<u8>)> {
        Ok(match format {
            Format::Json => (Self::Json(0), json_rows::start(schema).into()),
            Format::Csv => (Self::Csv, Render::faithful().csv_header(schema).into()),
            Format::Arrow => (Self::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)), Vec::new()),
        })
    }

    /// The bytes of `batch`, or with none those after the last row.
    fn encode(&mut self, batch: Option<&RecordBatch>) -> Result<Vec<u8>> {
        Ok(match (self, batch) {
            (Self::Json(count), Some(batch)) => {
                let json = json_rows::rows(batch, *count)?;
                *count += batch.num_rows();
                json.into()
            }
            (Self::Json(count), None) => format!("\n],\"row_count\":{count}}}\n").into(),
            (Self::Csv, batch) => {
                batch.map(|batch| Render::faithful().csv(batch)).transpose()?.unwrap_or_default().into()
            }
            (Self::Arrow(writer), batch) => {
                match batch {
                    Some(batch) => writer.write(batch)?,
                    None => writer.finish()?,
                }
                std::mem::take(writer.get_mut())
            }
        })
    }
}

type Pieces = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

/// A result whose first bytes have been computed.
pub(super) struct Begun {
    pub format: Format,
    head: Vec<u8>,
    rest: DroppedAside<Pieces>,
}

impl Begun {
    pub fn new(format: Format, batches: Batches) -> Result<Self> {
        let batches = if format == Format::Arrow { without_views(batches) } else { batches };
        let (mut encoder, mut head) = Encoder::start(format, batches.schema())?;
        let encode = move |batch: Option<Result<RecordBatch>>| encoder.encode(batch.transpose()?.as_ref());
        let mut pieces: Pieces = Box::new(Render::in_slices(batches).map(Some).chain([None]).map(encode));
        while head.len() < HEAD_BYTES {
            let Some(piece) = pieces.next() else {
                return Ok(Self { format, head, rest: DroppedAside(None) });
            };
            head.extend(piece?);
        }
        Ok(Self { format, head, rest: DroppedAside(Some(pieces)) })
    }

    /// All of its bytes. After an error the connection is closed before the body's end.
    pub fn into_body(mut self, state: &State, session: Arc<ServedSession>, interest: Interest) -> Body {
        let Some(rest) = self.rest.0.take() else { return self.head.into() };
        let format = self.format;
        let told = move |piece: Result<Vec<u8>>| {
            stream::iter(match piece {
                Ok(bytes) => vec![Ok(bytes)],
                Err(error) => {
                    *lock(&session.late_error) = Some(error.clone());
                    vec![Ok(format.broken_end(&error)), Err(error)]
                }
            })
        };
        let sent = async |piece: Result<Vec<u8>>| {
            if piece.is_err() {
                // The connection writes what it has once the body makes it wait.
                tokio::task::yield_now().await;
            }
            piece.map(Bytes::from)
        };
        Body::from_stream(
            stream::iter([Ok(self.head)])
                .chain(streaming::stream(state, rest, interest).flat_map(told))
                .then(sent),
        )
    }
}
