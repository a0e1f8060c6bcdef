//! The interactive shell.

use lakebed_sql::Script;
use lakebed_table::{Error, Result};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::runner::Runner;
use crate::say;

const GREETING: &str = concat!(
    "Lakebed ",
    env!("CARGO_PKG_VERSION"),
    ". End a statement with ';'. Ctrl-C cancels it, and Ctrl-D or 'exit' leaves."
);

pub fn run(runner: &mut Runner) -> Result<()> {
    let failed = |cause: ReadlineError| Error::invalid(format!("cannot use the terminal: {cause}"));
    let config = rustyline::Config::builder()
        .behavior(rustyline::Behavior::PreferTerm)
        .max_history_size(2000)
        .map_err(failed)?
        .build();
    let mut editor = DefaultEditor::with_config(config).map_err(failed)?;
    // History is a convenience: the shell works without it.
    let history = std::env::home_dir().map(|home| home.join(".lakebed_history"));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    say(GREETING);
    let (mut script, mut entry) = (Script::default(), String::new());
    loop {
        let line = match editor.readline(if script.is_pending() { "     ...> " } else { "lakebed> " }) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (script, entry) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(failed(cause)),
        };
        if !script.is_pending()
            && ["exit", "quit", "\\q", ".exit", ".quit"]
                .contains(&line.trim().trim_end_matches(';').to_lowercase().as_str())
        {
            return Ok(());
        }
        script.push(&line);
        entry.push_str(&line);
        let statements: Vec<String> = std::iter::from_fn(|| script.next_statement()).collect();
        if !script.is_pending() {
            let _ = editor.add_history_entry(std::mem::take(&mut entry).trim());
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
        if let Err(error) = statements.iter().try_for_each(|statement| runner.run(statement)) {
            say(format_args!("error: {error}"));
            (script, entry) = Default::default();
        }
    }
}
