//! Arrow Flight SQL. A statement runs when its flight is asked for, and its rows wait under a ticket.
//!
//! | module | job |
//! |---|---|
//! | `calls`, `status` | which call does what, and how errors are told |
//! | `service` | who calls, and what they keep on the server |
//! | `statements`, `actions` | queries, updates and loads; prepared statements, transactions and the options of a session |
//! | `fetch` | the rows of a result on their way out |
//! | `metadata` | the lists of catalogs, tables and types |

mod actions;
mod calls;
mod fetch;
mod metadata;
mod service;
mod statements;
mod status;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::post;

use crate::state::State;

/// A client's batch may have so many bytes.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

pub(crate) fn routes(state: Arc<State>) -> Router {
    let service = Arc::new(service::Service::new(state));
    Router::new()
        .route(fetch::PATH, post(fetch::answer).with_state(service.clone()))
        .fallback_service(FlightServiceServer::from_arc(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .layer(map_request(async |request: Request| request.map(failing_unless_whole)))
}

/// The same bytes, with an error if the client gives up before their end. `tonic` would take a cancelled call for the
/// end of its messages, and the rows so far would be committed.
fn failing_unless_whole(mut body: Body) -> Body {
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        Poll::Ready(match ready!(Pin::new(&mut body).poll_frame(context)) {
            Some(Ok(frame)) => Some(Ok(frame.into_data().unwrap_or_default())),
            None if body.is_end_stream() => None,
            _ => Some(Err(tonic::Status::aborted("the client has given up the call"))),
        })
    }))
}
