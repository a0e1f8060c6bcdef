//! The Rust examples of README.md and docs/, which build.rs collects.

use std::path::PathBuf;

/// Within an async runtime, which DataFusion needs and the rest must put up with.
fn run(examples: impl AsyncFnOnce(PathBuf) -> Result<(), Box<dyn std::error::Error>>) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(examples(folder.path().to_owned())).unwrap();
}

include!(concat!(env!("OUT_DIR"), "/manual.rs"));
