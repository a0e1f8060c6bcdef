//! Finds out who a client is, and tells the audit.

mod oidc;
mod throttle;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_catalog::audit::{Event, EventKind};
use lakebed_catalog::{Catalog, Credential, EntityId, Identity, Verifier};
use lakebed_format::{Environment, Error, ErrorKind, Result, SystemEnvironment, lock};
use lakebed_sql::Session;
use lakebed_sql::internal::SharedState;

use crate::handles::random_bytes;
use crate::options::Oidc;
use crate::protocol::Protocol;
use throttle::{FIRST_DELAY, Throttle};

/// A client that logs in under this name gives a token as its password.
pub(crate) const TOKEN_USER: &str = "token";
/// Where each request logs in, the audit gets one login of a user from an address in so long.
const AUDIT_INTERVAL: Duration = Duration::from_secs(600);

/// Who a client has been found to be.
#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub id: EntityId,
    pub name: String,
    /// Whether it has the server's own token.
    pub is_of_server: bool,
}

/// What a client shows.
pub(crate) enum Proof {
    /// The server's token, one from CREATE TOKEN, or one of the OIDC provider.
    Token(String),
    Password {
        user: String,
        password: String,
    },
    /// What an exchange of SCRAM has come to.
    Scram {
        user: String,
        is_right: bool,
    },
}

impl Proof {
    /// The proof in the value of a header `Authorization`.
    pub fn of_header(value: &[u8]) -> Result<Self> {
        let missing = || Error::denied("the request has no bearer token, and no user with a password");
        let (scheme, rest) =
            str::from_utf8(value).ok().and_then(|value| value.split_once(' ')).ok_or_else(missing)?;
        match &*scheme.to_ascii_lowercase() {
            "bearer" => Ok(Self::Token(rest.trim().to_owned())),
            "basic" => {
                // The clients of Flight for Go leave out the padding.
                let padded = format!("{rest:=<0$}", rest.len().next_multiple_of(4));
                let text =
                    BASE64_STANDARD.decode(padded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let (user, password) =
                    text.as_deref().and_then(|text| text.split_once(':')).ok_or_else(missing)?;
                Ok(Self::Password { user: user.to_owned(), password: password.to_owned() })
            }
            _ => Err(missing()),
        }
    }
}

pub(crate) struct Logins {
    shared: Arc<SharedState>,
    /// Hashes of this crate are compared in constant time.
    server_token: blake3::Hash,
    /// The made-up salts of users who do not exist follow from it.
    decoy_key: [u8; 32],
    oidc: Option<oidc::Provider>,
    /// Whether the server is that of a script, which takes nothing but its own token.
    is_for_script: bool,
    throttle: Throttle,
    audited: Mutex<HashMap<(EntityId, IpAddr, Protocol), Instant>>,
    pub failures: AtomicU64,
}

impl Logins {
    pub fn new(
        shared: Arc<SharedState>,
        server_token: &str,
        oidc: Option<Oidc>,
        is_for_script: bool,
    ) -> Result<Self> {
        Ok(Self {
            shared,
            server_token: blake3::hash(server_token.as_bytes()),
            decoy_key: random_bytes()?,
            oidc: oidc.map(oidc::Provider::new).transpose()?,
            is_for_script,
            throttle: Throttle::default(),
            audited: Mutex::default(),
            failures: AtomicU64::default(),
        })
    }

    fn catalog(&self) -> Result<Catalog> {
        Session::catalog(&self.shared.of_administrator())
    }

    /// What SCRAM checks the password of `user` against, and whether they have one at all.
    pub fn verifier(&self, user: &str) -> Result<(Verifier, bool)> {
        let decoy = || {
            Verifier::decoy(blake3::keyed_hash(&self.decoy_key, user.to_lowercase().as_bytes()).as_bytes())
        };
        Ok(self.catalog()?.verifier(user)?.map_or_else(|| (decoy(), false), |real| (real, true)))
    }

