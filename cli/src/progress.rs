//! A bar on standard error, for statements that take long on a terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::ProgressStyle;
use lakebed_client::Watch;

const DELAY: Duration = Duration::from_millis(700);
const INTERVAL: Duration = Duration::from_millis(100);

/// Clears the bar when dropped.
pub struct ProgressBar(Option<(Sender<()>, JoinHandle<()>)>);

impl ProgressBar {
    pub fn start(watch: Watch) -> Self {
        if !std::io::stderr().is_terminal() {
            return Self(None);
        }
        let (stop, stopped) = channel();
        let draw = move || {
            let goes_on = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if !goes_on(DELAY) {
                return;
            }
            let style = |template| {
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
            };
            let bar = indicatif::ProgressBar::new(0).with_elapsed(DELAY);
            while goes_on(INTERVAL) {
                let (done, expected) = watch.progress();
                bar.set_style(style(if done < expected {
                    "{wide_bar} {percent:>3}% {elapsed}"
                } else {
                    "{spinner} {human_pos} rows read {elapsed}"
                }));
                bar.set_length(expected);
                bar.set_position(done);
                bar.tick();
            }
            bar.finish_and_clear();
        };
        Self(std::thread::Builder::new().spawn(draw).ok().map(|thread| (stop, thread)))
    }

    /// Ends the bar if rows are about to appear on the same terminal.
    pub fn make_way_for_rows(&mut self) {
        if self.0.is_some() && std::io::stdout().is_terminal() {
            self.stop();
        }
    }

    fn stop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.stop();
    }
}
