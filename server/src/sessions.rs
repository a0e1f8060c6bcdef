//! The sessions of HTTP and of Flight SQL, which may outlive a request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_sql::{Monitor, Session};
use lakebed_syntax::compose::quoted;

use crate::handles::Handles;
use crate::listener::Peer;
use crate::login::{Login, Proof};
use crate::protocol::Protocol;
use crate::state::State;
use crate::streaming::{DroppedAside, Interest, blocking};

/// A session with no transaction is kept for so long after its last request.
pub(crate) const IDLE_SESSION_TIMEOUT: Duration = Duration::from_secs(12 * 3600);

/// Who the header `Authorization` of a request shows its client to be.
pub(crate) async fn log_in(
    state: &Arc<State>,
    header: &[u8],
    peer: &Peer,
    protocol: Protocol,
) -> Result<Login> {
    let (state, proof, address) = (state.clone(), Proof::of_header(header)?, peer.address);
    let (outcome, delay) = blocking(move || Ok(state.logins.check(&proof, address, protocol))).await?;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    peer.has_logged_in.fetch_or(outcome.is_ok(), Ordering::Relaxed);
    outcome
}

/// Enters the workspace whose home is the catalog `name`, if the user has such a workspace.
pub(crate) fn enter_workspace_of(session: &mut Session, name: &str) -> Result<()> {
    let workspace = session.catalog()?.workspace_at_home_in(name)?;
    workspace.map_or(Ok(()), |workspace| session.use_workspace(&workspace).map(drop))
}

/// Moves to the catalog `name`, and to the workspace whose home that is.
pub(crate) fn enter_catalog(session: &mut Session, name: &str) -> Result<()> {
    enter_workspace_of(session, name)?;
    session.execute(&format!("USE CATALOG {}", quoted(&[name.to_owned()]))).map(drop)
}

/// Where a client wants a session to start.
#[derive(Clone, Default)]
pub(crate) struct Start {
    pub workspace: Option<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub vcluster: Option<String>,
    pub branch: Option<String>,
}

impl Start {
    /// The part that clients call `name`.
    pub fn part(&mut self, name: &str) -> Option<&mut Option<String>> {
        match name {
            "workspace" => Some(&mut self.workspace),
            "catalog" => Some(&mut self.catalog),
            "schema" => Some(&mut self.schema),
            "vcluster" => Some(&mut self.vcluster),
            "branch" => Some(&mut self.branch),
            _ => None,
        }
    }

    pub fn apply(&self, session: &mut Session) -> Result<()> {
        if let (None, Some(catalog)) = (&self.workspace, &self.catalog) {
            enter_workspace_of(session, catalog)?;
        }
        let steps = [
            ("WORKSPACE", &self.workspace),
            ("BRANCH", &self.branch),
            ("CATALOG", &self.catalog),
            ("SCHEMA", &self.schema),
            ("VCLUSTER", &self.vcluster),
        ];
        for (kind, name) in steps {
            name.clone()
                .map(|name| session.execute(&format!("USE {kind} {}", quoted(&[name]))))
                .transpose()?;
        }
        Ok(())
    }
}

/// A session whose requests take turns.
pub(crate) struct ServedSession {
    state: Arc<State>,
    pub login: Login,
    pub monitor: Monitor,
    session: Arc<tokio::sync::Mutex<DroppedAside<Session>>>,
    is_in_transaction: AtomicBool,
    /// Whether the client has asked for a transaction. It begins with the next statement.
    pub wants_transaction: AtomicBool,
    /// Why the rows of its last query broke off, if they did.
    pub late_error: Mutex<Option<Error>>,
}

impl ServedSession {
    pub async fn open(state: &Arc<State>, login: Login, start: Start) -> Result<Arc<Self>> {
        let state = state.clone();
        blocking(move || {
            let mut session = state.session_of(&login)?;
            start.apply(&mut session)?;
            Ok(Arc::new(Self {
                state,
                login,
                monitor: session.monitor(),
                session: Arc::new(DroppedAside(Some(session)).into()),
                is_in_transaction: AtomicBool::default(),
                wants_transaction: AtomicBool::default(),
                late_error: Mutex::default(),
            }))
        })
        .await
    }

    /// A place for the sessions of one protocol. One whose transaction is idle for too long ends, and so rolls it back.
    pub fn handles(noun: &'static str, state: &State) -> Handles<Self> {
        let in_transaction = state.limits.idle_transaction_timeout;
        let lifetime = move |session: &Self| {
            if session.is_in_transaction() { in_transaction } else { IDLE_SESSION_TIMEOUT }
        };
        Handles::new(noun, state.limits.max_connections, lifetime)
    }

    pub fn is_in_transaction(&self) -> bool {
        self.is_in_transaction.load(Ordering::Relaxed)
    }

    /// Runs `work` once the requests before it have ended. Its jobs, and the rows that they give, last as long as the
    /// interest that is returned. They are cancelled too if this future is dropped.
    pub async fn run_watched<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<(T, Interest)> {
        let (interest, own) = (Interest::default(), self.clone());
        let (interrupt, mut held) =
            (interest.interrupt(&self.state), self.session.clone().lock_owned().await);
        let value = blocking(move || {
            let session =
                held.0.as_mut().ok_or_else(|| Error::new(ErrorKind::NotFound, "the session has ended"))?;
            session.set_interrupt(interrupt);
            let outcome = work(session);
            own.is_in_transaction.store(session.is_in_transaction(), Ordering::Relaxed);
            outcome
        });
        Ok((value.await?, interest))
    }

    /// Like [`run_watched`](Self::run_watched), for work that leaves no rows to compute.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_watched(work).await.map(|(value, _)| value)
    }
}
