//! Serves the files of Studio, the web console. They need no login, as the console gets all its data from the HTTP API.
//!
//! The folder `bundle` is built from the sources in the repository's folder `studio`, and is committed, so that this
//! crate builds without Node.

use std::sync::LazyLock;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

use crate::handles::random_id;

const PAGE: &str = include_str!("page.html");
const SCRIPT: &[u8] = include_bytes!("bundle/studio.js.gz");
const STYLES: &[u8] = include_bytes!("bundle/studio.css.gz");
const LICENSES: &[u8] = include_bytes!("bundle/licenses.txt.gz");
/// The page runs only its own script, talks only to this server, and cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// It is a part of the files' addresses, so a browser may keep them for ever.
static FINGERPRINT: LazyLock<String> =
    LazyLock::new(|| hex::encode(&blake3::hash(&[SCRIPT, STYLES, LICENSES].concat()).as_bytes()[..8]));

async fn page() -> Result<Response, StatusCode> {
    // The editor adds a style sheet of its own, which the policy knows by this value.
    let nonce = random_id().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let policy = [(CONTENT_SECURITY_POLICY, format!("{POLICY}; style-src 'self' 'nonce-{nonce}'"))];
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((policy, headers, PAGE.replace("{nonce}", &nonce).replace("{fingerprint}", &FINGERPRINT))
        .into_response())
}

fn file(content_type: &'static str, compressed: &'static [u8]) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_ENCODING, "gzip"),
        (CACHE_CONTROL, "max-age=31536000, immutable"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, compressed).into_response()
}

pub(crate) fn routes() -> Router {
    let home = || get(async || Redirect::temporary("/studio/"));
    Router::new()
        .route("/", home())
        .route("/studio", home())
        .route("/studio/", get(page))
        .route("/studio/{*rest}", get(page))
        .route("/studio/studio.js", get(async || file("text/javascript; charset=utf-8", SCRIPT)))
        .route("/studio/studio.css", get(async || file("text/css; charset=utf-8", STYLES)))
        .route("/studio/licenses.txt", get(async || file("text/plain; charset=utf-8", LICENSES)))
}
