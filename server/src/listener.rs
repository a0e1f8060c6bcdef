//! Accepts connections up to a limit, and serves those that speak HTTP/1 or HTTP/2.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::protocol::Protocol;
use crate::state::{Phase, State};

/// A connection on which nobody has logged in after so long is closed.
pub(crate) const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// A request that is under way then gets so much longer.
const LAST_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection of HTTP/1 may be idle for so long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// After so long a silence, the system asks whether the client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_CALLS_PER_CONNECTION: u32 = 32;

/// A connection's place among those that are allowed, until this is dropped.
pub(crate) struct Place {
    state: Arc<State>,
    protocol: Protocol,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.state.connections[self.protocol as usize].fetch_sub(1, Ordering::Relaxed);
    }
}

/// The other end of a connection. Each request has it as an extension.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: IpAddr,
    pub has_logged_in: Arc<AtomicBool>,
}

/// Without these settings a connection still works, and is only slower or lasts longer.
fn tune(socket: &TcpStream, state: &State) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let socket = SockRef::from(socket);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 4))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(state.limits.result_timeout))?;
    Ok(())
}

/// Hands each connection to `serve`, until the server stops. While `most` are open, further ones wait.
pub(crate) async fn accept(
    state: &Arc<State>,
    listener: TcpListener,
    protocol: Protocol,
    most: usize,
    mut serve: impl FnMut(TcpStream, IpAddr, Place),
) {
    let places = Arc::new(Semaphore::new(most));
    let accepting = async {
        while let Ok(permit) = places.clone().acquire_owned().await {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let _ = tune(&socket, state);
            state.connections[protocol as usize].fetch_add(1, Ordering::Relaxed);
            serve(
                socket,
                peer.ip().to_canonical(),
                Place { state: state.clone(), protocol, _permit: permit },
            );
        }
    };
    tokio::select! {
        () = accepting => {}
        () = state.reaching(Phase::Stopping) => {}
    }
}

/// Answers the requests of `listener` with `routes`, until the server stops.
pub(crate) async fn serve_routes(
    state: Arc<State>,
    listener: TcpListener,
    protocol: Protocol,
    routes: Router,
) {
    let tls = state
        .tls
        .as_ref()
        .map(|tls| if protocol == Protocol::Flight { &tls.for_flight } else { &tls.for_http });
    accept(&state, listener, protocol, state.limits.max_connections, |socket, address, place| {
        let (tls, routes) = (tls.cloned().map(TlsAcceptor::from), routes.clone());
        tokio::spawn(async move {
            match tls {
                None => serve_connection(socket, address, &place, routes).await,
                Some(tls) => match timeout(LOGIN_TIMEOUT, tls.accept(socket)).await {
                    Ok(Ok(stream)) => serve_connection(stream, address, &place, routes).await,
                    _ => tracing::debug!(%address, "a client has not completed TLS"),
                },
            }
        });
    })
    .await
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    address: IpAddr,
    Place { state, protocol, .. }: &Place,
    routes: Router,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .max_header_list_size(MAX_HEADER_BYTES as u32)
        .max_frame_size(1 << 20);
    let builder = if *protocol == Protocol::Flight { builder.http2_only() } else { builder.http1_only() };
    let peer = Peer { address, has_logged_in: Arc::default() };
    let is_stranger_after = async |wait| {
        sleep(wait).await;
        if peer.has_logged_in.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    let service = TowerToHyperService::new(routes.layer(Extension(peer.clone())));
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return,
        () = state.reaching(Phase::Stopping) => {}
        () = is_stranger_after(LOGIN_TIMEOUT) => {}
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = is_stranger_after(LAST_REQUEST_TIMEOUT) => {}
    }
}
