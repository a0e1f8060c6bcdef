//! The files of volumes.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use lakebed_files::File;
use lakebed_format::{Error, Result};
use lakebed_syntax::{VolumeName, parse_path};
use serde_json::{Value, json};

use super::body;
use super::failure::{Answer, json_response};
use super::request::Caller;
use crate::sessions::ServedSession;
use crate::streaming::stream;

const PIECE_BYTES: u64 = 1 << 20;

async fn open(caller: &mut Caller, volume: &str) -> Result<(Arc<ServedSession>, VolumeName)> {
    let session = caller.session().await?;
    caller.check_options_are_taken()?;
    let volume = match volume.strip_prefix("table:") {
        Some(table) => VolumeName::Table(parse_path(table)?),
        None if volume == "~" => VolumeName::User,
        None => VolumeName::Named(parse_path(volume)?),
    };
    Ok((session, volume))
}

pub(super) async fn list(caller: Caller, Path(volume): Path<String>) -> Answer {
    read(caller, Path((volume, String::new()))).await
}

/// Gives a file, or lists those beneath a path that ends in `/`.
pub(super) async fn read(mut caller: Caller, Path((volume, path)): Path<(String, String)>) -> Answer {
    let (session, volume) = open(&mut caller, &volume).await?;
    if path.is_empty() || path.ends_with('/') {
        let described = |file: &File| json!({"path": file.name, "size": file.size_bytes, "modified_micros": file.modified_micros});
        let files = session.run(move |session| {
            Ok(Value::from_iter(session.volume_files(&volume, &path)?.iter().map(described)))
        });
        return Ok(json_response(&json!({"files": files.await?})));
    }
    let source = session.run(move |session| {
        session
            .volume_files(&volume, &path)?
            .first()
            .ok_or_else(|| Error::not_found(format!("the volume has no file {path}")))?
            .open()
    });
    let source = source.await?;
    let size = source.size_bytes();
    let pieces = (0..size)
        .step_by(PIECE_BYTES as usize)
        .map(move |start| source.read(start..size.min(start + PIECE_BYTES)));
    // A browser must never show a user's file as a page of this server.
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, [(CONTENT_LENGTH, size)], Body::from_stream(stream(&caller.api.state, pieces, ())))
        .into_response())
}

pub(super) async fn write(
    mut caller: Caller,
    Path((volume, path)): Path<(String, String)>,
    body: Body,
) -> Answer {
    let overwrites = caller.options.remove("overwrite").map(|text| text.parse::<bool>()).transpose();
    let overwrites = overwrites.map_err(|_| Error::invalid("overwrite is true or false"))?;
    let (session, volume) = open(&mut caller, &volume).await?;
    let wanted = volume.clone();
    session.run(move |session| session.check_may_put(&wanted)).await?;
    let (file, _) = body::in_file(body, &caller.api.state.limits).await?;
    session.run(move |session| session.put_file(&volume, &File::temporary(path, file)?, overwrites)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn remove(mut caller: Caller, Path((volume, path)): Path<(String, String)>) -> Answer {
    let (session, volume) = open(&mut caller, &volume).await?;
    session.run(move |session| session.remove_file(&volume, &path)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
