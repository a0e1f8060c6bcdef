//! Who a session runs as: logins, SET SESSION AUTHORIZATION and USE WORKSPACE, and what the audit is told.

use lakebed_catalog::audit::{Event, EventKind};
use lakebed_catalog::{Credential, EntityId, is_refusal};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;
use lakebed_txlog::DEFAULT_NAME;

use super::{Choice, Session};
use crate::output::Output;

impl Session {
    /// A session of the account's user `user`, whom grants bind. A wrong name or password gives
    /// [`ErrorKind::PermissionDenied`]. Both outcomes are in the audit.
    pub fn log_in(lake: Lake, user: &str, password: &str) -> Result<Self> {
        Self::of_credential(lake, Credential::Password(user, password))
    }

    /// Like [`log_in`](Self::log_in), for the user of a token from CREATE TOKEN.
    pub fn log_in_with_token(lake: Lake, token: &str) -> Result<Self> {
        Self::of_credential(lake, Credential::Token(token))
    }

    fn of_credential(lake: Lake, credential: Credential<'_>) -> Result<Self> {
        let mut session = Self::new(lake);
        let (claimed, how) = match credential {
            Credential::Password(user, _) => (Some(user), "with a password"),
            _ => (None, "with a token"),
        };
        let catalog = session.catalog()?;
        match catalog.authenticate(credential) {
            Ok((id, name)) => session.bind_to(&id.0, &name)?,
            Err(error) => {
                // People type their password where the name belongs, so only a user's name is recorded.
                let user = claimed.filter(|name| catalog.has_user(name)).map(str::to_owned);
                let failure = Event { user, ..session.event(EventKind::FailedLogin, how.to_owned()) };
                session.record(&Vec::from_iter(
                    (error.kind() == ErrorKind::PermissionDenied).then_some(failure),
                ));
                return Err(error);
            }
        }
        session.record(&[session.event(EventKind::Login, how.to_owned())]);
        Ok(session)
    }

    /// Binds the session to a user for the rest of its life.
    pub(super) fn bind_to(&mut self, id: &str, name: &str) -> Result<()> {
        if *self.identity.user.get_or_insert_with(|| EntityId(id.into())).0 != *id {
            return Err(Error::denied("the session is another user's until it ends"));
        }
        self.lake = self.lake.acting_for(name);
        Ok(())
    }

    pub(super) fn set_authorization(&mut self, user: &str) -> Result<Output> {
        if self.is_in_transaction() {
            return Err(Error::invalid(
                "a transaction has one user; end it before SET SESSION AUTHORIZATION",
            ));
        }
        let (id, name) = self.catalog()?.user_to_become(user)?;
        let how = format!("SET SESSION AUTHORIZATION by {}", self.lake.user().unwrap_or("the administrator"));
        self.choose(Choice::User([id.0.to_string(), name.clone()]))?;
        self.record(&[self.event(EventKind::Login, how)]);
        Ok(Output::done(format!("the session is now that of user {name}")))
    }

    #[doc(hidden)]
    pub fn use_workspace(&mut self, name: &str) -> Result<Output> {
        let (id, home) = self.catalog()?.workspace_to_use(name)?;
        self.choose(Choice::Workspace(id.0.to_string()))?;
        home.map_or(Ok(()), |home| self.choose(Choice::Place([home, DEFAULT_NAME.to_owned()])))?;
        Ok(Output::done(format!("using workspace {name}, in {}", self.place.join("."))))
    }

    /// Fails unless the session may run what is due anywhere in the lake.
    #[doc(hidden)]
    pub fn check_runs_the_lake(&self) -> Result<()> {
        if self.branch.is_some() {
            self.catalog()?.check_on_trunk("pipes, syncs, tasks and schedules run")?;
        }
        match self.identity.user {
            None => Ok(()),
            Some(_) => self.audited(
                self.catalog().and_then(|catalog| catalog.check_instance_admin("run the lake's schedules")),
            ),
        }
    }

    pub(super) fn event(&self, kind: EventKind, detail: String) -> Event {
        Event { kind, identity: self.identity.clone(), user: self.lake.user().map(str::to_owned), detail }
    }

    pub(super) fn record(&self, events: &[Event]) {
        if !events.is_empty() {
            self.memory.record(&self.lake(), events.iter().cloned());
        }
    }

    /// `outcome`, which the audit gets if it is a refusal.
    #[doc(hidden)]
    pub fn audited<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            self.record(&Vec::from_iter(
                is_refusal(error).then(|| self.event(EventKind::Refusal, error.to_string())),
            ))
        })
    }
}
