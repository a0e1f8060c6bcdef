//! The two requests of Studio's agent. The client keeps the conversation, and decides which calls of tools are run.

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use lakebed_format::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body;
use super::failure::{Answer, json_response};
use super::request::Caller;
use crate::agent;
use crate::streaming::blocking;
use crate::tools::{McpAccess, bounded_message};

const MAX_REQUEST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conversation {
    connection: String,
    messages: Vec<Value>,
}

async fn parsed<T: DeserializeOwned>(caller: &Caller, body: Body) -> Answer<T> {
    caller.check_options_are_taken()?;
    let bytes = body::in_memory(body, MAX_REQUEST_BYTES, &caller.api.state.limits).await?;
    serde_json::from_slice(&bytes)
        .map_err(|cause| Error::invalid(format!("the request is malformed: {cause}")).into())
}

/// Gives the model's next message. It runs none of the calls that this message asks for.
pub(super) async fn reply(mut caller: Caller, body: Body) -> Answer {
    let session = caller.new_session().await?;
    let Conversation { connection, messages } = parsed(&caller, body).await?;
    let endpoint = session.run(move |session| session.language_model(&connection)).await?;
    let message = blocking(move || agent::next_message(&endpoint, messages)).await?;
    Ok(json_response(&json!({"message": message})))
}

pub(super) async fn call_tool(mut caller: Caller, Path(tool): Path<String>, body: Body) -> Answer {
    let access = McpAccess { allows_writes: caller.take_switch("allow_writes")?, ..McpAccess::default() };
    let (tools, _interest) = caller.tools(access);
    let answer = tools.run(&tool, parsed(&caller, body).await?, std::future::pending()).await;
    let answer = answer.map_err(|error| Error::new(error.kind(), bounded_message(&error)))?;
    Ok(([(CONTENT_TYPE, "application/json")], answer).into_response())
}