    fn identify(&self, catalog: &Catalog, proof: &Proof) -> Result<Login> {
        let of = |credential: Credential<'_>| {
            let is_of_server = matches!(credential, Credential::OfServer);
            catalog.authenticate(credential).map(|(id, name)| Login { id, name, is_of_server })
        };
        match proof {
            Proof::Token(token) if blake3::hash(token.as_bytes()) == self.server_token => {
                of(Credential::OfServer)
            }
            Proof::Token(token) => match self.oidc.as_ref().filter(|_| token.split('.').count() == 3) {
                Some(provider) => of(Credential::Proven(&provider.user_of(token)?)),
                None => of(Credential::Token(token)),
            },
            Proof::Password { user, password } => of(Credential::Password(user, password)),
            Proof::Scram { user, is_right: true } => of(Credential::Proven(user)),
            Proof::Scram { is_right: false, .. } => Err(Credential::refusal()),
        }
    }

    /// Who `proof` shows the client to be, and how long that answer must be held back.
    pub fn check(&self, proof: &Proof, peer: IpAddr, protocol: Protocol) -> (Result<Login>, Duration) {
        if self.is_for_script {
            let login =
                Login { id: EntityId("script".into()), name: "script".to_owned(), is_of_server: false };
            return match proof {
                Proof::Token(token) if blake3::hash(token.as_bytes()) == self.server_token => {
                    (Ok(login), Duration::ZERO)
                }
                _ => (Err(Credential::refusal()), FIRST_DELAY),
            };
        }
        let catalog = match self.catalog() {
            Ok(catalog) => catalog,
            Err(error) => return (Err(error), Duration::ZERO),
        };
        let user = match proof {
            Proof::Password { user, password }
                if user == TOKEN_USER && !matches!(catalog.verifier(user), Ok(Some(_))) =>
            {
                return self.check(&Proof::Token(password.clone()), peer, protocol);
            }
            Proof::Password { user, .. } | Proof::Scram { user, .. } => Some(user),
            Proof::Token(_) => None,
        };
        let mut outcome = self.identify(&catalog, proof);
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied) {
            return (outcome, Duration::ZERO);
        }
        // Tokens take no turns, or one that has expired would hold up all others from its address.
        let delay = match user {
            Some(user) => self.throttle.delay(peer, user, outcome.is_ok(), Instant::now()),
            None => Some(if outcome.is_ok() { Duration::ZERO } else { FIRST_DELAY }),
        };
        if delay.is_none() {
            outcome =
                Err(Error::denied("there have been too many failed logins; try again in a few seconds"));
        }
        let detail = format!(
            "with a {}, by {} from {peer}",
            if user.is_some() { "password" } else { "token" },
            protocol.name()
        );
        match &outcome {
            Ok(login) => self.audit_login(login, peer, protocol, detail),
            Err(_) => {
                self.failures.fetch_add(1, Ordering::Relaxed);
                // People type their password where the name belongs, so only a user's name is recorded.
                let user = user.filter(|name| catalog.has_user(name)).cloned();
                self.shared.services().audit_soon(Event {
                    kind: EventKind::FailedLogin,
                    identity: Identity::administrator(),
                    user,
                    detail,
                });
            }
        }
        (outcome, delay.unwrap_or(FIRST_DELAY))
    }

    /// Like [`check`](Self::check), and waits for the delay.
    pub fn check_blocking(&self, proof: &Proof, peer: IpAddr, protocol: Protocol) -> Result<Login> {
        let (outcome, delay) = self.check(proof, peer, protocol);
        SystemEnvironment.sleep(delay);
        outcome
    }

    fn audit_login(&self, login: &Login, peer: IpAddr, protocol: Protocol, detail: String) {
        let (mut audited, key) = (lock(&self.audited), (login.id.clone(), peer, protocol));
        if protocol == Protocol::Postgres || !audited.contains_key(&key) {
            audited.insert(key, Instant::now());
            let identity = Identity { user: Some(login.id.clone()), ..Identity::administrator() };
            self.shared.services().audit_soon(Event {
                kind: EventKind::Login,
                identity,
                user: Some(login.name.clone()),
                detail,
            });
        }
    }

    /// Forgets the failures and the logins of long ago.
    pub fn sweep(&self) {
        self.throttle.forget_old_failures(Instant::now());
        lock(&self.audited).retain(|_, then| then.elapsed() < AUDIT_INTERVAL);
    }
}
