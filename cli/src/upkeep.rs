//! `lakebed run` and `check`.

use std::time::{Duration, Instant};

use lakebed_compaction::{check, maintain, repair};
use lakebed_sql::Session;
use lakebed_table::engine::EngineLake;
use lakebed_table::{Error, Lake, Result};

use crate::say;

const SCHEDULE_PAUSE: Duration = Duration::from_millis(250);
const MIN_PAUSE: Duration = Duration::from_secs(2);
/// Looking for work in a large lake takes a while, and may take this share of the time.
const PAUSE_PER_LOOK: u32 = 20;
const MAX_PAUSE: Duration = Duration::from_secs(600);

pub fn run_once(lake: &Lake) -> Result<()> {
    let mut session = Session::new(lake.clone());
    let failures = [report(session.load_all()), report(session.refresh_due())];
    drop(session);
    maintain(lake).map(|report| say(format_args!("maintenance: {report}")))?;
    match failures {
        [Err(error), _] | [_, Err(error)] => Err(error),
        [Ok(0), Ok(0)] => Ok(()),
        [Ok(0), Ok(count)] => Err(Error::invalid(format!(
            "{count} of the refreshes failed; SHOW DYNAMIC TABLE REFRESH HISTORY says why"
        ))),
        [Ok(count), _] => Err(Error::invalid(format!(
            "{count} of the pipes and syncs failed; SHOW PIPES and SHOW SYNCS say why"
        ))),
    }
}

/// One of `sessions` runs the pipes and syncs, and one the refreshes. It may be ended at any moment: each piece of work is a commit,
/// or deletes what nothing names.
pub fn run_forever(lake: &Lake, sessions: [Session; 2]) -> ! {
    // Pipes, schedules and compaction must not hold each other up.
    for (work, mut session) in [Session::load_due, Session::refresh_due].into_iter().zip(sessions) {
        let store = lake.store().clone();
        std::thread::spawn(move || {
            loop {
                let outcomes = work(&mut session);
                let is_busy = outcomes.as_ref().is_ok_and(|outcomes| outcomes.iter().any(Result::is_ok));
                let pause = match report(outcomes).inspect_err(|error| say(format_args!("error: {error}"))) {
                    Err(_) => MIN_PAUSE,
                    Ok(_) if is_busy => Duration::ZERO,
                    Ok(_) => SCHEDULE_PAUSE,
                };
                store.environment().sleep(pause);
            }
        });
    }
    let mut pause = MIN_PAUSE;
    loop {
        let start = Instant::now();
        match maintain(lake) {
            Ok(report) if report.is_empty() => {
                pause = (start.elapsed() * PAUSE_PER_LOOK).clamp(MIN_PAUSE, MAX_PAUSE)
            }
            Ok(report) => say(report),
            Err(error) => {
                say(format_args!("error: {error}"));
                pause = (2 * pause).min(MAX_PAUSE);
            }
        }
        lake.store().environment().sleep(pause);
    }
}

/// Returns the number of failures.
fn report(outcomes: Result<Vec<Result<String>>>) -> Result<usize> {
    let outcomes = outcomes?;
    for outcome in &outcomes {
        say(outcome.as_ref().map_or_else(|error| format!("error: {error}"), String::clone));
    }
    Ok(outcomes.iter().filter(|outcome| outcome.is_err()).count())
}

pub fn verify(lake: &Lake, repairs: bool) -> Result<()> {
    if repairs {
        repair(lake)?.iter().for_each(say);
    }
    let problems = check(lake)?;
    problems.iter().for_each(say);
    match problems.len() {
        0 => lake
            .snapshot()
            .map(|snapshot| say(format_args!("ok: the lake is sound at version {}", snapshot.version()))),
        count => {
            let next =
                if repairs { "" } else { "--repair mends checkpoints, key indexes and exports; otherwise, " };
            let noun = if count == 1 { "problem" } else { "problems" };
            Err(Error::corrupt(format!("the lake has {count} {noun}; {next}restore the files from a copy")))
        }
    }
}
