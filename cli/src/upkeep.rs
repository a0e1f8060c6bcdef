//! `lakebed run` and `check`.

use std::path::Path;

use clap::Args;
use lakebed_compaction::{check, repair, repair_from};
use lakebed_jobs::Scheduler;
use lakebed_sql::Session;
use lakebed_table::engine::EngineLake;
use lakebed_table::{Error, Lake, Result};

use crate::say;

#[derive(Args)]
pub struct ScriptArguments {
    /// Let the lake's Python and shell tasks run programs on this machine, as this user
    #[arg(long)]
    pub allow_scripts: bool,
}

impl ScriptArguments {
    /// Keeps the scripts, which run as the same user, from reading the environment and the memory of this process.
    pub fn protect_process(&self) {
        #[cfg(target_os = "linux")]
        if self.allow_scripts {
            use rustix::process::{DumpableBehavior, set_dumpable_behavior};
            // Where the system refuses this, the scripts still get no secret in their own environment.
            let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        }
    }

    /// The administrator's session on `lake`.
    pub fn session(&self, lake: Lake) -> Session {
        let mut session = Session::new(lake);
        if self.allow_scripts {
            self.protect_process();
            lakebed_server::allow_scripts(&mut session);
        }
        session
    }
}

/// A scheduler that says what it does on standard error.
pub fn scheduler(session: Session) -> Result<Scheduler> {
    Scheduler::new(&session, |outcome| say(outcome.unwrap_or_else(|error| format!("error: {error}"))))
}

pub fn take_files(lake: &Path, backup: &Lake) -> Result<()> {
    repair_from(lake, backup)
        .map(|paths| paths.iter().for_each(|path| say(format_args!("{path} was taken from the backup"))))
}

fn problems_of(lake: &Lake, repairs: bool) -> Result<Vec<String>> {
    if repairs {
        repair(lake)?.iter().for_each(say);
    }
    Ok(check(lake)?.iter().map(ToString::to_string).collect())
}

pub fn verify(lake: &Lake, repairs: bool) -> Result<()> {
    let mut problems = problems_of(lake, repairs)?;
    let of_audit = lake
        .system_lake(false)
        .and_then(|audit| audit.map_or(Ok(Vec::new()), |audit| problems_of(&audit, repairs)));
    let of_audit = of_audit.unwrap_or_else(|error| vec![error.to_string()]);
    problems.extend(of_audit.iter().map(|problem| format!("in the audit: {problem}")));
    problems.iter().for_each(say);
    match problems.len() {
        0 => lake
            .snapshot()
            .map(|snapshot| say(format_args!("ok: the lake is sound at version {}", snapshot.version()))),
        count => {
            let next =
                if repairs { "" } else { "--repair mends checkpoints, key indexes and exports; otherwise, " };
            let noun = if count == 1 { "problem" } else { "problems" };
            Err(Error::corrupt(format!(
                "the lake has {count} {noun}; {next}take the files from a backup with --repair --from"
            )))
        }
    }
}
