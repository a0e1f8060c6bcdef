//! MCP over HTTP. The server keeps nothing between two requests, each of which logs in.

use std::sync::Arc;

use axum::body::Body;
use axum::http::Request;
use axum::response::IntoResponse;
use lakebed_format::{Error, Result};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::body;
use super::failure::Answer;
use super::request::Caller;
use crate::mcp::{Handler, McpAccess};
use crate::streaming::Interest;

const MAX_REQUEST_BYTES: u64 = 1 << 20;

fn take_switch(caller: &mut Caller, name: &str) -> Result<bool> {
    let value = caller.options.remove(name).map_or(Ok(false), |value| value.parse());
    value.map_err(|_| Error::invalid(format!("the parameter {name} is true or false")))
}

pub(super) async fn answer(mut caller: Caller, body: Body) -> Answer {
    let access = McpAccess {
        allows_writes: take_switch(&mut caller, "allow_writes")?,
        allows_external_access: take_switch(&mut caller, "allow_external_access")?,
    };
    let start = caller.take_start();
    caller.check_options_are_taken()?;
    let (state, login, interest) = (caller.api.state.clone(), caller.login, Interest::default());
    let mut request = Request::post("/mcp")
        .body(Body::from(body::in_memory(body, MAX_REQUEST_BYTES, &state.limits).await?))
        .map_err(Error::internal)?;
    *request.headers_mut() = caller.headers;
    let interrupt = interest.interrupt(&state);
    let open = move || {
        let mut session = state.session_of(&login)?;
        session.set_interrupt(interrupt.clone());
        start.apply(&mut session).map(|()| session)
    };
    let handler = Handler::new(open, access);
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
