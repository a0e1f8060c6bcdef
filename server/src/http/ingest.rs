//! Writes batches of rows, each in one commit. One with a channel and a number is written exactly once.

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_ENCODING;
use lakebed_files::File;
use lakebed_format::{Error, Result};
use lakebed_sql::internal::{Ingestion, Payload};
use lakebed_syntax::parse_path;
use serde_json::json;

use super::body;
use super::failure::{Answer, json_response};
use super::request::Caller;
use super::results::ARROW;
use crate::arrow_input::read_stream;

fn format_of(content_type: &str) -> Result<&'static str> {
    match content_type {
        "application/json" | "application/x-ndjson" | "application/jsonl" => Ok("json"),
        "text/csv" => Ok("csv"),
        "application/vnd.apache.parquet" => Ok("parquet"),
        ARROW => Ok("arrow"),
        _ => Err(Error::invalid(
            "the Content-Type does not tell the format; add format=json, csv, parquet, avro or arrow",
        )),
    }
}

fn numbering(channel: Option<String>, sequence: Option<String>) -> Result<Option<(String, u64)>> {
    match (channel, sequence.map(|text| text.parse::<u64>())) {
        (None, None) => Ok(None),
        (Some(channel), Some(Ok(sequence))) => Ok(Some((channel, sequence))),
        _ => Err(Error::invalid(
            "a batch has both a channel and a sequence, which is a whole number from 0, or neither",
        )),
    }
}

pub(super) async fn write(mut caller: Caller, Path(table): Path<String>, body: Body) -> Answer {
    let (table, session) = (parse_path(&table)?, caller.new_session().await?);
    let [format, mode, channel, sequence] =
        ["format", "mode", "channel", "sequence"].map(|name| caller.options.remove(name));
    let format = format.map_or_else(
        || format_of(&caller.content_type()).map(str::to_owned),
        |format| Ok(format.to_lowercase()),
    )?;
    let upserts = match mode.as_deref() {
        None | Some("append") => false,
        Some("upsert") => true,
        Some(other) => {
            return Err(Error::invalid(format!("the mode is append or upsert, and not {other}")).into());
        }
    };
    let numbering = numbering(channel, sequence)?;
    let name = match &*caller.header(CONTENT_ENCODING) {
        "" | "identity" => "body",
        "gzip" => "body.gz",
        "zstd" => "body.zst",
        other => {
            return Err(
                Error::unsupported(format!("the Content-Encoding {other} (gzip and zstd are)")).into()
            );
        }
    };
    let is_text = ["json", "csv"].contains(&&*format);
    if name != "body" && !is_text {
        return Err(Error::unsupported(format!("a Content-Encoding with the format {format}")).into());
    }
    if let Some(charset) = caller.charset().filter(|_| is_text) {
        caller.options.entry("encoding".to_owned()).or_insert(charset);
    }
    if format == "arrow" {
        caller.check_options_are_taken()?;
    }
    // Whoever may not write the table learns that before they have sent their rows.
    let wanted = table.clone();
    session.run(move |session| session.columns_to_load(&wanted, &[])).await?;
    let (mut file, hash) = body::in_file(body, &caller.api.state.limits).await?;
    let options = Vec::from_iter(std::mem::take(&mut caller.options));
    let ingested = session.run(move |session| {
        let payload = match &*format {
            "arrow" => Payload::Rows(read_stream(body::rewound(&mut file)?)?),
            _ => Payload::File(File::temporary(name.to_owned(), file)?, format, options),
        };
        let numbering = numbering.map(|(channel, sequence)| (channel, sequence, hash.to_string()));
        session.ingest(&Ingestion { table, upserts, payload, numbering })
    });
    let ingested = ingested.await?;
    Ok(json_response(&json!({"row_count": ingested.rows, "duplicate": ingested.is_duplicate})))
}

pub(super) async fn last_sequence(mut caller: Caller, Path(table): Path<String>) -> Answer {
    let (table, session) = (parse_path(&table)?, caller.new_session().await?);
    let channel =
        caller.options.remove("channel").ok_or_else(|| Error::invalid("the parameter channel is missing"))?;
    caller.check_options_are_taken()?;
    let sequence = session.run(move |session| session.last_sequence(&table, &channel)).await?;
    Ok(json_response(&json!({"sequence": sequence})))
}
