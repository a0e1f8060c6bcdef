//! The start of a connection: TLS, the login, and the session's first place and settings.

use std::collections::BTreeMap;
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use bytes::BufMut;
use lakebed_format::ErrorKind;
use lakebed_sql::Session;
use lakebed_txlog::DEFAULT_NAME;
use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth};
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey, Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Frontend, SslNegotiationMetaMessage as Negotiation};

use super::connection::Connection;
use super::fault::{Fault, Outcome};
use super::settings::Settings;
use super::signals::{CancelKeys, Signals};
use super::wire::{Patience, Wire};
use crate::listener::LOGIN_TIMEOUT;
use crate::login::{Login, Proof, TOKEN_USER};
use crate::protocol::Protocol;
use crate::state::State;

const SCRAM: &str = "SCRAM-SHA-256";
const SCRAM_WITH_BINDING: &str = "SCRAM-SHA-256-PLUS";

/// Serves one connection to its end.
pub(super) fn run(state: Arc<State>, keys: &CancelKeys, socket: TcpStream, peer: IpAddr) {
    let Ok(mut wire) = Wire::new(socket, state.limits.result_timeout) else { return };
    if let Err(fault) = serve(state, keys, &mut wire, peer) {
        // The client may have gone already.
        let _ = wire.send(ErrorResponse::new(fault.fields("FATAL"))).and_then(|()| wire.flush());
    }
}

fn serve(state: Arc<State>, keys: &CancelKeys, wire: &mut Wire, peer: IpAddr) -> Outcome {
    let deadline = Instant::now() + LOGIN_TIMEOUT;
    let patience = || match Instant::now() < deadline && !state.is_stopping() {
        true => Ok(()),
        false => Err(Fault::fatal("57P03", "the login has taken too long, or the server is shutting down")),
    };
    let Some(startup) = negotiate(&state, keys, wire, &patience)? else { return Ok(()) };
    if state.connections(Protocol::Postgres) > state.limits.max_connections {
        return Err(Fault::fatal(
            "53300",
            format!("the server has {} connections already", state.limits.max_connections),
        ));
    }
    if state.tls.is_some() && !wire.is_encrypted && !peer.is_loopback() {
        return Err(Fault::fatal(
            "28000",
            "this server takes only connections with TLS; set sslmode=require",
        ));
    }
    let mut parameters = startup.parameters;
    let extensions =
        Vec::from_iter(parameters.extract_if(.., |name, _| name.starts_with("_pq_.")).map(|(name, _)| name));
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(3 << 16, extensions))?;
    }
    let user = parameters.remove("user").unwrap_or_default();
    let login = log_in(&state, wire, &user, peer, &patience)?;
    wire.is_logged_in = true;
    wire.send(Authentication::Ok)?;
    let mut session = state.session_of(&login)?;
    let database =
        parameters.remove("database").filter(|name| !name.is_empty()).unwrap_or_else(|| user.clone());
    enter(&mut session, &database, &user)?;
    let signals = Arc::new(Signals::new(state.clone(), wire.socket.clone()));
    let key = keys.add(signals.clone())?;
    let watched = signals.clone();
    session.set_interrupt(Arc::new(move || watched.check()));
    let settings = Settings::new(&mut session, &login.name, key.numbers[0], stated_settings(parameters)?)?;
    wire.send(BackendKeyData::new(key.numbers[0], SecretKey::I32(key.numbers[1])))?;
    Connection::new(state.clone(), wire, session, settings, signals).run()
}

/// Starts TLS if the client asks for it. It returns the startup message, or none after a request to cancel.
fn negotiate(
    state: &State,
    keys: &CancelKeys,
    wire: &mut Wire,
    patience: Patience<'_>,
) -> Outcome<Option<Startup>> {
    loop {
        match wire.receive(patience)?.message {
            Frontend::SslNegotiation(Negotiation::None) => wire.context.awaiting_frontend_ssl = false,
            Frontend::SslNegotiation(request) => {
                let tls = state.tls.as_ref().filter(|_| matches!(request, Negotiation::PostgresSsl(_)));
                wire.output.put_u8(if tls.is_some() { b'S' } else { b'N' });
                wire.flush()?;
                if let Some(tls) = tls {
                    wire.encrypt(&tls.for_postgres)?;
                    wire.context.awaiting_frontend_ssl = false;
                }
            }
            Frontend::CancelRequest(request) => {
                if let SecretKey::I32(secret) = request.secret_key {
                    keys.cancel([request.pid, secret]);
                }
                return Ok(None);
            }
            Frontend::Startup(startup) => {
                wire.context.awaiting_frontend_startup = false;
                return Ok(Some(startup));
            }
            _ => return Err(Fault::violation("a startup message must come first")),
        }
    }
}

