//! Walks a key run in one direction.

use super::node::Node;
use super::{Keys, MAX_HEIGHT, OpenRun, Target, malformed};
use crate::Result;

/// A place in a key run. It starts before the first entry, and only moves on.
pub struct Cursor<'a> {
    run: &'a OpenRun,
    /// The nodes from the root down, and the entry in each. It is empty past the end.
    path: Vec<(Node, usize)>,
    /// Where the last node that it entered on each level ends. So no damage can make it walk one twice.
    ends: [u64; MAX_HEIGHT as usize],
    /// The length of the nodes that it has read.
    pub(super) read_bytes: u64,
}

impl<'a> Cursor<'a> {
    /// A cursor that has read nothing yet.
    pub fn new(run: &'a OpenRun) -> Self {
        Self { run, path: vec![(run.root.clone(), 0)], ends: [0; _], read_bytes: 0 }
    }

    /// Whether it is past the last entry.
    pub fn is_done(&self) -> bool {
        self.path.is_empty()
    }

    /// Moves to the first entry from here on whose key is not below `key`, and says if it is `key`.
    pub fn seek(&mut self, key: &[u8]) -> Result<bool> {
        loop {
            let (level, is_leaf) = (self.path.len(), self.path.len() == self.run.height);
            let Some((node, entry)) = self.path.last_mut() else { return Ok(false) };
            let is_equal;
            (*entry, is_equal) = node.search(key, *entry);
            if *entry == node.entries {
                self.path.pop();
                self.path.last_mut().into_iter().for_each(|(_, entry)| *entry += 1);
            } else if is_leaf {
                return Ok(is_equal);
            } else {
                let [offset, length, _] = node.values(*entry);
                if offset < std::mem::replace(&mut self.ends[level], offset.saturating_add(length)) {
                    return Err(malformed().within(&self.run.name));
                }
                let child = self.run.node(offset..self.ends[level])?;
                self.read_bytes += length;
                self.path.push((child, 0));
            }
        }
    }

    /// Moves to the next entry.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some((leaf, entry)) = self.path.last_mut() else { return Ok(()) };
        *entry += 1;
        if *entry < leaf.entries { Ok(()) } else { self.seek(&[]).map(drop) }
    }

    /// Replaces `key` by that of the entry.
    #[inline]
    pub fn read_key(&self, key: &mut Vec<u8>) {
        key.clear();
        if let Some((leaf, entry)) = self.path.last() {
            key.extend_from_slice(leaf.prefix());
            key.extend_from_slice(leaf.suffix(*entry));
        }
    }

    /// What the entry points to.
    #[inline]
    pub fn target(&self) -> Result<Target> {
        let (leaf, entry) = self.path.last().ok_or_else(malformed)?;
        self.target_in(leaf, *entry)
    }

    #[inline(always)]
    fn target_in(&self, leaf: &Node, entry: usize) -> Result<Target> {
        match leaf.values(entry) {
            [file, position, row_id] if file < self.run.files.len() as u64 => {
                Ok(Target { file: file as u32, position: position as u32, row_id: row_id.checked_sub(1) })
            }
            _ => Err(malformed().within(&self.run.name)),
        }
    }

    /// Adds to `keys` those of the leaf's remaining entries whose target `is_wanted`, and moves to the next leaf.
    #[inline]
    pub(super) fn read_leaf(
        &mut self,
        keys: &mut Keys,
        mut is_wanted: impl FnMut(Target) -> bool,
    ) -> Result<()> {
        let Some((leaf, first)) = self.path.last() else { return Ok(()) };
        for entry in *first..leaf.entries {
            if is_wanted(self.target_in(leaf, entry)?) {
                keys.push_parts(leaf.prefix(), leaf.suffix(entry));
            }
        }
        self.path.last_mut().into_iter().for_each(|(leaf, entry)| *entry = leaf.entries);
        self.seek(&[]).map(drop)
    }
}
