//! The HTTP API, which `openapi.json` describes. The Iceberg catalog shares its address.
//!
//! | module | job |
//! |---|---|
//! | `request`, `body`, `failure` | who asks, what they send, and how errors are told |
//! | `sql`, `parameters`, `results` | statements and sessions, the values of parameters, and rows as JSON, CSV or Arrow |
//! | `check` | the statements of a text with their errors and columns, for an editor |
//! | `agent` | the model and the tools of Studio's agent |
//! | `ingest`, `volumes` | batches of rows, and files |
//! | `monitoring`, `engines`, `mcp` | health and metrics, and the ways to the Iceberg catalog and to the tools of agents |

mod agent;
mod body;
mod check;
mod engines;
mod failure;
mod ingest;
mod mcp;
mod monitoring;
mod parameters;
mod request;
mod results;
mod sql;
mod volumes;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{any, delete, get, post, put};
use lakebed_format::Error;

use crate::state::State;
use failure::Failure;
pub(crate) use parameters::SqlRequest;
use request::{Api, Caller};

pub(crate) fn routes(state: Arc<State>, sts_role: Option<String>) -> Router {
    let description = async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    let unknown = async |_: Caller| {
        Failure::from(Error::not_found("there is no such path; /api/v1/openapi.json lists them"))
    };
    let as_it_says = async |response: Response| {
        ([(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")], response)
    };
    Router::new()
        .route("/health", get(monitoring::health))
        .route("/metrics", get(monitoring::metrics))
        .route("/mcp", post(mcp::answer))
        .route("/api/v1/openapi.json", get(description))
        .route("/api/v1/sql", post(sql::run))
        .route("/api/v1/sql/check", post(check::answer))
        .route("/api/v1/agent/reply", post(agent::reply))
        .route("/api/v1/agent/tools/{tool}", post(agent::call_tool))
        .route("/api/v1/sessions", post(sql::open_session))
        .route("/api/v1/sessions/{session}", get(sql::describe_session).merge(delete(sql::close_session)))
        .route("/api/v1/sessions/{session}/cancel", post(sql::cancel))
        .route("/api/v1/sessions/{session}/tables/{name}", put(sql::register).merge(delete(sql::unregister)))
        .route("/api/v1/ingest/{table}", get(ingest::last_sequence).post(ingest::write))
        .route("/api/v1/volumes/{volume}/", get(volumes::list))
        .route(
            "/api/v1/volumes/{volume}/{*path}",
            get(volumes::read).put(volumes::write).delete(volumes::remove),
        )
        .route("/api/{*rest}", any(unknown))
        .fallback(engines::answer)
        .layer(map_response(as_it_says))
        .with_state(Arc::new(Api::new(state, sts_role)))
        .merge(crate::studio::routes())
}
