//! Passes on what the libraries warn of: a doubtful file, or work after a commit that failed.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Hands on the warnings of the crates whose names start with `origin`.
struct Warnings<F> {
    origin: &'static str,
    show: F,
}

/// Hands each warning in this process to `show`.
pub fn show_warnings(show: fn(String)) {
    // It fails only if there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Warnings { origin: "lakebed", show });
}

/// The result of `work`, and the doubts that it has raised on this thread about how a file is to be read.
pub fn with_warnings_of_files<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let show = move |text| drop(sender.send(text));
    let result = tracing::subscriber::with_default(Warnings { origin: "lakebed_files", show }, work);
    (result, receiver.try_iter().collect())
}

impl<F: Fn(String) + 'static> Subscriber for Warnings<F> {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN && metadata.target().starts_with(self.origin)
    }

    fn event(&self, event: &Event<'_>) {
        let mut parts = Vec::new();
        event.record(&mut |_: &Field, value: &dyn Debug| parts.push(format!("{value:?}")));
        (self.show)(parts.join(": "));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
