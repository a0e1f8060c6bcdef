//! Runs a Python or shell task as a process of this machine.
//!
//! The script gets a folder of its own, the facts of its run, and the address of a server whose only user is the task's
//! owner. It gets no other variable of the runner that could hold a secret.

#[cfg(unix)]
mod process;

use std::ffi::OsString;
use std::path::Path;

use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, Result};
use lakebed_sql::Session;
use lakebed_sql::internal::{Scripts, TaskScript};
use lakebed_txlog::Language;

/// The variables of the runner that a script gets too. They say where programs and libraries are.
const INHERITED: [&str; 7] =
    ["LANG", "LC_ALL", "TZ", "PYTHONPATH", "PYTHONUSERBASE", "VIRTUAL_ENV", "SSL_CERT_FILE"];
const TOKEN_VARIABLE: &str = "LAKEBED_TOKEN";

/// A server for one script. Dropping it stops the server.
pub trait Endpoint {
    /// Its URL.
    fn url(&self) -> String;

    /// The token that it takes.
    fn token(&self) -> &str;
}

/// Runs scripts. Its function starts a server whose connections are all forks of a session.
pub struct ScriptRunner(pub fn(Session) -> Result<Box<dyn Endpoint>>);

/// `body` without the indentation that it has from standing in a statement, and with the line ends of Unix.
fn unindented(body: &str) -> String {
    let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = rest.lines().filter(|line| !line.trim().is_empty()).map(indentation).min();
    // Text right after the opening quotes shows nothing of how far the other lines are indented.
    let (first, common) =
        if first.trim().is_empty() { (None, common.unwrap_or(0)) } else { (Some(first.trim()), 0) };
    let lines = first.into_iter().chain(rest.lines().map(|line| &line[common.min(indentation(line))..]));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// The program that runs `text`, with its arguments.
fn interpreter(language: Language, text: &str) -> Vec<&str> {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) if !line.trim().is_empty() => line.split_whitespace().collect(),
        _ if language == Language::Python => vec!["python3"],
        _ => vec!["/bin/sh", "-e"],
    }
}

fn variables(script: &TaskScript<'_>, home: &Path) -> Vec<(&'static str, OsString)> {
    let run = &script.step.run;
    let own_folder = std::env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned()));
    let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let search_path =
        std::env::join_paths(std::env::split_paths(&search_path).chain(own_folder)).unwrap_or(search_path);
    let mut all = vec![
        ("PATH", search_path),
        ("HOME", home.into()),
        ("PYTHONUNBUFFERED", "1".into()),
        ("LAKEBED_TASK", script.name.into()),
        ("LAKEBED_RUN_ID", run.id.as_str().into()),
        ("LAKEBED_ATTEMPT", script.step.attempt.to_string().into()),
        (
            "LAKEBED_SCHEDULED_TIME",
            (timestamp_text(run.scheduled_micros, 1_000_000).replace(' ', "T") + "+00:00").into(),
        ),
    ];
    // Python would look for the packages of `pip install --user` in the script's own home.
    all.extend(std::env::home_dir().map(|own_home| ("PYTHONUSERBASE", own_home.join(".local").into())));
    all.extend(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    all
}

impl Scripts for ScriptRunner {
    fn run(&self, script: TaskScript<'_>, log: &mut String) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("lakebed-task-").tempdir();
        let folder = folder.map_err(|cause| Error::io("create", "the folder of a script", &cause))?;
        let (language, text) = (script.task.language, unindented(&script.task.body));
        let file = folder.path().join(if language == Language::Python { "task.py" } else { "task.sh" });
        std::fs::write(&file, &text).map_err(|cause| Error::io("write", file.display(), &cause))?;
        let mut variables = variables(&script, folder.path());
        let endpoint = (self.0)(script.session)?;
        variables.extend([("LAKEBED_URL", endpoint.url().into()), (TOKEN_VARIABLE, endpoint.token().into())]);
        let command =
            Vec::from_iter(interpreter(language, &text).into_iter().map(OsString::from).chain([file.into()]));
        #[cfg(unix)]
        {
            let mark = format!("{TOKEN_VARIABLE}={}", endpoint.token());
            process::run(&command, &variables, (folder.path(), &mark), script.cancellation, log)
        }
        #[cfg(not(unix))]
        Err(Error::unsupported("a Python or shell task on this operating system"))
    }
}

#[cfg(test)]
mod tests {
    use super::unindented;

    #[test]
    fn a_script_loses_only_the_indentation_that_all_its_lines_have() {
        assert_eq!(unindented(" print(1) "), "print(1)\n");
        assert_eq!(unindented("if x:\n    y()"), "if x:\n    y()\n");
        assert_eq!(unindented("\r\n  if x:\r\n\r\n    y()\r\n "), "if x:\n\n  y()\n\n");
    }
}