fn ask(wire: &mut Wire, question: Authentication, patience: Patience<'_>) -> Outcome<PasswordMessageFamily> {
    wire.send(question)?;
    wire.flush()?;
    match wire.receive(patience)?.message {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(Fault::violation("a password must come next")),
    }
}

fn log_in(
    state: &State,
    wire: &mut Wire,
    user: &str,
    peer: IpAddr,
    patience: Patience<'_>,
) -> Outcome<Login> {
    let check = |proof: &Proof| {
        state.logins.check_blocking(proof, peer, Protocol::Postgres).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Fault::fatal("28P01", error.to_string()),
            _ => error.into(),
        })
    };
    let (verifier, is_real) = state.logins.verifier(user)?;
    if user == TOKEN_USER && !is_real {
        return check(&Proof::Token(
            ask(wire, Authentication::CleartextPassword, patience)?.into_password()?.password,
        ));
    }
    let mut scram = ScramServerAuth::new();
    // A certificate whose signature has no hash of its own, as with Ed25519, cannot be bound to.
    let certificate = state.tls.as_ref().filter(|_| wire.is_encrypted).map(|tls| &tls.certificate_pem);
    let binds = certificate.is_some_and(|pem| scram.configure_certificate(pem).is_ok());
    let mechanisms =
        [SCRAM_WITH_BINDING, SCRAM][usize::from(!binds)..].iter().map(|name| (*name).to_owned()).collect();
    let first = ask(wire, Authentication::SASL(mechanisms), patience)?.into_sasl_initial_response()?;
    let secret = ScramSecret::Verifier {
        salt: verifier.salt,
        iterations: verifier.iterations as usize,
        stored_key: verifier.stored_key,
        server_key: verifier.server_key,
    };
    let (challenge, scram) =
        scram.on_client_first_message_with_secret(&first.data.unwrap_or_default(), secret)?;
    let last = ask(wire, Authentication::SASLContinue(challenge.into()), patience)?.into_sasl_response()?;
    let signature = scram.on_client_final_message(&last.data).ok().filter(|_| is_real);
    let login = check(&Proof::Scram { user: user.to_owned(), is_right: signature.is_some() })?;
    wire.send(Authentication::SASLFinal(signature.unwrap_or_default().into()))?;
    Ok(login)
}

/// Moves to the catalog `database`. Clients that are given none ask for the user's name or for `postgres`.
fn enter(session: &mut Session, database: &str, user: &str) -> Outcome {
    match crate::sessions::enter_catalog(session, database) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        Err(_) if database != user && database != "postgres" => Err(Fault::fatal(
            "3D000",
            format!(
                "database \"{database}\" does not exist; a database is a catalog of the lake, such as {DEFAULT_NAME}"
            ),
        )),
        _ => Ok(()),
    }
}

/// The settings of a startup message, with those that its `options` give as `-c name=value` or `--name=value`.
fn stated_settings(mut parameters: BTreeMap<String, String>) -> Outcome<Vec<(String, String)>> {
    let options = parameters.remove("options").unwrap_or_default().replace("\\ ", "\0");
    let mut settings = Vec::from_iter(parameters);
    for option in options.split_whitespace().filter(|word| *word != "-c") {
        let refusal =
            || Fault::fatal("42601", format!("the option {option} must be written as -c name=value"));
        let setting = option.strip_prefix("--").or(option.strip_prefix("-c")).unwrap_or(option);
        let (name, value) = setting.split_once('=').ok_or_else(refusal)?;
        settings.push((name.replace('-', "_"), value.replace('\0', " ")));
    }
    // To enter a workspace is to move to its home, and it decides which clusters the user may choose.
    settings.sort_by_key(|(name, _)| !name.eq_ignore_ascii_case("workspace"));
    Ok(settings)
}
