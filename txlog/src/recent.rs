//! A list that is cheap to copy while it grows, as each commit copies those of its snapshot.

use std::sync::Arc;

/// A copy counts so many references at most. After so many more entries, it counts all once.
const MAX_UNSHARED: usize = 12;

#[derive(Debug)]
pub(crate) struct Recent<T> {
    shared: Arc<Vec<Arc<T>>>,
    /// The newest entries. It is empty only if `shared` is.
    own: Vec<Arc<T>>,
}

impl<T> Recent<T> {
    pub fn push(&mut self, entry: Arc<T>) {
        if self.own.len() >= MAX_UNSHARED {
            Arc::make_mut(&mut self.shared).append(&mut self.own);
        }
        self.own.push(entry);
    }

    pub fn last(&self) -> Option<&Arc<T>> {
        self.own.last()
    }

    pub fn pop_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Option<Arc<T>> {
        let last = self.own.pop_if(|last| is_wanted(last))?;
        if self.own.is_empty() {
            self.own.extend(Arc::make_mut(&mut self.shared).pop());
        }
        Some(last)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<T>> {
        self.shared.iter().chain(&self.own)
    }

    /// The later entries, and the earlier.
    pub fn parts(&self) -> [&[Arc<T>]; 2] {
        [&self.own, &self.shared]
    }

    /// All entries, to be changed in any way.
    pub fn edit(&mut self) -> &mut Vec<Arc<T>> {
        self.own.splice(0..0, Arc::unwrap_or_clone(std::mem::take(&mut self.shared)));
        &mut self.own
    }
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { shared: Arc::default(), own: Vec::new() }
    }
}

impl<T> Clone for Recent<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), own: self.own.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_and_its_copies_behave_as_vectors() {
        let (mut rng, mut lists) = (fastrand::Rng::with_seed(1), vec![(Recent::default(), Vec::new())]);
        for step in 0..3000 {
            let place = rng.usize(lists.len().saturating_sub(2)..lists.len());
            let (list, model) = &mut lists[place];
            match rng.u8(..40) {
                0 => {
                    let copy = (list.clone(), model.clone());
                    lists.push(copy);
                }
                1 => [list.edit(), model]
                    .into_iter()
                    .for_each(|entries| entries.retain(|entry| **entry % 3 > 0)),
                2..16 => assert_eq!(list.pop_if(|last| last % 7 > 0), model.pop_if(|last| **last % 7 > 0)),
                _ => {
                    list.push(Arc::new(step));
                    model.push(Arc::new(step));
                }
            }
        }
        assert!(lists.iter().all(|(list, model)| list.iter().eq(model) && list.last() == model.last()));
    }
}
