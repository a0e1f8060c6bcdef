//! Asks a language model for its next message, through the Chat Completions API of OpenAI, which most servers of models offer.

use std::time::Duration;

use lakebed_catalog::LanguageModel;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_jobs::outbound_agent;
use serde_json::{Value, json};

use crate::tools::{Definition, INSTRUCTIONS, McpAccess, definitions};

/// A model on a small machine can take minutes.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_REASON_CHARACTERS: usize = 500;
const MANNER: &str = "\
Answer the user's questions from the data, and say so if it does not hold the answer. The user sees each query and its \
result, and must approve each call of execute. Write plain text, without Markdown.";

fn failure(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("the model's endpoint {what}"))
}

fn request_body(model: &LanguageModel, conversation: Vec<Value>) -> Value {
    let tool = |Definition { name, description, arguments, .. }| json!({"type": "function", "function": {"name": name, "description": description, "parameters": arguments}});
    let tools = definitions(McpAccess { allows_writes: true, ..McpAccess::default() });
    let instructions = json!({"role": "system", "content": format!("{INSTRUCTIONS} {MANNER}")});
    json!({
        "model": model.name,
        "messages": Value::from_iter([instructions].into_iter().chain(conversation)),
        "tools": Value::from_iter(tools.into_iter().map(tool)),
    })
}

/// What an endpoint says of its refusal. Of a refused key it may quote a part, so that is not passed on.
fn reason(model: &LanguageModel, status: u16, answer: &Value) -> String {
    let text = answer["error"]["message"].as_str().or(answer["error"].as_str());
    match text.filter(|_| ![401, 403].contains(&status)) {
        None => String::new(),
        Some(text) => {
            let text = model.api_key.iter().fold(text.to_owned(), |text, key| text.replace(&key.0, "…"));
            format!(": {}", String::from_iter(text.chars().take(MAX_REASON_CHARACTERS)))
        }
    }
}

/// The message with which `model` goes on in `conversation`.
pub(crate) fn next_message(model: &LanguageModel, conversation: Vec<Value>) -> Result<Value> {
    let url = format!("{}/chat/completions", model.base_url.trim_end_matches('/'));
    let url = url.parse().map_err(|_| Error::invalid("the base_url of the connection is malformed"))?;
    let mut request = outbound_agent(&url, TIMEOUT).post(url).content_type("application/json");
    if let Some(key) = &model.api_key {
        request = request.header("Authorization", format!("Bearer {}", key.0));
    }
    let unanswered = |cause| failure(format_args!("has not answered: {cause}"));
    let mut response = request.send(request_body(model, conversation).to_string()).map_err(unanswered)?;
    let bytes =
        response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(unanswered)?;
    let (status, answer) = (response.status(), serde_json::from_slice(&bytes).unwrap_or(Value::Null));
    if !status.is_success() {
        return Err(failure(format_args!(
            "has answered {status}{}",
            reason(model, status.as_u16(), &answer)
        )));
    }
    let choice = &answer["choices"][0];
    match &choice["message"] {
        // Half of a statement, or of a sentence, must not pass for the whole.
        _ if choice["finish_reason"] == "length" => {
            Err(failure("has cut its answer short, at its limit of tokens"))
        }
        message @ Value::Object(_) => Ok(message.clone()),
        _ => Err(failure("has answered with no message; its base_url usually ends in /v1")),
    }
}
