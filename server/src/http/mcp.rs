//! MCP over HTTP. The server keeps nothing between two requests, each of which logs in.

use std::sync::Arc;

use axum::body::Body;
use axum::http::Request;
use axum::response::IntoResponse;
use lakebed_format::Error;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::body;
use super::failure::Answer;
use super::request::Caller;
use crate::mcp::Handler;
use crate::tools::McpAccess;

const MAX_REQUEST_BYTES: u64 = 1 << 20;

pub(super) async fn answer(mut caller: Caller, body: Body) -> Answer {
    let access = McpAccess {
        allows_writes: caller.take_switch("allow_writes")?,
        allows_external_access: caller.take_switch("allow_external_access")?,
    };
    let (tools, _interest) = caller.tools(access);
    caller.check_options_are_taken()?;
    let mut request = Request::post("/mcp")
        .body(Body::from(body::in_memory(body, MAX_REQUEST_BYTES, &caller.api.state.limits).await?))
        .map_err(Error::internal)?;
    *request.headers_mut() = caller.headers;
    let handler = Handler(tools);
    // A page of another site cannot log in, whatever name it has for this host. It is refused by its origin too.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .enforce_origin_validation();
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    Ok(service.handle(request).await.into_response())
}
