//! Connections, their limits, and who may ask.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use lakebed_format::{Error, Result};
use lakebed_table::Lake;
use tokio::sync::Semaphore;

use crate::failure::{Answer, Failure};
use crate::routes::Catalog;

const TOKEN_BYTES: usize = 32;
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
    token: String,
}

impl Server {
    /// Takes `address`, such as `127.0.0.1:8181`. Every request must bear the `token`. Without one the server
    /// [makes its own](Self::token), and the address must be a loopback address.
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
        let token = token.map_or_else(random_token, |token| Ok(token.to_owned()))?;
        let door = Arc::new(Door { catalog: Catalog::new(lake), token });
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, door })
    }

    /// The bearer token that requests must have. It gives all rights.
    pub fn token(&self) -> &str {
        &self.door.token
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

fn random_token() -> Result<String> {
    let mut bytes = [0; TOKEN_BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::io("make", "a token", &std::io::Error::other(cause.to_string())))?;
    Ok(hex::encode(bytes))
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
        let token = &self.token;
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
