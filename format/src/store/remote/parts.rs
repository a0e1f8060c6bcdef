//! Keeps the last few parts of checkpoints that were read, so that many readers of one share a request.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::{Result, lock};

const MAX_PARTS: usize = 64;
/// The newest stays whatever its length.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Whoever fetches the object holds the lock meanwhile.
type Slot = Arc<Mutex<Option<Bytes>>>;

/// Each with its path and, once it has come, its length. The newest is first.
#[derive(Default)]
pub(super) struct RecentParts(Mutex<VecDeque<(String, Slot, usize)>>);

impl RecentParts {
    /// The object at `path`, which `read` gives if it is not kept.
    pub fn get(&self, path: &str, read: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        let mut parts = lock(&self.0);
        let slot = parts.iter().find(|(known, ..)| known == path).map(|(_, slot, _)| slot.clone());
        let slot = slot.unwrap_or_else(|| {
            parts.truncate(MAX_PARTS - 1);
            parts.push_front((path.to_owned(), Slot::default(), 0));
            parts[0].1.clone()
        });
        drop(parts);
        let mut held = lock(&slot);
        if let Some(whole) = &*held {
            return Ok(whole.clone());
        }
        let whole = held.insert(read()?).clone();
        let (mut parts, mut bytes) = (lock(&self.0), 0);
        parts.iter_mut().filter(|(known, ..)| known == path).for_each(|(.., length)| *length = whole.len());
        parts.retain(|(known, _, length)| {
            bytes += length;
            bytes <= MAX_HELD_BYTES || known == path
        });
        Ok(whole)
    }
}
