//! Hands the requests of other engines to the Iceberg catalog.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use lakebed_format::ErrorKind;

use super::body;
use super::failure::json_response;
use super::request::Api;
use crate::iceberg::{Answer, Failure};

const MAX_BODY_BYTES: u64 = 8 << 20;

async fn ask(api: Arc<Api>, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    let login = api.log_in(&head).await.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => Failure::new(401, "NotAuthorizedException", error),
        _ => error.into(),
    })?;
    let body = body::in_memory(body, MAX_BODY_BYTES, &api.state.limits).await;
    let body =
        body.map_err(|failure| Failure::new(failure.status.as_u16(), "BadRequestException", failure.error))?;
    let turn = api.engine_turns.clone().acquire_owned().await;
    let work = move || {
        let _turn = turn;
        // An engine with the server's own token reaches the files by itself, as the administrator does.
        let session = if login.is_of_server {
            api.state.shared.of_administrator()
        } else {
            api.state.session_of(&login)?
        };
        api.iceberg.answer(
            session,
            head.method.as_str(),
            head.uri.path(),
            head.uri.query().unwrap_or_default(),
            &body,
        )
    };
    tokio::task::spawn_blocking(work).await.map_err(Failure::unknown)?
}

pub(super) async fn answer(State(api): State<Arc<Api>>, request: Request) -> Response {
    match ask(api, request).await {
        Ok(json) if json.is_null() => StatusCode::NO_CONTENT.into_response(),
        Ok(json) => json_response(&json),
        Err(failure) => {
            let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (status, json_response(&failure.to_json())).into_response()
        }
    }
}
