//! Who makes a call, in which session, and what clients keep on the server.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use lakebed_format::{Error, Result};
use lakebed_sql::internal::Upload;
use lakebed_table::Batches;
use tonic::metadata::MetadataMap;
use tonic::{Request, Status};

use super::status::{of_login, status};
use crate::handles::Handles;
use crate::listener::Peer;
use crate::login::Login;
use crate::protocol::Protocol;
use crate::sessions::{IDLE_SESSION_TIMEOUT, ServedSession, Start, log_in};
use crate::state::State;
use crate::streaming::{DroppedAside, Interest};

/// A bearer token that starts with this is the id of a session.
const SESSION_PREFIX: &str = "Bearer session_";

pub(super) struct Prepared {
    pub sql: String,
    /// The transaction that it was made in.
    pub transaction: Option<Bytes>,
    pub parameters: Mutex<Option<Arc<Upload>>>,
}

/// Rows that nobody has begun to fetch.
pub(super) type Waiting = Mutex<DroppedAside<(Batches, Interest)>>;

pub(super) struct Service {
    pub state: Arc<State>,
    pub sessions: Handles<ServedSession>,
    /// Each has the id of its session.
    pub transactions: Handles<String>,
    pub prepared: Handles<Prepared>,
    pub results: Handles<Waiting>,
}

/// A call whose client has logged in.
pub(super) struct Call {
    pub login: Login,
    /// The session that a handshake has opened, with its id.
    pub kept: Option<(String, Arc<ServedSession>)>,
    /// Where the headers want a new session to start.
    pub start: Start,
    pub is_of_java: bool,
}

/// Gives the client the header with which it goes on in the session `id`.
pub(super) fn offer_session(headers: &mut MetadataMap, id: &str) {
    format!("{SESSION_PREFIX}{id}")
        .parse()
        .into_iter()
        .for_each(|value| _ = headers.insert("authorization", value));
}

impl Service {
    pub fn new(state: Arc<State>) -> Self {
        let (most, result_timeout) = (state.limits.max_connections, state.limits.result_timeout);
        Self {
            sessions: ServedSession::handles("session", &state),
            transactions: Handles::new("transaction", most, |_| IDLE_SESSION_TIMEOUT),
            // Each connection of a pool prepares several.
            prepared: Handles::new("prepared statement", 16 * most, |_| IDLE_SESSION_TIMEOUT),
            results: Handles::new("result", most, move |_| result_timeout),
            state,
        }
    }

    /// Who makes `request`, and its message.
    pub async fn admit<T>(&self, request: Request<T>) -> Result<(Call, T), Status> {
        let (headers, extensions, message) = request.into_parts();
        let text =
            |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let start = Start {
            workspace: text("workspace"),
            catalog: text("catalog"),
            schema: text("schema"),
            vcluster: text("vcluster"),
            branch: text("branch"),
        };
        let peer = extensions.get::<Peer>().ok_or_else(|| status(Error::internal("a call has no peer")))?;
        let is_of_java = text("user-agent").is_some_and(|agent| agent.contains("grpc-java"));
        let authorization = text("authorization").unwrap_or_default();
        let Some(id) = authorization.strip_prefix(SESSION_PREFIX) else {
            let login = log_in(&self.state, authorization.as_bytes(), peer, Protocol::Flight)
                .await
                .map_err(of_login)?;
            return Ok((Call { login, kept: None, start, is_of_java }, message));
        };
        let session =
            self.sessions.of_anybody(id).map_err(|error| Status::unauthenticated(error.to_string()))?;
        peer.has_logged_in.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok((
            Call { login: session.login.clone(), kept: Some((id.to_owned(), session)), start, is_of_java },
            message,
        ))
    }

    /// The caller's session, or else a new one that is kept from now on.
    pub async fn keep_session(&self, call: &Call) -> Result<(String, Arc<ServedSession>)> {
        if let Some(kept) = &call.kept {
            return Ok(kept.clone());
        }
        let session = ServedSession::open(&self.state, call.login.clone(), call.start.clone()).await?;
        Ok((self.sessions.add(&call.login.id, session.clone())?, session))
    }

    /// The session of `transaction`, or else the caller's, or else one for this call alone.
    pub async fn session(&self, call: &Call, transaction: Option<&Bytes>) -> Result<Arc<ServedSession>> {
        match (transaction.filter(|id| !id.is_empty()), &call.kept) {
            (Some(id), _) => self.sessions.get(&call.login.id, &*self.transactions.get(&call.login.id, id)?),
            (None, Some((_, session))) => Ok(session.clone()),
            (None, None) => ServedSession::open(&self.state, call.login.clone(), call.start.clone()).await,
        }
    }

    /// A prepared statement, and the session that it runs in. Drivers keep one beyond the transaction that it was made in.
    pub async fn prepared(&self, call: &Call, handle: &Bytes) -> Result<(Arc<Prepared>, Arc<ServedSession>)> {
        let prepared = self.prepared.get(&call.login.id, handle)?;
        let session =
            self.session(call, prepared.transaction.as_ref().filter(|_| call.kept.is_none())).await?;
        Ok((prepared, session))
    }
}
