//! Turns what an alert finds into messages, and delivers them in order.
//!
//! A message is committed to the alert's outbox together with the change that it tells of, so several runners make one.
//! A delivery is claimed in a commit too. It is repeated only if it fails, or if its runner dies before recording it.

mod mail;
mod webhook;

use std::time::Duration;

use lakebed_catalog::jobs::{self, AlertRecord, AlertState, Notice, Tick};
use lakebed_format::Result;
use lakebed_sql::Session;
use lakebed_sql::internal::Finding;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_table::{Transaction, Version};
use lakebed_txlog::{AlertSubject, Object, ObjectId};

/// A receiver has so long for each answer.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A delivery whose runner has not recorded its end after so long is started again.
const DELIVERY_LEASE_MICROS: i64 = 60_000_000;
const FIRST_RETRY_MICROS: i64 = 1_000_000;
const MAX_RETRY_MICROS: i64 = 300_000_000;
/// A failure that can end without a commit is looked at again after so long.
const RECHECK_MICROS: i64 = 2_000_000;
/// Past this, an alert that cannot deliver forgets the oldest failure with its recovery.
const MAX_UNDELIVERED: usize = 100;
/// Discord takes 2,000 characters.
const MAX_MESSAGE_CHARACTERS: usize = 1800;

/// One alert, while a job tends it.
struct Alert<'a> {
    session: &'a Session,
    id: ObjectId,
    /// Its full name.
    name: String,
}

fn text_of(alert: &str, Finding { subject, failure, .. }: &Finding) -> String {
    let text = match failure {
        Some(why) => format!("Alert {alert} is firing\n{subject}: {why}"),
        None => format!("Alert {alert} has recovered\n{subject}: all is well again"),
    };
    let is_cut = text.chars().count() > MAX_MESSAGE_CHARACTERS;
    text.chars().take(MAX_MESSAGE_CHARACTERS).chain(is_cut.then_some('…')).collect()
}

