//! Starts a server, and stops it.

mod scripts;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lakebed_format::{Error, Result};
use lakebed_sql::Session;
use lakebed_sql::internal::SharedState;
use lakebed_table::Lake;
use tokio::sync::watch;

use crate::handles::{SWEEP_INTERVAL, random_id};
use crate::listener::serve_routes;
use crate::login::Logins;
use crate::options::Options;
use crate::protocol::Protocol;
use crate::state::{Phase, STACK_BYTES, State};
use crate::tls::Tls;
use crate::{flight, http, postgres};
pub use scripts::allow_scripts;

/// Statements that have been cancelled get so long to say so.
const ABORT_TIMEOUT: Duration = Duration::from_secs(3);
const DRAIN_INTERVAL: Duration = Duration::from_millis(20);
/// A request holds a thread while it waits in the queue of a cluster, and one connection of Flight can make several.
const THREADS_PER_CONNECTION: usize = 8;
/// Idle threads take turns at new work, so with a longer life a steady load would keep all that its greatest burst has
/// started, and a few megabytes for each.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_millis(200);

/// A server that has its addresses, and does not answer yet.
pub struct Server {
    state: Arc<State>,
    /// That of HTTP comes first.
    listeners: Vec<(Protocol, TcpListener, SocketAddr)>,
    token: String,
    sts_role: Option<String>,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// Stops a server from another thread.
#[derive(Clone)]
pub struct Stopper(watch::Sender<Phase>);

impl Stopper {
    /// Makes the server take nothing new. [`Server::run`] returns once its running statements have ended, and cancels
    /// those that outlast the shutdown timeout. A second call cancels them at once.
    pub fn stop(&self) {
        self.0.send_modify(|phase| {
            *phase = if *phase == Phase::Serving { Phase::Stopping } else { Phase::Aborting }
        });
    }
}

fn listen(
    protocol: Protocol,
    address: &str,
    options: &Options,
) -> Result<(Protocol, TcpListener, SocketAddr)> {
    let failed = |cause| Error::io("listen on", address, &cause);
    let addresses = match address.parse::<u16>() {
        Ok(port) => vec![SocketAddr::from(([127, 0, 0, 1], port))],
        Err(_) => address.to_socket_addrs().map_err(failed)?.collect(),
    };
    let is_encrypted = options.tls.is_some() || options.is_behind_tls_proxy;
    if !is_encrypted && !addresses.iter().all(|address| address.ip().is_loopback()) {
        return Err(Error::invalid(format!(
            "{address} is no loopback address, so it needs TLS: give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides it"
        )));
    }
    let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
    // Hundreds of clients come back at once after a restart.
    socket2::SockRef::from(&listener)
        .listen(4096)
        .and_then(|()| listener.set_nonblocking(true))
        .map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((protocol, listener, address))
}

impl Server {
    /// Takes the loopback `address`, such as `127.0.0.1:8181`, for HTTP and the Iceberg catalog. Without a `token` the
    /// server [makes its own](Self::token).
    pub fn bind(lake: Lake, address: &str, token: Option<&str>) -> Result<Self> {
        Self::with_options(
            lake,
            Options { listen: address.to_owned(), token: token.map(str::to_owned), ..Options::default() },
        )
    }

    /// Takes the addresses of `options`.
    pub fn with_options(lake: Lake, options: Options) -> Result<Self> {
        let scripts = options.allows_scripts.then(scripts::script_runner);
        Self::start(SharedState::new(lake, scripts), options, None)
    }

    /// A server on a free port of loopback, each of whose connections gets a fork of `session`.
    fn for_script(session: Session) -> Result<Self> {
        let options = Options { listen: "127.0.0.1:0".to_owned(), ..Options::default() };
        Self::start(SharedState::around(&session), options, Some(session))
    }

