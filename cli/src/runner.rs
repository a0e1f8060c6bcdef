//! Runs statements. Rows go to standard output, and everything else to standard error.

use std::fs::File;
use std::io::{BufRead, BufWriter};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use lakebed_client::Connection;
use lakebed_sql::internal::Render;
use lakebed_sql::{Output, Script};
use lakebed_table::{Error, Result};

use crate::output::{self, Format, Screen};
use crate::progress::ProgressBar;
use crate::say;

/// What shells report for a process that Ctrl-C has ended.
const INTERRUPTED_STATUS: i32 = 130;

pub struct Runner {
    connection: Connection,
    pub format: Format,
    pub timing: bool,
    /// The room that a table is shortened to, if it is.
    pub screen: Option<Screen>,
    /// Where rows go instead of standard output.
    pub file: Option<File>,
    is_busy: Arc<AtomicBool>,
}

impl Runner {
    pub fn new(connection: Connection, format: Format, timing: bool) -> Self {
        let is_busy = Arc::new(AtomicBool::new(false));
        let (watch, was_busy) = (connection.watch(), is_busy.clone());
        // The first Ctrl-C cancels the statement. A second, or one between statements, ends the
        // process, as it does if no handler can be set; a commit is atomic either way.
        let _ = ctrlc::set_handler(move || {
            if was_busy.swap(false, Ordering::Relaxed) {
                watch.cancel()
            } else {
                crate::exit(INTERRUPTED_STATUS)
            }
        });
        Self { connection, format, timing, screen: None, file: None, is_busy }
    }

    /// Runs each statement as its `;` arrives, and stops at the first error.
    pub fn run_stream(&mut self, mut input: impl BufRead) -> Result<()> {
        let (mut script, mut bytes) = (Script::default(), Vec::new());
        // A `;` is one byte, so no character is ever cut in two.
        while input
            .read_until(b';', &mut bytes)
            .map_err(|cause| Error::io("read", "standard input", &cause))?
            > 0
        {
            script
                .push(std::str::from_utf8(&bytes).map_err(|_| Error::invalid("the SQL is not UTF-8 text"))?);
            bytes.clear();
            std::iter::from_fn(|| script.next_statement()).try_for_each(|statement| self.run(&statement))?;
        }
        script.finish().map_or(Ok(()), |statement| self.run(&statement))
    }

    /// Fails if the statements so far have left a transaction open.
    pub fn finish(&mut self) -> Result<()> {
        if !self.connection.is_in_transaction() {
            return Ok(());
        }
        self.connection.execute("ROLLBACK", Vec::new())?;
        Err(Error::invalid("the SQL ends inside a transaction, which was rolled back; end it with COMMIT"))
    }

    pub fn run(&mut self, statement: &str) -> Result<()> {
        let start = Instant::now();
        self.is_busy.store(true, Ordering::Relaxed);
        let outcome = self.execute(statement);
        self.is_busy.store(false, Ordering::Relaxed);
        let elapsed = start.elapsed();
        outcome?.into_iter().for_each(say);
        if self.timing {
            say(format_args!("time: {:.3} ms", elapsed.as_secs_f64() * 1000.0));
        }
        Ok(())
    }

    /// The first column of a query's rows as text, which nobody is shown.
    pub fn texts(&mut self, query: &str) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for batch in self.connection.execute(query, Vec::new())?.into_rows()? {
            texts.extend(Render::default().texts(batch?.column(0))?.iter().flatten().map(str::to_owned));
        }
        Ok(texts)
    }

    /// Returns what there is to say.
    fn execute(&mut self, statement: &str) -> Result<Option<String>> {
        let mut bar = ProgressBar::start(self.connection.watch());
        match self.connection.execute(statement, Vec::new())? {
            Output::Rows(batches) => {
                let schema = batches.schema().clone();
                let batches = batches.inspect(|_| bar.make_way_for_rows());
                let stdout = || BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
                match (&self.file, self.screen.filter(|_| self.format == Format::Table)) {
                    (Some(file), _) => {
                        output::write(self.format, &schema, batches, &mut BufWriter::new(file))
                    }
                    (None, Some(screen)) => output::write_fitted(screen, &schema, batches, &mut stdout()),
                    (None, None) => output::write(self.format, &schema, batches, &mut stdout()),
                }
                .map(|()| None)
            }
            Output::Done { message, .. } => Ok(Some(message)),
            _ => Ok(None),
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.connection.is_in_transaction() {
            say("the open transaction was rolled back");
        }
    }
}
