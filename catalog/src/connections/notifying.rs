//! The options of the connections through which alerts are sent.

use lakebed_format::{Error, Result};

use super::Options;

/// The form of the JSON that a webhook takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebhookFormat {
    /// Each fact as a member, beside a `text` that Slack takes.
    Json,
    /// Only `text`, as Slack, Mattermost and Google Chat take it.
    Slack,
    /// Discord's.
    Discord,
    /// An Adaptive Card, as the workflows of Microsoft Teams take it.
    Teams,
}

impl WebhookFormat {
    /// The format that the options of a connection state.
    pub fn of(options: &Options) -> Result<Self> {
        match &*options.get("format").map_or("json".to_owned(), |name| name.to_lowercase()) {
            "json" => Ok(Self::Json),
            "slack" => Ok(Self::Slack),
            "discord" => Ok(Self::Discord),
            "teams" => Ok(Self::Teams),
            _ => Err(Error::invalid("the format of a webhook is json, slack, discord or teams")),
        }
    }
}

/// No message quotes the URL, which is a secret.
pub(super) fn check_webhook(options: &Options, secrets: &Options) -> Result<()> {
    WebhookFormat::of(options)?;
    let url = secrets.get("url").and_then(|url| url::Url::parse(url).ok());
    match url.filter(|url| ["http", "https"].contains(&url.scheme())) {
        Some(_) => Ok(()),
        None => Err(Error::invalid(
            "a connection of TYPE webhook needs a url that starts with https:// or http://",
        )),
    }
}

pub(super) fn check_mail(options: &Options, secrets: &Options) -> Result<()> {
    let is_address = |text: &str| text.contains('@') && !text.contains(char::is_control);
    let has_addresses = |name: &str| options.get(name).is_some_and(|list| list.split(',').all(is_address));
    let problem = if !has_addresses("sender") || !has_addresses("recipients") {
        "a sender and recipients, which are mail addresses with commas between them"
    } else if options.get("port").is_some_and(|port| port.parse::<u16>().is_err()) {
        "a number as its port"
    } else if options
        .get("tls")
        .is_some_and(|mode| !["starttls", "implicit", "none"].contains(&mode.as_str()))
    {
        "'starttls', 'implicit' or 'none' as its tls"
    } else if options.contains_key("user") != secrets.contains_key("password") {
        "both a user and a password, or neither"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("a connection of TYPE smtp needs {problem}")))
}