    fn start(shared: SharedState, options: Options, script_session: Option<Session>) -> Result<Self> {
        let tls = options.tls.as_ref().map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
        let addresses = Protocol::ALL.into_iter().zip([
            Some(&options.listen),
            options.pg_listen.as_ref(),
            options.flight_listen.as_ref(),
        ]);
        let listeners = addresses
            .filter_map(|(protocol, address)| Some(listen(protocol, address?, &options)))
            .collect::<Result<_>>()?;
        let token = options.token.filter(|token| !token.is_empty()).map_or_else(random_id, Ok)?;
        let shared = Arc::new(shared);
        let logins = Logins::new(shared.clone(), &token, options.oidc, script_session.is_some())?;
        let (phase, connections) = (watch::Sender::new(Phase::Serving), Default::default());
        let state = Arc::new(State {
            shared,
            limits: options.limits,
            tls,
            logins,
            phase,
            connections,
            script_session,
        });
        Ok(Self { state, listeners, token, sts_role: options.sts_role })
    }

    /// The server's own token. It gives all rights in the lake.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Where it serves HTTP and the Iceberg catalog.
    pub fn address(&self) -> SocketAddr {
        self.listeners[0].2
    }

    /// Where it serves PostgreSQL's protocol, if it does.
    pub fn pg_address(&self) -> Option<SocketAddr> {
        self.address_of(Protocol::Postgres)
    }

    /// Where it serves Arrow Flight SQL, if it does.
    pub fn flight_address(&self) -> Option<SocketAddr> {
        self.address_of(Protocol::Flight)
    }

    fn address_of(&self, protocol: Protocol) -> Option<SocketAddr> {
        self.listeners.iter().find(|(own, ..)| *own == protocol).map(|(.., address)| *address)
    }

    /// A session of the administrator, whose statements and whose scheduler run in the server's clusters.
    pub fn session(&self) -> Session {
        self.state.shared.of_administrator()
    }

    /// A handle by which to stop it.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.state.phase.clone())
    }

    /// Answers requests until it is [stopped](Stopper::stop). Call it on a thread that is in no async runtime.
    pub fn run(self) -> Result<()> {
        let (address, state) = (self.address(), self.state.clone());
        let failed = |cause| Error::io("listen on", address, &cause);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("lakebed-server")
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(THREADS_PER_CONNECTION * state.limits.max_connections)
            .thread_keep_alive(IDLE_THREAD_LIFETIME)
            .enable_all()
            .build()
            .map_err(failed)?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_timeout(ABORT_TIMEOUT);
        if state.script_session.is_none() {
            state.shared.services().flush();
        }
        outcome.map_err(failed)
    }

    async fn serve(self) -> std::io::Result<()> {
        let state = self.state;
        for (protocol, listener, _) in self.listeners {
            let (state, listener) = (state.clone(), tokio::net::TcpListener::from_std(listener)?);
            match protocol {
                Protocol::Postgres => tokio::spawn(postgres::serve(state, listener)),
                Protocol::Flight => {
                    tokio::spawn(serve_routes(state.clone(), listener, protocol, flight::routes(state)))
                }
                Protocol::Http => tokio::spawn(serve_routes(
                    state.clone(),
                    listener,
                    protocol,
                    http::routes(state, self.sts_role.clone()),
                )),
            };
        }
        while tokio::time::timeout(SWEEP_INTERVAL, state.reaching(Phase::Stopping)).await.is_err() {
            state.logins.sweep();
        }
        tokio::select! {
            () = drain(&state, state.limits.shutdown_timeout) => {}
            () = state.reaching(Phase::Aborting) => {}
        }
        state.phase.send_replace(Phase::Aborting);
        drain(&state, ABORT_TIMEOUT).await;
        Ok(())
    }
}

/// Waits until no connection is open and no job runs, for at most `patience`.
async fn drain(state: &State, patience: Duration) {
    let start = Instant::now();
    let is_busy = || {
        Protocol::ALL.iter().any(|protocol| state.connections(*protocol) > 0)
            // The clusters of a script's server run the jobs of others too.
            || (state.script_session.is_none() && state.shared.services().compute().is_computing())
    };
    while is_busy() && start.elapsed() < patience {
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
}
