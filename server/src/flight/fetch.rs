//! DoGet. The buffers of a result go to the socket as they are, since `tonic` and `arrow-flight` would each copy them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_flight::sql::Command;
use arrow_flight::{FlightData, SchemaAsIpc, Ticket};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use lakebed_format::memory::columns_bytes;
use lakebed_format::{Error, Result, lock};
use lakebed_table::Batches;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::service::Service;
use super::status::{command_of, malformed, status};
use crate::streaming;

pub(super) const PATH: &str = "/arrow.flight.protocol.FlightService/DoGet";
/// gRPC puts a flag and a length before each message.
const GRPC_PREFIX_BYTES: usize = 5;
/// Arrow's stream format puts a mark and a length before each header.
const IPC_PREFIX_BYTES: usize = 8;
/// The number of FlightData's field `data_body`.
const BODY_FIELD: u32 = 1000;
const MAX_TICKET_BYTES: usize = 4096;
/// Many clients take no message of more than 4 MiB.
const MESSAGE_BYTES: usize = 2 << 20;
/// Shorter buffers are sent together.
const SHORT_BYTES: usize = 16 << 10;

/// The pieces of a gRPC message that is `head` with `body` as its `data_body`.
fn message(head: &FlightData, body: VecDeque<Bytes>) -> Result<Vec<Bytes>> {
    let (mut start, body_bytes) = (head.encode_to_vec(), body.iter().map(Bytes::len).sum::<usize>());
    encode_key(BODY_FIELD, WireType::LengthDelimited, &mut start);
    encode_varint(body_bytes as u64, &mut start);
    let length = i32::try_from(start.len() + body_bytes)
        .map_err(|_| Error::invalid("Flight cannot carry a row of more than 2 GB"))?;
    let (mut pieces, mut short) = (Vec::new(), BytesMut::new());
    short.put_u8(0);
    short.put_i32(length);
    short.put_slice(&start);
    for buffer in body {
        match buffer.len() < SHORT_BYTES {
            true => short.put_slice(&buffer),
            false => pieces.extend([short.split().freeze(), buffer]),
        }
    }
    pieces.push(short.freeze());
    pieces.retain(|piece| !piece.is_empty());
    Ok(pieces)
}

/// Removes the first `count` bytes of `buffers`, and returns them.
fn take(buffers: &mut VecDeque<Bytes>, count: usize) -> Bytes {
    let mut taken = BytesMut::with_capacity(count);
    while let Some(first) = buffers.front_mut().filter(|_| taken.len() < count) {
        taken.put(first.split_to(first.len().min(count - taken.len())));
        buffers.pop_front_if(|first| first.is_empty());
    }
    taken.freeze()
}

fn encode(encoder: &mut StreamEncoder, batch: &RecordBatch) -> Result<Vec<Bytes>> {
    let rows_each = (batch.num_rows() / columns_bytes(batch.columns()).div_ceil(MESSAGE_BYTES).max(1)).max(1);
    let mut pieces = Vec::new();
    for start in (0..batch.num_rows()).step_by(rows_each) {
        let buffers = encoder.encode(&batch.slice(start, rows_each.min(batch.num_rows() - start)))?;
        let mut buffers = VecDeque::from_iter(buffers.into_iter().map(Bytes::from));
        let header_bytes = take(&mut buffers, IPC_PREFIX_BYTES).slice(IPC_PREFIX_BYTES / 2..).get_u32_le();
        pieces.extend(message(
            &FlightData::new().with_data_header(take(&mut buffers, header_bytes as usize)),
            buffers,
        )?);
    }
    Ok(pieces)
}

/// The messages of a result, which has no dictionaries. Its schema is the first.
fn messages(batches: Batches) -> Result<impl Iterator<Item = Result<Vec<Bytes>>> + Send> {
    let schema = batches.schema().clone();
    let mut encoder = StreamEncoder::try_new(&schema)?;
    // Its first output has the schema too.
    encoder.encode(&RecordBatch::new_empty(schema.clone()))?;
    let first = message(&SchemaAsIpc::new(&schema, &IpcWriteOptions::default()).into(), VecDeque::new());
    Ok(std::iter::once(first).chain(batches.map(move |batch| encode(&mut encoder, &batch?))))
}

fn trailers(end: &Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    // A call that ends without a status has failed too.
    let _ = end.add_header(&mut headers);
    Frame::trailers(headers)
}

async fn rows(service: &Service, request: Request) -> Result<Body, Status> {
    let (head, body) = request.into_parts();
    let (call, ()) = service
        .admit(tonic::Request::from_parts(MetadataMap::from_headers(head.headers), head.extensions, ()))
        .await?;
    let sent =
        axum::body::to_bytes(body, MAX_TICKET_BYTES).await.map_err(|cause| status(malformed(cause)))?;
    let start = || {
        let ticket = Ticket::decode(sent.get(GRPC_PREFIX_BYTES..).unwrap_or_default()).map_err(malformed)?;
        let Command::TicketStatementQuery(ticket) = command_of(&ticket.ticket)? else {
            return Err(malformed("the ticket is not this server's"));
        };
        let waiting = service.results.take(&call.login.id, ticket.statement_handle)?;
        let (batches, interest) =
            lock(&waiting).0.take().ok_or_else(|| Error::internal("a result was taken twice"))?;
        Ok(streaming::stream(&service.state, messages(batches)?, interest))
    };
    // The body ends at the first trailers.
    let frames = start().map_err(status)?.map(Some).chain(stream::iter([None])).flat_map(|pieces| {
        stream::iter(match pieces {
            Some(Ok(pieces)) => pieces.into_iter().map(Frame::data).collect(),
            Some(Err(error)) => vec![trailers(&status(error))],
            None => vec![trailers(&Status::ok(""))],
        })
    });
    Ok(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))))
}

pub(super) async fn answer(State(service): State<Arc<Service>>, request: Request) -> Response {
    match rows(&service, request).await {
        Ok(body) => ([(CONTENT_TYPE, "application/grpc")], body).into_response(),
        Err(status) => status.into_http(),
    }
}
