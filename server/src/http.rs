//! Connections, their limits, and who may ask.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue, ORIGIN};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use lakebed_format::{Error, Result};
use lakebed_table::Lake;
use tokio::sync::Semaphore;

use crate::failure::{Answer, Failure};
use crate::routes::Catalog;

const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 512;
const MAX_WORKING_REQUESTS: usize = 16;
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// A catalog that has its address, and does not answer yet.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    door: Arc<Door>,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

struct Door {
    catalog: Catalog,
    token: Option<String>,
}

impl Server {
    /// Takes `address`, such as `127.0.0.1:8181`. With a `token`, every request must bear it; without
    /// one, the address must be a loopback address.
    pub fn bind(lake: Lake, address: &str, token: Option<&str>) -> Result<Self> {
        let failed = |cause| Error::io("listen on", address, &cause);
        let (addresses, token) = (
            Vec::from_iter(address.to_socket_addrs().map_err(failed)?),
            token.filter(|token| !token.is_empty()),
        );
        if token.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::invalid(format!(
                "{address} is no loopback address, so it needs a bearer token"
            )));
        }
        let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
        let door = Arc::new(Door { catalog: Catalog::new(lake), token: token.map(str::to_owned) });
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, door })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until the process ends. Call it on a thread that is in no async runtime.
    pub fn run(self) -> Result<()> {
        let serve = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .max_blocking_threads(MAX_WORKING_REQUESTS)
                .enable_all()
                .build()?;
            self.listener.set_nonblocking(true)?;
            runtime.block_on(async {
                accept(tokio::net::TcpListener::from_std(self.listener)?, self.door).await
            })
        };
        serve().map_err(|cause| Error::io("listen on", self.address, &cause))
    }
}

async fn accept(listener: tokio::net::TcpListener, door: Arc<Door>) -> std::io::Result<()> {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let (door, _) = (door.clone(), stream.set_nodelay(true));
        let service = hyper::service::service_fn(move |request| respond(door.clone(), request));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
        tokio::spawn(async move {
            if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
                tracing::debug!(%error, "a connection has failed");
            }
            drop(place);
        });
    }
    Ok(())
}

async fn respond(door: Arc<Door>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, json) = match answer(door, request).await {
        Ok(json) => (if json.is_null() { 204 } else { 200 }, json),
        Err(failure) => (failure.status, failure.to_json()),
    };
    let mut response =
        Response::new(if status == 204 { Full::default() } else { Full::from(json.to_string()) });
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn answer(door: Arc<Door>, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    door.admit(&head.headers)?;
    let body = match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => {
            return Err(Failure::new(
                413,
                "BadRequestException",
                format!("a request may have {MAX_BODY_BYTES} bytes"),
            ));
        }
        _ => return Err(Failure::bad("the request did not arrive whole")),
    };
    let work = move || {
        door.catalog.answer(
            head.method.as_str(),
            head.uri.path(),
            head.uri.query().unwrap_or_default(),
            &body,
        )
    };
    tokio::task::spawn_blocking(work).await.map_err(Failure::unknown)?
}

impl Door {
    fn admit(&self, headers: &HeaderMap) -> Answer<()> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let Some(token) = &self.token else {
            // A web page can make its visitor's browser send requests to a loopback address.
            let host = header(HOST)
                .rsplit_once(':')
                .filter(|(_, port)| !port.contains(']'))
                .map_or(header(HOST), |(host, _)| host);
            let is_local = host == "localhost"
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
            let refusal = || {
                Failure::new(
                    403,
                    "ForbiddenException",
                    "without a token, only programs that ask for a loopback host are served",
                )
            };
            return if is_local && !headers.contains_key(ORIGIN) { Ok(()) } else { Err(refusal()) };
        };
        let given = header(AUTHORIZATION)
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .unwrap_or_default()
            .1;
        // The time that this takes says nothing of where the two differ.
        let differences = token
            .bytes()
            .zip(given.bytes())
            .fold(token.len() ^ given.len(), |bits, (a, b)| std::hint::black_box(bits | usize::from(a ^ b)));
        if differences == 0 {
            Ok(())
        } else {
            Err(Failure::new(401, "NotAuthorizedException", "the bearer token is missing or wrong"))
        }
    }
}
