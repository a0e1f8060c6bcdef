//! Merges key runs into one, without the entries that no longer count.

use std::sync::Arc;

use super::encode::head_of;
use super::{Cursor, Keys, OpenRun, RunWriter, Target, malformed};
use crate::{Cancellation, DeletionVector, FileId, Result};

/// A live file of one of the runs.
struct LiveFile {
    /// A bit for each row up to the last that is deleted.
    deleted: Vec<u64>,
    /// Its number in the new run, once that has an entry of it.
    number: Option<u32>,
}

impl LiveFile {
    #[inline]
    fn has(&self, position: u32) -> bool {
        self.deleted.get(position as usize / 64).is_none_or(|word| word >> (position % 64) & 1 == 0)
    }
}

/// One of the runs, and the entries of its current leaf that still count.
struct Input<'a> {
    run: &'a OpenRun,
    cursor: Cursor<'a>,
    files: Vec<Option<LiveFile>>,
    keys: Keys,
    /// The first bytes of each key, which decide most comparisons.
    heads: Vec<u64>,
    targets: Vec<Target>,
    next: usize,
}

impl Input<'_> {
    /// Moves to the next leaf that has an entry which counts, and says whether there is one.
    fn read_leaf(&mut self, cancellation: &Cancellation) -> Result<bool> {
        let last = self.keys.count().checked_sub(1).map_or(Vec::new(), |last| self.keys.get(last).to_vec());
        let Self { cursor, files, keys, heads, targets, .. } = self;
        keys.clear();
        heads.clear();
        targets.clear();
        while targets.is_empty() && !cursor.is_done() {
            cancellation.check()?;
            cursor.read_leaf(keys, |target| {
                let counts =
                    files[target.file as usize].as_ref().is_some_and(|file| file.has(target.position));
                targets.extend(counts.then_some(target));
                counts
            })?;
        }
        heads.extend((0..keys.count()).map(|place| head_of(keys.get(place))));
        let follows = |place: usize| match place.checked_sub(1) {
            Some(before) => heads[before] < heads[place] || keys.get(before) <= keys.get(place),
            None => *last <= *keys.get(place),
        };
        if !(0..keys.count()).all(follows) {
            return Err(malformed().within(&self.run.name));
        }
        self.next = 0;
        Ok(!self.targets.is_empty())
    }

    #[inline]
    fn is_below(&self, other: &Self) -> bool {
        let (head, other_head) = (self.heads[self.next], other.heads[other.next]);
        if head == other_head {
            self.keys.get(self.next) < other.keys.get(other.next)
        } else {
            head < other_head
        }
    }
}

impl RunWriter {
    /// Adds the entries of `runs` that still count: `deleted` knows their file, and not their row.
    pub fn merge(
        &mut self,
        runs: &[Arc<OpenRun>],
        deleted: impl Fn(FileId) -> Option<DeletionVector>,
        cancellation: &Cancellation,
    ) -> Result<()> {
        let mut inputs = Vec::new();
        for run in runs {
            let live =
                |&id: &FileId| deleted(id).map(|rows| LiveFile { deleted: rows.to_bits(), number: None });
            let files: Vec<_> = run.files().iter().map(live).collect();
            // After a compaction, most runs have no live file.
            if files.iter().any(Option::is_some) {
                let (keys, heads, targets) = Default::default();
                let mut input = Input { run, cursor: Cursor::new(run), files, keys, heads, targets, next: 0 };
                input.cursor.seek(&[])?;
                inputs.extend(input.read_leaf(cancellation)?.then_some(input));
            }
        }
        // Few runs are merged at once, so looking at all of them is faster than a heap.
        while let Some(least) =
            (0..inputs.len()).reduce(|a, b| if inputs[b].is_below(&inputs[a]) { b } else { a })
        {
            let input = &mut inputs[least];
            let target = input.targets[input.next];
            if let Some(file) = &mut input.files[target.file as usize] {
                let id = input.run.files()[target.file as usize];
                let file = *file.number.get_or_insert_with(|| self.file_number(id));
                self.push(input.keys.get(input.next), Target { file, ..target })?;
            }
            input.next += 1;
            if input.next == input.targets.len() && !input.read_leaf(cancellation)? {
                inputs.remove(least);
            }
        }
        Ok(())
    }
}
