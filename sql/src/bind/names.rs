//! Names are case-insensitive and case-preserving. The planner sees them in lower case, and
//! results get their spellings back.

use std::collections::{HashMap, HashSet};

use super::using::Hidden;

/// Separates a name from the number that makes it unique in its select list.
pub(crate) const REPEAT_MARK: char = '\u{1}';

/// The spellings of the names in one query.
#[derive(Debug, Default)]
pub(crate) struct Names {
    spellings: HashMap<String, String>,
    /// Names of which a file has several spellings, and which therefore keep their case.
    exact: HashSet<String>,
    pub(super) hidden: Vec<Hidden>,
    /// Whether there is more in those two than when the query was prepared.
    has_learned: bool,
}

pub(crate) fn visible_name(name: &str) -> &str {
    name.split(REPEAT_MARK).next().unwrap_or(name)
}

impl Names {
    /// What the planner calls `name`.
    pub fn key(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        if self.exact.contains(&lower) { name.to_owned() } else { lower }
    }

    /// Notes how a name is spelled. The first spelling stands, so aliases are noted before columns.
    pub fn note(&mut self, name: &str) -> String {
        let key = self.key(name);
        self.spellings.entry(key.clone()).or_insert_with(|| name.to_owned());
        key
    }

    /// Notes the columns of one relation, and returns their keys.
    pub fn note_columns<'a>(&mut self, columns: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
        let mut seen = HashSet::new();
        for lower in columns.clone().map(str::to_lowercase) {
            if !seen.insert(lower.clone()) {
                self.has_learned |= self.exact.insert(lower);
            }
        }
        columns.map(|name| self.note(name)).collect()
    }

    pub(super) fn hide(&mut self, column: Hidden) {
        if !self.hidden.contains(&column) {
            self.hidden.push(column);
            self.has_learned = true;
        }
    }

    /// Whether binding has shown that some names should have been prepared otherwise.
    pub fn must_bind_again(&mut self) -> bool {
        if self.has_learned {
            self.spellings.clear();
        }
        std::mem::take(&mut self.has_learned)
    }

    /// The name of a result's column that the planner calls `key`.
    pub fn spelling(&self, key: &str) -> String {
        // The planner calls a struct's field `t.s[field]`.
        let field = || key.strip_suffix(']')?.rsplit_once('[').map(|(_, field)| field);
        let known = self.spellings.get(key).or_else(|| self.spellings.get(visible_name(key)));
        visible_name(known.map(String::as_str).or_else(field).unwrap_or(key)).to_owned()
    }
}