impl Alert<'_> {
    /// Lets `change` change the alert's state in a commit, and name an event for the history. It returns the state then.
    fn change(
        &self,
        change: impl Fn(&mut Transaction, &mut AlertState, i64) -> Result<Option<(&'static str, Notice)>>,
    ) -> Result<Option<AlertState>> {
        self.session.change_job_state("ALERT", |transaction| {
            let Some(alert) = transaction.snapshot().log().object(self.id).cloned() else { return Ok(None) };
            let before = jobs::get(transaction.snapshot(), self.id)?.unwrap_or(AlertState {
                alert: self.id,
                is_firing: false,
                version: Version::default(),
                outbox: Vec::new(),
                attempts: 0,
                next_attempt_micros: 0,
                error: None,
            });
            let (mut state, time_micros) = (before.clone(), self.session.lake().now_micros());
            let user = self.session.catalog_in(transaction)?.job_owner(&alert)?.identity.user;
            if let Some((event, notice)) = change(transaction, &mut state, time_micros)? {
                let error = state.error.clone().filter(|_| event == "DELIVERY_FAILED");
                let record =
                    AlertRecord { alert: self.id, user, event, time_micros, message: notice.text, error };
                jobs::record_alerts(transaction, &[record])?;
            }
            jobs::put(transaction, &Vec::from_iter((state != before).then(|| state.clone())))?;
            Ok((state != before).then_some(state))
        })
    }

    /// Puts a message into the outbox if `finding`, which is of `version`, differs from what the last one said. It
    /// returns whether it has.
    fn note(&self, version: Version, finding: &Finding) -> Result<bool> {
        let changed = self.change(|transaction, state, time_micros| {
            if let Some(micros) = finding.scheduled_micros {
                if jobs::get::<Tick>(transaction.snapshot(), self.id)?
                    .is_some_and(|tick| tick.micros >= micros)
                {
                    return Ok(None);
                }
                jobs::put(transaction, &[Tick { object: self.id, micros }])?;
            }
            let is_firing = finding.failure.is_some();
            if state.is_firing == is_firing || version < state.version {
                return Ok(None);
            }
            let id = self.session.lake().store().environment().new_id().to_string();
            let notice = Notice { id, time_micros, is_firing, text: text_of(&self.name, finding) };
            if state.outbox.len() >= MAX_UNDELIVERED {
                state.outbox.drain(1..3);
            }
            state.outbox.push(notice.clone());
            (state.is_firing, state.version) = (is_firing, version);
            Ok(Some((if is_firing { "FIRED" } else { "RECOVERED" }, notice)))
        });
        changed.map(|changed| changed.is_some())
    }

    fn send(&self, object: &Object, notice: &Notice) -> Result<()> {
        match self.session.catalog()?.alert_destination(object)? {
            (kind, options) if kind == "webhook" => webhook::send(&options.0, &self.name, notice),
            (_, options) => mail::send(&options.0, notice),
        }
    }

    /// Makes one attempt to deliver the oldest message, if that is due, and returns how it went.
    fn deliver(&self, object: &Object) -> Result<Option<Result<()>>> {
        let claimed = self.change(|_, state, now_micros| {
            if !state.outbox.is_empty() && state.next_attempt_micros <= now_micros {
                state.attempts = state.attempts.saturating_add(1);
                state.next_attempt_micros = now_micros + DELIVERY_LEASE_MICROS;
            }
            Ok(None)
        })?;
        let Some(notice) = claimed.and_then(|state| state.outbox.into_iter().next()) else { return Ok(None) };
        let sent = self.send(object, &notice);
        self.change(|_, state, now_micros| {
            if state.outbox.first() != Some(&notice) {
                return Ok(None);
            }
            state.error = sent.as_ref().err().map(ToString::to_string);
            if sent.is_ok() {
                (state.attempts, state.next_attempt_micros) = (0, 0);
                return Ok(Some(("DELIVERED", state.outbox.remove(0))));
            }
            let pause_micros = FIRST_RETRY_MICROS << state.attempts.saturating_sub(1).min(16);
            state.next_attempt_micros = now_micros + pause_micros.min(MAX_RETRY_MICROS);
            Ok(Some(("DELIVERY_FAILED", notice.clone())))
        })?;
        Ok(Some(sent))
    }
}

/// Looks at what `object` watches, and delivers what is due. It returns its reports, and when to come again.
pub(crate) fn tend(session: &mut Session, object: &Object) -> Result<(Vec<Result<String>>, i64)> {
    let (found, catalog) = (session.evaluate_alert(object.id)?, session.catalog()?);
    let (alert, mut reports) =
        (Alert { session, id: object.id, name: catalog.path(object).join(".") }, Vec::new());
    let mut next_micros = i64::MAX;
    if let Some((version, finding)) = &found {
        if alert.note(*version, finding)? {
            let news = if finding.failure.is_some() { "is firing" } else { "has recovered" };
            reports.push(Ok(format!("alert {} {news}", object.name)));
        }
        if finding.may_end_unnoticed {
            next_micros = catalog.now_micros + RECHECK_MICROS;
        }
    }
    while let Some(sent) = alert.deliver(object)? {
        if let Err(error) = sent {
            reports.push(Err(error.within(format!("alert {} will try again", object.name))));
            break;
        }
    }
    let state = jobs::get::<AlertState>(&session.lake().snapshot()?, object.id)?;
    next_micros = state
        .iter()
        .filter(|state| !state.outbox.is_empty())
        .fold(next_micros, |next, state| next.min(state.next_attempt_micros));
    // The agenda has the times of a query's schedule.
    let has_query = object.as_alert().is_some_and(|alert| matches!(alert.subject, AlertSubject::Query(_)));
    Ok((reports, if has_query { i64::MIN } else { next_micros }))
}
