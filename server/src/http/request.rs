//! Who makes a request, and in which session.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use lakebed_format::{Error, Result};
use tokio::sync::Semaphore;

use super::failure::{Answer, Failure};
use crate::handles::Handles;
use crate::iceberg::RestCatalog;
use crate::listener::Peer;
use crate::login::Login;
use crate::protocol::Protocol;
use crate::sessions::{ServedSession, Start, log_in};
use crate::state::State;
use crate::streaming::Interest;
use crate::tools::{McpAccess, Tools};

/// The requests of other engines run in no cluster, so only so many are worked on at a time.
const MAX_WORKING_ENGINE_REQUESTS: usize = 16;

/// What all requests share.
pub(super) struct Api {
    pub state: Arc<State>,
    pub sessions: Handles<ServedSession>,
    pub iceberg: RestCatalog,
    pub engine_turns: Arc<Semaphore>,
}

impl Api {
    pub fn new(state: Arc<State>, sts_role: Option<String>) -> Self {
        Self {
            sessions: ServedSession::handles("session", &state),
            iceberg: RestCatalog::new(sts_role),
            engine_turns: Arc::new(Semaphore::new(MAX_WORKING_ENGINE_REQUESTS)),
            state,
        }
    }

    pub async fn log_in(&self, request: &Parts) -> Result<Login> {
        let peer =
            request.extensions.get::<Peer>().ok_or_else(|| Error::internal("a request has no peer"))?;
        let header = request.headers.get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
        log_in(&self.state, header, peer, Protocol::Http).await
    }
}

/// A request whose client has logged in.
pub(super) struct Caller {
    pub api: Arc<Api>,
    pub login: Login,
    pub headers: HeaderMap,
    /// The parameters of its URL that have not been taken yet.
    pub options: BTreeMap<String, String>,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        let login = api.log_in(request).await.map_err(Failure::of_login)?;
        // A browser says where a request comes from. One that has learned a password must not lend it to another site.
        if request.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
            return Err(Error::denied("the request comes from a page of another site").into());
        }
        let Query(options) =
            Query::try_from_uri(&request.uri).map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(Self { api: api.clone(), login, headers: std::mem::take(&mut request.headers), options })
    }
}

impl Caller {
    pub fn header(&self, name: HeaderName) -> String {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
    }

    /// The type of its body, such as `text/csv`.
    pub fn content_type(&self) -> String {
        self.header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim().to_owned()
    }

    /// The encoding that it declares for its body.
    pub fn charset(&self) -> Option<String> {
        let content_type = self.header(CONTENT_TYPE);
        content_type
            .split(';')
            .find_map(|part| part.trim().strip_prefix("charset="))
            .map(|name| name.trim_matches('"').to_owned())
    }

    /// Fails if it has a parameter that nothing has taken, as a misspelt one must not be ignored.
    pub fn check_options_are_taken(&self) -> Result<()> {
        self.options
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(Error::invalid(format!("this request takes no parameter {name}"))))
    }

    /// Where the parameters say that a session starts.
    pub fn take_start(&mut self) -> Start {
        let [workspace, catalog, schema, vcluster, branch] =
            ["workspace", "catalog", "schema", "vcluster", "branch"].map(|name| self.options.remove(name));
        Start { workspace, catalog, schema, vcluster, branch }
    }

    /// The value of a parameter that is true or false, and false by default.
    pub fn take_switch(&mut self, name: &str) -> Result<bool> {
        let value = self.options.remove(name).map_or(Ok(false), |value| value.parse());
        value.map_err(|_| Error::invalid(format!("the parameter {name} is true or false")))
    }

    /// The tools of an agent, whose sessions start there. Their jobs last as long as the interest that is returned.
    pub fn tools(&mut self, access: McpAccess) -> (Tools, Interest) {
        let (state, login, start) = (self.api.state.clone(), self.login.clone(), self.take_start());
        let interest = Interest::default();
        let interrupt = interest.interrupt(&state);
        let open = move || {
            let mut session = state.session_of(&login)?;
            session.set_interrupt(interrupt.clone());
            start.apply(&mut session).map(|()| session)
        };
        (Tools::new(open, access), interest)
    }

    /// A session that starts there.
    pub async fn new_session(&mut self) -> Result<Arc<ServedSession>> {
        let start = self.take_start();
        ServedSession::open(&self.api.state, self.login.clone(), start).await
    }

    /// The session that the parameter `session` names, or else a new one.
    pub async fn session(&mut self) -> Result<Arc<ServedSession>> {
        match self.options.remove("session") {
            Some(id) => self.kept_session(&id),
            None => self.new_session().await,
        }
    }

    pub fn kept_session(&self, id: &str) -> Result<Arc<ServedSession>> {
        self.api.sessions.get(&self.login.id, id)
    }
}
