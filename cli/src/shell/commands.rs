//! The shell's own commands, under the names that SQLite, DuckDB and psql have for them.

use std::fs::File;
use std::io::{BufReader, ErrorKind, IsTerminal};

use clap::ValueEnum;
use lakebed_table::{Error, Result};

use super::help;
use crate::output::{Format, Screen};
use crate::runner::Runner;
use crate::say;

const DEFAULT_ROWS: usize = 40;

/// The names of each command, its argument, and what it does.
pub(super) const COMMANDS: [(&[&str], &str, &str); 13] = [
    (
        &[".help", "\\?", "\\h", "help"],
        "[statement | function]",
        "list these commands, or explain a statement or a function",
    ),
    (&[".tables", "\\dt"], "[pattern]", "list the tables and views"),
    (&[".describe", "\\d"], "table", "list a table's columns"),
    (&[".schema"], "table", "show the statement that creates a table"),
    (&[".schemas", "\\dn"], "", "list the schemas"),
    (&[".functions", "\\df"], "[pattern]", "list the functions"),
    (&[".mode", ".format"], "table | csv | json | jsonl", "choose how rows are written"),
    (&[".maxrows"], "count", "show at most so many rows; 0 shortens nothing"),
    (&[".timer", "\\timing"], "[on | off]", "print each statement's time"),
    (&[".read", "\\i"], "file", "run the statements of a file"),
    (&[".output", "\\o"], "[file]", "write rows to a new file, or to the terminal again"),
    (&[".once"], "file", "write the next statement's rows to a new file"),
    (&[".quit", ".exit", "\\q", "quit", "exit"], "", "leave"),
];

pub(super) enum Outcome {
    GoOn,
    Leave,
}

/// What commands have chosen.
#[derive(Default)]
pub(super) struct Settings {
    max_rows: Option<usize>,
    /// The format to go back to when the rows no longer go to a file.
    terminal_format: Option<Format>,
    is_file_for_once: bool,
}

fn parts(line: &str) -> (String, &str) {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (name.to_lowercase(), argument.trim())
}

pub(super) fn is_command(line: &str) -> bool {
    let (name, _) = parts(line);
    name.starts_with(['.', '\\']) || COMMANDS.iter().any(|(names, ..)| names.contains(&name.as_str()))
}

fn like(pattern: &str) -> String {
    if pattern.is_empty() { String::new() } else { format!(" LIKE '{}'", pattern.replace('\'', "''")) }
}

impl Settings {
    /// The room for a result, unless results are not to be shortened.
    pub fn screen(&self) -> Option<Screen> {
        let rows = self.max_rows.unwrap_or(DEFAULT_ROWS);
        let width = console::Term::stdout().size().1.into();
        (rows > 0 && std::io::stdout().is_terminal()).then_some(Screen { rows, width })
    }

    pub fn run_statement(&mut self, runner: &mut Runner, statement: &str) -> Result<()> {
        // The file waits for a statement that works.
        runner.run(statement)?;
        if self.is_file_for_once {
            self.close_file(runner);
        }
        Ok(())
    }

    fn close_file(&mut self, runner: &mut Runner) {
        runner.file = None;
        runner.format = self.terminal_format.take().unwrap_or(runner.format);
        self.is_file_for_once = false;
    }

    /// The file gets the format that its name tells, or else the one that is chosen.
    fn open_file(&mut self, runner: &mut Runner, path: &str, is_for_once: bool) -> Result<()> {
        if [".parquet", ".xlsx", ".avro", ".tsv", ".gz", ".zst"]
            .iter()
            .any(|end| path.to_lowercase().ends_with(end))
        {
            return Err(Error::invalid(
                "the shell writes tables, CSV and JSON; COPY (query) TO 'file' writes other files",
            ));
        }
        let file = File::create_new(path).map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::invalid(format!("{path} exists already; choose another name, or remove it"))
            }
            _ => Error::io("create", path, &cause),
        })?;
        self.close_file(runner);
        let named = path.rsplit_once('.').and_then(|(_, extension)| Format::from_str(extension, true).ok());
        self.terminal_format = named.map(|format| std::mem::replace(&mut runner.format, format));
        self.is_file_for_once = is_for_once;
        runner.file = Some(file);
        Ok(())
    }

    pub fn run(&mut self, runner: &mut Runner, line: &str) -> Result<Outcome> {
        let (name, argument) = parts(line);
        let Some((names, usage, _)) = COMMANDS.iter().find(|(names, ..)| names.contains(&name.as_str()))
        else {
            return Err(Error::invalid(format!("there is no command {name}; .help lists them")));
        };
        let misuse = || Error::invalid(format!("the command is {name} {usage}"));
        let path = argument.trim_matches(['\'', '"']);
        match (names[0], argument) {
            (".quit", _) => return Ok(Outcome::Leave),
            (".help", topic) => say(help::text(topic)?),
            (".tables", _) | (".describe", "") => runner.run(&format!("SHOW TABLES{}", like(path)))?,
            (".schemas", _) => runner.run("SHOW SCHEMAS")?,
            (".functions", _) => runner
                .run(&format!("SELECT function_name, signatures FROM (SHOW FUNCTIONS{})", like(path)))?,
            (".timer", "") => runner.timing = !runner.timing,
            (".timer", "on" | "off") => runner.timing = argument == "on",
            (".output", "") => self.close_file(runner),
            (_, "") => return Err(misuse()),
            (".describe", table) => runner.run(&format!("DESC {table}"))?,
            (".schema", table) => say(runner.texts(&format!("SHOW CREATE TABLE {table}"))?.concat()),
            (".mode", format) => runner.format = Format::from_str(format, true).map_err(|_| misuse())?,
            (".maxrows", count) => self.max_rows = Some(count.parse().map_err(|_| misuse())?),
            (".read", _) => runner.run_stream(BufReader::new(
                File::open(path).map_err(|cause| Error::io("read", path, &cause))?,
            ))?,
            (".output" | ".once", _) => self.open_file(runner, path, names[0] == ".once")?,
            _ => return Err(misuse()),
        }
        Ok(Outcome::GoOn)
    }
}
