//! The decoders of clients' bytes that are our own, for the fuzz targets. None may panic, whatever it is given.

use lakebed_catalog::postgres::PgType;
use lakebed_format::Result;
use lakebed_syntax::postgres::CopyOptions;

use crate::postgres::{copy_rows, decode};

/// The rows of a COPY whose bytes arrive in pieces of `piece_bytes`.
pub fn copy_rows(
    bytes: &[u8],
    options: CopyOptions,
    piece_bytes: usize,
) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
    let (mut reader, mut rows) = (copy_rows::RowReader::new(options), Vec::new());
    for piece in bytes.chunks(piece_bytes).map(Some).chain([None]) {
        reader.push(piece.unwrap_or_default())?;
        while let Some(row) = reader.next(piece.is_none())? {
            rows.push(row.iter().map(|value| value.as_deref().map(<[u8]>::to_vec)).collect());
        }
    }
    Ok(rows)
}

/// Decodes a parameter of PostgreSQL's protocol.
pub fn parameter(bytes: &[u8], pg_type: PgType, is_binary: bool) -> Result<()> {
    decode::parameter(Some(bytes), pg_type, is_binary, "UTC").map(drop)
}

/// Decodes the JSON of a request for SQL.
pub fn json_request(bytes: &[u8]) -> Result<()> {
    crate::http::SqlRequest::of_json(bytes).map(drop)
}
