//! The conflicts of a merge, and the choice between the trunk's and the branch's value of one thing.

use std::collections::BTreeMap;
use std::fmt::Display;

/// What a merge does where the trunk and the branch have changed the same thing in different ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// It changes nothing, and its error lists the conflicts.
    #[default]
    Fail,
    /// The trunk's change stays.
    KeepMain,
    /// The branch's change replaces it.
    KeepBranch,
}

/// Something that the trunk and the branch have changed in ways that do not go together.
#[derive(Clone, Debug)]
pub struct Conflict {
    /// What it is, for people.
    pub description: String,
    /// Whether the merge's [`OnConflict`] decides it.
    pub is_resolved: bool,
}

/// One thing as it was when the branch started, and as the trunk and the branch have it now.
#[derive(Clone, Copy)]
pub(super) struct Sides<T> {
    pub base: T,
    pub trunk: T,
    pub branch: T,
}

impl<T> Sides<T> {
    pub fn map<U>(self, part: impl Fn(T) -> U) -> Sides<U> {
        Sides { base: part(self.base), trunk: part(self.trunk), branch: part(self.branch) }
    }
}

/// Decides between the sides of one object, and collects its conflicts.
pub(super) struct Resolver {
    pub on_conflict: OnConflict,
    pub conflicts: Vec<Conflict>,
    /// Whether one of them is a conflict that no choice decides.
    pub has_refused: bool,
}

impl Resolver {
    pub fn new(on_conflict: OnConflict) -> Self {
        Self { on_conflict, conflicts: Vec::new(), has_refused: false }
    }

    /// Notes a conflict in which either side can be kept, and returns whether that is the branch.
    pub fn prefers_branch(&mut self, description: impl Display) -> bool {
        self.note(description, self.on_conflict != OnConflict::Fail);
        self.on_conflict == OnConflict::KeepBranch
    }

    /// Notes a conflict in which only the side that `choice` names can be kept.
    pub fn requires(&mut self, choice: OnConflict, description: impl Display) {
        self.note(description, self.on_conflict == choice);
    }

    /// Notes a conflict that only a change of one side ends.
    pub fn refuse(&mut self, description: impl Display) {
        self.has_refused = true;
        self.note(description, false);
    }

    fn note(&mut self, description: impl Display, is_resolved: bool) {
        self.conflicts.push(Conflict { description: description.to_string(), is_resolved });
    }

    /// The value of the side that has changed it. `what` names it in a conflict.
    pub fn pick<T: PartialEq>(&mut self, what: impl Display, Sides { base, trunk, branch }: Sides<T>) -> T {
        if branch == base || branch == trunk {
            return trunk;
        }
        let takes_branch =
            trunk == base || self.prefers_branch(format_args!("both sides have changed {what}"));
        if takes_branch { branch } else { trunk }
    }

    /// [Picks](Self::pick) the entry of each key by itself. `what` is the noun for an entry.
    pub fn pick_each<T: Clone + PartialEq>(
        &mut self,
        what: &str,
        sides: Sides<&BTreeMap<String, T>>,
    ) -> BTreeMap<String, T> {
        let keys =
            sides.trunk.keys().chain(sides.branch.keys().filter(|key| !sides.trunk.contains_key(*key)));
        let entry = |key: &String| {
            let value = self.pick(format_args!("the {what} {key}"), sides.map(|entries| entries.get(key)))?;
            Some((key.clone(), value.clone()))
        };
        keys.filter_map(entry).collect()
    }
}
