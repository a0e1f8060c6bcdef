//! Posts a message to a webhook. No error has the URL, which is a secret.

use std::collections::BTreeMap;

use lakebed_catalog::WebhookFormat;
use lakebed_catalog::jobs::Notice;
use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use ureq::http::Uri;

use super::TIMEOUT;
use crate::outbound::outbound_agent;

/// `text` in a form in which Slack and its like find no link and no mention. A space of no width follows each `@`.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
        .replace("](", "]\u{200b}(")
}

fn body(format: WebhookFormat, alert: &str, notice: &Notice) -> Value {
    match format {
        WebhookFormat::Json => json!({
            "text": escaped(&notice.text),
            "message": notice.text,
            "alert": alert,
            "state": if notice.is_firing { "firing" } else { "recovered" },
            "time": timestamp_text(notice.time_micros, 1_000_000).replace(' ', "T") + "Z",
            "id": notice.id,
        }),
        WebhookFormat::Slack => json!({ "text": escaped(&notice.text) }),
        WebhookFormat::Discord => json!({
            "content": format!("```\n{}\n```", notice.text.replace('`', "'")),
            "allowed_mentions": { "parse": [] },
        }),
        // A run of text, unlike a block of it, is not read as Markdown.
        WebhookFormat::Teams => json!({
            "type": "message",
            "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": {
                    "type": "AdaptiveCard",
                    "version": "1.2",
                    "body": Vec::from_iter(notice.text.lines().map(|line| {
                        json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line }] })
                    })),
                },
            }],
        }),
    }
}

pub(super) fn send(options: &BTreeMap<String, String>, alert: &str, notice: &Notice) -> Result<()> {
    let url = options.get("url").and_then(|url| url.parse::<Uri>().ok());
    let url = url.ok_or_else(|| Error::invalid("the url of the webhook is malformed"))?;
    let mut request = outbound_agent(&url, TIMEOUT)
        .post(url)
        .content_type("application/json")
        .header("Idempotency-Key", &notice.id);
    if let Some(token) = options.get("token") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let why = match request.send(body(WebhookFormat::of(options)?, alert, notice).to_string()) {
        Ok(answer) if answer.status().is_success() => return Ok(()),
        Ok(answer) => format!("the webhook has answered {}", answer.status()),
        Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => {
            "the url or the token of the webhook is malformed".to_owned()
        }
        Err(cause) => format!("the webhook has not answered: {cause}"),
    };
    Err(Error::new(ErrorKind::Storage, why))
}
