//! Receives the bodies of requests, within their limits.

use std::io::{Seek, Write};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use lakebed_format::{Error, Result};

use super::failure::{Answer, Failure};
use crate::options::Limits;

fn check_size(bytes: u64, most_bytes: u64) -> Answer<()> {
    match bytes > most_bytes {
        true => Err(Failure {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            error: Error::invalid(format!("the body of this request may have {most_bytes} bytes")),
        }),
        false => Ok(()),
    }
}

async fn receive(
    body: Body,
    most_bytes: u64,
    patience: Duration,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Answer<()> {
    let (mut pieces, mut bytes) = (body.into_data_stream(), 0);
    loop {
        match tokio::time::timeout(patience, pieces.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(Ok(piece))) => {
                bytes += piece.len() as u64;
                check_size(bytes, most_bytes)?;
                take(&piece)?;
            }
            _ => return Err(Error::invalid("the request did not arrive whole").into()),
        }
    }
}

pub(super) async fn in_memory(body: Body, most_bytes: u64, limits: &Limits) -> Answer<Vec<u8>> {
    let mut bytes = Vec::new();
    let keep = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(())
    };
    receive(body, most_bytes, limits.result_timeout, keep).await?;
    Ok(bytes)
}

/// An upload in a temporary file, which stands at its end, and the hash of its bytes.
pub(super) async fn in_file(body: Body, limits: &Limits) -> Answer<(std::fs::File, blake3::Hash)> {
    check_size(body.size_hint().lower(), limits.max_upload_bytes)?;
    let failed = |cause| Error::io("keep", "the upload in a temporary file", &cause);
    let (mut file, mut hasher) = (tempfile::tempfile().map_err(failed)?, blake3::Hasher::new());
    let keep = |piece: &[u8]| {
        hasher.update(piece);
        file.write_all(piece).map_err(failed)
    };
    receive(body, limits.max_upload_bytes, limits.result_timeout, keep).await?;
    Ok((file, hasher.finalize()))
}

pub(super) fn rewound(file: &mut std::fs::File) -> Result<&mut std::fs::File> {
    file.rewind().map_err(|cause| Error::io("read", "the upload", &cause))?;
    Ok(file)
}
