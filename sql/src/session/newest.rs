//! Runs a query on the newest version of the lake. In a bucket it takes a round trip to learn which that is, so the
//! query starts on the last known one meanwhile. Nothing of that run is shown unless it was the newest.

use std::sync::atomic::Ordering;
use std::time::Duration;

use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_table::Batches;
use lakebed_table::engine::{EngineBatches, EngineLake};

use super::Session;
use crate::host::Host;

/// The request for the log gets this long to leave, before the query takes every core.
const HEAD_START: Duration = Duration::from_micros(500);

/// The same rows, of which the first batch has been computed.
fn started(mut rows: Batches) -> Batches {
    let (schema, first) = (rows.schema().clone(), rows.next());
    Batches::new(schema, Box::new(first.into_iter().chain(rows)))
}

impl Session {
    /// The rows that `query` gives, if any, in the open transaction or else on the newest version.
    pub(super) fn on_newest(
        &self,
        query: impl Fn(&Planner) -> Result<Option<Batches>>,
    ) -> Result<Option<Batches>> {
        let lake = self.lake();
        let may_start_early = !self.is_in_transaction() && lake.store().is_remote();
        let Some(Ok(known)) = may_start_early.then(|| lake.last_known()) else {
            return query(&self.own_planner()?);
        };
        let statement = &self.settings.resources.cancellation;
        let cancellation = statement.child();
        let expects_no_change = &self.expects_no_change;
        let find_newest = || {
            let newest = statement.during(|| lake.snapshot());
            let is_known = newest.as_ref().is_ok_and(|newest| newest.version() == known.version());
            expects_no_change.store(is_known, Ordering::Relaxed);
            if !is_known {
                cancellation.cancel();
            }
            newest
        };
        let run_early = || {
            let mut planner = self.with_temporaries(self.planner(known.clone())?)?;
            planner.context.resources.cancellation = cancellation.clone();
            Ok(query(&planner)?.map(started))
        };
        let (early, newest) = std::thread::scope(|scope| {
            let is_worth_it = expects_no_change.load(Ordering::Relaxed);
            match is_worth_it.then(|| std::thread::Builder::new().spawn_scoped(scope, find_newest)) {
                Some(Ok(search)) => {
                    lake.store().environment().sleep(HEAD_START);
                    let early = run_early();
                    (
                        Some(early),
                        search.join().unwrap_or_else(|_| Err(Error::internal("the log was not read"))),
                    )
                }
                _ => (None, find_newest()),
            }
        });
        let newest = newest?;
        early.filter(|_| newest.version() == known.version()).unwrap_or_else(|| {
            self.monitor.progress.reset();
            query(&self.with_temporaries(self.planner(newest)?)?)
        })
    }
}
