//! One connection after its login: its state, its loop over messages, and the simple query protocol.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use lakebed_sql::{Script, Session};
use lakebed_syntax::postgres::translate;
use lakebed_table::Version;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{ErrorResponse, NoticeResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;

use super::fault::{Fault, Outcome};
use super::portal::{Parameter, Portal, Prepared};
use super::settings::Settings;
use super::signals::Signals;
use super::transaction::Savepoint;
use super::wire::{Incoming, Wire};
use crate::state::State;

/// The transaction that a connection is in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Block {
    None,
    /// It holds the statements that the client has sent together, and ends with them.
    Implicit,
    Explicit,
    /// A statement in it has failed, so nothing but a rollback runs.
    Failed,
}

/// The parameters of statements, by their texts and the types that the client has stated.
type ParameterTypes = HashMap<(String, Vec<u32>), Vec<Parameter>>;

pub(super) struct Connection<'a> {
    pub state: Arc<State>,
    pub wire: &'a mut Wire,
    pub session: Session,
    pub settings: Settings,
    pub signals: Arc<Signals>,
    pub block: Block,
    /// What BEGIN or SET TRANSACTION has said of the open transaction.
    pub is_read_only: Option<bool>,
    pub savepoints: Vec<Savepoint>,
    pub statements: HashMap<String, Rc<Prepared>>,
    /// Those of recent statements, and the version of the lake that they are for.
    pub parameter_types: (Option<Version>, ParameterTypes),
    /// The portals and the cursors.
    pub portals: HashMap<String, Portal>,
    /// Whether the last thing that the client has heard is ReadyForQuery.
    is_ready: bool,
}

impl<'a> Connection<'a> {
    pub fn new(
        state: Arc<State>,
        wire: &'a mut Wire,
        session: Session,
        settings: Settings,
        signals: Arc<Signals>,
    ) -> Self {
        let (statements, portals) = Default::default();
        Self {
            state,
            wire,
            session,
            settings,
            signals,
            block: Block::None,
            is_read_only: None,
            savepoints: Vec::new(),
            parameter_types: Default::default(),
            statements,
            portals,
            is_ready: false,
        }
    }

    /// Says whether a wait for the client that starts now may go on.
    pub fn patience(&self) -> impl Fn() -> Outcome + use<> {
        let (state, start, is_ready) = (self.state.clone(), Instant::now(), self.is_ready);
        let has_result = self.portals.values().any(Portal::has_rows);
        let idle_limit = self.settings.idle_timeout.unwrap_or(state.limits.idle_transaction_timeout);
        let idle_limit = (self.block != Block::None || !is_ready)
            .then_some(idle_limit.min(state.limits.idle_transaction_timeout));
        move || {
            let waited = start.elapsed();
            if (is_ready && state.is_stopping()) || state.check_not_aborting().is_err() {
                Err(Fault::fatal("57P01", "the server is shutting down"))
            } else if has_result && waited > state.limits.result_timeout {
                Err(Fault::fatal(
                    "57P05",
                    "the rows of a query were not fetched in time, so the connection is closed",
                ))
            } else if idle_limit.is_some_and(|limit| waited > limit) {
                Err(Fault::fatal(
                    "25P03",
                    "the transaction was idle for too long, so it is rolled back and the connection is closed",
                ))
            } else {
                Ok(())
            }
        }
    }

    /// Serves messages until the client leaves, or until a fatal fault.
    pub fn run(mut self) -> Outcome {
        self.ready()?;
        // After an error, the extended protocol skips all up to the next Sync.
        let mut is_skipping = false;
        loop {
            let Incoming { message, is_utf8 } = self.wire.receive(&self.patience())?;
            if std::mem::take(&mut self.is_ready) {
                self.signals.start_request();
            }
            let is_last = matches!(message, Frontend::Sync(_))
                || (matches!(message, Frontend::Query(_)) && !is_skipping);
            let outcome = match message {
                Frontend::Terminate(_) => return Ok(()),
                Frontend::Flush(_) => self.wire.flush(),
                Frontend::Sync(_) => Ok(()),
                _ if is_skipping => Ok(()),
                _ if !is_utf8 => Err(Fault::new("22021", "the statement is not UTF-8 text")),
                Frontend::Query(query) => self.simple_query(&query.query),
                Frontend::Parse(parse) => self.parse(parse),
                Frontend::Bind(bind) => self.bind(bind),
                Frontend::Describe(describe) => self.describe(describe),
                Frontend::Execute(execute) => self.execute(execute),
                Frontend::Close(close) => self.close(close),
                // These are the rest of a COPY that has failed.
                Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => {
                    self.is_ready = true;
                    Ok(())
                }
                _ => Err(Fault::violation("that message cannot come after the login")),
            };
            is_skipping |= self.report(outcome)?;
            if is_last {
                is_skipping = false;
                let ended = self.end_request();
                self.report(ended)?;
                self.ready()?;
            }
        }
    }

    /// Tells the client of an error, and returns whether there was one.
    fn report(&mut self, outcome: Outcome) -> Outcome<bool> {
        match outcome {
            Ok(()) => Ok(false),
            Err(fault) if fault.is_fatal => Err(fault),
            Err(fault) => {
                self.settings.take_requests();
                self.fail_transaction()?;
                self.wire.send(ErrorResponse::new(fault.fields("ERROR")))?;
                self.wire.flush().map(|()| true)
            }
        }
    }

    pub fn warn(&mut self, sqlstate: &'static str, message: &str) -> Outcome {
        self.wire.send(NoticeResponse::new(Fault::new(sqlstate, message).fields("WARNING")))
    }

    fn ready(&mut self) -> Outcome {
        for (name, value) in self.settings.take_reports() {
            self.wire.send(ParameterStatus::new(name.to_owned(), value))?;
        }
        self.wire.send(ReadyForQuery::new(match self.block {
            Block::None | Block::Implicit => TransactionStatus::Idle,
            Block::Explicit => TransactionStatus::Transaction,
            Block::Failed => TransactionStatus::Error,
        }))?;
        self.signals.set_timeout(None);
        self.is_ready = true;
        self.wire.flush()
    }

    /// Runs the statements of a text as one transaction, unless they say otherwise. None runs if one has wrong syntax.
    fn simple_query(&mut self, text: &str) -> Outcome {
        let mut statements = Script::split(&translate(text));
        statements.extend(statements.is_empty().then(String::new));
        let prepared = statements.into_iter().map(Prepared::new).collect::<Outcome<Vec<_>>>()?;
        let count = prepared.len();
        for (position, prepared) in prepared.into_iter().enumerate() {
            let mut portal = Portal::new(Rc::new(prepared), Vec::new(), Vec::new());
            self.start(&mut portal, position + 1 < count)?;
            if let Some(columns) = self.columns_of(&portal)? {
                self.send_description(&columns)?;
            }
            self.fetch(&mut portal, None)?;
        }
        Ok(())
    }
}
