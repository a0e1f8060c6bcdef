//! Sits between `object_store` and the network, for the two things that the crate does not tell:
//! the status of a failed request, and the keys of a listing in which one key is no path.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::path::PathPart;

use crate::lock;

/// In a listing, this stands for a part of a key that is empty, `.` or `..`, or has control characters.
pub(super) const UNNAMEABLE: &str = "\u{fffd}";

/// How far a request got.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Progress {
    #[default]
    Unsent,
    Unconnected,
    Unanswered,
    Answered(u16),
}

/// A request that has this among its extensions notes its progress in it.
#[derive(Clone, Debug, Default)]
pub(super) struct Witness(pub Arc<Mutex<Progress>>);

/// Clients with the same options share their connections, and read the system's certificates once.
#[derive(Clone, Default)]
pub(super) struct Connector(Arc<Mutex<BTreeMap<String, HttpClient>>>);

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        match lock(&self.0).entry(format!("{options:?}")) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(place) => Ok(place
                .insert(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
                .clone()),
        }
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let witness = request.extensions().get::<Witness>().cloned();
        let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type=2"));
        let response = self.0.execute(request).await;
        if let Some(witness) = witness {
            *lock(&witness.0) = match &response {
                Ok(response) => Progress::Answered(response.status().as_u16()),
                Err(cause) if cause.kind() == HttpErrorKind::Connect => Progress::Unconnected,
                Err(_) => Progress::Unanswered,
            };
        }
        if !is_listing {
            return response;
        }
        let (head, body) = response?.into_parts();
        let listing = nameable(&String::from_utf8_lossy(&body.bytes().await?));
        // A store that knows only the first version of the request would seem to have no more keys.
        if listing.contains("<IsTruncated>true<") && !listing.contains("<NextContinuationToken>") {
            let cause =
                std::io::Error::other("the store cut a listing short, and does not support ListObjectsV2");
            return Err(HttpError::new(HttpErrorKind::Decode, cause));
        }
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

/// A listing in whose keys each part that no path can have is [`UNNAMEABLE`].
fn nameable(listing: &str) -> String {
    let is_part = |part: &str| {
        quick_xml::escape::unescape(part).is_ok_and(|part| !part.is_empty() && PathPart::parse(&part).is_ok())
    };
    let mend = |piece: &str| {
        let (tag, key) = piece.split_once('>')?;
        let (key, end) = match tag {
            "Key" => (key, ""),
            "Prefix" => (key.strip_suffix('/')?, "/"),
            _ => return None,
        };
        let parts = key.split('/').map(|part| if is_part(part) { part } else { UNNAMEABLE });
        Some(format!("{tag}>{}{end}", parts.collect::<Vec<_>>().join("/")))
    };
    let pieces = listing.split('<').map(|piece| mend(piece).unwrap_or_else(|| piece.to_owned()));
    pieces.collect::<Vec<_>>().join("<")
}
