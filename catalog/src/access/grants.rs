//! The stored grants, and what is stored about each object beside them.

use std::borrow::Cow;
use std::collections::HashMap;

use lakebed_syntax::Privileges;
use lakebed_table::Snapshot;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::ObjectId;
use serde::{Deserialize, Serialize};

use super::{EntityId, Securable};
use crate::state::Entry;

/// One privilege of one user, role or share. To be granted a role is to have USE on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub grantee: EntityId,
    /// The workspace in which it counts.
    pub workspace: EntityId,
    pub privilege: Privileges,
    pub on: Securable,
    pub is_grantable: bool,
    /// The name of whoever made it.
    pub grantor: Option<String>,
    /// Their id, unless that was the administrator.
    pub grantor_id: Option<EntityId>,
    pub time_micros: i64,
}

impl Entry for Grant {
    const HOLDER: &'static str = super::HOLDER;
    const TABLE: &'static str = super::TABLES[1];
    const SIBLINGS: &'static [&'static str] = &super::TABLES;
    type All = Grants;

    fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.grantee.0, self.workspace.0, self.privilege, self.on.key())
    }
}

/// All grants of a lake, by their grantees.
pub(crate) struct Grants(HashMap<EntityId, Vec<Grant>>);

impl FromIterator<Grant> for Grants {
    fn from_iter<I: IntoIterator<Item = Grant>>(grants: I) -> Self {
        let mut by_grantee = HashMap::<_, Vec<_>>::new();
        grants.into_iter().for_each(|grant| by_grantee.entry(grant.grantee.clone()).or_default().push(grant));
        Self(by_grantee)
    }
}

impl Grants {
    pub fn to(&self, grantee: &EntityId) -> &[Grant] {
        self.0.get(grantee).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Grant> {
        self.0.values().flatten()
    }
}

/// What the log's own entry of an object does not say. An object without attributes is the administrator's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub of: Securable,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// The connection through which it is reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<EntityId>,
    /// Where the tables of a shared schema are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<ShareSource>,
    /// The table that has taken this one's place and its grants, in CREATE OR REPLACE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<ObjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// A user or a role.
    pub holder: EntityId,
    /// The ownership counts while the holder is a member of this workspace, and stored queries run with its grants.
    pub workspace: EntityId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShareSource {
    pub instance: EntityId,
    pub share: EntityId,
    pub schema: ObjectId,
}

impl Attributes {
    pub fn new(of: Securable) -> Self {
        Self { of, owner: None, connection: None, share: None, successor: None }
    }
}

impl Entry for Attributes {
    const HOLDER: &'static str = super::HOLDER;
    const TABLE: &'static str = super::TABLES[2];
    const SIBLINGS: &'static [&'static str] = &super::TABLES;
    type All = AllAttributes;

    fn key(&self) -> String {
        self.of.key()
    }
}

pub(crate) struct AllAttributes(pub HashMap<Securable, Attributes>);

impl FromIterator<Attributes> for AllAttributes {
    fn from_iter<I: IntoIterator<Item = Attributes>>(all: I) -> Self {
        Self(all.into_iter().map(|attributes| (attributes.of.clone(), attributes)).collect())
    }
}

/// The attributes that statements on a branch have given. They go before the trunk's, and end with the branch.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct BranchAttributes(pub Attributes);

impl Entry for BranchAttributes {
    const HOLDER: &'static str = "$attributes";
    const TABLE: &'static str = Attributes::TABLE;
    type All = AllAttributes;

    fn holder(snapshot: &Snapshot) -> Cow<'static, str> {
        snapshot
            .log()
            .branch()
            .map_or(Self::HOLDER.into(), |branch| branch.definition.holder_name(Self::HOLDER).into())
    }

    fn key(&self) -> String {
        self.0.key()
    }
}

impl FromIterator<BranchAttributes> for AllAttributes {
    fn from_iter<I: IntoIterator<Item = BranchAttributes>>(all: I) -> Self {
        all.into_iter().map(|attributes| attributes.0).collect()
    }
}
