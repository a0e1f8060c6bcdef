//! Passes on what the libraries warn of: a doubtful file, or work after a commit that failed.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

struct Warnings(fn(String));

/// Hands each warning in this process to `show`.
pub fn show_warnings(show: fn(String)) {
    // It fails only if there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Warnings(show));
}

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN && metadata.target().starts_with("lakebed")
    }

    fn event(&self, event: &Event<'_>) {
        let mut parts = Vec::new();
        event.record(&mut |_: &Field, value: &dyn Debug| parts.push(format!("{value:?}")));
        (self.0)(parts.join(": "));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
