//! The PostgreSQL protocol. Each connection has a thread, which runs its statements itself, so a short one costs no
//! hand-over. `pgwire` frames the messages and checks SCRAM.
//!
//! | module | job |
//! |---|---|
//! | `wire`, `fault` | messages in and out, and errors with their SQLSTATEs |
//! | `startup`, `signals` | TLS and the login; what ends a running statement |
//! | `connection`, `extended`, `execution` | the two query protocols, and how a statement runs in either |
//! | `transaction`, `settings` | PostgreSQL's rules for transactions, and SET and SHOW |
//! | `portal`, `encode`, `decode` | results that are fetched in parts, and values out and in |
//! | `copy`, `copy_rows` | COPY through the connection, and its three formats |

mod connection;
mod copy;
pub(crate) mod copy_rows;
pub(crate) mod decode;
mod encode;
mod execution;
mod extended;
mod fault;
mod portal;
mod settings;
mod signals;
mod startup;
mod transaction;
mod wire;

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::listener::accept;
use crate::protocol::Protocol;
use crate::state::{STACK_BYTES, State};
use signals::CancelKeys;

/// Connections beyond the limit are told so, and may still cancel a statement. So many more get that far.
const MAX_REFUSED_CONNECTIONS: usize = 64;

/// Serves connections until the server stops.
pub(crate) async fn serve(state: Arc<State>, listener: TcpListener) {
    let keys = Arc::<CancelKeys>::default();
    let most = state.limits.max_connections + MAX_REFUSED_CONNECTIONS;
    accept(&state, listener, Protocol::Postgres, most, |socket, peer, place| {
        let (state, keys) = (state.clone(), keys.clone());
        let thread = std::thread::Builder::new().name("lakebed-postgres".to_owned()).stack_size(STACK_BYTES);
        let started = socket.into_std().and_then(|socket| {
            thread.spawn(move || {
                startup::run(state, &keys, socket, peer);
                drop(place);
            })
        });
        if let Err(error) = started {
            tracing::warn!(%error, "a connection was closed, as it got no thread");
        }
    })
    .await
}
