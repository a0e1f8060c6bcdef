//! Sends a message by SMTP.

use std::collections::BTreeMap;
use std::net::IpAddr;

use lakebed_catalog::jobs::Notice;
use lakebed_format::{Error, ErrorKind, Result};
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{Message, SmtpTransport, Transport};

use super::TIMEOUT;

fn message(sender: &str, recipients: &str, notice: &Notice) -> Result<Message> {
    let malformed = |list: &str, cause| Error::invalid(format!("'{list}' is no mail address: {cause}"));
    let sender: Mailbox = sender.parse().map_err(|cause| malformed(sender, cause))?;
    let recipients: Mailboxes = recipients.parse().map_err(|cause| malformed(recipients, cause))?;
    let subject = String::from_iter(notice.text.chars().take_while(|character| !character.is_control()));
    let id = format!("<{}@{}>", notice.id, sender.email.domain());
    let head =
        Message::builder().from(sender).subject(subject).message_id(Some(id)).header(ContentType::TEXT_PLAIN);
    recipients
        .into_iter()
        .fold(head, |head, recipient| head.to(recipient))
        .body(notice.text.clone())
        .map_err(Error::internal)
}

pub(super) fn send(options: &BTreeMap<String, String>, notice: &Notice) -> Result<()> {
    let option = |name: &str| options.get(name).map_or("", String::as_str);
    let (host, port) = (option("host"), option("port").parse::<u16>().ok());
    let failed = |cause| {
        Error::new(ErrorKind::Storage, format!("the mail server {host} has not taken the message: {cause}"))
    };
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let encryption = || TlsParameters::new(host.to_owned()).map_err(failed);
    let (tls, usual_port) = match (option("tls"), port) {
        ("none", _) if !is_local && options.contains_key("password") => {
            return Err(Error::invalid(format!(
                "the password would travel to {host} unencrypted; leave out tls = 'none'"
            )));
        }
        ("none", _) => (Tls::None, 25),
        ("", _) if is_local => (Tls::None, 25),
        ("implicit", _) | ("", Some(465)) => (Tls::Wrapper(encryption()?), 465),
        _ => (Tls::Required(encryption()?), 587),
    };
    let mut transport = SmtpTransport::builder_dangerous(host)
        .port(port.unwrap_or(usual_port))
        .tls(tls)
        .timeout(Some(TIMEOUT));
    if let Some(user) = options.get("user") {
        transport = transport.credentials(Credentials::new(user.clone(), option("password").to_owned()));
    }
    transport
        .build()
        .send(&message(option("sender"), option("recipients"), notice)?)
        .map(drop)
        .map_err(failed)
}
