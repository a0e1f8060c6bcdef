//! The input's first byte picks the root, the manifest or a segment, and the rest is its body.

use std::sync::LazyLock;

use lakebed_format::Result;

use crate::lake::{BASE, contents, copy, frame, unframed, use_lake};

static PATHS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let is_wanted =
        |path: &String| [".checkpoint", ".manifest", ".segment"].iter().any(|kind| path.ends_with(kind));
    BASE.paths().into_iter().filter(is_wanted).collect()
});

/// Each file as it is.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    (0..).zip(&*PATHS).map(|(place, path)| [vec![place], unframed(&contents(&BASE, path))].concat()).collect()
});

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let Some((place, body)) = input.split_first() else { return Ok(()) };
    let (store, path) = (copy(&BASE), &PATHS[usize::from(*place) % PATHS.len()]);
    store.overwrite(path, frame(contents(&store, path)[6], body, body.len()));
    use_lake(&store, input)
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}
