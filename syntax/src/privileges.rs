//! Sets of privileges, and their names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The name of each privilege, at the position of its bit. A name stands before any that it starts with.
pub(crate) const NAMES: [&str; 30] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "ALTER",
    "DROP",
    "READ METADATA",
    "USE",
    "READ",
    "WRITE",
    "OPERATE",
    "CREATE TABLE",
    "CREATE VIEW",
    "CREATE STREAM",
    "CREATE DYNAMIC TABLE",
    "CREATE MATERIALIZED VIEW",
    "CREATE VOLUME",
    "CREATE PIPE",
    "CREATE FUNCTION",
    "CREATE MODEL",
    "CREATE SYNC",
    "CREATE TASK",
    "CREATE QUALITY RULE",
    "CREATE ALERT",
    "CREATE SCHEMA",
    "CREATE CATALOG",
    "CREATE SHARE",
    "CREATE CONNECTION",
    "CREATE VCLUSTER",
    "RUN SCRIPTS",
];

/// A set of privileges. It is stored as their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Privileges(u32);

#[expect(missing_docs, reason = "each constant is the privilege of its name")]
impl Privileges {
    /// Those that it takes to set these properties of a table. An engine of merging shows old values, and a TTL deletes rows.
    pub fn to_set_table_properties<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        keys.map(str::to_lowercase).fold(Self::ALTER, |all, key| {
            all.and_if(key.starts_with("engine"), Self::SELECT)
                .and_if(key.starts_with("ttl.") || key.starts_with("data_lifecycle"), Self::DELETE)
        })
    }

    pub const NONE: Self = Self(0);
    pub const SELECT: Self = Self(1);
    pub const INSERT: Self = Self(1 << 1);
    pub const UPDATE: Self = Self(1 << 2);
    pub const DELETE: Self = Self(1 << 3);
    pub const ALTER: Self = Self(1 << 4);
    pub const DROP: Self = Self(1 << 5);
    pub const READ_METADATA: Self = Self(1 << 6);
    pub const USE: Self = Self(1 << 7);
    pub const READ: Self = Self(1 << 8);
    pub const WRITE: Self = Self(1 << 9);
    pub const OPERATE: Self = Self(1 << 10);
    pub const CREATE_TABLE: Self = Self(1 << 11);
    pub const CREATE_VIEW: Self = Self(1 << 12);
    pub const CREATE_STREAM: Self = Self(1 << 13);
    pub const CREATE_DYNAMIC_TABLE: Self = Self(1 << 14);
    pub const CREATE_MATERIALIZED_VIEW: Self = Self(1 << 15);
    pub const CREATE_VOLUME: Self = Self(1 << 16);
    pub const CREATE_PIPE: Self = Self(1 << 17);
    pub const CREATE_FUNCTION: Self = Self(1 << 18);
    pub const CREATE_MODEL: Self = Self(1 << 19);
    pub const CREATE_SYNC: Self = Self(1 << 20);
    pub const CREATE_TASK: Self = Self(1 << 21);
    pub const CREATE_QUALITY_RULE: Self = Self(1 << 22);
    pub const CREATE_ALERT: Self = Self(1 << 23);
    pub const CREATE_SCHEMA: Self = Self(1 << 24);
    pub const CREATE_CATALOG: Self = Self(1 << 25);
    pub const CREATE_SHARE: Self = Self(1 << 26);
    pub const CREATE_CONNECTION: Self = Self(1 << 27);
    pub const CREATE_VCLUSTER: Self = Self(1 << 28);
    pub const RUN_SCRIPTS: Self = Self(1 << 29);
}

impl Privileges {
    /// Every privilege.
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);
    /// The privileges to create what a schema holds.
    pub const CREATE_IN_SCHEMA: Self = Self(Self::CREATE_SCHEMA.0 - Self::CREATE_TABLE.0);

    /// Those that either set has.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Like [`and`](Self::and), if `condition` holds.
    pub fn and_if(self, condition: bool, other: Self) -> Self {
        if condition { self.and(other) } else { self }
    }

    /// Those that both sets have.
    pub const fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Those that `other` does not have.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether the set has none.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the set has all of `other`.
    pub fn contains(self, other: Self) -> bool {
        other.without(self).is_empty()
    }

    /// Each privilege as a set of its own.
    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..NAMES.len()).map(|bit| Self(1 << bit)).filter(move |one| self.contains(*one))
    }
}

/// The names, with commas between them.
impl fmt::Display for Privileges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.each().map(|one| NAMES[one.0.trailing_zeros() as usize])).join(", "))
    }
}

/// A name that this release does not know allows nothing.
impl From<String> for Privileges {
    fn from(names: String) -> Self {
        let bits = names.split(", ").filter_map(|name| NAMES.iter().position(|known| *known == name));
        Self(bits.fold(0, |set, bit| set | 1 << bit))
    }
}

impl From<Privileges> for String {
    fn from(privileges: Privileges) -> Self {
        privileges.to_string()
    }
}
