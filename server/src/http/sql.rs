//! Runs statements, in a session of their own or in one that the client keeps.

use arrow::array::Scalar;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use lakebed_format::{Error, Result, lock};
use lakebed_sql::{Output, Script, Session};
use serde_json::{Value, json};

use super::body;
use super::failure::{Answer, Failure, error_json, json_response};
use super::parameters::SqlRequest;
use super::request::Caller;
use super::results::{ARROW, Begun, Format};
use crate::arrow_input::read_stream;

const MAX_REQUEST_BYTES: u64 = 64 << 20;
/// It says whether the session has an open transaction after the request.
const TRANSACTION_HEADER: &str = "lakebed-transaction";

enum Outcome {
    Rows(Begun),
    Done(Value),
}

/// Runs the statements of `request` up to the first that fails, and returns the output of the last.
fn run_script(session: &mut Session, request: &SqlRequest) -> Result<Output> {
    let mut last = Err(Error::invalid("the text has no statement"));
    for statement in Script::split(&request.sql) {
        if let Ok(Output::Rows(mut batches)) = last {
            batches.try_for_each(|batch| batch.map(drop))?;
        }
        last =
            Ok(session.execute_in_script(&statement, request.parameters.iter().cloned().map(Scalar::new))?);
    }
    last
}

pub(super) async fn run(mut caller: Caller, body: Body) -> Answer {
    let format = Format::wanted(caller.options.remove("format"), &caller.header(ACCEPT))?;
    let (is_kept, session) = (caller.options.contains_key("session"), caller.session().await?);
    caller.check_options_are_taken()?;
    let (state, content_type) = (&caller.api.state, caller.content_type());
    let bytes = body::in_memory(body, MAX_REQUEST_BYTES, &state.limits).await?;
    lock(&session.late_error).take();
    let outcome = session.run_watched(move |session| {
        let request = match &*content_type {
            "application/json" => SqlRequest::of_json(&bytes),
            ARROW => SqlRequest::of_arrow(&bytes),
            _ => SqlRequest::of_text(&bytes),
        };
        match run_script(session, &request?)? {
            _ if session.is_in_transaction() && !is_kept => {
                Err(Error::invalid("the SQL ends inside a transaction, which was rolled back; end it with COMMIT, or use a session"))
            }
            Output::Rows(batches) => Begun::new(format, batches).map(Outcome::Rows),
            Output::Done { message, rows, .. } => Ok(Outcome::Done(json!({"message": message, "row_count": rows}))),
            _ => Err(Error::unsupported("the result of this statement")),
        }
    });
    let response = match outcome.await {
        Ok((Outcome::Done(json), _)) => json_response(&json),
        Ok((Outcome::Rows(rows), interest)) => {
            ([(CONTENT_TYPE, rows.format.content_type())], rows.into_body(state, session.clone(), interest))
                .into_response()
        }
        Err(error) => Failure::from(error).into_response(),
    };
    let transaction = if is_kept && session.is_in_transaction() { "open" } else { "none" };
    Ok(([(TRANSACTION_HEADER, transaction)], response).into_response())
}

pub(super) async fn open_session(mut caller: Caller) -> Answer {
    let session = caller.new_session().await?;
    caller.check_options_are_taken()?;
    let id = caller.api.sessions.add(&caller.login.id, session)?;
    Ok((StatusCode::CREATED, json_response(&json!({"session": id, "user": caller.login.name})))
        .into_response())
}

pub(super) async fn describe_session(caller: Caller, Path(id): Path<String>) -> Answer {
    let session = caller.kept_session(&id)?;
    let ((read, expected), error) =
        (session.monitor.progress(), lock(&session.late_error).as_ref().map(error_json));
    Ok(json_response(
        &json!({"in_transaction": session.is_in_transaction(), "rows_read": read, "rows_to_read": expected, "error": error}),
    ))
}

fn nothing() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

pub(super) async fn close_session(caller: Caller, Path(id): Path<String>) -> Answer {
    caller.api.sessions.take(&caller.login.id, id)?.monitor.cancel();
    Ok(nothing())
}

pub(super) async fn cancel(caller: Caller, Path(id): Path<String>) -> Answer {
    caller.kept_session(&id)?.monitor.cancel();
    Ok(nothing())
}

pub(super) async fn register(caller: Caller, Path((id, name)): Path<(String, String)>, body: Body) -> Answer {
    let session = caller.kept_session(&id)?;
    let (mut file, _) = body::in_file(body, &caller.api.state.limits).await?;
    session
        .run(move |session| session.register_upload(&name, &read_stream(body::rewound(&mut file)?)?))
        .await?;
    Ok(nothing())
}

pub(super) async fn unregister(caller: Caller, Path((id, name)): Path<(String, String)>) -> Answer {
    caller.kept_session(&id)?.run(move |session| Ok(session.unregister(&name))).await?;
    Ok(nothing())
}
