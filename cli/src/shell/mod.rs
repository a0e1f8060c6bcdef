//! The interactive shell.

mod commands;
mod editing;
mod help;

use std::cell::RefCell;

use lakebed_sql::Script;
use lakebed_sql::internal::may_have_secret;
use lakebed_table::{Error, Result};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Editor};

use crate::runner::Runner;
use crate::say;
use commands::{Outcome, Settings};
use editing::Assistant;

const GREETING: &str = concat!(
    "Lakebed ",
    env!("CARGO_PKG_VERSION"),
    ". End a statement with ';'. Ctrl-C cancels it, Tab completes, .help helps, and Ctrl-D leaves."
);

pub fn run(runner: &mut Runner, is_temporary: bool) -> Result<()> {
    let failed = |cause: ReadlineError| Error::invalid(format!("cannot use the terminal: {cause}"));
    let config = rustyline::Config::builder()
        .behavior(rustyline::Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .max_history_size(2000)
        .map_err(failed)?
        .build();
    let runner = RefCell::new(runner);
    let mut editor = Editor::<Assistant<'_, '_>, FileHistory>::with_config(config).map_err(failed)?;
    editor.set_helper(Some(Assistant::new(&runner)));
    let mut settings = Settings::default();
    // History is a convenience: the shell works without it.
    let history = std::env::home_dir().map(|home| home.join(".lakebed_history"));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    say(GREETING);
    if is_temporary {
        say("This lake is temporary, and its tables go when you leave. `lakebed sql FOLDER` keeps them.");
    }
    let (mut script, mut entry) = (Script::default(), String::new());
    loop {
        editor.helper_mut().into_iter().for_each(|assistant| assistant.earlier_lines.clone_from(&entry));
        let line = match editor.readline(if script.is_pending() { "     ...> " } else { "lakebed> " }) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (script, entry) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(failed(cause)),
        };
        let runner = &mut **runner.borrow_mut();
        runner.screen = settings.screen();
        if !script.is_pending() && commands::is_command(&line) {
            let _ = editor.add_history_entry(line.trim());
            match settings.run(runner, line.trim()) {
                Ok(Outcome::Leave) => return Ok(()),
                Ok(Outcome::GoOn) => {}
                Err(error) => say(format_args!("error: {error}")),
            }
            continue;
        }
        script.push(&line);
        entry.push_str(&line);
        let statements: Vec<String> = std::iter::from_fn(|| script.next_statement()).collect();
        if !script.is_pending() {
            let entry = std::mem::take(&mut entry);
            let _ = editor.add_history_entry(if may_have_secret(&entry) { "" } else { entry.trim() });
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
        if let Err(error) =
            statements.iter().try_for_each(|statement| settings.run_statement(runner, statement))
        {
            say(format_args!("error: {error}"));
            (script, entry) = Default::default();
        }
    }
}
